"""One attempt as the page shows it."""

import json
from typing import Any

from skerry.evolve.store import summaries
from skerry.evolve.store.reader import Reader
from skerry.report.diffs import diff

_MAX_CHARACTERS = 60_000


def detail(run: Reader, id: int) -> dict[str, Any] | None:
    """Give one attempt in full, with a diff against its first parent and with the middle of a long text left out."""
    if not (attempt := summaries.attempt_details(run, id)):
        return None
    before = summaries.source_of(run, attempt["parents"][0]) if attempt["parents"] else None
    attempt |= {
        "outcome": attempt["outcome"] or "pending",
        "metrics": json.dumps(attempt["metrics"], indent=1, ensure_ascii=False) if attempt["metrics"] else "",
        "prompt": "\n\n".join(filter(None, [attempt.pop("system"), attempt["prompt"]])),
    }
    texts = {name: clipped(value) for name, value in attempt.items() if isinstance(value, str)}
    return attempt | texts | {"diff": diff(before, attempt["source"]) if before and attempt["source"] else ""}


def clipped(text: str, limit: int = _MAX_CHARACTERS) -> str:
    """Leave out the middle of a long text, since a transcript or a traceback ends with what matters most."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters are left out here]\n{text[-limit // 2 :]}"
