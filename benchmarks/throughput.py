"""Candidates a second at three sizes, with an instant model and 2 workers: throughput.py [PYTHON_WITH_OPENEVOLVE]"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
import workloads
from loopback import SKERRY, Loopback, trivial_problem

THEIR_EVALUATOR = (
    "import runpy\n\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['value']()}\n"
)
WARM_UP = 50


class Work(NamedTuple):
    name: str
    program_size: int
    reply_size: int
    candidates: int

    def model(self) -> Loopback:
        reply = partial(workloads.reply, program_size=self.program_size, reply_size=self.reply_size)
        return Loopback(reply=reply)


class Result(NamedTuple):
    rate: float
    coordinator_ms: float
    stored_kb: float


TOY, REAL, LARGE = Work("Toy", 0, 0, 1200), Work("10 KB", 10_000, 30_000, 1200), Work("100 KB", 100_000, 120_000, 400)


def skerry(work: Work, folder: Path) -> Result:
    model, out, marks = work.model(), folder / "run", []
    problem = trivial_problem(folder / "ours", workloads.program(work.program_size))
    command = model.command(problem, out, "--samples", work.candidates, "--workers", 2)
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        for count in (WARM_UP, work.candidates - WARM_UP):
            while len(model.arrivals) < count:
                assert run.poll() is None
                time.sleep(0.02)
            marks.append((len(model.arrivals), sum(run.cpu_times()[:2])))
    status = json.loads(subprocess.check_output([*SKERRY, "status", out, "--json"]))
    assert status["outcomes"] == {"ok": work.candidates}, status
    assert all(status["protections"].values()), status
    (first, began), (last, ended) = marks
    stored = sum(path.stat().st_size for path in out.glob("run.db*"))
    return Result(model.rate(), 1000 * (ended - began) / (last - first), stored / work.candidates / 1000)


def openevolve(work: Work, folder: Path, python: str) -> float:
    model = work.model()
    config = {
        "max_iterations": work.candidates,
        "max_code_length": 200_000,
        "diff_based_evolution": False,
        "evaluator": {"parallel_evaluations": 2, "cascade_evaluation": False},
    }
    model.run_openevolve(python, folder, workloads.program(work.program_size), THEIR_EVALUATOR, config)
    assert len(model.arrivals) == work.candidates
    return model.rate()


if __name__ == "__main__":
    results = {}
    for work in (TOY, REAL, LARGE):
        with tempfile.TemporaryDirectory() as place:
            rate, milliseconds, kilobytes = results[work] = skerry(work, Path(place))
            print(
                f"{work.name}: {rate:.0f} a second, {milliseconds:.1f} ms in the coordinator, {kilobytes:.1f} KB stored"
            )
            if sys.argv[1:] and work is not LARGE:
                theirs = openevolve(work, Path(place), sys.argv[1])
                print(f"  OpenEvolve: {theirs:.1f} a second. Skerry does {rate / theirs:.1f} times as many.")
    toy, real, large = results.values()
    print(f"The rate at 10 KB is {real.rate / toy.rate:.2f} of the toy's.")
    print(f"At 100 KB the coordinator takes {large.coordinator_ms / real.coordinator_ms:.1f} times as long.")
