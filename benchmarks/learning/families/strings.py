"""Rate short texts so that the spam ranks highest. The score is the share of pairs that are in the wrong order."""

from random import Random
from typing import Any

import numpy as np

from skerry.problems.shared.checks import numbers

SIGNATURE, START, IMPORTS = "spam_score(text)", "len(text)", ""
_CLUES = [
    *(f"text.count({mark!r})" for mark in "!?$.,-"),
    *(f"sum(c.{test}() for c in text)" for test in ("isdigit", "isupper")),
]
_ALPHABET = "aeinorst" * 3 + " " * 4 + "!?$.,-" * 2 + "12AB"
_TEXTS = 200


def description(member: int) -> str:
    return (
        "Return a number that is higher if the string text is spam. Counts of digits, of capitals and of the marks "
        "! ? $ . , and - speak for or against it, and so does its length. The score is the error."
    )


def reference(member: int) -> str:
    """The rule that labels the member's texts: the higher half is spam."""
    rng = Random(f"strings/{member}")
    return " ".join(["len(text) / 4", *(f"{rng.choice('+-')} 2 * {clue}" for clue in rng.sample(_CLUES, 4))])


def evaluate(program: Any, parameters: dict[str, Any]) -> float:
    return _misordered(program, parameters["member"], sample=0)


def holdout(program: Any, parameters: dict[str, Any]) -> float:
    return _misordered(program, parameters["member"], sample=1)


def _misordered(program: Any, member: int, sample: int) -> float:
    rng, rule = Random(f"strings/{member}/{sample}"), eval(f"lambda text: {reference(member)}")
    texts = ["".join(rng.choices(_ALPHABET, k=rng.randint(20, 40))) for _ in range(_TEXTS)]
    is_spam = (truth := np.array([rule(text) for text in texts])) > np.median(truth)
    rated = numbers(program.spam_score.map(texts), "the ratings", (_TEXTS,))
    spam, others = rated[is_spam, None], rated[~is_spam]
    return float((spam < others).mean() + (spam == others).mean() / 2)
