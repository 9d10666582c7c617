"""Starts a fork server, inside namespaces where the host allows them.

This process stays outside them, to end the remaining processes and remove the scratch folder however the server ends.
"""

import fcntl
import json
import os
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

from skerry.evaluators.sandbox import libc, namespaces, scratch
from skerry.evaluators.sandbox.probe import Probe
from skerry.evaluators.sandbox.spec import CHANNEL, Spec

_REFUSED = 77
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    """Serve candidates until the control socket closes, without namespaces if the host refuses them."""
    descriptor, clock, worker, spec_file = map(int, sys.argv[1:5])
    with open(spec_file, "rb") as file:
        spec = Spec(**json.load(file))
    # The control socket holds the place of the candidates' channel, so the clock must lie elsewhere.
    clock = fcntl.fcntl(clock, fcntl.F_DUPFD_CLOEXEC, CHANNEL + 1)
    control = socket.socket(fileno=os.dup2(descriptor, CHANNEL))

    def serve(probe: Probe, *, isolated: bool) -> int:
        _handle_ending_signals(signal.SIG_DFL)
        # Imported late: numpy may start threads, and only a single thread can enter a user namespace.
        from skerry.evaluators.sandbox import server

        server.serve(control, clock, spec, probe, namespaces=isolated)
        return 0

    def unshare() -> int:
        probe = Probe(spec)
        if not _succeeds(namespaces.unshare, spec):
            return _REFUSED
        return _in_child(lambda: mount_and_serve(probe), meanwhile=probe.close)

    def mount_and_serve(probe: Probe) -> int:
        return serve(probe, isolated=True) if _succeeds(namespaces.arrange_mounts, spec) else _REFUSED

    _handle_ending_signals(signal.SIG_IGN)
    libc.adopt_orphans()
    os.mkdir(spec.scratch, 0o700)
    try:
        if not libc.LINUX or "namespaces" in spec.disable or _in_child(unshare) == _REFUSED:
            _in_child(lambda: serve(Probe(spec), isolated=False))
    finally:
        _end_processes(control, worker)
        for path in filter(None, (spec.scratch, spec.probe_file, os.path.dirname(spec.workspace))):
            with suppress(FileNotFoundError):
                scratch.remove(path)


def _handle_ending_signals(handler: signal.Handlers) -> None:
    for number in _ENDING_SIGNALS:
        signal.signal(number, handler)


def _end_processes(control: socket.socket, worker: int) -> None:
    """Kill what the server left, and also what the evaluator started if the worker has ended."""
    events = select.poll()
    events.register(control, select.POLLHUP)
    if events.poll(0):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                _kill_descendants()


def _kill_descendants() -> None:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()


def _succeeds(step: Callable[[Spec], None], spec: Spec) -> bool:
    try:
        step(spec)
    except OSError:
        return False
    return True


def _in_child(work: Callable[[], int], meanwhile: Callable[[], None] = lambda: None) -> int:
    if (child := os.fork()) == 0:
        status = 1
        try:
            status = work()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status)
    meanwhile()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    main()
    os._exit(0)
