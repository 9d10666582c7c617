"""Failed attempts, grouped by the kind of their error."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from skerry.evolve.store.reporting import AttemptRow, FailureRow

_NOT_FAILURES = {"ok", "duplicate", "pending", "rejected"}
_MAX_KINDS, _MAX_MESSAGE_CHARACTERS = 30, 200
_RARER = "rarer kinds"
# An exception is known by its name, or else by the frame of a traceback above it.
_FRAME = r'.*, line \d+: .*\n| *File ".*\n(?:    .*\n)*'
_EXCEPTION = re.compile(rf"(?m)^(?:{_FRAME}|(?=[\w.]+Error\b|[\w.]*Exception\b))(([\w.]+)(?::.*|$))")
_COMPILER_ERROR = re.compile(r"(?m)\berror(?:\[\w+\])?: .*")
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`|\u2018[^\u2019]*\u2019)""")
_NUMBER = re.compile(r"(?<![\w.])-?(?:0x[\da-f]+|\d+(?:\.\d+)?(?:e[+-]?\d+)?)")


class Cause(NamedTuple):
    """Why an attempt failed: the line of its feedback that says so, and what that shares with its like."""

    kind: str
    message: str


@lru_cache(4096)
def cause_of(outcome: str, feedback: str) -> Cause | None:
    """Find the cause of a failure. Its kind is an exception's type, or a message without its names and numbers."""
    if outcome in _NOT_FAILURES:
        return None
    text = f"\n{feedback}".partition("\nOutput:\n")[0].strip()
    if exceptions := _EXCEPTION.findall(text):
        line, name = exceptions[-1]
        return Cause(f"{outcome}: {name}", line[:_MAX_MESSAGE_CHARACTERS])
    line = match[0] if (match := _COMPILER_ERROR.search(text)) else text.partition("\n")[0]
    pattern = _NUMBER.sub("N", _QUOTED.sub("\u2026", line[: 5 * _MAX_MESSAGE_CHARACTERS]))
    return Cause(f"{outcome}: {pattern[:_MAX_MESSAGE_CHARACTERS] or 'no message'}", line[:_MAX_MESSAGE_CHARACTERS])


def causes_in(rows: Iterable[AttemptRow | FailureRow]) -> dict[int, Cause]:
    """Map the id of each attempt that failed to its cause."""
    return {row.id: cause for row in rows if (cause := cause_of(row.outcome, row.feedback))}


def listed_kinds(causes: Mapping[int, Cause]) -> dict[str, str]:
    """Map each kind to its row in the table of errors. Rare kinds share a row for each outcome."""
    counted = Counter(cause.kind for cause in causes.values()).most_common()
    common = {kind: kind for kind, _ in counted[:_MAX_KINDS]}
    return common | {kind: f"{kind.partition(':')[0]}: {_RARER}" for kind, _ in counted[_MAX_KINDS:]}


def failure_kinds(causes: Mapping[int, Cause]) -> list[dict[str, Any]]:
    """Give the rows of the table of errors, the commonest first, each with its latest failure."""
    kinds = listed_kinds(causes)
    counts = Counter(kinds[cause.kind] for cause in causes.values())
    latest = {kinds[cause.kind]: id for id, cause in causes.items()}
    return [
        {"kind": kind, "count": counts[kind], "example": latest[kind], "message": causes[latest[kind]].message}
        for kind in sorted(counts, key=lambda kind: (kind.endswith(_RARER), -counts[kind]))
    ]


def rarest_first(causes: Mapping[int, Cause]) -> list[int]:
    """Order the failures so that any start of the list has as many kinds, and as many whole kinds, as it can."""
    seen: Counter[str] = Counter()
    turns = {}
    for id, cause in reversed(list(causes.items())):
        seen[cause.kind] += 1
        turns[id] = seen[cause.kind]
    return sorted(turns, key=lambda id: (turns[id], seen[causes[id].kind]))
