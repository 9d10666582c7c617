"""What is true of a run as a whole. Each field is one row of the table `meta`, as JSON."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Generic, NamedTuple, TypedDict, TypeVar

from skerry.evolve.system.secrets import masked, masked_json, masked_pieces, unmasked
from skerry.evolve.types import Direction

T = TypeVar("T")
Table = Mapping[str, Any]


@dataclass(frozen=True)
class ProblemRecord:
    """The problem whose scores the run holds."""

    name: str
    direction: Direction
    filename: str
    description: str = ""
    location: str | Mapping[str, str] | None = None  # a built-in name, a folder, or a folder with named files
    objectives: Mapping[str, str] = field(default_factory=dict)
    best_known: float | None = None
    digest: Mapping[str, str] = field(default_factory=dict)  # equal for runs whose scores can share an axis


class Epoch(NamedTuple):
    """The objective under which the standing scores were given. A run without epochs stays in the default one."""

    number: int = 0
    objective: str = "fixed"
    state: Mapping[str, Any] = {}  # the objective's own, as JSON
    final: bool = False  # it is the common evaluation by which an export ranks
    after: int = 0  # the last attempt before it began
    samples: int = 0  # those before it began
    tallies: Mapping[str, Table] = {}  # what each operator had achieved by then


class GivenSettings(TypedDict):
    """The settings that the user gave, and those of the problem's own file at that time, if they are known."""

    settings: Table
    by_problem: Table | None


class MethodState(TypedDict):
    """What a method kept, with the epoch's number and the count of rejections at that time."""

    state: Table
    epoch_state: Table
    epoch: int
    rejections: int


class StoredVerdict(TypedDict):
    """The evidence for the best program, which holds only while `of` still describes that program."""

    of: list[Any]
    text: str
    machine: str


class Drawing(TypedDict):
    """The evaluator's picture of a program's solution."""

    id: int
    svg: str | None


def _with_masks(value: Any) -> str:
    return masked_json(_verbatim(value))


def _verbatim(value: Any) -> str:
    return json.dumps(value, default=str)


class _Field(Generic[T]):
    """Reads the row at each access, and writes it at each assignment. `decode` gets None for a row that is missing."""

    def __init__(
        self, decode: Callable[[Any], T] = lambda value: value, encode: Callable[[T], str] = _with_masks
    ) -> None:
        self._decode, self._encode = decode, encode

    def __set_name__(self, _: type, name: str) -> None:
        self._key = name

    def __get__(self, record: "RunRecord", _: type) -> T:
        return self._decode(json.loads(record.read(self._key) or "null"))

    def __set__(self, record: "RunRecord", value: T) -> None:
        assert record.write, "Only a run's writer can change its record."
        record.write(self._key, self._encode(value))


def _table(value: Table | None) -> Table:
    return value or {}


def _items(value: Sequence[T] | None) -> Sequence[T]:
    return value or []


class RunRecord:
    """A run's problem, settings and standing. Secrets are masked as they are written."""

    problem = _Field[ProblemRecord](
        lambda value: ProblemRecord(**value | {"direction": Direction(value["direction"])}),
        lambda problem: _verbatim(asdict(problem) | {"description": masked(problem.description)}),
    )
    # A resume needs these as they were, and they hold only paths and hashes.
    identity = _Field[Table](_table, _verbatim)  # what the standing scores depend on
    rescoring = _Field[Table | None](encode=_verbatim)  # the identity of a rescoring that has not ended
    repository = _Field[str | None](encode=_verbatim)

    # Only these get their keys back from the environment, or a program could name a key to get it.
    settings = _Field[Table](lambda value: unmasked(value or {}))
    given = _Field[GivenSettings](lambda value: unmasked(value or {"settings": {}, "by_problem": None}))
    operators = _Field[Sequence[str]](_items)  # the names of the user's own functions
    methods = _Field[Sequence[str]](_items)  # the names of those in `METHODS` that the run uses

    stopped = _Field[str | None]()  # the rule that ended the run
    error = _Field[str | None](encode=lambda text: _with_masks(text and masked_pieces(text)))
    waiting = _Field[str | None]()
    protections = _Field[Table](_table)

    epoch = _Field[Epoch](lambda value: Epoch(**value or {}), lambda epoch: _with_masks(epoch._asdict()))
    hints = _Field[Sequence[str]](_items)
    method_states = _Field[Mapping[str, MethodState]](_table)  # by the method's name
    baseline = _Field[tuple[int, list[float]] | None]()  # an epoch, and its latest rewards

    verdict = _Field[StoredVerdict | None]()
    drawing = _Field[Drawing | None]()
    policy_check = _Field[Table | None]()

    # These let a repository's run be exported when the repository is gone.
    edited_files = _Field[Sequence[Sequence[Any]]](_items)
    commands = _Field[Table](_table)
    profiling = _Field[Table](_table)  # whole profiles, for prompts
    profiles = _Field[Table](_table)  # the summaries before and after, for the report

    def __init__(self, read: Callable[[str], str | None], write: Callable[[str, str], None] | None = None) -> None:
        self.read, self.write = read, write

    @property
    def has_problem(self) -> bool:
        """Whether the seeds have been scored. Until then, `problem` cannot be read."""
        return self.read("problem") is not None
