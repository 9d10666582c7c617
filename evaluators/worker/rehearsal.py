"""A second run of a benchmark that repeats its calls, which finds what each of them costs the first time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from statistics import fmean
from typing import Any

from skerry.evaluators.sandbox.session import ProgramError
from skerry.evaluators.worker.repeats import Call, Function, Repeats
from skerry.evaluators.worker.small import NoSmaller, small
from skerry.evaluators.worker.timed_session import CALLS, TimedSession

_MIN_SECONDS, _EMPTY_CALLS = 1e-6, 3


class Over(BaseException):
    """Ends the benchmark of a rehearsal, when no further call of it is needed."""


class Rehearsal(TimedSession):
    """A session that follows a logged run, and times the calls that it repeated."""

    def __init__(self, repeats: Repeats, warms_up: bool, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._repeats, self._warms_up, self._last = repeats, warms_up, max(repeats.weights)
        self._seconds: dict[Function, float] = defaultdict(float)
        self._timed: set[int] = set()  # These entries of the log have been timed, and gave the same answers.
        self._names: dict[Function, Function] = {}  # An object made from other inputs has another origin here.
        self._met: set[Function] = set()
        self._warm: set[Function] = set()

    def costs(self) -> dict[Function, float]:
        """What all the calls of each function would cost, for those whose calls could all be timed."""
        log, weights = self._repeats.log, self._repeats.weights
        missed = {log[index].function for index in weights.keys() - self._timed}
        return {logged: self._seconds[own] for logged, own in self._names.items() if logged not in missed}

    def _before_call(self, function: Function, message: Sequence[Any], send: Callable[..., Any]) -> None:
        if self._is_wanted(function) and message[0] in CALLS:
            self._warm_up(function, message[3], message[4:], partial(send, *message[:3]))

    def _before_map(
        self, function: Function, calls: Iterable[Sequence[Any]], send: Callable[..., list[Any]]
    ) -> Iterable[Sequence[Any]]:
        """Only a whole message can be timed, so calls that are repeated about as often are sent together."""
        if not self._is_wanted(function):
            return calls
        calls, index = list(calls), len(self.log)
        logged, weights = self._repeats.log[index].calls, self._repeats.weights[index]
        if len(calls) != len(logged):
            return calls
        self._warm_up(function, {}, calls[0], lambda _, *arguments: send([arguments]))
        groups = defaultdict(list)
        for place, weight in weights.items():
            groups[weight.bit_length()].append(place)
        overhead = min(self._time(partial(self.request, "pid"))[0] for _ in range(_EMPTY_CALLS))
        for places in groups.values():
            requests = [self._prints.request(function, {}, calls[place]) for place in places]
            seconds, answers = self._time(partial(send, [calls[place] for place in places]))
            if not all(map(_agree, map(self._prints.call, requests, answers), (logged[place] for place in places))):
                return calls
            self._seconds[function] += max(seconds - overhead, _MIN_SECONDS) * fmean(map(weights.__getitem__, places))
        self._count(function, index)
        if index == self._last:
            raise Over
        return calls

    def _logged(self, function: Function, *arguments: Any) -> list[Any]:
        index, is_wanted = len(self.log), self._is_wanted(function)
        try:
            return super()._logged(function, *arguments)
        finally:
            entry = self.log[index]
            if is_wanted and function[1] != "map" and any(map(_agree, entry.calls, self._repeats.log[index].calls)):
                self._seconds[function] += entry.seconds * self._repeats.weights[index][0]
                self._count(function, index)
            if index == self._last:
                raise Over

    def _is_wanted(self, function: Function) -> bool:
        index = len(self.log)
        if index > self._last:
            raise Over
        return index in self._repeats.weights and self._repeats.log[index].function[1:] == function[1:]

    def _count(self, function: Function, index: int) -> None:
        # Where no other call can do the warming up, the program may keep what it computes under `untimed`.
        if self._is_timed or function in self._warm:
            self._timed.add(index)
            self._names[self._repeats.log[index].function] = function

    def _warm_up(self, function: Function, keywords: Any, arguments: Sequence[Any], send: Callable[..., Any]) -> None:
        """Before a function's first call, make one that shares no work with it."""
        if not self._warms_up or function in self._met:
            return
        self._met.add(function)
        logged = self._repeats.log[len(self.log)].function
        real = {self._prints.request(function, keywords, arguments)[0], *self._repeats.requests(logged)}
        # A JIT may compile for each shape of array, which is free under `untimed`.
        for keeps_shapes in (False,) if self._is_timed else (False, True):
            with suppress(NoSmaller):
                names = {name: small(value, keeps_shapes) for name, value in keywords.items()}
                values = [small(value, keeps_shapes) for value in arguments]
                if self._prints.request(function, names, values)[0] not in real:
                    self._warm.add(function)
                    seconds, _ = self._time(partial(send, names, *values))
                    self._seconds[function] += seconds * self._repeats.owners(logged) if self._is_timed else 0

    def _time(self, send: Callable[[], Any]) -> tuple[float, Any]:
        began = self._waited()
        try:
            answer = send()
        except ProgramError as error:  # A made-up input need not be valid.
            answer = [str(error)] * len(self._repeats.log[len(self.log)].calls)
        return self._waited() - began, answer


def _agree(call: Call, logged: Call) -> bool:
    """A benchmark that does not draw from `rng` has other inputs in each run, and so other answers."""
    return call.request != logged.request or call.answer == logged.answer
