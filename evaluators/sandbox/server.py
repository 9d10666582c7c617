"""The fork server: preload, then fork and watch one candidate after another."""

import gc
import importlib
import os
import signal
import socket
import traceback
from contextlib import suppress
from typing import NoReturn

from skerry.evaluators.sandbox import guest, libc, runtime, scratch
from skerry.evaluators.sandbox.confinement import Confinement
from skerry.evaluators.sandbox.spec import FINISH, START, Report, Spec
from skerry.evaluators.sandbox.supervisor import Supervisor
from skerry.evaluators.sandbox.wire import Channel, encode

_CHANNEL = 3


def serve(control: socket.socket, spec: Spec, *, namespaces: bool) -> None:
    libc.adopt_orphans()
    os.chdir(spec.scratch)
    runtime.prepare(spec.scratch, shared_memory=namespaces)
    for module in spec.preload:
        with suppress(Exception):  # the candidate will report it, if it matters
            importlib.import_module(module)
    confinement = Confinement(spec, namespaces=namespaces)
    guest.warm_up()
    gc.freeze()  # a collection in the child would copy every page that holds an object
    reports = Channel(control)
    with suppress(ConnectionError):
        reports.send(encode(confinement.protections()))
        while report := _run_candidate(confinement, control):
            for folder in confinement.writable:
                scratch.empty(folder)
            if control.recv(1) != FINISH:
                return
            reports.send(encode(list(report)))


def _run_candidate(confinement: Confinement, control: socket.socket) -> Report | None:
    """The process is forked and confined before it is asked for. None if nobody asks."""
    output, output_end = os.pipe()
    handover, handover_end = socket.socketpair()
    if (leader := os.fork()) == 0:
        handover.close()
        _become_candidate(confinement, output_end, handover_end)
    os.close(output_end)
    handover_end.close()
    with handover:
        request, channels, _, _ = socket.recv_fds(control, 1, 1)
        if request != START:
            return None
        socket.send_fds(handover, [START], channels)
        os.close(channels[0])
        confined, listeners, _, _ = socket.recv_fds(handover, 1, 1)
    if not confined:
        raise RuntimeError("a candidate's process could not be confined")
    supervisor = Supervisor(confinement, leader, output, listeners[0] if listeners else None)
    return supervisor.watch(control.fileno())


def _become_candidate(confinement: Confinement, output: int, handover: socket.socket) -> NoReturn:
    try:
        listener = confinement.apply()
        socket.send_fds(handover, [b"."], [] if listener is None else [listener])
        os.dup2(output, 1)
        os.dup2(output, 2)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        _, (channel,), _, _ = socket.recv_fds(handover, 1, 1)
        os.dup2(channel, _CHANNEL)
        os.set_inheritable(_CHANNEL, False)
        os.closerange(_CHANNEL + 1, 2**20 if libc.LINUX else 1024)
        guest.serve(Channel(socket.socket(fileno=_CHANNEL)))
    except (ConnectionError, ValueError):  # the server ended, and no channel came
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
