"""What a check of a change found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from skerry.evidence.figures import Figure, time_figure, timed_figures


class Ruling(StrEnum):
    """What a change turned out to be."""

    UNCHANGED = "unchanged"
    FASTER = "faster"
    SAME = "same"
    SLOWER = "slower"
    DIFFERENT = "different"


@dataclass
class Judgement:
    """What `skerry check` found. `timing` and `holdout` have the metrics of a timed program."""

    against: str
    files: dict[str, str]
    machine: str
    commands: dict[str, str]
    verdict: Ruling = Ruling.UNCHANGED
    reason: str = "No code has changed."
    timing: Mapping[str, Any] | None = None
    holdout: Mapping[str, Any] | None = None
    compared: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.verdict not in (Ruling.SLOWER, Ruling.DIFFERENT)

    @property
    def figures(self) -> list[Figure]:
        return [*timed_figures(self.timing or {}), *([time_figure("Holdout", self.holdout)] if self.holdout else [])]
