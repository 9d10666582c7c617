"""The candidate's side of the channel. Nothing here is trusted once the candidate's code has run."""

import errno
import os
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import IO, Any

from skerry.evaluators.sandbox import runtime
from skerry.evaluators.sandbox.wire import Channel, WireError, decode, encode

_TRACEBACK_FRAMES = 4
_MACHINE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ENOMEM, errno.ENFILE)


def serve(channel: Channel) -> None:
    """Carry out the evaluator's requests in the candidate's process, until the channel closes."""
    guest, pid = Guest(channel), os.getpid()
    while True:
        try:
            operation, *arguments = guest.receive()
        except (EOFError, ConnectionError):
            return
        reply = guest.perform(operation, arguments)
        if os.getpid() != pid:  # The candidate forked, and its child came back here too.
            return
        channel.send(reply)


def warm_up() -> None:
    """Exercise what Python sets up on first use, once in the fork server, so that no candidate pays for it."""
    ours, theirs = socket.socketpair()
    client, guest = Channel(ours), Guest(served := Channel(theirs))
    requests = [
        ["install", {"warm.py": "def f(x):\n    return x"}],
        ["load", "warm.py", 0],
        ["call", "f", [(1.0,)], {}],
    ]
    for request in requests * 20:
        client.send(encode(request))
        operation, *arguments = guest.receive()
        served.send(guest.perform(operation, arguments))
        client.receive()
    client.close()
    served.close()
    sys.path[:] = [path for path in sys.path if path != os.getcwd()]
    del sys.modules["program"]


class Guest:
    """The operations that an evaluator can request of the candidate's process."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._module = ModuleType("program")
        self._files: dict[str, str] = {}
        self._calling_back = threading.Lock()

    def receive(self) -> Any:
        """Read the next message. An evaluator's function in it becomes a stub that calls back over the channel."""
        return decode(self._channel.receive(), self._remote_function)

    def perform(self, operation: str, arguments: list[Any]) -> bytes:
        """Call the method that `operation` names, and encode its result or its exception as the reply."""
        try:
            return encode(["returned", getattr(self, operation)(*arguments)])
        except WireError as error:
            return encode(["raised", "TypeError", f"The program's result was refused: {error}."])
        except BaseException as error:
            kind = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
            return encode(["raised", kind, self._describe(error)])

    def install(self, files: dict[str, str]) -> str | None:
        """Write the program's files, and return the cause if the machine cannot. None of its code has run yet."""
        self._files = files
        try:
            for name, text in files.items():
                self.write(name, text.encode())
        except OSError as error:
            if error.errno in _MACHINE_ERRORS or not os.stat(".").st_nlink:
                return error.strerror
            raise
        return None

    def load(self, main: str, seed: int) -> list[str]:
        """Run the main file if it is Python, and return the names of its functions."""
        runtime.seed_generators(seed)
        if not main.endswith(".py"):
            return []
        sys.path.insert(0, os.getcwd())
        self._module.__file__ = os.path.abspath(main)
        sys.modules["program"] = self._module
        exec(compile(self._files[main], main, "exec", dont_inherit=True), vars(self._module))
        return [name for name, value in vars(self._module).items() if callable(value)]

    def call(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Call a top-level function of the loaded program by its name."""
        return getattr(self._module, name)(*arguments, **keywords)

    def get(self, name: str) -> list[Any]:
        """Return a global of the program in a list, which is empty if the program does not define it."""
        return [vars(self._module)[name]] if name in vars(self._module) else []

    def write(self, name: str, data: bytes) -> None:
        """Write an executable file in the scratch folder, and create the folders on its path."""
        if folder := os.path.dirname(name):
            os.makedirs(folder, exist_ok=True)
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o700)
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        finally:
            os.close(descriptor)

    def run(self, command: list[str], given: bytes, limit: int) -> list[Any]:
        """Run a command with `given` as its input. Return its status and up to `limit` bytes of each output."""
        # Files, not pipes: their size is limited, and a child that lingers cannot hold up the answer.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            status = subprocess.run(command, input=given, stdout=out, stderr=errors, check=False).returncode
            return [status, _head(out, limit), _head(errors, limit)]

    def _remote_function(self, number: int) -> Callable[..., Any]:
        return partial(self._call_back, number)

    def _call_back(self, number: int, /, *arguments: Any, **keywords: Any) -> Any:
        with self._calling_back:
            self._channel.send(encode(["callback", number, [list(arguments), keywords]]))
            return self.receive()

    def _describe(self, error: BaseException) -> str:
        """Format an exception with the program's own frames. The scratch path is removed, so runs can be compared."""
        scratch = os.getcwd() + os.sep
        frames = [
            f"{name}, line {frame.lineno}: {frame.line}\n"
            for frame in traceback.extract_tb(error.__traceback__)
            if (name := frame.filename.removeprefix(scratch)) in self._files
        ]
        text = "".join(frames[-_TRACEBACK_FRAMES:] + traceback.format_exception_only(error))
        return text.replace(scratch, "")[:2000].encode(errors="replace").decode()


def _head(file: IO[bytes], limit: int) -> bytes:
    file.seek(0)
    return file.read(limit)
