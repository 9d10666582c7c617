"""Comparing the answers of two versions to one call. They are plain data, in the form that `describing` gives."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from enum import IntEnum
from itertools import zip_longest
from typing import Any, NamedTuple

from skerry.evaluators.repository.transcript import Output, Transcript, contrast

ANY = ["any", []]  # The original does not always give the same value here.
_NARROW_FLOATS = {"float32": 1e-4, "complex64": 1e-4, "float16": 1e-2, "bfloat16": 1e-1}
_SHOWN_CHARACTERS = 400
_MARKS = {"same": "<shared with another place>", "missing": "missing", "any": "..."}
_VALUES = {"result": "the result", "arguments": "after the call, the list of arguments", "written": "the written data"}
_BRACKETS = {"list": "[]", "tuple": "()", "set": "{}"}

Answer = Mapping[str, Any]


class Order(IntEnum):
    """What must come in the original's order. Less does where that order depends on Python's hash seed."""

    ALL = 0
    ONLY_TEXT = 1
    NOTHING = 2


class _Difference(NamedTuple):
    path: str
    expected: Any
    given: Any


@dataclass(frozen=True)
class Comparison:
    """How closely answers must agree. The classes in `rebuilt` have a new constructor, and so may have other fields."""

    tolerance: float
    order: Order = Order.ALL
    rebuilt: Set[str] = frozenset()
    may_store: bool = False  # An object may gain attributes, as it may when its own methods are edited.
    may_keep: bool = False  # The code may hold on to a container that it returns.

    def difference(self, expected: Answer, given: Answer) -> str:
        """Say how an answer departs from the original's, or give empty text."""
        if expected == given:
            return ""
        if not _raise_alike(expected["raised"], given["raised"]) or expected["is_iterator"] != given["is_iterator"]:
            return f"it {_ending(given)}, and the original {_ending(expected)}"
        sizes = {key: max(map(abs, _floats_in([expected[key]])), default=0) for key in _VALUES}
        for key, what in _VALUES.items():
            # Large numbers in a file excuse nothing in the result.
            floor = self.tolerance / 1000 * max(sizes["arguments"], sizes["result"], sizes[key])
            one, other = (_in_order(answer[key], self.order) for answer in (expected, given))
            if found := self._first(one, other, self.tolerance, floor):
                whole = _shown(given[key]), _shown(expected[key])
                if max(map(len, whole)) < _SHOWN_CHARACTERS and whole[0] != whole[1]:
                    return f"{what} is {whole[0]}, and the original's is {whole[1]}"
                return f"{what}{found.path} is {_shown(found.given)}, and the original's is {_shown(found.expected)}"
        if given["is_kept"] and not expected["is_kept"] and not self.may_keep:
            return "it returns a container that it also keeps, so a caller's change to the result would reach its state"
        transcript = Transcript([Output(text) for text in expected["printed"]], ordered=True)
        printed = transcript.difference(Output(given["printed"][0]), self.tolerance)
        return (printed and f"what it prints or writes {printed}") or _spacing(expected["printed"], given["printed"][0])

    def agreed(self, first: Answer, second: Answer) -> Answer | None:
        """What two answers of the original have in common, if that is anything of substance."""
        if first == second:
            return first
        if not _raise_alike(first["raised"], second["raised"]):
            return None
        common = {
            key: self._common(_in_order(first[key], self.order), _in_order(second[key], self.order)) for key in _VALUES
        }
        printed = list(dict.fromkeys([*first["printed"], *second["printed"]]))
        return (
            None
            if common["result"] == ANY
            else {**first, **common, "is_kept": first["is_kept"] or second["is_kept"], "printed": printed}
        )

    def _common(self, first: Any, second: Any) -> Any:
        if not self._first(first, second, self.tolerance, 0):
            return first
        if not (isinstance(first, list) and isinstance(second, list)) or _frame(first) != _frame(second):
            return ANY
        if isinstance(first[1], dict):
            return [first[0], {name: self._common(first[1][name], second[1][name]) for name in first[1]}]
        return [first[0], list(map(self._common, first[1], second[1]))]

    def _first(self, expected: Any, given: Any, tolerance: float, floor: float) -> _Difference | None:
        if not isinstance(expected, list):
            return None if _are_close(expected, given, tolerance, floor) else _Difference("", expected, given)
        if expected == ANY:
            return None
        kind, parts = expected
        if not isinstance(given, list) or given[0] != kind or type(given[1]) is not type(parts):
            return _Difference("", expected, given)
        if isinstance(parts, dict):
            return self._first_attribute(kind, parts, given[1], tolerance, floor)
        if narrow := _NARROW_FLOATS.get(kind.partition(" ")[0].removeprefix("torch.")):
            tolerance = max(tolerance, narrow)
            floor = max(floor, narrow * max(map(abs, _floats_in(parts)), default=0) / 10)
        for at, (one, other) in enumerate(zip(parts, given[1], strict=False)):
            is_same = type(one) is type(other) and not isinstance(one, list) and one == other
            if not is_same and (found := self._first(one, other, tolerance, floor)):
                step = f"[{at}]" if kind != "dict" else f"[{_shown(parts[at - 1])}]" if at % 2 else f"'s key {at // 2}"
                return found._replace(path=step + found.path)
        return None if len(parts) == len(given[1]) else _Difference("'s length", len(parts), len(given[1]))

    def _first_attribute(
        self, kind: str, expected: Mapping[str, Any], given: Mapping[str, Any], tolerance: float, floor: float
    ) -> _Difference | None:
        for name, value in expected.items():
            other = given.get(name, ["missing", []])
            is_recast = isinstance(other, list) and (not isinstance(value, list) or value[0] != other[0])
            is_excused = (kind in self.rebuilt and is_recast) or (name.endswith("(self)") and name not in given)
            if not is_excused and (found := self._first(value, other, tolerance, floor)):
                return found._replace(path=f".{name}{found.path}")
        if not (self.may_store or kind in self.rebuilt) and (added := given.keys() - expected.keys()):
            return _Difference(f".{min(added)}", ["missing", []], given[min(added)])
        return None


