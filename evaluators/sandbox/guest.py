"""The candidate's side of the channel. Nothing here is trusted once the candidate's code has run."""

import errno
import inspect
import operator
import os
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count, islice
from types import ModuleType
from typing import IO, Any

import msgpack

from skerry.evaluators.sandbox import records, runtime, shared
from skerry.evaluators.sandbox.changes import USUAL_BUDGET, ChangeWatch, by_place
from skerry.evaluators.sandbox.values import Parts
from skerry.evaluators.sandbox.wire import Channel, Codec, WireError, encode

_TRACEBACK_FRAMES = 4
_MACHINE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ENOMEM, errno.ENFILE)
_BATCH_BYTES, _KEPT_TEXTS = 2**18, 8
_RETURNED = msgpack.Packer().pack_array_header(2) + msgpack.packb("returned")
_PROTOCOLS: dict[str, Callable[..., Any]] = {
    "len": len,
    "bool": bool,
    "iter": iter,
    "reversed": reversed,
    "next": lambda iterator: list(islice(iterator, 1)),
    "contains": operator.contains,
    "getitem": operator.getitem,
    "setitem": operator.setitem,
    "delitem": operator.delitem,
    "setattr": setattr,
    "delattr": delattr,
}


def warm_up() -> None:
    """Exercise what Python sets up on first use, once in the fork server, so that no candidate pays for it."""
    ours, theirs = socket.socketpair()
    client, guest = Channel(ours), Guest(served := Channel(theirs))
    requests: list[list[Any]] = [
        ["install", {"warm.py": "def f(x):\n    return x"}, USUAL_BUDGET],
        ["load", "warm.py", 0],
        ["call", 0, "f", {}, (1.0,)],
    ]
    for request in requests * 20:
        client.send(encode([[], *request]))
        served.send(guest.perform(served.receive()))
        client.receive()
    client.close()
    served.close()
    sys.path[:] = [path for path in sys.path if path != os.getcwd()]
    del sys.modules["program"]


class _Kept:
    """A result that stays in this process although it could be copied."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _GuestCodec(Codec):
    """The candidate's codec. It keeps the objects that cannot be copied, by number, until the evaluator drops them."""

    trusts_sender = True

    def __init__(self, channel: Channel, module: ModuleType, call_back: Callable[..., Any]) -> None:
        self.objects: dict[int, Any] = {0: module}
        self._channel, self._numbers = channel, count(1)
        self._texts: dict[int, str | bytes] = {}
        super().__init__(
            {
                "object": self.objects.__getitem__,
                "function": lambda number: partial(call_back, number),
                "shared": self._map,
                "text": self._text,
            }
        )

    def refer(self, value: Any) -> Parts | None:
        kind: Any = type(value)
        if kind is _Kept:
            value = value.value
        elif records.is_record(kind) and (not records.has_methods(kind) or kind.__dataclass_params__.frozen):
            return None
        self.objects[number := next(self._numbers)] = value
        return "object", number, id(value), "class" if isinstance(value, type) else type(value).__name__

    def adopt(self, kind: type) -> None:
        """Put the class in a module, where the pickles of multiprocessing can find it."""
        module = ModuleType(f"_evaluator_{next(self._numbers)}")
        kind.__module__, sys.modules[module.__name__] = module.__name__, module
        setattr(module, kind.__name__, kind)

    def _map(self, number: int) -> Any:
        self._channel.send(msgpack.packb(["fetch", number]))
        _, (descriptor,), _, _ = socket.recv_fds(self._channel.socket, 1, 1)
        try:
            return shared.map_privately(descriptor, os.fstat(descriptor).st_size)
        finally:
            os.close(descriptor)

    def _text(self, number: int, decoded: bool) -> str | bytes:
        if number not in self._texts:
            if len(self._texts) == _KEPT_TEXTS:
                del self._texts[next(iter(self._texts))]
            self._texts[number] = str(self._map(number), "utf-8") if decoded else bytes(self._map(number))
        return self._texts[number]


