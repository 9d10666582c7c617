"""The fork server: preload, then fork and watch one candidate after another."""

import gc
import importlib
import os
import socket
import tempfile
import traceback
from contextlib import suppress
from typing import NoReturn

from skerry.evaluators.sandbox import libc, runtime, scratch
from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evaluators.sandbox.confinement import Confinement
from skerry.evaluators.sandbox.guest import Guest, warm_up
from skerry.evaluators.sandbox.probe import Probe
from skerry.evaluators.sandbox.spec import CHANNEL, FINISH, START, Spec
from skerry.evaluators.sandbox.startup import sitecustomize
from skerry.evaluators.sandbox.supervisor import Supervisor
from skerry.evaluators.sandbox.wire import Channel, Codec

_MAX_NEW_DESCRIPTORS = 32


def serve(control: socket.socket, clock_file: int, spec: Spec, probe: Probe, *, namespaces: bool) -> None:
    """Report what the probe finds on `control`, then run one candidate for each request until it closes.

    `control` must have the descriptor CHANNEL, where each candidate puts its own socket.
    """
    libc.adopt_orphans()
    clock = ProgramClock(clock_file)
    os.chdir(spec.scratch)
    os.environ.update(spec.variables)
    if libc.LINUX and not namespaces:
        os.environ[sitecustomize.SHARED_FOLDER] = spec.scratch
    tempfile.tempdir = spec.scratch
    sitecustomize.install()
    runtime.prepare()
    for module in ("numpy.random", *spec.preload):
        with suppress(Exception):  # The candidate's own import will report a failure.
            importlib.import_module(module)
    confinement = Confinement(spec, namespaces=namespaces)
    isolation = probe.examine(confinement)
    libc.warm_up()
    warm_up()
    # Whatever is built after a fork costs a page fault for each page that it touches, so these are built once.
    reports, codec, guest = Channel(control), Codec(), Guest(Channel(control))
    gc.collect()
    libc.release_free_memory()
    gc.freeze()  # A collection in the child would copy every page that holds an object.
    # Without the close_range call, Python closes every number in a range, so the range is kept short.
    descriptors_end = max(map(int, os.listdir("/dev/fd"))) + _MAX_NEW_DESCRIPTORS
    with suppress(ConnectionError):
        reports.send(codec.encode(list(isolation)))
        unreaped = None
        while True:
            # The next process is forked and confined while the kernel tears down the last, and before it is asked for.
            spare = _Spare(confinement, guest, clock, descriptors_end)
            if unreaped:
                os.waitpid(unreaped, 0)
            for folder in confinement.writable:
                scratch.empty(folder)
            request, channels, _, _ = socket.recv_fds(control, 1, 1)
            if request != START:
                spare.discard()
                return
            if not libc.LINUX:  # See `Session._hand_over`.
                control.send(START)
            report, unreaped = spare.start(channels[0]).watch(control.fileno(), clock)
            if control.recv(1) != FINISH:
                return
            reports.send(codec.encode(list(report)))


class _Spare:
    """A candidate's process that waits for its channel."""

    def __init__(self, confinement: Confinement, guest: Guest, clock: ProgramClock, descriptors_end: int) -> None:
        self._confinement = confinement
        self._output, output_end = os.pipe()
        self._handover, handover_end = socket.socketpair()
        self._pid = libc.fork()
        if self._pid == 0:
            self._handover.close()
            clock.disinherit()
            _become_candidate(confinement, guest, output_end, handover_end, descriptors_end)
        os.close(output_end)
        handover_end.close()

    def discard(self) -> None:
        self._handover.close()
        os.waitpid(self._pid, 0)

    def start(self, channel: int) -> Supervisor:
        with self._handover:
            socket.send_fds(self._handover, [START], [channel])
            confined, listeners, _, _ = socket.recv_fds(self._handover, 1, 1)
            if not libc.LINUX:  # The process closes its end once it has the channel. See `Session._hand_over`.
                self._handover.recv(1)
            os.close(channel)
        if not confined:
            raise RuntimeError("a candidate's process could not be confined")
        return Supervisor(self._confinement, self._pid, self._output, listeners[0] if listeners else None)


def _become_candidate(
    confinement: Confinement, guest: Guest, output: int, handover: socket.socket, end: int
) -> NoReturn:
    try:
        if (listener := confinement.apply()) is None:
            handover.send(b".")  # macOS refuses an empty list of descriptors.
        else:
            socket.send_fds(handover, [b"."], [listener])
        os.dup2(output, 1)
        os.dup2(output, 2)
        _, (channel,), _, _ = socket.recv_fds(handover, 1, 1)
        os.dup2(channel, CHANNEL)
        # A new descriptor takes the lowest free number, so the few that were opened for this process lie below `end`.
        os.closerange(CHANNEL + 1, end)
        _serve_candidate(confinement.spec, guest)
    except (ConnectionError, ValueError):  # The server ended, and no channel came.
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _serve_candidate(spec: Spec, guest: Guest) -> None:
    scratch.add_links(spec.scratch, spec.links)
    if spec.directory != spec.scratch:
        os.makedirs(spec.directory, exist_ok=True)
        os.chdir(spec.directory)
    os.set_inheritable(CHANNEL, bool(spec.command))
    if spec.command:
        os.execv(spec.command[0], spec.command)
    guest.serve()
