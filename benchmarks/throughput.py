"""Candidates a second at three sizes, with an instant model and 2 workers: throughput.py [PYTHON_WITH_OPENEVOLVE]"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
import workloads
from loopback import SKERRY, Loopback, trivial_problem

THEIR_EVALUATOR = (
    "import runpy\n\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['value']()}\n"
)
WARM_UP = 100
KINDS = {
    "skerry.evolve.search.parser": "parsers",
    "skerry.evaluators.worker": "evaluators",
    "skerry.evaluators.sandbox": "fork servers",
}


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
    cpu_ms: dict[str, float]  # for each candidate, by the kind of process

    def __str__(self) -> str:
        parts = ", ".join(f"{kind} {ms:.2f}" for kind, ms in self.cpu_ms.items())
        return f"{self.rate:.1f} a second, {sum(self.cpu_ms.values()):.2f} ms of CPU each ({parts})"


TOY, REAL, LARGE = Work("Toy", 0, 0, 1200), Work("10 KB", 10_000, 30_000, 1200), Work("100 KB", 100_000, 120_000, 400)


def cpu_seconds(run: psutil.Process) -> Counter[str]:
    """The CPU time so far by the kind of process. A candidate's counts once its fork server has reaped it."""
    seconds = Counter({"scripted model": time.process_time(), "coordinator": sum(run.cpu_times()[:2])})
    for process in run.children(recursive=True):
        with suppress(psutil.Error):
            kind = next((KINDS[word] for word in process.cmdline() if word in KINDS), "workers")
            times = process.cpu_times()
            seconds[kind] += times.user + times.system
            seconds["candidates"] += times.children_user + times.children_system
    return seconds


def measure(command: list[str], folder: Path, model: Loopback, candidates: int) -> Result:
    """Run either engine to its end. The CPU time leaves out the first and the last candidates."""
    marks = []
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        for count in (WARM_UP, candidates - WARM_UP):
            while len(model.arrivals) < count:
                assert run.poll() is None, command
                time.sleep(0.02)
            marks.append((len(model.arrivals), cpu_seconds(run)))
    assert (run.returncode, len(model.arrivals)) == (0, candidates), command
    (first, began), (last, ended) = marks
    return Result(model.rate(), {kind: 1000 * seconds / (last - first) for kind, seconds in (ended - began).items()})


def skerry(work: Work, folder: Path) -> Result:
    model, out = work.model(), folder / "run"
    problem = trivial_problem(folder / "ours", workloads.program(work.program_size))
    command = model.command(problem, out, "--samples", work.candidates, "--workers", 2)
    result = measure(command, folder, model, work.candidates)
    status = json.loads(subprocess.check_output([*SKERRY, "status", out, "--json"]))
    assert status["outcomes"] == {"ok": work.candidates}, status
    assert all(status["protections"].values()), status
    return result


def openevolve(work: Work, folder: Path, python: str) -> Result:
    model = work.model()
    config = {
        "max_iterations": work.candidates,
        "max_code_length": 200_000,
        "diff_based_evolution": False,
        "evaluator": {"parallel_evaluations": 2, "cascade_evaluation": False},
    }
    command = model.openevolve_command(python, folder, workloads.program(work.program_size), THEIR_EVALUATOR, config)
    return measure(command, folder, model, work.candidates)


def version_of_openevolve(python: str) -> str:
    script = "from importlib.metadata import version; print(version('openevolve'))"
    return subprocess.check_output([python, "-c", script], text=True).strip()


if __name__ == "__main__":
    results = {}
    for work in (TOY, REAL, LARGE):
        with tempfile.TemporaryDirectory() as place:
            ours = results[work] = skerry(work, Path(place))
            stored = sum(path.stat().st_size for path in Path(place).glob("run/run.db*"))
            print(f"{work.name}: {ours}, {stored / work.candidates / 1000:.1f} KB stored")
            if sys.argv[1:] and work is not LARGE:
                theirs = openevolve(work, Path(place), sys.argv[1])
                print(f"  OpenEvolve {version_of_openevolve(sys.argv[1])}: {theirs}")
                print(f"  Skerry does {ours.rate / theirs.rate:.1f} times as many.")
    toy, real, large = results.values()
    print(f"The rate at 10 KB is {real.rate / toy.rate:.2f} of the toy's.")
    growth = large.cpu_ms["coordinator"] / real.cpu_ms["coordinator"]
    print(f"At 100 KB the coordinator takes {growth:.1f} times as long.")
