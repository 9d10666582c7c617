"""The study's three questions, answered from its finished runs, each against its aim."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from results import TEACHER_CALLS, Row

from skerry.compare.normalising import SAMPLES, NormalisedRuns
from skerry.compare.pooled import contrast, differences, normalised_problems
from skerry.compare.text import MEASURES, interval
from skerry.terminal import table

FROZEN, LEARNING, CARRIED = "frozen", ("learning", "policy-gradient", "imitation"), "carried"
TAUGHT, UNTAUGHT = "teacher", "teacher-no-imitation"
ARMS = (FROZEN, *LEARNING, UNTAUGHT, TAUGHT, CARRIED)

Problems = Sequence[NormalisedRuns]
Contrast = dict[str, Any]
Line = tuple[str, Contrast, bool | None]  # A line without an aim has None.


def describe_answers(runs: Sequence[Row], unseen: Sequence[str]) -> str:
    """A table for each question. `unseen` names the problems whose family is not in the tuning half."""
    if not (named := normalised_problems(runs, ARMS)):
        return ""
    problems = list(named.values())
    questions = {
        "Does it learn from its own results?": _own_results(problems),
        "Does it learn from a teacher?": _teacher(problems),
        "Does it carry over?": _carrying(problems, [named[name] for name in unseen if name in named]),
    }
    headings = ["gain", "probability of improvement", "verdict", "aim"]
    return "\n\n".join(table([[question, *headings], *map(_cells, lines)]) for question, lines in questions.items())


def _own_results(problems: Problems) -> Iterator[Line]:
    for arm in LEARNING:
        by_measure = {row["measure"]: row for row in differences(problems, arm, FROZEN)}
        at_half = _against(problems, _with_half(arm, SAMPLES, FROZEN, lambda run: run["budget"]), FROZEN)
        yield f"{arm}: best", by_measure["best"], None
        yield f"{arm}: with half of the samples", at_half, _is_no_worse(at_half)
        at_equal_time = by_measure["best_at_equal_cpu_time"]
        yield f"{arm}: at equal CPU time", at_equal_time, _is_no_worse(at_equal_time)


def _teacher(problems: Problems) -> Iterator[Line]:
    def student_share(run: Row) -> float:
        student, teacher = (run["teaching"][role]["gains"] for role in ("student", "teacher"))
        return student / max(1, student + teacher)

    shares = contrast(
        *([np.array(list(map(student_share, one.of(arm)))) for one in problems] for arm in (TAUGHT, UNTAUGHT))
    )
    scores = _with_half(TAUGHT, TEACHER_CALLS, UNTAUGHT, lambda run: run["teaching"]["teacher"]["samples"])
    at_half = _against(problems, scores, UNTAUGHT)
    yield "with imitation: best", differences(problems, TAUGHT, UNTAUGHT)[0], None
    yield "with imitation: the student's share of the gains", shares, shares["verdict"] == "better"
    yield "with imitation: with half of the teacher's calls", at_half, _is_no_worse(at_half)


def _carrying(problems: Problems, unseen: Problems) -> Iterator[Line]:
    seen = [problem for problem in problems if problem not in unseen]
    for name, some in {"the test half": problems, "seen families": seen, "the unseen family": unseen}.items():
        for row in differences(some, CARRIED, FROZEN)[:2] if some else ():
            has_aim = some is problems and row["measure"] == "best"
            yield f"{name}: {MEASURES[row['measure']]}", row, row["verdict"] == "better" if has_aim else None


def _with_half(arm: str, clock: int, base: str, spent: Callable[[Row], float]) -> Callable[[NormalisedRuns], Any]:
    """An arm's scores when it had spent half as much as the baseline's median run."""
    return lambda problem: problem.within(arm, clock, [np.median(list(map(spent, problem.of(base)))) / 2])[0]


def _against(problems: Problems, scores: Callable[[NormalisedRuns], Any], base: str) -> Contrast:
    return contrast(list(map(scores, problems)), [problem.final(base, "best") for problem in problems])


def _is_no_worse(row: Contrast) -> bool:
    """An aim to equal the baseline goes by the estimate. A wide interval alone must not meet it."""
    return row["gain"]["value"] >= 0


def _cells(line: Line) -> list[str]:
    name, row, met = line
    aim = {True: "met", False: "missed", None: ""}[None if row["gain"]["low"] is None else met]
    return [name, interval(row["gain"], "+.2f"), interval(row["probability"], ".2f"), row["verdict"], aim]
