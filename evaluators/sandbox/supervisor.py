"""Watching one candidate from outside, until its evaluator is done or it passes a limit."""

import errno
import os
import select
import signal
import time

from skerry.evaluators.sandbox import scratch
from skerry.evaluators.sandbox.clock import ProgramClock, Stopwatch
from skerry.evaluators.sandbox.confinement import Confinement
from skerry.evaluators.sandbox.process_tree import ProcessTree
from skerry.evaluators.sandbox.restarts import add_restart_flag
from skerry.evaluators.sandbox.spec import MEGABYTE, Report

_TICK_SECONDS = 0.025
_MAX_PAUSE_SECONDS = 1
_OUTPUT_TAIL_BYTES = 1000
_WORKSPACE_SECONDS = 2  # A large repository takes long to measure, which would disturb its benchmark.
_MAX_WORKSPACE_ENTRIES = 1_000_000


class Supervisor:
    """The watcher that enforces one candidate's limits, keeps its output and answers its seccomp notifications."""

    def __init__(self, confinement: Confinement, leader: int, output: int, listener: int | None) -> None:
        self._confinement, self._spec = confinement, confinement.spec
        self._output, self._listener = output, listener
        if confinement.seccomp and listener is not None:
            confinement.seccomp.hasten(listener)
        self._process_tree = ProcessTree(leader, spawns_are_reported=listener is not None)
        self._memory_limit = self._spec.memory_mb * MEGABYTE + confinement.inherited_memory
        self._tail = b""
        self._breach: str | None = None
        self._began, self._workspace_measured = time.time(), time.monotonic()

    def watch(self, control: int, clock: ProgramClock) -> tuple[Report, int | None]:
        """Wait until the evaluator is done, or the candidate ends or passes a limit, and kill all its processes.

        It returns the report, and the pid of a killed process that the caller must still reap, if there is one.
        """
        stopwatch = Stopwatch(clock)
        try:
            self._wait(control, clock, stopwatch)
            clock.expired = self._breach == "seconds"
        finally:
            if self._listener is not None:
                os.close(self._listener)  # From here on, every fork fails.
            unreaped = self._process_tree.kill(own_namespace=self._confinement.namespaces)
        os.set_blocking(self._output, False)
        while self._read_output():
            pass
        os.close(self._output)
        if self._process_tree.leader_peak_memory > self._memory_limit:
            self._breach = self._breach or "memory_mb"
        if self._process_tree.exit_code == -signal.SIGXFSZ or self._scratch_is_full():
            self._breach = self._breach or "scratch_mb"
        output = self._tail.decode(errors="replace")
        suspended = stopwatch.longest_pause > min(_MAX_PAUSE_SECONDS, self._spec.seconds)
        memory = self._process_tree.leader_peak_memory, self._process_tree.command_memory
        return Report(self._breach, self._process_tree.exit_code or 0, output, suspended, *memory), unreaped

    def _wait(self, control: int, clock: ProgramClock, stopwatch: Stopwatch) -> None:
        events = select.poll()
        for descriptor in (control, self._output, self._listener):
            if descriptor is not None:
                events.register(descriptor, select.POLLIN)
        next_check = time.monotonic() + _TICK_SECONDS
        while not self._breach and self._process_tree.exit_code is None:
            interval = max(0, min(next_check - time.monotonic(), self._spec.seconds - stopwatch.program))
            ready = events.poll(1000 * interval)
            stopwatch.update(interval)
            for descriptor, event in ready:
                if descriptor == control:
                    return
                if not event & select.POLLIN or not self._serve(descriptor, clock):
                    events.unregister(descriptor)
            if stopwatch.program >= self._spec.seconds:
                self._breach = "seconds"
            elif stopwatch.evaluator >= self._spec.evaluator_seconds:
                self._breach = "evaluator_seconds"
            elif (now := time.monotonic()) >= next_check:
                self._process_tree.reap()
                if self._listener is None:  # Nothing reports a fork here.
                    clock.count_fork()
                self._breach = self._breach or self._passed_limit()
                # Checks take at most a tenth of the time, however many processes the host has.
                next_check = now + max(_TICK_SECONDS, 10 * min(time.monotonic() - now, _TICK_SECONDS))

    def _serve(self, descriptor: int, clock: ProgramClock) -> bool:
        if descriptor == self._output:
            return self._read_output()
        self._handle_notification(descriptor, clock)
        return True

    def _read_output(self) -> bool:
        try:
            chunk = os.read(self._output, 2**16)
        except BlockingIOError:
            return False
        self._tail = (self._tail + chunk)[-_OUTPUT_TAIL_BYTES:]
        return bool(chunk)

    def _handle_notification(self, listener: int, clock: ProgramClock) -> None:
        seccomp = self._confinement.seccomp
        if not seccomp or not (notification := seccomp.receive(listener)):
            return
        if notification.topic == "chmod":
            scratch.make_executable(self._spec.scratch)
            if self._spec.workspace:  # The dates of files lag the clock by up to a tick.
                scratch.make_executable(self._spec.workspace, self._began - _TICK_SECONDS)
            seccomp.respond(listener, notification)
        elif notification.topic == "sigaction":
            add_restart_flag(notification.pid, notification.second_argument)
            seccomp.respond(listener, notification, proceed=True)
        elif notification.topic == "signal" and not self._process_tree.includes(notification.argument):
            seccomp.respond(listener, notification, error=errno.EPERM)
        elif notification.topic == "spawn" and self._process_tree.tasks() >= self._spec.processes:
            self._breach = "processes"
        else:
            self._process_tree.may_have_spawned |= notification.topic == "spawn"
            if notification.topic == "spawn" and not notification.starts_thread:
                clock.count_fork()
            seccomp.respond(listener, notification, proceed=True)

    def _passed_limit(self) -> str | None:
        if self._process_tree.uses_more_memory_than(self._memory_limit):
            return "memory_mb"
        if self._listener is None and self._process_tree.tasks() > self._spec.processes:
            return "processes"
        return "scratch_mb" if self._scratch_is_full() else None

    def _scratch_is_full(self) -> bool:
        spec, limit = self._spec, self._spec.scratch_mb * MEGABYTE
        if spec.workspace and time.monotonic() > self._workspace_measured + _WORKSPACE_SECONDS:
            if scratch.exceeds([spec.workspace], spec.workspace_bytes + limit, _MAX_WORKSPACE_ENTRIES):
                return True
            self._workspace_measured = time.monotonic()
        return scratch.exceeds(self._confinement.writable, limit, scratch.MAX_ENTRIES + len(spec.links))
