"""A Ray cluster on this machine. Ray calls its makers' servers, so it runs only where there is no network."""

import os
import socket
from contextlib import contextmanager


@contextmanager
def isolated_cluster(*cpus):
    """A head without CPUs, then a node for each number. Yields the cluster and those nodes."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "start this through tests/support/offline"
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
    try:
        yield cluster, [cluster.add_node(num_cpus=count, **small) for count in cpus]
    finally:
        cluster.shutdown()