def order_of(first: Answer, second: Answer) -> Order:
    """How much order must be ignored for two answers of the original to be equal. If none helps, all counts."""
    if first["result"] == second["result"]:
        return Order.ALL
    equal = (order for order in Order if _in_order(first["result"], order) == _in_order(second["result"], order))
    return next(equal, Order.ALL)


def _spacing(samples: list[str], given: str) -> str:
    """A transcript ignores white space, for the sake of tables of times. Where nothing varies, that counts too."""
    if len(samples) > 1 or re.findall(r"\s+", samples[0]) == re.findall(r"\s+", given):
        return ""
    lines = zip_longest(given.splitlines(keepends=True), samples[0].splitlines(keepends=True), fillvalue="")
    return f"what it prints or writes {contrast(*next(pair for pair in lines if pair[0] != pair[1]))}"


def _in_order(value: Any, order: Order) -> Any:
    if order is Order.ALL:
        return value
    if not isinstance(value, list):
        return "".join(sorted(value)) if order is Order.NOTHING and isinstance(value, str) else value
    kind, parts = value
    if isinstance(parts, dict):
        return [kind, {name: _in_order(part, order) for name, part in parts.items()}]
    parts = [_in_order(part, order) for part in parts]
    if kind == "dict":
        return [
            kind,
            [part for pair in sorted(zip(parts[::2], parts[1::2], strict=True), key=json.dumps) for part in pair],
        ]
    return ["same", []] if kind == "same" else [kind, sorted(parts, key=json.dumps) if kind == "list" else parts]


def _frame(value: list[Any]) -> tuple[str, Any]:
    return value[0], list(value[1]) if isinstance(value[1], dict) else len(value[1])


def _are_close(expected: Any, given: Any, tolerance: float, floor: float) -> bool:
    """`floor` excuses what is left when large numbers cancel."""
    kinds = {type(expected), type(given)}
    if float not in kinds or not kinds <= {int, float}:
        return len(kinds) == 1 and (expected == given or (kinds == {str} and _unplaced(expected) == _unplaced(given)))
    if kinds == {int, float} and max(abs(expected), abs(given)) > 2**53:
        return bool(expected == given)
    is_nan = math.isnan(expected) and math.isnan(given)
    return is_nan or math.isclose(expected, given, rel_tol=tolerance, abs_tol=floor)


def _unplaced(text: str) -> str:
    return re.sub(r"\b0x[0-9a-fA-F]{9,}|skerry-[0-9a-f]{12}", "", text)


def _floats_in(values: Any) -> Iterator[float]:
    for value in values.values() if isinstance(values, dict) else values:
        if isinstance(value, list):
            yield from _floats_in(value[1])
        elif isinstance(value, float) and math.isfinite(value):
            yield value


def _raise_alike(expected: Any, given: Any) -> bool:
    if not expected or not given:
        return not expected and not given
    (kind, message, is_deliberate), (other_kind, other_message, _) = expected, given
    return bool(kind == other_kind and (not is_deliberate or _unplaced(message) == _unplaced(other_message)))


def _ending(answer: Answer) -> str:
    if answer["raised"]:
        return f"raises {answer['raised'][0]}({answer['raised'][1]!r:.200})"
    return f"{'yields' if answer['is_iterator'] else 'returns'} {_shown(answer['result'])}"


def _shown(value: Any, depth: int = 0) -> str:
    """Write a described value much as Python would."""
    if not isinstance(value, list):
        return f"{value!r:.{_SHOWN_CHARACTERS}}"
    kind, parts = value
    if kind in _MARKS or depth > 6:
        return _MARKS.get(kind, "...")
    if isinstance(parts, dict):
        items = [f"{name}={_shown(part, depth + 1)}" for name, part in parts.items()]
    else:
        items = [_shown(part, depth + 1) for part in parts[: _SHOWN_CHARACTERS // 3]]
    if kind == "dict":
        text = "{" + ", ".join(map("{}: {}".format, items[::2], items[1::2])) + "}"
    elif kind in _BRACKETS:
        text = ", ".join(items).join(_BRACKETS[kind])
    else:
        text = str(parts[0]) if kind == "repr" else f"{kind.rpartition(':')[2]}({', '.join(items)})"
    return text if len(text) < _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
