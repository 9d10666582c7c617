"""A finished run on a timed repository, written straight into the store."""

from skerry.evaluators.repository.edits import EditedFile
from skerry.evolve.store.verdicts import store_verdict
from support.tools import SEED
from support.written_run import written_run

TIMING = {"speedup": 4.0, "speedup_interval": [3.5, 4.5], "benchmark_seconds": 0.25, "confidence": 0.99}
METRICS = TIMING | {
    "seed_seconds": 1.0,
    "peak_mb": 30.0,
    "seed_peak_mb": 20.0,
    "lines_compared": 2,
    "calls_compared": 9,
}
VERDICT = (
    "It runs at 4.000 times the seed's speed (99% interval 3.500 to 4.500) on fresh runs, and at 3.000 times the "
    "seed's speed (99% interval 2.500 to 3.600) on the holdout. "
    "It matches the original on 1,200 calls and 2 lines of output."
)
COMMANDS = {
    "benchmark": "/home/ann/lib/.venv/bin/python bench.py --in=/home/ann/data/big.csv >/dev/null",
    "test": "/home/ann/tools/bin/pytest -q",
    "holdout": "python other.py",
    "build": "",
    "include": ["local.py"],
    "exclude": [],
    "has_evaluator": False,
}


def write_timed_run(folder, name="parse"):
    """`name` is that of the problem, of a harness's benchmark and of a profiled function."""

    def profile(attempt, share):
        return {"attempt": attempt, "functions": [{"file": "program.py", "name": name, "self_share": share}]}

    benchmarks = {name: {"seconds": 2e-6, "seed_seconds": 0.004, "speedup": 2000.0, "speedup_interval": [1900, 2100]}}
    with written_run(folder, problem=name, seed_score=1.0, checks={"tolerance": 0.001}) as run:
        best = run.add(4.0, metrics=METRICS | {"harness": "criterion", "benchmarks": benchmarks})
        run.store.record.edited_files = [EditedFile("program.py", SEED)]
        run.store.record.repository = "/home/ann/lib"
        run.store.record.commands = COMMANDS
        run.store.record.profiles = {"before": profile(0, 0.9), "after": profile(best, 0.2)}
        store_verdict(run.store, best, VERDICT, {})
    return folder
