"""The values that pass between the parts, in the order in which a sample meets them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class Direction(StrEnum):
    MAXIMIZE = "maximize"
    MINIMIZE = "minimize"

    def fitness(self, score: float) -> float:
        """The score turned so that more is better. Everything that ranks uses this."""
        return score if self is Direction.MAXIMIZE else -score


class Outcome(StrEnum):
    OK = "ok"
    NO_EDIT = "no_edit"
    TRUNCATED = "truncated"
    DUPLICATE = "duplicate"
    ERROR = "error"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    INVALID = "invalid"
    EVALUATOR_ERROR = "evaluator_error"


@dataclass(frozen=True, slots=True)
class Program:
    """A source that scored. Its id is that of the attempt that made it."""

    id: int
    source: str
    score: float
    fitness: float
    signature: str
    island: int | None = None  # a seed belongs to every island
    metrics: Mapping[str, Any] = field(default_factory=dict)
    feedback: str = ""
    parent: int | None = None


@dataclass(frozen=True, slots=True)
class Prompt:
    system: str
    user: str
    prefill: str = ""  # in completion mode, the start of the reply


@dataclass(frozen=True, slots=True)
class Proposal:
    """One prompt, from which a group of replies is sampled. Replies edit the first parent."""

    number: int
    island: int
    operator: str
    parents: tuple[Program, ...]
    prompt: Prompt
    seed: int
    model: str = ""  # empty where no model is asked
    choices: Mapping[str, str] = field(default_factory=dict)  # what was picked, by topic, for credit later
    broken: str | None = None  # in a repair, the source that replies edit instead


@dataclass(frozen=True, slots=True)
class Tokens:
    """Exactly what the model saw and sampled. Training never tokenises the text again."""

    prompt: Sequence[int]
    reply: Sequence[int]
    logprobs: Sequence[float]


@dataclass(frozen=True, slots=True)
class Completion:
    text: str  # includes the prefill
    truncated: bool = False
    policy_version: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    tokens: Tokens | None = None


@dataclass(frozen=True, slots=True)
class Evaluation:
    outcome: Outcome
    score: float | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    feedback: str = ""
    signature: str = ""  # equal for programs that behave alike
    solution: str | None = None  # the construction, as JSON
    seconds: float = 0.0

    def summary(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome.value,
            "score": self.score,
            "metrics": dict(self.metrics),
            "feedback": self.feedback,
        }


@dataclass(frozen=True, slots=True)
class Attempt:
    """One reply and what became of it. `evaluation` is None while it waits for the sandbox."""

    id: int
    proposal: Proposal
    completion: Completion
    source: str | None
    fingerprint: str | None
    evaluation: Evaluation | None

    def program(self, direction: Direction) -> Program | None:
        result = self.evaluation
        if result is None or result.score is None or self.source is None:
            return None
        return Program(
            id=self.id,
            source=self.source,
            score=result.score,
            fitness=direction.fitness(result.score),
            signature=result.signature,
            island=self.proposal.island,
            metrics=result.metrics,
            feedback=result.feedback,
            parent=self.proposal.parents[0].id if self.proposal.parents else None,
        )


class Credit(NamedTuple):
    """How one sample turned out, in brief: enough to judge the choices that led to it."""

    id: int
    parent: int
    parent_fitness: float
    fitness: float | None
    choices: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Move:
    """A program placed on another island, by migration or to refound one after a reset."""

    kind: str
    program: int
    origin: int
    destination: int


@dataclass(frozen=True, slots=True)
class Update:
    """A new policy version, whose adapter is already on disk."""

    version: int
    stats: Mapping[str, float]
    rolled_back_to: int | None = None
    note: str = ""


class Usage(NamedTuple):
    """What calls to a model took. The cost is in the currency of the prices that the user gave."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0


def total_usage(usages: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(Usage(), *usages, strict=True)))
