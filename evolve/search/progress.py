"""How far a run has come, and whether it should stop."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from skerry.evolve.config.settings import StopRules
from skerry.evolve.types import Direction, Program
from skerry.evolve.usage import Usage


@dataclass
class Progress:
    """The figures that the display shows and that the stop rules read."""

    budget: int
    best: Program | None
    samples: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    policy_version: int = 0
    usage: Mapping[str, Usage] = field(default_factory=dict)
    since_best: int = 0  # samples that have finished since the best score last made a real gain
    stopped: str | None = None  # a reason to stop that no rule can see
    cap: float | None = None
    latest_failures: dict[str, str] = field(default_factory=dict)  # the feedback of the latest, by outcome

    def stop_reason(self, rules: StopRules, direction: Direction, elapsed: float) -> str | None:
        """The name of the first rule that holds, if any does."""
        if self.stopped:
            return self.stopped
        if rules.target is not None and self.best and self.best.fitness >= direction.fitness(rules.target):
            return "target"
        if rules.minutes is not None and elapsed >= 60 * rules.minutes:
            return "time"
        if rules.plateau is not None and self.since_best >= rules.plateau:
            return "plateau"
        return None


class Observer:
    """The base of a display that is told what a run does. By itself it shows nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """The search has ended, in whatever way. Messages may still follow, and so may another call of this."""

    def say(self, message: str) -> None:
        """Something that the user should read."""

    def wait(self, topic: str, reason: str) -> None:
        """Some part of the run waits for this reason. An empty reason ends the topic's wait."""

    def show(self, progress: Progress) -> None:
        """The progress has changed. This is called often, so it must be cheap."""
