"""Earlier attempts on a parent, each in a few lines: the idea, the change, and how it ended."""

import difflib
import re
import textwrap
from bisect import bisect_left
from functools import lru_cache

from skerry.evolve.code.fences import fenced
from skerry.evolve.code.reasoning import finished_answer
from skerry.evolve.types import Attempt, Direction, Outcome, Program

_MAX_DIFF_LINES, _MAX_LINE_CHARACTERS = 16, 160
_MAX_LINES_COMPARED = 400
_MAX_REASON_CHARACTERS, _MAX_FEEDBACK_CHARACTERS = 240, 500
_EDIT_START = re.compile(r"^[ \t]*(?:```|~~~|<{5,})", re.MULTILINE)
_FAILURES = {
    Outcome.NO_EDIT: "could not be applied",
    Outcome.TRUNCATED: "was cut off",
    Outcome.DUPLICATE: "was nothing new",
    Outcome.ERROR: "failed",
    Outcome.TIMEOUT: "ran out of time",
    Outcome.MEMORY: "ran out of memory",
    Outcome.INVALID: "was rejected",
}


def describe_attempt(attempt: Attempt, parent: Program, direction: Direction) -> str:
    """A paragraph on one attempt. The evaluator's feedback is quoted as it was given."""
    feedback = "" if attempt.feedback == parent.feedback else _ends_of(attempt.feedback)
    reason = _reason_in(attempt.reply)
    change = change_between(parent.source, attempt.source) if attempt.source and parent.source else ""
    lines = [
        f"Attempt {attempt.id} {_verdict(attempt, parent, direction)}" + (f": {feedback}" if feedback else "."),
        reason and f"Its reply began: {reason}",
        change,
    ]
    return "\n".join(filter(None, lines))


def _verdict(attempt: Attempt, parent: Program, direction: Direction) -> str:
    if attempt.score is None:
        assert attempt.outcome
        return f"{_FAILURES[attempt.outcome]} ({attempt.outcome})"
    fitness = direction.fitness(attempt.score)
    comparison = "better" if fitness > parent.fitness else "worse" if fitness < parent.fitness else "no different"
    return f"scored {attempt.score:.12g}, which is {comparison}"


@lru_cache(256)
def _reason_in(reply: str) -> str:
    """The prose before the edit. A model's private reasoning is far too long to show."""
    prose = " ".join(_EDIT_START.split(finished_answer(reply)[: 4 * _MAX_REASON_CHARACTERS], maxsplit=1)[0].split())
    return _cut(prose, _MAX_REASON_CHARACTERS)


@lru_cache(256)  # a favoured parent's history is shown again and again
def change_between(before: str, after: str) -> str:
    """The first lines that differ, as a fenced diff, or nothing if none do."""
    diff = list(difflib.unified_diff(*_differing_lines(before, after), n=0, lineterm=""))[2:]
    lines = [line for line in diff if not line.startswith("@@") and line[1:].strip()]
    if len(lines) > _MAX_DIFF_LINES:  # what was removed can be read in the parent
        lines = [line for line in lines if line.startswith("+")] or lines
    shown = [_cut(line, _MAX_LINE_CHARACTERS) for line in lines[:_MAX_DIFF_LINES]]
    if len(lines) > len(shown):
        shown.append(f"... and {len(lines) - len(shown)} more lines")
    return fenced("\n".join(shown), "diff") if shown else ""


def _differing_lines(before: str, after: str) -> tuple[list[str], list[str]]:
    """The lines between the start and the end that both texts share. Comparing lines is slow, so they are capped."""
    start = before.rfind("\n", 0, shared_length(before, after)) + 1
    shared_end = shared_length(before[start:][::-1], after[start:][::-1])
    tail = len(before[len(before) - shared_end :].partition("\n")[2])
    old, new = (text[start : len(text) - tail].split("\n", _MAX_LINES_COMPARED) for text in (before, after))
    return old[:_MAX_LINES_COMPARED], new[:_MAX_LINES_COMPARED]


def shared_length(one: str, other: str) -> int:
    """The length of the start that both texts share."""
    return bisect_left(range(1, len(one) + 1), True, key=lambda length: not other.startswith(one[:length]))


def _ends_of(feedback: str) -> str:
    """An evaluator's message comes first, and an exception's comes last, so it is the middle that goes."""
    half = _MAX_FEEDBACK_CHARACTERS // 2
    kept = feedback if len(feedback) <= 2 * half else f"{feedback[:half]} [...] {feedback[-half:]}"
    return textwrap.indent(kept, "  ").strip()


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}..."
