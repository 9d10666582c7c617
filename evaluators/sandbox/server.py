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
    gc.freeze()  # a collection in the child would copy every page that holds an object
    reports = Channel(control)
    with suppress(ConnectionError):
        reports.send(encode(confinement.protections()))
        while (request := socket.recv_fds(control, 1, 1))[0] == START:
            report = _run_candidate(confinement, request[1][0], control)
            for folder in confinement.writable:
                scratch.empty(folder)
            if control.recv(1) != FINISH:
                return
            reports.send(encode(list(report)))


def _run_candidate(confinement: Confinement, channel: int, control: socket.socket) -> Report:
    output, output_end = os.pipe()
    handover, handover_end = socket.socketpair()
    if (leader := os.fork()) == 0:
        _become_candidate(confinement, channel, output_end, handover_end)
    os.close(channel)
    os.close(output_end)
    handover_end.close()
    with handover:
        confined, listeners, _, _ = socket.recv_fds(handover, 1, 1)
    if not confined:
        raise RuntimeError("a candidate's process could not be confined")
    supervisor = Supervisor(confinement, leader, output, listeners[0] if listeners else None)
    return supervisor.watch(control.fileno())


def _become_candidate(confinement: Confinement, channel: int, output: int, handover: socket.socket) -> NoReturn:
    try:
        listener = confinement.apply()
        socket.send_fds(handover, [b"."], [] if listener is None else [listener])
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.dup2(channel, _CHANNEL)
        os.set_inheritable(_CHANNEL, False)
        os.closerange(_CHANNEL + 1, 2**20 if libc.LINUX else 1024)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        guest.serve(Channel(socket.socket(fileno=_CHANNEL)))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
