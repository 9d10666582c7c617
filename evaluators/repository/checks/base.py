"""What a check is, and where the workers keep what they have learnt of the original."""

import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from filelock import FileLock

from skerry.evaluators.hashing import text_hash
from skerry.evaluators.reply import Reply, evaluator_failure
from skerry.evaluators.repository.shell import Failed, Shell, Version
from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evolve.types import Evaluation, Outcome

T = TypeVar("T")

PASSED = Evaluation(Outcome.OK)


class Check(Protocol):
    """One way in which a candidate may turn out to be wrong."""

    def run(self, candidate: Version, seed: Version, shell: Shell) -> Evaluation:
        """Give `invalid` with the reason, or `ok` with metrics that say how much was compared."""


def rejection(reason: str) -> Evaluation:
    """The result of a check that failed."""
    return Evaluation(Outcome.INVALID, feedback=reason)


class Baseline:
    """Facts about the original, which one worker of a pool finds out for all. Candidates cannot read their folder."""

    def __init__(self, folder: Path, clock: ProgramClock) -> None:
        self._folder, self._clock = folder, clock
        self._known: dict[str, Any] = {}

    def has(self, key: str) -> bool:
        """Tell whether any worker has found a fact."""
        return (self._folder / text_hash(key)).exists()

    def get(self, key: str, find: Callable[[], T]) -> T:
        """Give a fact, and call `find` if no worker has it yet."""
        if key not in self._known:
            lock = FileLock(f"{(path := self._folder / text_hash(key))}.lock")
            with self._clock.pause():
                lock.acquire()
            try:
                if not path.exists():
                    path.with_suffix(".draft").write_bytes(pickle.dumps(of_the_original(find)))
                    os.replace(path.with_suffix(".draft"), path)
                self._known[key] = pickle.loads(path.read_bytes())
            finally:
                lock.release()
        fact: T = self._known[key]
        return fact


def of_the_original(run: Callable[[], T]) -> T:
    """Run something on the original, whose failure is not held against the candidate that is being checked."""
    try:
        return run()
    except Failed as failure:
        if not failure.is_the_programs_fault:
            raise
        raise Failed(Reply(evaluator_failure(f"The original code failed: {failure.reply.result.feedback}"))) from None
