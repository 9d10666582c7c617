"""The sandbox of a timed run. The program runs only while the benchmark waits for it, and its calls are logged."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from skerry.evaluators.sandbox.clock import ProgramClock, Timer
from skerry.evaluators.sandbox.fingerprints import Fingerprints
from skerry.evaluators.sandbox.freezer import Freezer
from skerry.evaluators.sandbox.session import ProgramError, Reference, Session, Wrap
from skerry.evaluators.sandbox.shared import MIN_BYTES
from skerry.evaluators.sandbox.values import Parts
from skerry.evaluators.sandbox.wire import Channel, WireError
from skerry.evaluators.worker.repeats import Call, Entry, Function

CALLS = ("call", "call_in_place")
_SAMPLED_ITEMS = 2**16
_MAX_COMMAND_BYTES = 256  # A call that takes more, such as `load(data)`, may be remembered even without an answer.


class _Fingerprints(Fingerprints):
    """An object counts by its origin, the call that gave it, so a benchmark that makes it anew repeats itself."""

    def __init__(self) -> None:
        super().__init__()
        self.origins: dict[int, int] = {0: 0}
        self._origin = self._array_bytes = 0

    def call(self, request: tuple[int, int], answer: Any) -> Call:
        self._origin, size = request
        is_command = answer is None and size < _MAX_COMMAND_BYTES
        return Call(request[0], self.of(answer), is_command)

    def request(self, function: Function, keywords: Any, arguments: Sequence[Any]) -> tuple[int, int]:
        """Return the fingerprint of a call, and its size."""
        self._array_bytes = 0
        long = [hash(value) for value in arguments if type(value) in (str, bytes) and len(value) >= MIN_BYTES]
        if long:  # Python remembers the hash of a text.
            arguments = [value for value in arguments if type(value) not in (str, bytes) or len(value) < MIN_BYTES]
        try:
            data = self.encode([keywords, long, *arguments])
        except WireError:  # The request itself will say what is wrong.
            data = b""
        return hash((function, data)), len(data) + self._array_bytes + MIN_BYTES * len(long)

    def refer(self, value: Any) -> Parts | None:
        if isinstance(value, Reference):
            self._origin = hash((self._origin, 1))
            return "object", self.origins.setdefault(value._address_.number, self._origin)
        return ("function", id(getattr(value, "__code__", type(value)))) if callable(value) else None

    def contents(self, array: Any) -> Any:
        """A sample serves, since a repeat must also have the same answer."""
        self._array_bytes += array.nbytes
        return super().contents(array.flat[:: array.size // _SAMPLED_ITEMS | 1])


class TimedSession(Session):
    """A session that knows how long the benchmark has waited for the program, and for which calls."""

    def __init__(self, program_clock: ProgramClock, control: Channel, timer: Timer, result_limit: int) -> None:
        super().__init__(control, timer, result_limit)
        self.log: list[Entry] = []
        self._program_clock, self._prints = program_clock, _Fingerprints()
        self._began, self._is_timed = 0.0, True
        if leader := self.leader():
            self._clock = Freezer(timer, program_clock, leader)

    def restart(self) -> None:
        """Count the program's time from now."""
        self._began = self._waited()

    @property
    def seconds(self) -> float:
        """The program's time so far."""
        return self._waited() - self._began

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """Leave a block out of the program's time."""
        seconds, was_timed, self._is_timed = self.seconds, self._is_timed, False
        try:
            yield
        finally:
            self._began, self._is_timed = self._waited() - seconds, was_timed

    def request(self, *message: Any, wrap: Wrap | None = None, on_object: bool = False) -> Any:
        with self._lock:
            send = partial(super().request, wrap=wrap, on_object=on_object)
            match message:
                case (operation, owner, name, keywords, *arguments) if operation in CALLS:
                    pass
                case ("get" | "apply" as operation, owner, name, *arguments):
                    keywords = {}
                case ("run" as operation, *arguments):
                    owner, name, keywords = 0, None, {}
                case _:
                    return send(*message)
            if self._depth:
                return send(*message)
            function = self._prints.origins.get(owner, owner), operation, name
            request = self._prints.request(function, keywords, arguments)
            self._before_call(function, message, send)
            return self._logged(function, owner, [request], bool(arguments or keywords), lambda: [send(*message)])[0]

    def map(
        self, number: int, name: str | None, calls: Iterable[Sequence[Any]], *, wrap: Wrap, on_object: bool
    ) -> list[Any]:
        with self._lock:
            send = partial(super().map, number, name, wrap=wrap, on_object=on_object)
            if self._depth:
                return send(calls)
            function, requests = (self._prints.origins.get(number, number), "map", name), []

            def noted(calls: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
                for arguments in calls:
                    requests.append(self._prints.request(function, {}, arguments))
                    yield arguments

            calls = self._before_map(function, calls, send)
            return self._logged(function, number, requests, True, lambda: send(noted(calls)))

    def _before_call(self, function: Function, message: Sequence[Any], send: Callable[..., Any]) -> None:
        """A rehearsal makes calls of its own here."""

    def _before_map(
        self, function: Function, calls: Iterable[Sequence[Any]], send: Callable[..., list[Any]]
    ) -> Iterable[Sequence[Any]]:
        return calls

    def _logged(
        self,
        function: Function,
        owner: int,
        requests: list[tuple[int, int]],
        has_arguments: bool,
        send: Callable[[], list[Any]],
    ) -> list[Any]:
        began, answers = self._waited(), []
        try:
            answers = send()
        except ProgramError as error:  # The benchmark may expect it.
            answers = [str(error)] * len(requests)
            raise
        finally:
            seconds = self._waited() - began
            calls = list(map(self._prints.call, requests, answers))
            self.log.append(Entry(function, owner, calls, has_arguments, seconds, self._is_timed))
        return answers

    def _waited(self) -> float:
        return self._program_clock.read(time.monotonic())