class Guest:
    """The operations that an evaluator can request of the candidate's process."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._pid = channel, os.getpid()
        self._module = ModuleType("program")
        self._files: dict[str, str] = {}
        self._calling_back = threading.RLock()
        self._codec = _GuestCodec(channel, self._module, self._call_back)
        self._objects = self._codec.objects
        self._watch, self._request_bytes = ChangeWatch(), 0

    def serve(self) -> None:
        """Carry out the evaluator's requests in this process, until the channel closes."""
        self._pid = os.getpid()
        while True:
            try:
                request = self._channel.receive()
            except (EOFError, ConnectionError):
                return
            reply = self.perform(request)
            if os.getpid() != self._pid:  # The candidate forked, and its child came back here too.
                return
            self._channel.send(reply)

    def perform(self, request: bytes) -> bytes:
        """Call the method that a request names, and encode its result or its exception as the reply."""
        try:
            self._request_bytes = len(request)
            dropped, operation, *arguments = self._codec.decode(request)
            for number in dropped:
                self._objects.pop(number, None)
            result = getattr(self, operation)(*arguments)
            reply: bytes = _RETURNED + (result if operation == "map" else self._codec.encode(result))
            return reply
        except WireError as error:
            return encode(["raised", "TypeError", f"The program's result was refused: {error}."])
        except BaseException as error:
            kind = next(parent.__name__ for parent in type(error).__mro__ if parent.__module__ == "builtins")
            return encode(["raised", kind, self._describe(error)])

    def pid(self) -> int:
        """Return the number of this process."""
        return os.getpid()

    def install(self, files: dict[str, str], budget: float = 0) -> str | None:
        """Write the program's files, and return the cause if the machine cannot. None of its code has run yet.

        Changes to arguments are reported until `budget` bytes of them have been looked at.
        """
        self._files, self._watch.budget = files, budget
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

    def call(self, number: int, name: str | None, keywords: dict[str, Any], *arguments: Any) -> Any:
        """Call a method of a kept object, or without a name the object itself. The program's module has number 0."""
        if self._watch.budget <= 0 or not (given := by_place(arguments, keywords)):
            return self._call(number, name, keywords, arguments)
        before = self._watch.look(given) if self._watch.affords(self._request_bytes) else None
        result = self._call(number, name, keywords, arguments)
        if before is not None and (places := self._watch.changed(given, before)):
            label = name or str(getattr(self._objects[number], "__name__", "__call__"))
            self._report("changed", label, places[0], result is None)
        if self._watch.budget <= 0:
            self._report("unwatched")
        return result

    def call_in_place(self, number: int, name: str | None, keywords: dict[str, Any], *arguments: Any) -> list[Any]:
        """Make a call, and return its result with the arguments that it changed, by their places."""
        given, watch = by_place(arguments, keywords), ChangeWatch()
        before = watch.look(given)
        result = self._call(number, name, keywords, arguments)
        return [result, {place: given[place] for place in watch.changed(given, before)}]

    def _report(self, *words: Any) -> None:
        if os.getpid() == self._pid:  # A child that the candidate forked may come back here too.
            self._channel.send(msgpack.packb(words))

    def _call(self, number: int, name: str | None, keywords: dict[str, Any], arguments: Sequence[Any]) -> Any:
        function = self._objects[number] if name is None else getattr(self._objects[number], name)
        result = function(*arguments, **keywords)
        owner: Any = function if name is None else self._objects[number]
        return _Kept(result) if result.__class__ is owner and records.has_methods(owner) else result

    def map(self, number: int, name: str | None, calls: list[bytes]) -> bytes:
        """Make calls in order until their results fill a message, and return those as an encoded list."""
        results, size = [], 0
        for arguments in calls:
            self._request_bytes = len(arguments)
            # Each result is encoded at once, since the next call may change it.
            results.append(self._codec.encode(self.call(number, name, {}, *self._codec.decode(arguments))))
            if (size := size + len(results[-1])) > _BATCH_BYTES:
                break
        return b"".join([msgpack.Packer().pack_array_header(len(results)), *results])

    def get(self, number: int, name: str) -> list[Any] | str:
        """Return an attribute of a kept object in a list, which is empty if it has none, or else the word "method"."""
        owner = self._objects[number]
        try:
            value = getattr(owner, name)
        except AttributeError:
            if isinstance(inspect.getattr_static(owner, name, None), property):
                raise
            return []
        is_method = inspect.isroutine(value) and (isinstance(owner, type) or name not in getattr(owner, "__dict__", ()))
        return "method" if is_method else [value]

    def apply(self, number: int, protocol: str, *arguments: Any) -> Any:
        """Apply `len`, indexing or another of Python's protocols to a kept object."""
        return _PROTOCOLS[protocol](self._objects[number], *arguments)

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
            return [status, _ends(out, limit), _ends(errors, limit)]

    def _call_back(self, number: int, /, *arguments: Any, **keywords: Any) -> Any:
        with self._calling_back:
            message = self._codec.encode(["callback", number, list(arguments), keywords])
            while True:  # The evaluator's function may make requests of its own. An empty message precedes its result.
                self._channel.send(message)
                if not (request := self._channel.receive()):
                    return self._codec.decode(self._channel.receive())
                message = self.perform(request)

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


def _ends(file: IO[bytes], limit: int) -> bytes:
    """Read a file whole, or else its start and its end."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= limit:
        return file.read(limit)
    start = file.read(limit // 2)
    file.seek(size - limit // 2)
    return b"%b\n[%d bytes left out]\n%b" % (start, size - limit // 2 * 2, file.read(limit // 2))
