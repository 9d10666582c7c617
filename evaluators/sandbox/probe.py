"""Proving that a confined process cannot reach a temporary file or a loopback listener, both made for the purpose."""

import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from skerry.evaluators.sandbox.confinement import Confinement
from skerry.evaluators.sandbox.isolation import DANGERS, NETWORK, READING, WRITING, Isolation, unguarded
from skerry.evaluators.sandbox.spec import Spec

_SECONDS = 2
_FINISHED = 64  # The exit status is this, plus one bit for each open danger.


class Probe:
    """A file and two listeners. Make it outside the namespaces, where the user's own files and servers are."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._stack = spec, ExitStack()
        self._attempts: list[tuple[str, Callable[[], object]]] = []
        self._untested: set[str] = set()
        self._add_file(Path(spec.probe_file))
        if not spec.network:
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                try:
                    listener = self._stack.enter_context(socket.socket(type=kind))
                    listener.settimeout(_SECONDS)
                    listener.bind(("127.0.0.1", 0))
                    if kind == socket.SOCK_STREAM:
                        listener.listen()
                except OSError:
                    self._untested.add(NETWORK)
                else:
                    self._add(NETWORK, partial(_contact, listener, listener.getsockname()))

    def examine(self, confinement: Confinement) -> Isolation:
        """Make each attempt in a process that is confined as a candidate is, and then remove the file and listeners."""
        if (child := os.fork()) == 0:
            status = 1
            try:
                confinement.apply()
                succeeded = {danger for danger, attempt in self._attempts if _succeeds(attempt)}
                status = _FINISHED + sum(1 << DANGERS.index(danger) for danger in succeeded)
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os.unlink(self._name, dir_fd=self._folder)
        self.close()
        if status < _FINISHED:
            raise RuntimeError(f"the sandbox's probe did not finish ({status=})")
        protections = confinement.protections()
        found = {danger for bit, danger in enumerate(DANGERS) if status >> bit & 1}
        found |= self._untested.intersection(unguarded(protections))  # Only the layers can vouch for these.
        return Isolation(protections, [danger for danger in DANGERS if danger in found])

    def close(self) -> None:
        """Close this process's copies of the descriptors."""
        self._stack.close()

    def _add_file(self, path: Path) -> None:
        # In the namespaces the folder is read-only, except through a descriptor from outside.
        self._folder, self._name = os.open(path.parent, getattr(os, "O_PATH", os.O_RDONLY)), path.name
        self._stack.callback(os.close, self._folder)
        path.touch(0o600)
        self._add(WRITING, partial(path.write_bytes, b"."))
        if any(map(path.is_relative_to, self._spec.readable)):  # The user has granted the temporary folder.
            self._untested.add(READING)
        else:
            self._add(READING, path.read_bytes)

    def _add(self, danger: str, attempt: Callable[[], object]) -> None:
        """An attempt that fails even without a sandbox, as where loopback is down, would prove nothing."""
        if _succeeds(attempt):
            self._attempts.append((danger, attempt))
        else:
            self._untested.add(danger)


def _contact(listener: socket.socket, address: tuple[str, int]) -> None:
    with socket.socket(type=listener.type) as client:
        client.settimeout(_SECONDS)
        client.connect(address)
        client.send(b".")
        if listener.type == socket.SOCK_DGRAM:  # Sending a datagram can succeed without its arrival.
            listener.recv(1)


def _succeeds(attempt: Callable[[], object]) -> bool:
    with suppress(OSError):
        attempt()
        return True
    return False
