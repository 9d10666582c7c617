"""A run of 100,000 attempts: the engine's cost for a sample, and the time to resume, ask for status and report."""

import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import psutil
from loopback import SKERRY, Loopback, reply, trivial_problem

import skerry
from skerry.evolve.types import Completion, Evaluation, Outcome

ATTEMPTS, WINDOW = 100_000, 2000
ISLANDS = {"population": 10_000, "reset_interval": 0}  # a reset would keep the population from filling


def grow(problem: Path, out: Path) -> None:
    """The real loop and store, with the model and the sandbox replaced by instant functions."""
    rng, times = random.Random(0), []

    async def sample(*_: Any) -> list[Completion]:
        times.append(time.perf_counter())
        return [Completion(reply(rng))]

    async def evaluate(*_: Any, **__: Any) -> Evaluation:
        return Evaluation(Outcome.OK, score := rng.random(), signature=str(score))

    with (
        patch("skerry.evolve.models.policy.HostedPolicy.sample", sample),
        patch("skerry.evaluators.scoring.noise.Repeated.evaluate", evaluate),
    ):
        skerry.run(
            problem, out, samples=ATTEMPTS, api_base=Loopback().url, model="scripted", islands=ISLANDS, quiet=True
        )
    early, late = (1e6 * (part[-1] - part[0]) / WINDOW for part in (times[:WINDOW], times[-WINDOW:]))
    print(f"Engine: {early:.0f} µs a sample at 1,000 attempts, {late:.0f} µs at {ATTEMPTS:,}: {late / early:.2f} times")


def resume(problem: Path, out: Path) -> None:
    model, began = Loopback(5, 5), time.monotonic()
    settings = [word for name, value in ISLANDS.items() for word in ("--set", f"islands.{name}={value}")]
    with psutil.Popen(
        model.command(problem, out, "--samples", ATTEMPTS + 1, *settings), stderr=subprocess.DEVNULL
    ) as run:
        while not model.arrivals:
            assert run.poll() is None
            time.sleep(0.01)
        megabytes = sum(process.memory_info().rss for process in (run, *run.children(recursive=True))) / 1e6
        run.kill()
    print(f"Resume: {model.arrivals[0] - began:.1f} s to the first request, {megabytes:.0f} MB in all its processes")


def seconds_for(*words: object, repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run([*SKERRY, *map(str, words)], check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return median(times)


def report(out: Path) -> None:
    before = os.times()
    seconds_for("report", out, repeats=1)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"report: {seconds:.1f} s of CPU, {(out / 'report.html').stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        problem, out = trivial_problem(Path(place, "problem")), Path(place, "run")
        grow(problem, out)
        resume(problem, out)
        print(f"--help: {seconds_for('--help'):.2f} s. status: {seconds_for('status', out):.2f} s")
        report(out)
