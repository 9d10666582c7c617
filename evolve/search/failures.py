"""Whose fault each failure is, and what follows from that. Only a candidate's own failure is held against it."""

import asyncio
from dataclasses import replace

from skerry.evolve.errors import SkerryError
from skerry.evolve.protocols import Evaluator
from skerry.evolve.search.progress import Observer
from skerry.evolve.types import BLAMED, Evaluation, Outcome, Owner

_PAUSES = (0.5, 1, 2, 4)  # The run stops if a failure outlasts all of these seconds.
_MAX_UNPROVEN_STREAK = 12
_RESUME = "Nothing is lost: the programs that wait are scored when you resume."


class RetryingEvaluator:
    """An evaluator whose every result is the candidate's own or an opponent's. It raises SkerryError if it gets none.

    `seed` is a source that is known to score. Without one, the first source that scores takes its place.
    """

    def __init__(self, evaluator: Evaluator, observer: Observer, seed: str | None) -> None:
        self._evaluator, self._observer, self._seed = evaluator, observer, seed
        self._breakdown: str | None = None
        self._has_explained, self._unproven_streak = False, 0

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        """A program is at fault if the evaluator fails on it twice, scores the seed, and then fails on it again."""
        pauses = iter(_PAUSES)
        while True:
            for _ in range(2):
                result = await self.on_a_sound_machine(source, start, record)
                if result.owner is not Owner.EVALUATOR:
                    self._seed, self._unproven_streak = self._seed or (None if result.score is None else source), 0
                    return result
            if self._seed is None:
                return self._blamed_unproven(result)
            check = await self.on_a_sound_machine(self._seed)
            if check.outcome is Outcome.OK or check.owner is Owner.OPPONENT:
                return self._blamed(await self.on_a_sound_machine(source, start, record))
            await self._pause(next(pauses, None), "the evaluator now fails on the seed too", check)

    async def on_a_sound_machine(
        self, source: str, start: str | None = None, record: float | None = None
    ) -> Evaluation:
        """One result that is not the machine's failure. It may be the evaluator's."""
        pauses = iter((0, *_PAUSES))
        while not self._breakdown:
            result = await self._evaluator.evaluate(source, start=start, record=record)
            if result.owner is not Owner.MACHINE:
                return result
            await self._pause(next(pauses, None), "this machine cannot finish an evaluation", result)
        raise SkerryError(self._breakdown)

    async def _pause(self, seconds: float | None, cause: str, result: Evaluation) -> None:
        if seconds is None:
            self._breakdown = f"The run stopped because {cause}:\n{result.feedback}\n{_RESUME}"
            raise SkerryError(self._breakdown)
        self._observer.wait("evaluation", cause if seconds else "")
        try:
            await asyncio.sleep(seconds)
        finally:
            self._observer.wait("evaluation", "")

    def _blamed(self, result: Evaluation) -> Evaluation:
        if result.owner is not Owner.EVALUATOR:
            return result
        if not self._has_explained:
            self._has_explained = True
            self._observer.say(
                f"The evaluator scores the seed and fails on a child, which is invalid:\n{result.feedback}"
            )
        return _as_invalid(result)

    def _blamed_unproven(self, result: Evaluation) -> Evaluation:
        """Until something scores, a broken evaluator looks like a wrong program. The model is told, but not forever."""
        self._unproven_streak += 1
        if self._unproven_streak >= _MAX_UNPROVEN_STREAK:
            raise SkerryError(
                f"The evaluator has scored no program, and has failed on {_MAX_UNPROVEN_STREAK} in a row. The last "
                f"time:\n{result.feedback}\nIf the fault is the evaluator's, mend it and resume with --rescore. "
                "Otherwise say in the description what a program must return, and resume."
            )
        return _as_invalid(result)


def _as_invalid(result: Evaluation) -> Evaluation:
    feedback = f"{BLAMED}\n{result.feedback}"
    return replace(result, outcome=Outcome.INVALID, feedback=feedback, owner=Owner.CANDIDATE)
