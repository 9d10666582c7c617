"""Trying variations of the recorded calls on the original, for as long as the plan allows."""

import base64
import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from itertools import chain, count, islice
from typing import Any

from . import project
from .arguments import Call, Pickler, Shared, constants_in, loads
from .files import TemporaryPath
from .shapes import children_of, size_of
from .variations import Varier, is_on_a_history

_MAX_CALLS, _LARGE_VARIATIONS, _MAX_FRUITLESS = 10_000, 3, 60
_SECONDS, _SHARED_BYTES = 0.05, 2000

Line = dict[str, Any]


class Explorer:
    """Makes variations, and has `answer` make each call. `answers` are those of the plan's own cases, by their ids."""

    def __init__(self, plan: Mapping[str, Any], answers: Mapping[int, Line], answer: Callable[[Line], Line]) -> None:
        self._answers, self._answer, self._seconds = answers, answer, plan["variation_seconds"]
        self._constants = constants_in(project.own_modules())
        self._parents: dict[str, list[Line]] = defaultdict(list)
        calls = defaultdict(list)
        for case in plan["cases"]:
            with suppress(Exception):
                call = loads(base64.b64decode(case["data"]), inert=True)
                calls[case["function"]].append(call if answers[case["id"]]["changes"] else self._sharing(call))
                self._parents[case["function"]].append(case)
        uses = [call for own in calls.values() for call in own if is_on_a_history(call)]
        self._variers = {name: Varier(calls[name], plan["literals"], self._constants, uses) for name in self._parents}
        self._unanswered: dict[str, float] = defaultdict(float)
        self._seen, self._ids = {case["data"] for case in plan["cases"]}, count(len(plan["cases"]))

    def explore(self) -> Iterator[Line]:
        """Vary each function's longest call a little. Then take the functions in turn, until they give nothing new."""
        yield {"shared": {key: base64.b64encode(data).decode() for key, data in Shared.pickles.items()}}
        deadline = time.monotonic() + self._seconds
        for name, parents in self._parents.items():
            longest = max(range(len(parents)), key=lambda at: self._answers[parents[at]["id"]]["seconds"])
            tries = (
                self._try(name, longest, small=False) for _ in range(_MAX_FRUITLESS) if time.monotonic() < deadline
            )
            yield from islice(chain.from_iterable(tries), _LARGE_VARIATIONS)
        deadline, fruitless = time.monotonic() + self._seconds, dict.fromkeys(self._parents, 0)
        for turn in range(_MAX_CALLS):
            for name in (name for name in self._parents if fruitless[name] < _MAX_FRUITLESS):
                if time.monotonic() > deadline or len(self._seen) > _MAX_CALLS:
                    return
                lines = list(self._try(name, self._parent_at(name, turn), small=True))
                fruitless[name] = 0 if lines else fruitless[name] + 1
                yield from lines

    def _parent_at(self, name: str, turn: int) -> int:
        """The benchmark's calls and the tests' each get a third of the turns, however many the other makes."""
        every = range(len(self._parents[name]))
        of_benchmark = sum(case["repeats"] > 0 for case in self._parents[name])  # These come first.
        group = (every[:of_benchmark], every[of_benchmark:], every[::-1])[turn % 3] or every
        return group[turn // 3 % len(group)]

    def _try(self, name: str, index: int, *, small: bool) -> Iterator[Line]:
        parent = self._parents[name][index]
        with suppress(Exception):
            call = self._variers[name].vary(index, small=small)
            if (data := base64.b64encode(Pickler(self._constants).dumps(call)).decode()) not in self._seen:
                self._seen.add(data)
                usual = 4 * self._answers[parent["id"]]["seconds"]
                # A function may take long even on the smallest input, so the wait grows until one is answered.
                limit = _SECONDS + (min(usual, _SECONDS * max(0, self._unanswered[name])) if small else usual)
                line = self._answer(parent | {"id": next(self._ids), "data": data, "limit": limit})
                if small:
                    self._unanswered[name] += 1 if "stuck" in line else -math.inf if line["seconds"] < _SECONDS else 0
                yield line | {"data": data, "parent": parent["id"], "is_large": not small}

    def _sharing(self, call: Call) -> Call:
        """Loading and comparing a large object for each variation would leave time for few of them."""

        def shared(value: Any) -> Any:
            if (
                size_of(value) >= 0
                or is_dataclass(value)
                or type(value) in (tuple, TemporaryPath)
                or children_of(value)
            ):
                return value
            if len(data := Pickler(self._constants).dumps(value)) < _SHARED_BYTES:
                return value
            Shared.pickles[key := hashlib.blake2b(data, digest_size=8).hexdigest()] = data
            return Shared(key)

        return call._replace(arguments=list(map(shared, call.arguments)))
