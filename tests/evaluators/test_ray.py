import subprocess

import pytest

from support.cluster import isolated_cluster
from support.server import reserved_port
from support.tools import SKERRY, cli, cli_json, samples_in, traces, wait_until, write_files

pytestmark = pytest.mark.ray
EVALUATOR = """
    import os, time

    def evaluate(program):
        time.sleep(0.3)
        return {"score": program.value() * float(open("scale.txt").read()), "folder": os.getcwd()}
"""


def test_work_of_a_lost_node_is_done_elsewhere_and_blamed_on_no_candidate(problem, out, server):
    write_files(problem, {"evaluator.py": EVALUATOR, "scale.txt": "2"})
    with isolated_cluster(1, 1) as (cluster, nodes):
        words = ["run", problem, "--out", out, "--api-base", server.url, "--set", f"ray.address={cluster.address}"]
        with subprocess.Popen([*SKERRY, *words, "--samples", "60"]) as run:
            wait_until(
                lambda: samples_in(out) and len({trace["metrics"].get("folder") for trace in traces(out)} - {None}) > 1
            )
            assert samples_in(out) < 60
            cluster.remove_node(nodes[1], allow_graceful=False)
            assert run.wait(300) == 0
        status = cli_json("status", out)
        assert status["outcomes"] == {"ok": 60}
        assert status["protections"] == cli_json("doctor")["protections"]
        assert str(problem) not in {trace["metrics"]["folder"] for trace in traces(out)}

        greedy = ["--set", "ray.gpus=1", "--set", "ray.wait_seconds=1"]
        assert "No node of the Ray cluster" in cli(*words, "--samples", 61, *greedy, status=1).stderr
        cli(*words, "--samples", 61)


def test_an_unreachable_cluster_is_named(problem, out, server):
    with reserved_port() as closed:
        address = f"ray.address=127.0.0.1:{closed.getsockname()[1]}"
        done = cli("run", problem, "--out", out, "--api-base", server.url, "--set", address, status=1)
    assert "Cannot reach a Ray cluster" in done.stderr
