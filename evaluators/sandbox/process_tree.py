"""A candidate and all that it started. On Linux the fork server adopts orphans, so none can slip away."""

import os
import signal
from contextlib import suppress

import psutil

from skerry.evaluators.sandbox import libc

_LEADER_GROWTH = 1.2  # The leader itself may grow by this much between two looks.


class ProcessTree:
    """The candidate's first process, called the leader, and all its descendants, as the fork server sees them."""

    def __init__(self, leader: int, *, spawns_are_reported: bool) -> None:
        self.leader = leader
        self.may_have_spawned = not spawns_are_reported
        self.exit_code: int | None = None
        self.leader_peak_memory = 0
        self._leader_seen = self._child_seen = 0  # These are the largest resident sizes at any look.
        self._known: set[psutil.Process] = set()

    @property
    def command_memory(self) -> int:
        """The peak memory of the largest process that the leader started, in bytes.

        The kernel's exact figure starts from the size of the leader, so a smaller process is known only by the looks.
        """
        is_exact = self._leader_seen and self.leader_peak_memory > _LEADER_GROWTH * self._leader_seen
        return self.leader_peak_memory if is_exact else self._child_seen

    def members(self) -> list[psutil.Process]:
        """List the tree's processes. That reads all of /proc only if the candidate may have started others."""
        with suppress(psutil.Error):
            if self.may_have_spawned:
                descendants = psutil.Process().children(recursive=True)
                return descendants if libc.LINUX else self._with_orphans(descendants)
            return [psutil.Process(self.leader)]
        return []

    def tasks(self) -> int:
        """Count the threads of all members, since the limit on processes counts each thread as one."""
        total = 0
        for member in self.members():
            with suppress(psutil.Error):
                total += member.num_threads()
        return total

    def uses_more_memory_than(self, limit: int) -> bool:
        """Tell whether the members together hold more than `limit` bytes, with shared pages counted once."""
        # Resident sizes are cheap but count shared pages many times. Proportional sizes settle the matter.
        members = self.members()
        sizes = {member.pid: _resident(member) for member in members}
        leader = sizes.get(self.leader, 0)
        self._leader_seen = max(self._leader_seen, leader)
        # A child has the leader's own size until it starts its command.
        self._child_seen = max([self._child_seen, *(size for size in sizes.values() if size != leader)])
        return sum(sizes.values()) > limit and sum(map(_proportional, members)) > limit

    def includes(self, target: int) -> bool:
        """Tell whether a pid, thread id or negated process group, as `kill` takes them, is in this tree."""
        if target == 0:
            return True
        for member in self.members():
            with suppress(psutil.Error):
                if abs(target) == member.pid or any(thread.id == target for thread in member.threads()):
                    return True
        return False

    def reap(self, *, block: bool = False) -> bool:
        """Reap the children that have ended, and tell whether any remain. With `block`, wait for one to end."""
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
        """Kill and reap every member.

        A live leader that started no other process is killed but not waited for. Its pid is then returned, and the
        caller must reap it later.
        """
        if not self.may_have_spawned and self.exit_code is None and (peak := _peak_memory(self.leader)):
            os.kill(self.leader, signal.SIGKILL)
            self.exit_code, self.leader_peak_memory = -signal.SIGKILL, peak
            return self.leader
        while True:
            with suppress(ProcessLookupError):
                if own_namespace and os.getpid() == 1:
                    os.kill(-1, signal.SIGKILL)  # This kills every other process in this PID namespace.
                else:
                    self._kill_one_by_one()
            if not self.reap(block=True):
                return None

    def _with_orphans(self, descendants: list[psutil.Process]) -> list[psutil.Process]:
        """Without a subreaper, an orphan is known by the leader's session, or from an earlier look."""
        self._known = {*descendants, *filter(psutil.Process.is_running, self._known)}
        for pid in filter(None, psutil.pids()):
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == self.leader:
                    self._known.add(psutil.Process(pid))
        return list(self._known)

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
    """Read a process's peak resident memory in bytes, or return None if it is already ending."""
    with suppress(OSError, IndexError):
        descriptor = os.open(f"/proc/{pid}/status", os.O_RDONLY)
        try:
            return 1024 * int(os.read(descriptor, 4096).partition(b"\nVmHWM:")[2].split(maxsplit=1)[0])
        finally:
            os.close(descriptor)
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
