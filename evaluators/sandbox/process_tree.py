"""A candidate and all that it started. The fork server adopts orphans, so none can slip away."""

import os
import signal
from contextlib import suppress

import psutil

from skerry.evaluators.sandbox import libc


class ProcessTree:
    def __init__(self, leader: int, *, spawns_are_reported: bool) -> None:
        self.leader = leader
        self.may_have_spawned = not spawns_are_reported
        self.exit_code: int | None = None
        self.leader_peak_memory = 0

    def members(self) -> list[psutil.Process]:
        """Listing descendants reads all of /proc, so it is avoided for a candidate that started none."""
        with suppress(psutil.Error):
            if self.may_have_spawned:
                return psutil.Process().children(recursive=True)
            return [psutil.Process(self.leader)]
        return []

    def tasks(self) -> int:
        total = 0
        for member in self.members():
            with suppress(psutil.Error):
                total += member.num_threads()
        return total

    def uses_more_memory_than(self, limit: int) -> bool:
        # Resident sizes are cheap but count shared pages many times. Proportional sizes settle the matter.
        members = self.members()
        return sum(map(_resident, members)) > limit and sum(map(_proportional, members)) > limit

    def includes(self, target: int) -> bool:
        """Whether a pid, thread id or negated process group, as `kill` takes them, is in this tree."""
        if target == 0:
            return True
        for member in self.members():
            with suppress(psutil.Error):
                if abs(target) == member.pid or any(thread.id == target for thread in member.threads()):
                    return True
        return False

    def reap(self, *, block: bool = False) -> bool:
        """Collect the dead, and tell whether anyone is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, 0 if block else os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self.leader:
                self.exit_code = os.waitstatus_to_exitcode(status)
                self.leader_peak_memory = usage.ru_maxrss * (1024 if libc.LINUX else 1)
            block = False

    def kill(self, *, own_namespace: bool) -> int | None:
        """A living leader that started nothing is not waited for. Its id is then returned, to reap later."""
        if not self.may_have_spawned and self.exit_code is None and (peak := _peak_memory(self.leader)):
            os.kill(self.leader, signal.SIGKILL)
            self.exit_code, self.leader_peak_memory = -signal.SIGKILL, peak
            return self.leader
        while True:
            with suppress(ProcessLookupError):
                if own_namespace and os.getpid() == 1:
                    os.kill(-1, signal.SIGKILL)  # everything else in this PID namespace, at one stroke
                else:
                    self._kill_one_by_one()
            if not self.reap(block=True):
                return None

    def _kill_one_by_one(self) -> None:
        members = self.members() if self.may_have_spawned else []
        if self.exit_code is None:
            os.kill(self.leader, signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.leader, signal.SIGKILL)
        for member in members:
            with suppress(psutil.Error):
                member.kill()


def _peak_memory(pid: int) -> int | None:
    """None for a process that is already ending."""
    with suppress(OSError, IndexError), open(f"/proc/{pid}/status", "rb", 0) as status:
        return 1024 * int(status.read(4096).partition(b"\nVmHWM:")[2].split(maxsplit=1)[0])
    return None


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def _proportional(process: psutil.Process) -> int:
    try:
        memory = process.memory_full_info()
    except psutil.Error:
        return _resident(process)
    return int(getattr(memory, "pss", memory.uss))
