"""What an agent is told: how to work, and how attempts ended."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from skerry.agent.workspace import ATTEMPTS, EVALUATE, NOTES
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.syntax import language_of
from skerry.evolve.config.agent_settings import Agent
from skerry.evolve.store import summaries
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.rejections import is_withdrawn

REFLECT = f"Before you go on, write in {NOTES}/ what you expected, what happened, and what follows from it."
TIDY = f"Now consolidate {NOTES}/: merge what repeats, correct what proved wrong, and delete what is of no use."
CHANGE_DIRECTION = "Your latest evaluations brought no new best. Stop refining this idea, and try a different one."
_EARLIER = "it scored in an earlier epoch, and has no score in this one"
_MAX_CASES = 50


def instructions(settings: Agent, source: str, files: Sequence[str], *, has_epochs: bool) -> str:
    """The part of TASK.md that explains the folder."""
    return "\n".join(f"- {rule}" for rule in _rules(settings, source, files, has_epochs))


def _rules(settings: Agent, source: str, files: Sequence[str], has_epochs: bool) -> Iterator[str]:
    yield (
        f"{'Edit' if source else 'There is no program yet. Write it in'} {', '.join(files)} in this folder. "
        "What you leave there when you exit is scored, and no other file is taken."
    )
    if "EVOLVE-BLOCK" in source:
        yield "Where a file has EVOLVE-BLOCK markers, keep them. Only the text between them is taken."
    yield f"Nobody will answer questions. You are stopped after {settings.seconds:g} seconds."
    if settings.evaluations:
        yield (
            f"Run `{EVALUATE}` to score the files as they are. You may do so up to {settings.evaluations} times, or "
            "fewer if the run's budget is short. Each program that you score is kept, so a later edit cannot lose it."
        )
    if settings.attempts:
        yield f"{ATTEMPTS}/ holds the best and the latest attempts, with their results. You may start from any of them."
    yield (
        f"{NOTES}/ holds the notes of earlier agents. Read them first. Add a text file there with what you learn, or "
        "a script that others can use."
    )
    if has_epochs:
        yield (
            "The objective changes from time to time, so a score in a note may be of an earlier epoch, "
            "on another scale."
        )


def describe_result(attempt: Mapping[str, Any]) -> str:
    """A stored attempt's result, as `name: value` lines. The first is its score, if it has one."""
    cases, outcome = dict(list(attempt["cases"].items())[:_MAX_CASES]), attempt["outcome"] or "pending"
    rows = {
        "score": "" if attempt["score"] is None else f"{attempt['score']:.12g}",
        "outcome": _EARLIER if outcome == "ok" and attempt["score"] is None else outcome,
        "attempt": str(attempt["id"]),
        "metrics": attempt["metrics"] and json.dumps(attempt["metrics"], ensure_ascii=False),
        "cases": cases and json.dumps(cases, ensure_ascii=False),
        "feedback": attempt["feedback"],
    }
    return "\n".join(f"{name}: {text}" for name, text in rows.items() if text)


def attempt_files(run: Reader, count: int, filename: str) -> dict[str, str]:
    """A page for each of the best and the latest attempts that have a program, by its path."""
    ids = {*summaries.best_ids(run, count), *summaries.attempt_ids(run)[::-1][:count]}
    return {
        f"{ATTEMPTS}/{id}.md": f"{describe_result(attempt)}\n\n{fenced(attempt['source'], language_of(filename))}\n"
        for id in ids
        if not is_withdrawn(run, id) and (attempt := summaries.attempt_details(run, id)) and attempt["source"]
    }
