"""The search of a live page, which reads every attempt. A saved page searches its archive by the same rules."""

from collections.abc import Callable, Mapping
from typing import Any

from skerry.evolve.store.reader import Reader
from skerry.evolve.store.reporting import searchable_texts
from skerry.report.failures import cause_of

_KIND = "kind:"
_FIELDS = ("feedback", "source", "reply", "outcome", "operator", "model")
_BEFORE, _AFTER = 40, 100


def search(run: Reader, query: str, limit: int, is_wanted: Callable[[], bool]) -> dict[str, Any]:
    """Count the attempts that hold a text, and give the first `limit` with the words around it.

    The search ends early once `is_wanted` is false, and "searched" says how far it came.
    """
    matches, total, searched = [], 0, 0
    for attempt in searchable_texts(run):
        if not is_wanted():
            break
        searched += 1
        if context := _context(attempt, query):
            total += 1
            if total <= limit:
                matches.append({name: attempt[name] for name in ("id", "outcome", "score")} | context)
    return {"matches": matches, "total": total, "searched": searched}


def _context(attempt: Mapping[str, Any], query: str) -> dict[str, str] | None:
    if query.startswith(_KIND):
        cause = cause_of(attempt["outcome"], attempt["feedback"] or "")
        is_of_kind = cause and cause.kind == query.removeprefix(_KIND).strip()
        return {"field": "feedback", "context": cause.message} if cause and is_of_kind else None
    for field in _FIELDS:
        if (at := (attempt[field] or "").lower().find(query.lower())) >= 0:
            return {"field": field, "context": attempt[field][max(0, at - _BEFORE) : at + len(query) + _AFTER]}
    return None
