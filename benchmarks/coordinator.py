"""The coordinator's CPU time for one sample through HTTP and Ray. Its inverse is the most samples a second."""

import sys
import tempfile
import time
from pathlib import Path

import psutil
from loopback import Loopback, trivial_problem

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.cluster import isolated_cluster

FIRST, LAST = 100, 900

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place, isolated_cluster(2) as (cluster, _):
        model, marks = Loopback(), []
        command = model.command(trivial_problem(Path(place, "problem")), Path(place, "run"), "--samples", LAST + 100)
        with psutil.Popen([*command, "--set", f"ray.address={cluster.address}"]) as run:
            for count in (FIRST, LAST):
                while len(model.arrivals) < count:
                    assert run.poll() is None
                    time.sleep(0.01)
                marks.append(sum(run.cpu_times()[:2]))
    cost = (marks[1] - marks[0]) / (LAST - FIRST)
    print(f"{1000 * cost:.1f} ms of the coordinator's CPU a sample: at most {1 / cost:.0f} samples a second")
