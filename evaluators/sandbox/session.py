"""The evaluator's side of the sandbox."""

import socket
import threading
from collections.abc import Callable
from typing import Any

from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evaluators.sandbox.spec import FINISH, START, Report
from skerry.evaluators.sandbox.wire import Channel, WireError, decode, encode


class ProgramError(Exception):
    """The candidate raised an exception, or ended."""


class ProgramOutOfMemory(ProgramError):
    """The candidate raised MemoryError, which counts as passing the memory limit."""


class Session:
    """The evaluator's connection to one candidate's process, from its start to the supervisor's report."""

    def __init__(self, control: Channel, clock: ProgramClock, result_limit: int) -> None:
        self._control, self._clock = control, clock
        self._functions: list[Callable[..., Any]] = []
        self._lock = threading.Lock()
        self._abandoned = False
        self.ended = False  # True once the process has exited by itself.
        self.fault: str | None = None  # How the candidate broke the protocol, if it did.
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(control.socket, [START], [theirs.fileno()])
        self._channel = Channel(ours, result_limit)

    def request(self, *message: Any) -> Any:
        """Have the candidate's process perform an operation of Guest, and return the result.

        Functions among the arguments stay in this process, and the candidate can call them until the request ends.
        Any failure of the candidate raises ProgramError.
        """
        data = encode(list(message), self._register)  # A failure here is the evaluator's own.
        with self._lock:
            self._clock.start()
            try:
                return self._await_result(data)
            finally:
                self._clock.stop()
                self._functions.clear()

    def finish(self) -> Report:
        """End the candidate's processes, and return the supervisor's report on them."""
        self._control.socket.sendall(FINISH)
        report = Report(*decode(self._control.receive()))
        self._channel.close()
        return report

    def _await_result(self, data: bytes) -> Any:
        while True:
            match self._exchange(data):
                case ["returned", value]:
                    return value
                case ["raised", str(kind), str(text)]:
                    raise (ProgramOutOfMemory if kind == "MemoryError" else ProgramError)(text[:2000].strip())
                case ["callback", int(number), [list(arguments), dict(keywords)]] if self._offered(number):
                    data = self._call_back(number, arguments, keywords)
                case _:
                    self.fault = "The program sent a message out of turn."
                    raise ProgramError(self.fault)

    def _exchange(self, data: bytes) -> Any:
        if not (self.ended or self.fault or self._abandoned):
            try:
                self._channel.send(data)
                return decode(self._channel.receive())
            except (EOFError, ConnectionError):
                self.ended = True
            except WireError as error:
                self.fault = f"The program's result was refused: {error}."
        raise ProgramError(self.fault or "The program ended.")

    def _register(self, function: Callable[..., Any]) -> int:
        self._functions.append(function)
        return len(self._functions) - 1

    def _offered(self, number: int) -> bool:
        return 0 <= number < len(self._functions)

    def _call_back(self, number: int, arguments: list[Any], keywords: dict[str, Any]) -> bytes:
        try:
            return encode(self._functions[number](*arguments, **keywords), self._register)
        except BaseException:
            # The candidate is left in the middle of its call, so nothing more can be asked of it.
            self._abandoned = True
            raise
