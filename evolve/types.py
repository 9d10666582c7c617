"""The values that pass between the parts, in the order in which a sample meets them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple

from skerry.evolve.cases import Cases
from skerry.evolve.origin import Origin
from skerry.evolve.system.secrets import masked


class Direction(StrEnum):
    """Whether a problem wants a high score or a low one."""

    MAXIMIZE = "maximize"
    MINIMIZE = "minimize"

    def fitness(self, score: float) -> float:
        """The score turned so that more is better. Everything that ranks uses this."""
        return score if self is Direction.MAXIMIZE else -score


class Outcome(StrEnum):
    """How an attempt ended. Only an `ok` attempt has a score."""

    OK = "ok"
    NO_EDIT = "no_edit"
    TRUNCATED = "truncated"
    DUPLICATE = "duplicate"
    ERROR = "error"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    INVALID = "invalid"
    EVALUATOR_ERROR = "evaluator_error"
    REFUSED = "refused"
    REJECTED = "rejected"


class Owner(StrEnum):
    """Whose fault a failure is."""

    CANDIDATE = "candidate"
    EVALUATOR = "evaluator"
    OPPONENT = "opponent"
    PROVIDER = "provider"
    MACHINE = "machine"
    USER = "user"  # who rejected the program


COPY_OF = "program as attempt "  # A duplicate's feedback names its original after these words.
# The feedback begins so where a program is blamed for the evaluator's failure, which may have been a passing one.
BLAMED = "The evaluator could not score this program's result:"


@dataclass(frozen=True, slots=True)
class Program:
    """A source text that has a score.

    Attributes:
        id: The id of the attempt that made it. Seeds have the ids 0, -1 and so on.
        source: Its whole text.
        score: What the evaluator returned.
        fitness: The score, negated when minimising, so that more is always better.
        signature: A hash that is equal for programs that behave alike.
        island: The island on which it was made, or None for a seed, which belongs to all.
        metrics: The evaluator's other results.
        feedback: The evaluator's message, and the tail of the program's output.
        parent: The id of the program that it was made from, or None.
        cases: Its score on each named test case, if the evaluator returns `cases`.
    """

    id: int
    source: str
    score: float
    fitness: float
    signature: str
    island: int | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    feedback: str = ""
    parent: int | None = None
    cases: Mapping[str, float | None] = field(default_factory=dict)


class ReplyFormat(NamedTuple):
    """What a sampler needs to know about a reply's length and end, so that it never parses one itself."""

    code: str = ""  # the reply may repeat this much text
    growth_tokens: int | None = None  # and add this much; None leaves room for reasoning
    end: Callable[[str], int | None] | None = None  # the offset at which a prefilled reply is complete, if it is
    stop: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Prompt:
    """What a model is asked. In completion mode, `prefill` is the start of its reply."""

    system: str = ""
    user: str = ""
    prefill: str = ""
    reply_format: ReplyFormat = field(default=ReplyFormat(), compare=False, repr=False)
    # Later prompts are likely to repeat `user` up to each of these offsets, so a provider may cache that much.
    breakpoints: tuple[int, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        """Every text for a model or an agent passes through here, so this is where secrets are masked."""
        whole = self.user
        for name in ("system", "user", "prefill"):
            object.__setattr__(self, name, masked(getattr(self, name)))
        if self.user != whole:
            object.__setattr__(self, "breakpoints", tuple(len(masked(whole[:end])) for end in self.breakpoints))

    @property
    def messages(self) -> list[dict[str, str]]:
        """The prompt as the messages of a chat API."""
        turns = {"system": self.system, "user": self.user, "assistant": self.prefill}
        return [{"role": role, "content": text} for role, text in turns.items() if text]

    @property
    def characters(self) -> int:
        """The length of all its text."""
        return len(self.system) + len(self.user) + len(self.prefill)


@dataclass(frozen=True, slots=True)
class Proposal:
    """An operator's plan for one group of attempts. The children are made from the first parent, if any."""

    operator: str
    island: int
    parents: tuple[Program, ...]
    prompt: Prompt = field(default_factory=Prompt)
    model: str = ""  # empty where no model is asked
    size: int = 1  # the most attempts that the group may have
    broken: str | None = None  # in a repair, the source that replies edit instead
    sampled: bool = True  # whether its attempts count toward the run's samples
    keeps_neutral: bool = True  # if not, a child that behaves as its parent does is a duplicate
    number: int = 0
    seed: int = 0
    origin: Origin = field(default_factory=Origin)


@dataclass(frozen=True, slots=True)
class Tokens:
    """Exactly what the model saw and sampled. Training never tokenises the text again."""

    prompt: Sequence[int]
    reply: Sequence[int]
    logprobs: Sequence[float]


@dataclass(frozen=True, slots=True)
class Completion:
    """A model's reply, and its share of what the request took."""

    text: str = ""  # includes the prefill
    truncated: bool = False
    policy_version: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    tokens: Tokens | None = None
    cost: float = 0.0
    seconds: float = 0.0
    provider_fault: str = ""  # why the provider cut the reply off, if it is `truncated`, or else refused the prompt
    is_paid: bool = field(default=False, compare=False)  # also where its cost is unknown


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The verdict on one source."""

    outcome: Outcome
    score: float | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    feedback: str = ""
    signature: str = ""  # equal for programs that behave alike
    solution: str | None = None  # the construction, as JSON
    seconds: float = 0.0
    owner: Owner = Owner.CANDIDATE
    cases: Mapping[str, float | None] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """What `skerry eval --json` prints."""
        return {
            "outcome": self.outcome.value,
            "score": self.score,
            "metrics": dict(self.metrics),
            "feedback": self.feedback,
            **({"cases": dict(self.cases)} if self.cases else {}),
        }


class Child(NamedTuple):
    """What an operator made: a source, an edit that gives one or raises NoEdit, or else a rejection.

    An edit may be called in another process, so that a long reply does not hold up the coordinator.
    """

    made: "str | partial[str] | Evaluation"
    completion: Completion = Completion()


class Parsed(NamedTuple):
    """What a child is, as far as can be told without running it. It has a fingerprint or else a rejection."""

    source: str | None
    fingerprint: str | None = None
    rejection: Evaluation | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Attempt:
    """One try at a better program, and what became of it.

    Attributes:
        id: Its number in the run.
        outcome: "ok", or the way in which it failed, such as "error" or "duplicate".
        score: What the evaluator returned, or None unless the outcome is "ok".
        source: The program's whole text, or None if the reply held no program.
        feedback: The evaluator's message, or the reason for the failure.
        metrics: The evaluator's other results.
        cases: Its score on each named test case, if the evaluator returns `cases`.
        operator: The name of the operator that made it.
        parents: The programs that it was made from. A first program, written from the description, has none.
        reply: The model's text, which is empty if no model was asked.
    """

    id: int
    proposal: Proposal
    completion: Completion
    source: str | None
    fingerprint: str | None
    evaluation: Evaluation | None  # None while it waits for the sandbox
    duplicate_of: int | None = None

    def __repr__(self) -> str:
        return f"Attempt(id={self.id}, operator={self.operator!r}, outcome='{self.outcome}', score={self.score})"

    @property
    def outcome(self) -> Outcome | None:
        return self.evaluation.outcome if self.evaluation else None

    @property
    def score(self) -> float | None:
        return self.evaluation.score if self.evaluation else None

    @property
    def feedback(self) -> str:
        return self.evaluation.feedback if self.evaluation else ""

    @property
    def metrics(self) -> Mapping[str, Any]:
        return self.evaluation.metrics if self.evaluation else {}

    @property
    def cases(self) -> Mapping[str, float | None]:
        return self.evaluation.cases if self.evaluation else {}

    @property
    def counts(self) -> bool:
        """Whether its outcome is the candidate's own doing. No other reaches a prompt, a bandit or a reward."""
        return self.evaluation is not None and self.evaluation.owner is Owner.CANDIDATE

    @property
    def may_come_again(self) -> bool:
        """Whether its failure may not have been its own, so that the same program is not a duplicate of it."""
        if not (result := self.evaluation) or result.owner is Owner.USER:
            return False
        return not self.counts or (result.outcome is Outcome.INVALID and result.feedback.startswith(BLAMED))

    @property
    def operator(self) -> str:
        return self.proposal.operator

    @property
    def parents(self) -> tuple[Program, ...]:
        return self.proposal.parents

    @property
    def reply(self) -> str:
        return self.completion.text

    def program(self, direction: Direction) -> Program | None:
        """The program that this attempt made, if it scored."""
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
            cases=Cases(result.cases) if result.cases else {},
        )


class Credit(NamedTuple):
    """How one sample turned out, in brief: enough to judge the choices that led to it."""

    id: int
    parent: int
    parent_fitness: float
    fitness: float | None
    origin: Origin
    negligible: float = 0.0  # A difference in fitness up to this said nothing when the sample was scored.

    def gain(self, floor: float = -math.inf) -> float:
        """How far the child beats its parent, and a floor. It is 0 unless that is more than negligible."""
        gain = 0.0 if self.fitness is None else self.fitness - max(self.parent_fitness, floor)
        return gain if gain > self.negligible else 0.0


@dataclass(frozen=True, slots=True)
class Migration:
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
