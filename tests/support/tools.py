import asyncio
import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil

import skerry
from skerry.evaluators.pools.local import LocalPool
from skerry.evolve.config.loading import validate
from skerry.evolve.store.reader import reading
from skerry.evolve.types import Program

ROOT = Path(__file__).parents[2]
SKERRY = [sys.executable, "-P", "-m", "skerry"]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEED = "# EVOLVE-BLOCK-START\ndef value():\n    return 0\n# EVOLVE-BLOCK-END\n"
EVALUATOR = "def evaluate(program):\n    return program.value()\n"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
    return folder


def write_problem(folder, *, seed=SEED, evaluator=EVALUATOR, toml=""):
    return write_files(folder, {"seed.py": seed, "evaluator.py": evaluator, "problem.toml": toml})


def cli(*words, status=0, **options):
    done = subprocess.run([*SKERRY, *map(str, words)], capture_output=True, text=True, timeout=500, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(*words, **options):
    return json.loads(cli(*words, "--json", **options).stdout, parse_constant=int)


def search(problem, out, server, **settings):
    return skerry.run(
        problem, out, **{"api_base": server.url, "model": "scripted", "quiet": True, "workers": 1, **settings}
    )


def traces(folder):
    with reading(Path(folder)) as run:
        return list(run.traces())


def query(folder, sql):
    with reading(Path(folder)) as run:
        return [tuple(row) for row in run.query(sql)]


def program(id, fitness, island=0, *, source=None, signature=None, **rest):
    return Program(id, source or f"x = {id}\n", fitness, fitness, signature or str(fitness), island, **rest)


class Scorer:
    """A pool that stays open between tests."""

    def __init__(self, problem, **settings):
        self.pool = LocalPool(problem, validate({**problem.settings, **settings}))
        self.runner = asyncio.Runner()

    def __enter__(self):
        self.runner.run(self.pool.__aenter__())
        return self

    def __exit__(self, *_):
        self.runner.run(self.pool.__aexit__())
        self.runner.close()

    def __call__(self, source):
        return self.runner.run(self.pool.evaluate(textwrap.dedent(source)))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return result


def samples_in(folder):
    with suppress(skerry.SkerryError):
        return query(folder, "SELECT count(*) FROM attempts WHERE sampled")[0][0]
    return 0


def alive(processes):
    def living(process):
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(living, processes))


def descendants(pid=None):
    return alive(psutil.Process(pid or os.getpid()).children(recursive=True))
