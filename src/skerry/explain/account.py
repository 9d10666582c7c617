"""A model's written account of the measurements, less every sentence with a figure that they do not bear out."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from skerry.evolve.code.blocks import editable_text
from skerry.evolve.code.fences import fenced
from skerry.explain.text import describe_measurements

_MAX_CODE_CHARACTERS = 24_000
_MAX_ROUNDING = 0.05  # Otherwise 1 would stand for anything from 0.5 to 1.5.
_UNITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?![a-z])|\n\s*")
_BULLET = re.compile(r"^[ \t]*(?:\d+[.)]|[-*#]+)[ \t]+", re.MULTILINE)
_CODE = re.compile(r"`([^`]*)`")
_REFERENCE = re.compile(r"(?i)\b(change|line|attempt)s? #?(\d+(?:(?:,? and |, | to | or )\d+)*)(?![.,]?\d|\s*%)")
_FIGURE = re.compile(
    r"(?<![^\W\d])(?P<digits>-?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,9})?)[ -]?"
    r"(?:(?P<percent>%|per ?cent)|(?P<ratio>(?:x|times|fold)\b|\u00d7)"
    r"|(?:[a-z]+ )?(?P<noun>change|line|evaluation)s?\b)?",
    re.IGNORECASE,
)
_IN_WORDS = re.compile(
    r"\b(?:twice|half|halv\w+|doubl\w+|tripl\w+|quadrupl\w+|thirds?|quarters?|\w+fold|\w+teen|"
    r"(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundreds?|thousands?|millions?|magnitude)\b",
    re.IGNORECASE,
)
_REQUEST = (
    "Write at most eight plain sentences, with no list or heading. Say what the best program does, which changes carry "
    'its gain and why they might, and which are of no use. Name a change as "change 2". Use no figure that is not in '
    "the measurements, work out none of your own, and write figures in digits. To mention a number of the program, "
    "quote its code exactly, in backticks, with the name that it belongs to."
)

Explanation = Mapping[str, Any]


def request_for(explanation: Explanation, description: str, winner: str) -> str:
    """The prompt that asks for the account."""
    return (
        f"A search improved a program for this task:\n\n{description}\n\nThe editable text of the best program:\n\n"
        f"{fenced(editable_text(winner)[:_MAX_CODE_CHARACTERS], '')}\n\nEach of its changes to the seed was reverted "
        f"and measured:\n\n{describe_measurements(explanation)}\n\n{_REQUEST}"
    )


def checked(account: str, explanation: Explanation, code: str) -> tuple[str, int]:
    """The sentences whose figures all match, and the number of the others. `code` is the text that may be quoted."""
    sentences = [one.strip() for one in _SENTENCE_END.split(_BULLET.sub("", account)) if one.strip()]
    kept = [sentence for sentence in sentences if _holds(sentence, explanation, code)]
    return " ".join(kept), len(sentences) - len(kept)


def _holds(sentence: str, explanation: Explanation, code: str) -> bool:
    def unless_quoted(match: re.Match[str]) -> str:
        tokens = r"\s*".join(map(re.escape, re.findall(r"[\w.]+|\S", match[1])))
        is_quoted = re.search(r"\b[^\W\d]", match[1]) and re.search(rf"{tokens}(?![\d.])", code)
        return "code" if is_quoted else match[1]

    text = _CODE.sub(unless_quoted, sentence).replace("\u2212", "-").replace("*", "")
    for value, word in enumerate(_UNITS):
        # Without a unit, "one" is more often a pronoun than a figure.
        unit = r"(?= (?:change|line|evaluation|per ?cent|point))" if word == "one" else ""
        text = re.sub(rf"\b{word}\b{unit}", str(value), text, flags=re.IGNORECASE)
    changes, named = explanation["changes"], []
    known = {
        "change": [change["number"] for change in changes],
        "line": [change["line"] for change in changes],
        "attempt": [explanation["seed"]["id"], explanation["winner"]["id"]],
    }
    for kind, digits in _REFERENCE.findall(text):
        if not (numbers := set(map(int, re.findall(r"\d+", digits)))) <= set(known[kind.lower()]):
            return False
        named += [change for change in changes if kind.lower() == "change" and change["number"] in numbers]
    text = _REFERENCE.sub("it", text)
    return not _IN_WORDS.search(text) and all(
        any(_rounds_to(value, figure["digits"]) for value in _values_for(figure, explanation, named or changes))
        for figure in _FIGURE.finditer(text)
    )


def _values_for(figure: re.Match[str], explanation: Explanation, changes: list[Explanation]) -> Iterator[float]:
    """The measurements that a figure may stand for, given its unit and the changes that its sentence is about."""
    effects = [effect for change in changes for effect in (change["without"], change["together"]) if effect]
    programs = [explanation[name] for name in ("seed", "winner", "smaller") if explanation[name]]
    if figure["percent"]:
        yield from (sign * 100 * one["share"] for one in effects if one["share"] is not None for sign in (1, -1))
    elif figure["ratio"]:
        yield from (one["score"] for one in (*effects, *programs) if one["score"] and explanation["is_speedup"])
    elif (noun := (figure["noun"] or "").lower()) == "change":
        yield from (len(every := explanation["changes"]), *Counter(change["verdict"] for change in every).values())
        yield from Counter(change["kept"] for change in every).values()
    elif noun:
        yield from [one["lines"] for one in programs] if noun == "line" else [explanation["evaluations"]]
    else:
        fields = (one.get(name) for one in (*effects, *programs) for name in ("score", "holdout"))
        yield from (value for value in fields if value is not None)
        yield from (one["margin"] for one in (*effects, *programs) if one["margin"])
        losses = [explanation["gain"], *(one["loss"] for one in effects)]
        yield from (sign * loss for loss in losses if loss is not None for sign in (1, -1))


def _rounds_to(value: float, digits: str) -> bool:
    shown = Decimal(digits.replace(",", ""))
    half_a_digit = float(f"0.5000001e{shown.as_tuple().exponent}")
    return abs(value - float(shown)) <= min(half_a_digit, _MAX_ROUNDING * abs(value))
