"""What is the same in several outputs of the original, and whether another output has it too."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

# The bounds keep the search linear in a huge integer, or in a long row of numbers.
_NUMBER = r"(?>\d[\d,]{0,24}(?:\.\d{0,24})?|\.\d{1,24})(?:[eE][-+]?\d{1,3})?"
_UNIT = r"(?:[nuµμm]?s(?:ecs?)?|(?:nano|micro|milli)?seconds?|millis|min(?:utes?)?)"
_RATE = rf"[\w ]{{0,20}}?(?:/| per )(?:{_UNIT})|[kMG]?(?:FLOPS|flops|Hz|fps)|B/op|allocs/op"
# These are taken out of a line whole, since a faster program may print them in another unit, or not at all.
_MEASUREMENT = re.compile(
    rf"\(?(?<![\w.])(?:\d++[hm] ?){{0,2}}{_NUMBER} ?(?:{_UNIT}(?:elapsed)?|{_RATE})\b\)?|\(time in {_UNIT}\)"
    rf"|\(?\b0:\d\d:\d\d(?:\.\d+)?\)?|\b0x0*(?:7f|5[56]|ff)[0-9a-f]{{10}}\b|{_NUMBER}(?:user|system|%CPU)"
)
_MEMORY = re.compile(rf"{_NUMBER} ?(?:[kKMG]i?B|[bB]ytes|B)\b")
_OF_MEMORY = re.compile(r"(?i)mem|rss|heap|peak|alloc")
_SLOT = re.compile(r"(?<![\w.])((?>-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?!\w)|[^\W\d]*+\d\w*(?:\.\d\w*)*)")
_LABEL = re.compile(
    r"(?i)(?:elapsed|time|took|duration|wall|cpu|\breal|\buser|\bsys|latency|throughput|speed|per.sec|\bseed|\bpid"
    rf"|(?<![a-z]){_UNIT}(?<!min)(?<![^_(]s)s?(?![a-z]))[\w ]{{0,12}}\W{{1,6}}$"
)
_PER_RUN = re.compile(r"/op\b|/iter\b|per loop|/s(?:ec)?\b|per sec|runs sampled|^TOTAL .*%$")
_RULER = re.compile(r"([-=_*#~ \t])\1+")
_FEW_DIGITS, _MANY_VARY, _SHOWN_CHARACTERS = 3, 3, 300


class Output(NamedTuple):
    """A text that a command printed or wrote, and how long the command took."""

    text: str
    seconds: float = 0


class _Line(NamedTuple):
    text: str
    shape: str  # This is the text without its numbers and measurements.
    numbers: tuple[str, ...]
    is_measured: bool


class Transcript:
    """The stable lines of an output. Without `ordered`, they may come in any order and among others."""

    def __init__(self, samples: Sequence[Output], *, ordered: bool) -> None:
        self._first, self._ordered = samples[0], ordered
        self._seconds = min(sample.seconds for sample in samples)
        runs = [_lines_in(sample.text) for sample in samples]
        first, *others = (self._by_shape(lines) for lines in runs)
        self._expected = {
            shape: [
                (same[0], _stable_numbers(same)) for same in zip(lines, *(one[shape] for one in others), strict=True)
            ]
            for shape, lines in first.items()
            if all(len(one[shape]) == len(lines) for one in others)
        }
        orders = {tuple(line.shape for line in lines if line.shape in self._expected) for lines in runs}
        self._order = orders.pop() if ordered and len(orders) == 1 else None
        self._is_complete = self._order is not None and all(len(lines) == len(self._order) for lines in runs)
        # A line whose numbers all vary, or that holds only a time, is no evidence.
        self.size = sum(
            any(numbers) or not (numbers or line.is_measured)
            for expected in self._expected.values()
            for line, numbers in expected
        )

    def difference(self, output: Output, tolerance: float) -> str:
        """Say how an output departs from the stable lines, or give empty text."""
        if output.text == self._first.text:
            return ""
        found = self._by_shape(lines := _lines_in(output.text))
        strange = next((line.text for line in lines if line.shape not in self._expected), None)
        for shape, expected in self._expected.items():
            # A test runner lists the slow tests, and a faster one leaves that list.
            if len(found[shape]) != len(expected) and (self._ordered or not expected[0][0].is_measured):
                return _miscounted(expected[0][0].text, len(expected), len(found[shape]), strange)
            for (line, numbers), given in zip(expected, found[shape], strict=False):
                pairs = zip(numbers, given.numbers, strict=True)
                if not all(one is None or self._agree(one, other, tolerance, output.seconds) for one, other in pairs):
                    return contrast(given.text, line.text)
        if self._is_complete and strange is not None:
            return f"has the line {strange!r:.300}, and the original's does not"
        if self._order is not None and self._order != tuple(
            line.shape for line in lines if line.shape in self._expected
        ):
            return "has the original's lines in another order"
        return ""

    def _by_shape(self, lines: Sequence[_Line]) -> dict[str, list[_Line]]:
        shapes = defaultdict(list)
        for line in lines if self._ordered else sorted(lines, key=lambda line: line.numbers):
            shapes[line.shape].append(line)
        return shapes

    def _agree(self, expected: str, given: str, tolerance: float, seconds: float) -> bool:
        if expected == given:
            return True
        if not all(re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]\d+)?", one) for one in (expected, given)):
            return False
        if (expected + given).replace("-", "").isdecimal():
            return False
        # A bare and rounded time can be the same in every run of the original.
        is_time = self._seconds / 5 <= float(expected) <= self._seconds and 0 <= float(given) <= seconds
        if is_time and _digits(expected) <= _FEW_DIGITS and _digits(given) <= _FEW_DIGITS:
            return True
        return math.isclose(float(expected), float(given), rel_tol=tolerance, abs_tol=tolerance / 1000)


def contrast(given: str, expected: str) -> str:
    """Quote two lines that differ. Of long ones, it quotes the part around the first difference."""
    same = next((at for at, (one, other) in enumerate(zip_longest(given, expected)) if one != other), 0)
    start = same - _SHOWN_CHARACTERS // 3 if same > _SHOWN_CHARACTERS * 2 // 3 else 0
    ours, theirs = (text[start : start + _SHOWN_CHARACTERS] for text in (given, expected))
    return f"has {ours!r} where the original's has {theirs!r}" + (f", from column {start + 1:,}" if start else "")


def _lines_in(text: str) -> list[_Line]:
    return [line for line in map(_line_of, text.split("\n")) if line.shape]


@lru_cache(2**16)
def _line_of(text: str) -> _Line:
    rest = _MEMORY.sub("", text) if _OF_MEMORY.search(text) else text
    rest = _MEASUREMENT.sub("", rest)
    parts = _SLOT.split(rest)
    return _Line(text, _RULER.sub(r"\1", "\0".join(parts[::2])).strip(), tuple(parts[1::2]), rest != text)


def _stable_numbers(same: Sequence[_Line]) -> tuple[str | None, ...]:
    """Give one line's numbers, with None for each that varies, or that is short and looks like a measurement."""
    line, columns = same[0], list(zip(*(one.numbers for one in same), strict=True))
    varying = sum(len(set(column)) > 1 for column in columns)
    is_a_table = varying >= _MANY_VARY or _PER_RUN.search(line.text)
    return tuple(
        None
        if len(set(column)) > 1 or (_digits(column[0]) <= _FEW_DIGITS and (is_a_table or _LABEL.search(before[-40:])))
        else column[0]
        for column, before in zip(columns, line.shape.split("\0"), strict=False)
    )


def _digits(number: str) -> int:
    return len(number.lower().partition("e")[0].replace(".", "").strip("-0"))


def _miscounted(line: str, expected: int, found: int, strange: str | None) -> str:
    if found < expected and strange is not None:
        return contrast(strange, line)
    if not found:
        return f"lacks the original's line {line!r:.300}"
    return f"has {found:,} lines like {line!r:.300}, and the original's has {expected:,}"
