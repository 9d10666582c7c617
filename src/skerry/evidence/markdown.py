"""The evidence as the text of a pull request. What users and models wrote stands only in code spans and fences."""

import re
from collections.abc import Iterable, Iterator, Sequence

from skerry.evidence.figures import UNKNOWN
from skerry.evidence.gathering import ChangedFile, Evidence
from skerry.evolve.code.fences import fenced
from skerry.evolve.errors import listed
from skerry.terminal import printable


def as_markdown(evidence: Evidence) -> str:
    """Write it, the result first."""
    return printable("\n\n".join(filter(None, _paragraphs(evidence)))) + "\n"


def _paragraphs(evidence: Evidence) -> Iterator[str]:
    yield f"## {evidence.title}"
    if evidence.attempt is None:
        yield f"Skerry's search of {_code(evidence.problem)} has no change to propose."
    yield "\n".join(map(_change, evidence.changes))
    rows = [
        (_code(one.name) if one.is_benchmark else one.name, one.before, one.after, one.change)
        for one in evidence.figures
    ]
    yield _table(["", "Before", "After", "Change"], rows)
    yield evidence.verdict and fenced(evidence.verdict, "text")
    yield _list("Compared", evidence.compared)
    yield _list("Not compared", evidence.not_compared)
    if any(after != UNKNOWN for _, _, after in evidence.profile):
        yield _table(["Share of the time", "Before", "After"], [(_code(one), *rest) for one, *rest in evidence.profile])
    yield f"Measured on {_code(evidence.machine)}." if evidence.machine else "The run has not stored its machine."
    if evidence.attempt is not None:
        yield f"**To repeat it.** {evidence.how}"
        yield fenced(evidence.command, "sh")
        yield f"This is attempt {evidence.attempt} of Skerry's search of {_code(evidence.problem)}."


def _change(file: ChangedFile) -> str:
    names = f": {listed([_code(name) for name in file.definitions])}" if file.definitions else ""
    return f"- {_code(file.name)} (+{file.added}, -{file.removed}){names}"


def _list(title: str, sentences: Sequence[str]) -> str:
    return "\n".join([f"**{title}**\n", *(f"- {one}" for one in sentences)]) if sentences else ""


def _table(head: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    lines = ([cell.replace("|", "\\|") for cell in row] for row in (head, ["---"] * len(head), *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""


def _code(text: str) -> str:
    """A code span on one line, which nothing in the text can close."""
    text = " ".join(text.split())
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"
