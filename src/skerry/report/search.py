"""The search of a live page, which reads every attempt. A saved page searches its archive by the same rules."""

from collections.abc import Callable, Iterator
from typing import Any

from skerry.evolve.store.reader import Reader
from skerry.evolve.store.reporting import SearchedRow, failure_rows, searched_rows
from skerry.report.failures import Cause, causes_in, listed_kinds

_KIND = "kind:"
_FIELDS = ("feedback", "source", "reply", "outcome", "operator", "model")
_BEFORE, _AFTER = 40, 100
_ROWS_BETWEEN_CHECKS = 500
Match = dict[str, str]  # the field that holds the query, and the words around it


class Searcher:
    """Searches runs, and remembers which long texts lacked the last query.

    Unpacking those takes most of a search's time, and the next query mostly repeats or extends the last. A text's key
    is the hash of its content, so what is remembered holds for every run and at any later time.
    """

    def __init__(self) -> None:
        self._last: tuple[str, set[bytes]] = ("", set())

    def search(self, run: Reader, query: str, limit: int, is_wanted: Callable[[], bool]) -> dict[str, Any] | None:
        """Count the attempts that hold a text, and give the first `limit`. Give None once `is_wanted` is false."""
        matches, total, searched = [], 0, 0
        for searched, (row, match) in enumerate(self._scan(run, query), 1):
            if searched % _ROWS_BETWEEN_CHECKS == 0 and not is_wanted():
                return None
            if match:
                total += 1
                if total <= limit:
                    matches.append({"id": row.id, "outcome": row.outcome, "score": row.score} | match)
        return {"matches": matches, "total": total, "searched": searched}

    def _scan(self, run: Reader, query: str) -> Iterator[tuple[SearchedRow, Match | None]]:
        wanted, failures = query.lower(), _failures_named(run, query)
        last_wanted, last_lacking = self._last
        lacking = set(last_lacking) if last_wanted in wanted else set()
        if not query.startswith(_KIND):
            self._last = wanted, lacking
        for row in searched_rows(run):
            match = None if query.startswith(_KIND) else _match_in(run, row, wanted, lacking)
            if not match and (cause := failures.get(row.id)):
                match = {"field": "feedback", "context": cause.message}
            yield row, match


def _failures_named(run: Reader, query: str) -> dict[int, Cause]:
    """Find the failures whose row in the table of errors reads so, though their feedback may not."""
    causes = causes_in(failure_rows(run))
    kinds = listed_kinds(causes)
    if query.startswith(_KIND):
        named = {kind for kind, listed in kinds.items() if listed == query.removeprefix(_KIND).strip()}
    else:
        named = {kind for kind, listed in kinds.items() if query.lower() in listed.lower()}
    return {id: cause for id, cause in causes.items() if cause.kind in named}


def _match_in(run: Reader, row: SearchedRow, wanted: str, lacking: set[bytes]) -> Match | None:
    for field in _FIELDS:
        stored = getattr(row, field)
        is_packed = isinstance(stored, bytes)
        if not stored or (is_packed and stored in lacking):
            continue
        text = run.unpack(stored) if is_packed else stored
        if (at := text.lower().find(wanted)) >= 0:
            return {"field": field, "context": text[max(0, at - _BEFORE) : at + len(wanted) + _AFTER]}
        if is_packed:
            lacking.add(stored)
    return None
