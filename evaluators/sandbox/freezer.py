"""Stopping a candidate's processes whenever nobody waits for it, so that no work is done off the clock."""

import os
import signal
from contextlib import suppress

import psutil

from skerry.evaluators.sandbox.clock import ProgramClock, Timer

_SCANS = 2  # A process is counted just before it exists, so one scan may come too early.


class Freezer:
    """A timer that lets the candidate run only while it runs itself."""

    def __init__(self, timer: Timer, clock: ProgramClock, leader: int) -> None:
        self._timer, self._clock, self._leader = timer, clock, leader
        self._forks, self._scans = clock.forks, 0
        self._members: list[psutil.Process] = []
        self._strays: list[psutil.Process] = []  # These have left the leader's process group.

    def start(self) -> None:
        self._timer.start()
        self._signal(signal.SIGCONT)

    def stop(self) -> None:
        self._signal(signal.SIGSTOP)
        self._timer.stop()
        if self._forks != self._clock.forks:
            self._forks, self._scans = self._clock.forks, _SCANS
        if self._scans:
            self._scans -= 1
            with self._clock.pause(), suppress(psutil.Error):
                server = psutil.Process(self._leader).parent()  # It adopts orphans, and has no other candidate.
                self._members = server.children(recursive=True) if server else []
        known, self._strays = self._strays, list(filter(self._is_stray, self._members))
        _send([stray for stray in self._strays if stray not in known], signal.SIGSTOP)

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader, number)
        _send(self._strays, number)

    def _is_stray(self, member: psutil.Process) -> bool:
        try:
            return os.getpgid(member.pid) != self._leader
        except OSError:
            return False


def _send(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
