"""Failed attempts, grouped by the kind of their error."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from skerry.evolve.store.reporting import AttemptRow

_NOT_FAILURES = {"ok", "duplicate", "pending", "rejected"}
_MAX_KINDS, _MAX_MESSAGE_CHARACTERS = 30, 200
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


def causes_in(rows: Sequence[AttemptRow]) -> dict[int, Cause]:
    """Map the id of each attempt that failed to its cause."""
    return {row.id: cause for row in rows if (cause := cause_of(row.outcome, row.feedback))}


def failure_kinds(rows: Sequence[AttemptRow], causes: Mapping[int, Cause]) -> list[dict[str, Any]]:
    """Count every failure under its kind, the commonest first. Rare kinds share a row for each outcome."""
    failed = [(row, causes[row.id]) for row in rows if row.id in causes]
    common = dict(Counter(cause.kind for _, cause in failed).most_common(_MAX_KINDS))
    groups: dict[str, dict[str, Any]] = {}
    for row, cause in failed:
        kind = cause.kind if cause.kind in common else None
        group = groups.setdefault(kind or row.outcome, {"kind": kind, "outcome": row.outcome, "count": 0})
        group.update(count=group["count"] + 1, example=row.id, message=cause.message)
    return sorted(groups.values(), key=lambda group: (group["kind"] is None, -group["count"]))
