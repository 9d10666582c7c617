"""How a proposal came about. It is stored with the proposal, so that its results can be credited to those choices."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, NewType

Topic = NewType("Topic", str)  # A method declares a topic of its own beside the code that picks it.
OPERATOR, MODEL, ISLAND, SELECTION = Topic("operator"), Topic("model"), Topic("island"), Topic("selection")


class Role(StrEnum):
    """Whose proposal it is, in a run with a teacher."""

    TEACHER = "teacher"
    STUDENT = "student"


class RepairOf(NamedTuple):
    """The failed attempt that a proposal is to mend, and how many repairs that line has had with this one."""

    attempt: int
    tries: int


@dataclass(frozen=True, slots=True)
class Origin:
    """The option that was picked for each topic, who was asked, and whether it was for a repair."""

    picks: Mapping[Topic, str] = field(default_factory=dict)
    role: Role | None = None
    repair: RepairOf | None = None

    def with_pick(self, topic: Topic, option: str) -> "Origin":
        """This origin with one more pick, which replaces any earlier one of its topic."""
        return Origin({**self.picks, topic: option}, self.role, self.repair)

    def without(self, *topics: Topic) -> "Origin":
        """This origin without some picks, which then earn no credit."""
        picks = {topic: option for topic, option in self.picks.items() if topic not in topics}
        return Origin(picks, self.role, self.repair)
