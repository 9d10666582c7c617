"""Making calls that are like recorded ones, with other sizes, signs, ties, and empty and non-ASCII values."""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle
from random import Random
from typing import Any

from . import project
from .arguments import Call, History, Pickler, loads
from .files import TemporaryPath, names_a_file
from .shapes import SCALARS, SMALL, Column, Mapper, children_of, is_small_tree, is_sorted, is_square, size_of, taken

_MAX_TOKENS, _MAX_STEPS, _MAX_PATH = 40, 20, 200
_LONG = (70, 130, 300)  # These pass the sizes at which a machine word, a byte or a fixed buffer is full.
_SPACES = ("\n", "\t", "  ", "\r\n", "\r", "\u00a0", "\x0c")
_LETTERS, _SIGNS = "ééÉßßİǅñ日ſ", "٣²😀\u0301\u20280_-'\".,;:\\/*#%&<("


class Varier:
    """Varies the calls of one function. What holds for all of its recorded calls, such as an order, is kept.

    `uses` are the calls of all methods on objects that have histories.
    """

    def __init__(
        self, calls: Sequence[Call], literals: Sequence[Any], constants: dict[int, str], uses: Sequence[Call] = ()
    ) -> None:
        self._calls, self._constants, self._uses, self._rng = calls, constants, uses, Random(0)
        self._words = [one for one in literals if isinstance(one, str)] or ["a"]
        self._numbers = [one for one in literals if isinstance(one, int)] or [0]
        self._lengths = cycle([*(size for long in _LONG for size in (0, 0, 0, long)), *[0] * 30])
        self._tables = [_table(call) for call in calls]

    def vary(self, index: int, *, small: bool) -> Call:
        """Vary one of the calls. Unless it is to be `small`, it keeps its size and changes little."""
        call, rng = self._calls[index], self._rng
        table = _table(call)
        if small:
            table |= self._optional(call)
            done: set[Any] = set()
            for key in rng.sample(list(table), len(table)):
                if key not in done and (
                    size_of(table[key]) > SMALL
                    or isinstance(table[key], History)
                    or children_of(table[key])
                    or rng.random() < 0.6
                ):
                    done |= self._resize(table, key)
            table |= {
                key: one.varied(self._other_lines) for key, one in table.items() if isinstance(one, TemporaryPath)
            }
            if is_on_a_history(call) and rng.random() < 0.5:
                table[0] = self._asked_before(table[0], call)
            if size := next(self._lengths):
                table = _lengthened(table, size)
        for _ in range(rng.choice([0, 1, 1, 2, 3]) if small else 1):
            table = self._with_other_values(table, small)
        for key, value in table.items():
            if isinstance(value, list) and self._always(key, is_sorted) and self._ever(key, lambda one: len(one) > 2):
                table[key] = sorted(value)
        # Another path could name anything, and the function may write to it or delete it.
        table |= {key: value for key, value in self._tables[index].items() if names_a_file(value)}
        positions = [table[key] for key in table if isinstance(key, int)]
        return call._replace(arguments=positions, keywords={key: table[key] for key in table if isinstance(key, str)})

    def _always(self, key: Any, holds: Callable[[Any], bool]) -> bool:
        return not self._ever(key, lambda value: not holds(value))

    def _ever(self, key: Any, holds: Callable[[Any], bool]) -> bool:
        return any(holds(table[key]) for table in self._tables if isinstance(table.get(key), list))

    def _optional(self, call: Call) -> dict[str, Any]:
        """Switches and counts that the recorded call left at their defaults."""
        with suppress(Exception):
            parameters = list(inspect.signature(project.find(call.target)).parameters.values())[len(call.arguments) :]
            unused = [one for one in parameters if one.name not in call.keywords and one.name[0] != "_"]
            return {
                one.name: one.default for one in unused if isinstance(one.default, int) and self._rng.random() < 0.3
            }
        return {}

    def _resize(self, table: dict[Any, Any], key: Any) -> set[Any]:
        """Resize an argument and those that always have its size. Returns their keys."""
        value, rng = table[key], self._rng
        tied = {one for one in table if one == key or self._are_tied(key, one)}
        if containers := [
            one for one in table if one in tied and type(table[one]) is not int and size_of(table[one]) >= 0
        ]:
            indices = self._indices(size_of(table[containers[0]]))
            for one in tied:
                if isinstance(table[one], str | bytes) and len(tied) == 1:
                    table[one] = _as_text(table[one], self._excerpt)
                else:
                    table[one] = taken(table[one], indices, square=self._always(one, is_square))
            return tied
        if isinstance(value, History):
            table[key] = self._other_history(value)
        elif type(value) is int and abs(value) > SMALL:
            table[key] = rng.choice([rng.randrange(SMALL), rng.randrange(min(abs(value), 300))])
        elif type(value) not in SCALARS and value is not None:
            path = [value]
            while len(path) < _MAX_PATH and (children := children_of(path[-1])):
                inner = [child for child in children[: 4 * SMALL] if children_of(child)]
                path.append(rng.choice(inner if inner and rng.random() < 0.98 else children))
            table[key] = rng.choice([node for node in path[-6:] if is_small_tree(node)] or path[-1:])
        return {key}

    def _are_tied(self, first: Any, second: Any) -> bool:
        sizes = [(size_of(table.get(first)), size_of(table.get(second))) for table in self._tables]
        return all(one == other >= 0 for one, other in sizes)

    def _indices(self, size: int) -> list[int]:
        rng = self._rng
        count = rng.choice([0, 1, 2, 3, *[rng.randint(2, SMALL)] * 7, rng.randint(SMALL, 70)]) if size else 0
        start = rng.choice([0, rng.randrange(max(1, size - count))])
        stretch = list(range(start, min(size, start + count)))
        few = rng.sample(range(size), min(size, 3))
        return rng.choice(
            [stretch, stretch, stretch[::-1], rng.sample(range(size), min(size, count))]
            + [rng.choices(pool, k=count) for pool in (few, range(size))]
        )

    def _excerpt(self, text: str) -> str:
        rng = self._rng
        start = rng.choice([0, text.find("\n", rng.randrange(len(text) + 1)) + 1, rng.randrange(len(text) + 1)])
        tokens = _tokens(text[start : start + 20 * _MAX_TOKENS])
        excerpt = "".join(tokens[: rng.choice([0, 1, 2, *[rng.randint(2, _MAX_TOKENS)] * 9])])
        return excerpt if len(tokens) > 1 else excerpt[: rng.randint(1, SMALL)]

    def _other_lines(self, data: bytes) -> bytes:
        """Keep a file's first line, which may be its header, and some of the others."""
        if b"\0" in data:
            return data
        first, *rest = data.decode(errors="replace").splitlines(keepends=True)
        lines = taken(rest, self._indices(len(rest)))
        if lines and self._rng.random() < 0.7:
            at = self._rng.randrange(len(lines))
            lines[at] = self._other_text(lines[at])
        return "".join([first, *lines]).encode()

    def _other_history(self, history: History) -> History:
        origin, *steps = history.calls
        steps = [steps[index] for index in self._indices(len(steps))[:_MAX_STEPS]]
        calls = []
        for data in (origin, *steps):
            if (len(data) > 1000 or self._rng.random() < 0.3) and (step := loads(data, inert=True)).kind != "held":
                varier = Varier([step], [], self._constants)
                varier._rng = self._rng
                data = Pickler(self._constants).dumps(varier.vary(0, small=True))
            calls.append(data)
        return replace(history, calls=calls)

    def _asked_before(self, history: History, call: Call) -> History:
        """Make the call earlier too, and others of the object's life after it. A cache may then be out of date."""
        rng, whole = self._rng, call.arguments[0]
        uses = defaultdict(list)
        for use in self._uses:
            if use.arguments[0].key == whole.key and use.arguments[0].calls[0] == whole.calls[0]:
                uses[use.target].append(use)
        later = [rng.choice(own) for own in rng.choices(list(uses.values()), k=rng.randint(1, 2))] if uses else []
        own, *others = (
            Pickler(self._constants).dumps(one._replace(arguments=one.arguments[1:])) for one in (call, *later)
        )
        calls = [*rng.choice([history, whole if len(whole.calls) < _MAX_STEPS else history]).calls, *others]
        calls.insert(rng.randint(1, len(calls) - len(others)), own)
        return replace(history, calls=calls)

    def _with_other_values(self, table: dict[Any, Any], small: bool) -> dict[Any, Any]:
        """Change some values of one column in one way."""
        rng = self._rng
        columns: dict[Column, list[Any]] = defaultdict(list)

        def collect(value: Any, column: Column) -> Any:
            columns[column].append(value)
            return value

        for key, value in table.items():
            Mapper(collect, self._constants)(value, (key,))
        # Containers that all have one size are pairs or rows, and keep it.
        columns = {
            column: values
            for column, values in columns.items()
            if type(values[0]) in SCALARS or (small and len(set(map(len, values))) > 1 and type(values[0]) is not dict)
        }
        if not columns:
            return table
        chosen, way = rng.choice(list(columns)), rng.random()
        values = columns[chosen]
        share = 1 if len(values) == 1 else rng.choice([0.2, 0.5, 1]) if small else min(0.5, 4 / len(values))
        ties = rng.choices(values, k=2)

        def change(value: Any, column: Column) -> Any:
            if column != chosen or rng.random() >= share:
                return value
            if type(value) not in SCALARS:
                return taken(value, sorted(rng.sample(range(len(value)), rng.choice([0, rng.randint(0, len(value))]))))
            if len(values) > 1 and (way < 0.15 or not small):
                return rng.choice(ties)
            if isinstance(value, (str, bytes)):
                return _as_text(value, self._other_text if small else lambda text: text[:-1])
            return (
                self._other_number(value, Random(way), len(values) == 1) if small else value + rng.choice([-2, -1, 1])
            )

        return {key: Mapper(change, self._constants)(value, (key,)) for key, value in table.items()}

    def _other_number(self, value: Any, way: Random, is_alone: bool) -> Any:
        rng = self._rng
        if isinstance(value, bool):
            return not value
        if isinstance(value, float):
            # An offset shows a formula that cancels its digits away.
            return way.choice([-value, 0.0, value // 1, value * rng.random(), value + 1e5, rng.randint(-4, 4) / 2])
        near = [value + rng.choice([-1, 1]), rng.choice(self._numbers) + rng.randint(-1, 1), rng.randrange(SMALL)]
        return way.choice([-value, 0, rng.randint(-3, 3), *near, 2 * value + 1 if is_alone else 997 * value % 10**6])

    def _other_text(self, text: str) -> str:
        rng, tokens = self._rng, _tokens(text) or [""]
        if rng.random() < 0.2:  # A word that the code looks for is varied too.
            tokens[rng.choice([0, -1, rng.randrange(len(tokens))])] = rng.choice(self._words)
        extra = rng.choice([rng.choice(pool) for pool in (_SPACES, _SPACES, _LETTERS, _LETTERS, _SIGNS, self._words)])
        change: Callable[[str], str] = rng.choice(
            [
                lambda token: token + extra,
                lambda token: extra + token,
                lambda token: extra,
                lambda token: extra if token.isspace() else token,
                lambda token: token[:1] + extra + token[1:],
                lambda token: rng.choice([token.upper(), token.lower(), token.title()]),
                lambda token: rng.choice(tokens),
                lambda token: rng.choice(["", token * 2, token[::-1]]),
            ]
        )
        share, sure = rng.choice([0, 0.1, 0.3, 1]), rng.randrange(len(tokens))
        return "".join(
            change(token) if at == sure or rng.random() < share else token for at, token in enumerate(tokens)
        )


def is_on_a_history(call: Call) -> bool:
    """Tell whether a call is of a method, on an object that is made again by its earlier calls."""
    return call.kind != "function" and isinstance(call.arguments[0], History)


def _table(call: Call) -> dict[Any, Any]:
    return {**dict(enumerate(call.arguments)), **call.keywords}


def _lengthened(table: dict[Any, Any], size: int) -> dict[Any, Any]:
    """Repeat each text and flat list. A count beside a list may be its length, so then the list stays."""
    counts = {value for value in table.values() if type(value) is int}

    def lengthened(value: Any) -> Any:
        is_flat = type(value) in (str, bytes) or (type(value) is list and not any(type(one) is list for one in value))
        return value * (size // len(value) + 1) if is_flat and value and len(value) not in counts else value

    return {key: lengthened(value) for key, value in table.items()}


def _tokens(text: str) -> list[str]:
    return re.findall(r"\w+|\s+|.", text, re.DOTALL)


def _as_text(value: Any, change: Callable[[str], str]) -> Any:
    return change(value) if isinstance(value, str) else change(value.decode("latin-1")).encode("latin-1", "replace")
