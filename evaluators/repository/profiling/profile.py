"""A profile, and how it is added up from a profiler's samples."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from skerry.evaluators.repository.profiling.sources import Place, Sources

_MAX_FUNCTIONS, _MAX_LINES, _MAX_CALLS = 60, 6, 2
_MIN_LINE_SHARE = 0.01


class Frame(NamedTuple):
    """A line that is being run. A path is relative only inside the repository, and is empty if it is unknown."""

    path: str
    line: int  # It counts from 1.
    symbol: str
    arguments: tuple[tuple[str, str], ...] = ()  # Each is told by its type and size, and by its value.
    knows_line: bool = True  # Otherwise the line only tells which function this is.


class Sample(NamedTuple):
    """A stack, from the innermost frame outwards, and its share of the whole time."""

    share: float
    frames: Sequence[Frame]


@dataclass
class Function:
    """One of the repository's functions. Its `self_share` includes the libraries that it calls."""

    file: str
    name: str
    share: float = 0
    self_share: float = 0
    characters: int = 0
    lines: list[tuple[str, float]] = field(default_factory=list)  # Their text still finds them in an edited program.
    calls: list[list[tuple[str, str]]] = field(default_factory=list)

    @property
    def entry(self) -> str:
        """Its name in `edit`."""
        return f"{self.file}:{self.name}"


@dataclass
class Profile:
    """Where the time goes. The functions that take the most time of their own come first."""

    tool: str
    inside: float
    functions: list[Function]
    outside: list[tuple[str, float]]  # The rest of the time is spent in these places.

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        return cls(**{**data, "functions": [Function(**function) for function in data["functions"]]})

    def summary(self, attempt: int) -> dict[str, Any]:
        """What reports show."""
        keys = ("file", "name", "share", "self_share")
        functions = [{key: getattr(function, key) for key in keys} for function in self.functions]
        return {"tool": self.tool, "attempt": attempt, "inside": self.inside, "functions": functions}


def add_up(tool: str, samples: Sequence[Sample], sources: Sources) -> Profile:
    """Give each sample's time to the innermost of the repository's functions on its stack."""
    functions: dict[Place, Function] = {}
    lines: dict[Place, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    calls: dict[Place, Counter[tuple[tuple[str, str], ...]]] = defaultdict(Counter)
    outside: dict[str, float] = defaultdict(float)
    for share, frames in samples:
        own = [(place, frame) for frame in frames if (place := sources.place_of(frame.path, frame.line, frame.symbol))]
        # A recursive function counts once, at its innermost line.
        for place, frame in dict(reversed(own)).items():
            functions.setdefault(place, Function(place.file, place.name, characters=place.characters)).share += share
            lines[place][frame.line * frame.knows_line] += share
            calls[place].update(filter(None, [frame.arguments]))
        if own:
            functions[own[0][0]].self_share += share
        elif frames:
            outside[_name_outside(frames)] += share
    for place, function in functions.items():
        hot = sorted(line for line, _ in _largest(lines[place], _MAX_LINES) if line)
        function.lines = [(sources.line(place.file, line), lines[place][line]) for line in hot]
        function.calls = [list(arguments) for arguments, _ in calls[place].most_common(_MAX_CALLS)]
    ranked = sorted(functions.values(), key=lambda function: (-function.self_share, -function.share))
    return Profile(tool, sum(function.self_share for function in ranked), ranked[:_MAX_FUNCTIONS], _largest(outside, 4))


def _largest(shares: Mapping[Any, float], count: int) -> list[tuple[Any, float]]:
    return [item for item in sorted(shares.items(), key=lambda item: -item[1])[:count] if item[1] >= _MIN_LINE_SHARE]


def _name_outside(frames: Sequence[Frame]) -> str:
    """A file of the repository, such as the benchmark, says more than the library that it calls."""
    inside = (frame.path for frame in frames if frame.path and not frame.path.startswith(("/", "<", "node:")))
    return next(inside, frames[0].symbol or frames[0].path)
