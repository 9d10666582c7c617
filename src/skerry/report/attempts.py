"""The attempts that a page holds in full. A long run has more than fit, so the telling ones come first."""

import difflib
import json
from collections.abc import Iterable
from itertools import chain
from random import Random
from typing import Any

from skerry.evolve.store.reader import Reader

_MAX_CHARACTERS, _LEADERS = 30_000, 100
_DETAIL = """SELECT id, island, parents, operator, model, outcome, score, metrics, feedback, policy_version, seconds,
    source, reply, system, prompt FROM attempts LEFT JOIN proposals ON number = proposal WHERE id = ?"""


def detail(run: Reader, id: int) -> dict[str, Any] | None:
    if not (row := run.query(_DETAIL, id).fetchone()):
        return None
    attempt = dict(row)
    parents = json.loads(attempt["parents"] or "[]")
    before = run.value("SELECT source FROM attempts WHERE id = ?", parents[0]) if parents else None
    attempt |= {
        "parents": parents,
        "operator": attempt["operator"] or "seed",
        "metrics": json.dumps(json.loads(attempt["metrics"] or "{}"), indent=1, ensure_ascii=False),
        "prompt": "\n\n".join(filter(None, [attempt.pop("system"), attempt["prompt"]])),
        "diff": _diff(before, attempt["source"]) if before and attempt["source"] else "",
    }
    return {name: _clipped(value) if isinstance(value, str) else value for name, value in attempt.items()}


def telling_attempts(run: Reader, first: Iterable[int], *, most: int, most_bytes: int) -> list[dict[str, Any]]:
    """Those named `first`, then the best, then a uniform sample of the rest."""
    leaders = [
        id
        for (id,) in run.query(
            "SELECT id FROM attempts WHERE fitness IS NOT NULL ORDER BY fitness DESC LIMIT ?", _LEADERS
        )
    ]
    ids = range(run.value("SELECT min(id) FROM attempts"), run.value("SELECT max(id) FROM attempts") + 1)
    kept: dict[int, dict[str, Any]] = {}
    for id in chain(first, leaders, Random(0).sample(ids, min(len(ids), most))):
        if len(kept) >= most or most_bytes <= 0:
            break
        if id not in kept and (attempt := detail(run, id)):
            kept[id] = attempt
            most_bytes -= len(as_script_text(attempt))
    return sorted(kept.values(), key=lambda attempt: attempt["id"])


def as_script_text(value: Any) -> str:
    """JSON in which no text can close the script element around it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(_clipped(before).splitlines(), _clipped(after).splitlines(), n=2, lineterm="")
    return "\n".join(list(lines)[3:])


def _clipped(text: str) -> str:
    if len(text) <= _MAX_CHARACTERS:
        return text
    return f"{text[:_MAX_CHARACTERS]}\n[cut: `skerry export --traces` has the whole text]"
