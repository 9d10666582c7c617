"""The attempts that a page holds in full. A long run has more than fit, so the most informative come first."""

import difflib
import json
from collections.abc import Iterable
from itertools import chain
from random import Random
from typing import Any

from skerry.evolve.store import summaries
from skerry.evolve.store.reader import Reader

_MAX_CHARACTERS, _BEST_COUNT = 30_000, 100


def detail(run: Reader, id: int) -> dict[str, Any] | None:
    """Give one attempt as the inspector shows it, with a diff against its first parent and long texts cut."""
    if not (attempt := summaries.attempt_details(run, id)):
        return None
    before = summaries.source_of(run, attempt["parents"][0]) if attempt["parents"] else None
    cases = attempt.pop("cases")
    attempt |= {
        "metrics": json.dumps(attempt["metrics"] | ({"cases": cases} if cases else {}), indent=1, ensure_ascii=False),
        "prompt": "\n\n".join(filter(None, [attempt.pop("system"), attempt["prompt"]])),
        "diff": _diff(before, attempt["source"]) if before and attempt["source"] else "",
    }
    return {name: _clipped(value) if isinstance(value, str) else value for name, value in attempt.items()}


def select_attempts(run: Reader, first: Iterable[int], *, max_count: int, max_bytes: int) -> list[dict[str, Any]]:
    """Fill the page's budget with the attempts named in `first`, then the best, then a uniform sample of the rest."""
    ids = summaries.attempt_ids(run)
    kept: dict[int, dict[str, Any]] = {}
    for id in chain(first, summaries.best_ids(run, _BEST_COUNT), Random(0).sample(ids, min(len(ids), max_count))):
        if len(kept) >= max_count or max_bytes <= 0:
            break
        if id not in kept and (attempt := detail(run, id)):
            kept[id] = attempt
            max_bytes -= len(as_script_text(attempt))
    return sorted(kept.values(), key=lambda attempt: attempt["id"])


def as_script_text(value: Any) -> str:
    """Serialise a value as JSON in which no text can close the HTML script element around it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(_clipped(before).splitlines(), _clipped(after).splitlines(), n=2, lineterm="")
    return "\n".join(list(lines)[3:])


def _clipped(text: str) -> str:
    if len(text) <= _MAX_CHARACTERS:
        return text
    return f"{text[:_MAX_CHARACTERS]}\n[cut: `skerry export --traces` has the whole text]"
