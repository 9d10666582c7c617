"""The sandboxes of the programs that a candidate is judged with: opponents, tests and scorers."""

import os
import socket
import threading
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from skerry.evaluators.sandbox.clock import ProgramClock, Timer
from skerry.evaluators.sandbox.isolation import Isolation
from skerry.evaluators.sandbox.session import ProgramError, Session
from skerry.evaluators.sandbox.wire import Channel, decode
from skerry.evaluators.scores import clipped
from skerry.evolve.types import Evaluation, Outcome, Owner

FAILED_OPPONENT = "failed_opponent"
_START_SECONDS = 300


class ServersWanted(NamedTuple):
    """A worker's request for further fork servers. The coordinator starts them, since it also cleans up after them."""

    number: int


class _Turn:
    """The timer of one sandbox among several. Only the latest call is charged, even inside another's callback."""

    def __init__(self, clocks: Sequence[Timer], calls: list["_Turn"], lock: threading.Lock) -> None:
        self._clocks, self._calls, self._lock = clocks, calls, lock

    def start(self) -> None:
        with self._lock:
            self._switch([*self._calls, self])

    def stop(self) -> None:
        with self._lock:
            self._switch([call for call in self._calls if call is not self])

    def _switch(self, calls: list["_Turn"]) -> None:
        if self._calls:
            for clock in self._calls[-1]._clocks:
                clock.stop()
        self._calls[:] = calls
        if calls:
            for clock in calls[-1]._clocks:
                clock.start()


class OtherSandboxes:
    """A worker's further fork servers, each with its own scratch folder and clock. None starts until it is needed."""

    def __init__(
        self,
        coordinator: "Connection[Any, Any]",
        supply: socket.socket,
        clock: ProgramClock,
        result_limit: int,
        accepted: Isolation,
    ) -> None:
        self._coordinator, self._supply, self._clock, self._result_limit = coordinator, supply, clock, result_limit
        self._accepted = accepted  # The pool sends no program unless the candidate's own server is isolated enough.
        self._servers: list[tuple[Channel, Timer]] = []
        self._calls: list[_Turn] = []
        self._lock = threading.Lock()
        self.candidates_timer = _Turn([clock], self._calls, self._lock)
        self._names: list[str] = []
        self.sessions: list[Session] = []

    def open(self, programs: Mapping[str, Mapping[str, str]]) -> None:
        """Give the files of each named program a sandbox in `sessions`. It raises OSError if the machine cannot."""
        self._names = list(programs)
        try:
            with self._clock.pause():
                self._reserve(len(programs))
            for files, (control, timer) in zip(programs.values(), self._servers, strict=False):
                self.sessions.append(session := Session(control, timer, self._result_limit))
                if failure := session.request("install", dict(files)):
                    raise OSError(0, failure)
        except (EOFError, TimeoutError, ProgramError):
            raise OSError(0, "a further sandbox did not start") from None

    def finish(self) -> None:
        """End the processes of the open sessions."""
        while self.sessions:
            self.sessions.pop().finish()

    def failure(self, error: BaseException) -> Evaluation | None:
        """The result of an evaluation that this exception ended, if it came from one of these sandboxes."""
        cause = error if isinstance(error, ProgramError) else error.__context__
        if not isinstance(cause, ProgramError) or cause._session_ not in self.sessions:
            return None
        index = self.sessions.index(cause._session_)
        reason = "It ended, or passed a limit." if cause._session_.ended else clipped(cause)
        return opponent_failure(f"{self._names[index]} failed: {reason}", {FAILED_OPPONENT: index})

    def _reserve(self, count: int) -> None:
        if (missing := count - len(self._servers)) <= 0:
            return
        self._coordinator.send(ServersWanted(missing))
        if failure := self._coordinator.recv():
            raise failure
        for _ in range(missing):
            _, (descriptor, clock), _, _ = socket.recv_fds(self._supply, 1, 2)
            control, timer = Channel(socket.socket(fileno=descriptor)), ProgramClock(clock)
            os.close(clock)
            os.set_inheritable(descriptor, False)
            os.register_at_fork(after_in_child=control.socket.close)
            if not wait([control.socket], _START_SECONDS):
                raise TimeoutError
            if not set(Isolation(*decode(control.receive())).dangers).issubset(self._accepted.dangers):
                raise OSError(0, "a further sandbox is less isolated than the first")
            self._servers.append((control, _Turn([timer, self._clock.others], self._calls, self._lock)))


def opponent_failure(feedback: str, metrics: Mapping[str, Any] | None = None) -> Evaluation:
    """Describe an evaluation that another program spoiled. It is held against nobody."""
    return Evaluation(Outcome.EVALUATOR_ERROR, None, metrics or {}, feedback, owner=Owner.OPPONENT)
