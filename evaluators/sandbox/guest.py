"""The candidate's side of the channel. Nothing here is trusted once the candidate's code has run."""

import os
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


def serve(channel: Channel) -> None:
    guest, pid = Guest(channel), os.getpid()
    while True:
        try:
            operation, *arguments = guest.receive()
        except (EOFError, ConnectionError):
            return
        reply = guest.perform(operation, arguments)
        if os.getpid() != pid:  # the candidate forked, and its child came back here too
            return
        channel.send(reply)


def warm_up() -> None:
    """Runs once, in the fork server, so that no candidate pays for what Python sets up on first use."""
    for _ in range(20):
        runtime.seed_generators(0)
        exec(compile("def f(x):\n    return x", "warm", "exec"), {})
        decode(encode(["returned", ({"a": 1.0},)]))


class Guest:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._module = ModuleType("program")
        self._files: list[str] = []
        self._calling_back = threading.Lock()

    def receive(self) -> Any:
        return decode(self._channel.receive(), self._remote_function)

    def perform(self, operation: str, arguments: list[Any]) -> bytes:
        try:
            return encode(["returned", getattr(self, operation)(*arguments)])
        except WireError as error:
            return encode(["raised", "TypeError", f"The program's result was refused: {error}."])
        except BaseException as error:
            kind = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
            return encode(["raised", kind, self._describe(error)])

    def load(self, files: dict[str, str], main: str, seed: int) -> list[str]:
        """Write the files and run a Python main file. Returns the names of its functions."""
        self._files = list(files)
        for name, text in files.items():
            self.write(name, text.encode())
        runtime.seed_generators(seed)
        if not main.endswith(".py"):
            return []
        sys.path.insert(0, os.getcwd())
        self._module.__file__ = os.path.abspath(main)
        sys.modules["program"] = self._module
        exec(compile(files[main], main, "exec", dont_inherit=True), vars(self._module))
        return [name for name, value in vars(self._module).items() if callable(value)]

    def call(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        return getattr(self._module, name)(*arguments, **keywords)

    def get(self, name: str) -> list[Any]:
        return [vars(self._module)[name]] if name in vars(self._module) else []

    def write(self, name: str, data: bytes) -> None:
        if folder := os.path.dirname(name):
            os.makedirs(folder, exist_ok=True)
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o700)
        with open(descriptor, "wb") as file:
            file.write(data)

    def run(self, command: list[str], given: bytes, limit: int) -> list[Any]:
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
        """The exception, and the program's own frames. No path of the host, so that runs can be compared."""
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
