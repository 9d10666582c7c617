"""The evaluator's side of the sandbox."""

import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from skerry.evaluators.sandbox import libc
from skerry.evaluators.sandbox.clock import Timer
from skerry.evaluators.sandbox.shared import MIN_BYTES, SharedInputs
from skerry.evaluators.sandbox.spec import FINISH, START, Report
from skerry.evaluators.sandbox.values import Parts, require
from skerry.evaluators.sandbox.wire import Channel, Codec, WireError, decode, encode, mark

_BATCH_CALLS, _BATCH_BYTES = 2000, 2**18
_MAX_LOST_CHANGES = 3
_CREDENTIALS = struct.Struct("3i")


class ProgramError(Exception):
    """The candidate raised an exception, or ended."""

    __str__ = Exception.__str__  # A subclass that is also a KeyError would quote its text.
    _session_: "Session | None" = None  # This tells an opponent's failure from the candidate's.
    _kind_ = ""  # This is the built-in class of the exception, as the program names it.


class ProgramOutOfMemory(ProgramError):
    """The candidate raised MemoryError, which counts as passing the memory limit."""


# An object's KeyError and the like are part of its interface, so an evaluator can catch them as such.
_CATCHABLE = (KeyError, IndexError, ValueError, TypeError, AttributeError, RuntimeError, ZeroDivisionError)
_OBJECT_ERRORS = {kind.__name__: type(kind.__name__, (ProgramError, kind), {}) for kind in _CATCHABLE}


class Address(NamedTuple):
    """Where an object is kept, and what the candidate says of it."""

    session: "Session"
    number: int
    identity: int
    type_name: str


class LostChange(NamedTuple):
    """A program's own report that a call changed its copy of an argument."""

    function: str
    place: int | str
    was_only_effect: bool  # The call returned None.


class Reference:
    """An object that stays in the candidate's process, for as long as the evaluator holds this."""

    __slots__ = ("_address_",)
    _address_: Address

    def __init__(self, address: Address) -> None:
        object.__setattr__(self, "_address_", address)

    def __del__(self) -> None:
        self._address_.session.dropped.append(self._address_.number)


Wrap = Callable[[Address], Reference]


class _EvaluatorCodec(Codec):
    """The evaluator's codec. Its functions stay here, and its large inputs go through shared files."""

    def __init__(self, session: "Session") -> None:
        super().__init__({"object": self._object})
        self.inputs = SharedInputs()
        self.functions: dict[int, Callable[..., Any]] = {}
        self.function_count = self.object_count = 0
        self.wrap: Wrap | None = None
        self._session = session

    def refer(self, value: Any) -> Parts | None:
        if isinstance(value, Reference):
            address = value._address_
            require(address.session is self._session, f"a {address.type_name} cannot leave the sandbox that holds it")
            return "object", address.number
        if not callable(value):
            return None
        self.function_count += 1
        self.functions[self.function_count] = value
        return "function", self.function_count

    def contents(self, array: Any) -> Any:
        number = array.nbytes >= MIN_BYTES and self.inputs.array(array)
        return [mark("shared"), number] if number else array.tobytes()

    def admit(self, library: str) -> None:
        # A DataFrame has one length and iterates over another, which would fool an evaluator that expects a list.
        if library not in sys.modules and library in self._session.unexpected_libraries:
            raise WireError(f"it holds a value of {library}, which neither the evaluator nor the seed imports")

    def arguments(self, arguments: Sequence[Any]) -> list[Any]:
        """List arguments with long text replaced by its shared file. MessagePack has no hook for text."""
        listed = list(arguments)
        for place, value in enumerate(arguments):
            if type(value) in (str, bytes) and len(value) >= MIN_BYTES and (number := self.inputs.text(value)):
                listed[place] = [mark("text"), number, type(value) is str]
        return listed

    def _object(self, number: int, identity: int, type_name: str) -> Reference:
        require((type(number), type(identity), type(type_name)) == (int, int, str), "an object is malformed")
        if not self.wrap:
            raise WireError(f"a {type_name[:100]} cannot cross the sandbox")
        self.object_count += 1
        return self.wrap(Address(self._session, number, identity, type_name[:100]))


class Session:
    """The evaluator's connection to one candidate's process, from its start to the supervisor's report."""

    def __init__(self, control: Channel, clock: Timer, result_limit: int) -> None:
        self._control, self._clock = control, clock
        self._codec = _EvaluatorCodec(self)
        self._lock = threading.RLock()
        self._abandoned = self._waiting = self._decoding = self._uses_objects = False
        self._depth = self._old_functions = 0
        self.dropped: list[int] = []  # The candidate may forget these objects, and is told so with the next request.
        self.changes = 0  # This counts the requests that do more than read an attribute.
        self.unexpected_libraries: Sequence[str] = ()
        self.ended = False  # True once the process has exited by itself.
        self.fault: str | None = None  # How the candidate broke the protocol, if it did.
        self.lost_changes: dict[str, LostChange] = {}
        self.watched_all = True  # No call went without a look for such changes.
        ours, theirs = socket.socketpair()
        self._hand_over(theirs)
        self._channel = Channel(ours, result_limit)

    def request(self, *message: Any, wrap: Wrap | None = None, on_object: bool = False) -> Any:
        """Have the candidate's process perform an operation of Guest, and return the result.

        `wrap` makes the reference to each object in the result, and without it objects are refused. Functions among
        the arguments stay in this process, and the candidate can call them until the request ends, or for longer if
        an object may hold them. Any failure of the candidate raises ProgramError.
        """
        with self._lock:
            counts = self._begin(on_object)
            try:
                return self._ask(self._codec.arguments(message), wrap, on_object)
            finally:
                self._end(counts, on_object)

    def map(
        self, number: int, name: str | None, calls: Iterable[Sequence[Any]], *, wrap: Wrap, on_object: bool
    ) -> list[Any]:
        """Call one of the candidate's functions with each list of arguments, in few messages, and list the results."""
        results: list[Any] = []
        batch: list[bytes] = []
        size = 0

        def flush() -> None:
            while batch:
                part = self._ask(["map", number, name, batch], wrap, on_object)
                if type(part) is not list or not 0 < len(part) <= len(batch):
                    raise self._out_of_turn()
                results.extend(part)
                del batch[: len(part)]
            if self._depth == 1:
                self._codec.inputs.close_outdated()

        with self._lock:
            counts, held = self._begin(on_object), []
            try:
                for arguments in calls:
                    # Each call is encoded at once, since the next may change it. Its references must outlive the batch.
                    batch.append(self._codec.encode(self._codec.arguments(arguments)))
                    held.append(arguments)
                    if (size := size + len(batch[-1])) > _BATCH_BYTES or len(batch) == _BATCH_CALLS:
                        flush()
                        size, held = 0, []
                flush()
            finally:
                self._end(counts, on_object)
        return results

    def leader(self) -> int | None:
        """Find the pid of the candidate's first process, if that is alive. None of its code may have run yet."""
        connection = self._channel.socket
        try:
            if not libc.LINUX:
                return int(self.request("pid"))
            # The process knows only its number in its own namespace, and the kernel translates that.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
            self._channel.send(encode([[], "pid"]))
            _, details, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size), socket.MSG_PEEK)
            self._channel.receive()
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, False)
        except (EOFError, ConnectionError, ProgramError):  # The next request finds that it has ended.
            return None
        return int(_CREDENTIALS.unpack(details[0][2])[0])

    def error(self, text: str, error: type[ProgramError] = ProgramError, kind: str = "") -> ProgramError:
        """Make an exception that is the fault of this session's program."""
        failure = error(text)
        failure._session_, failure._kind_ = self, kind
        return failure

    def finish(self) -> Report:
        """End the candidate's processes, and return the supervisor's report on them."""
        self._abandoned = True
        self._codec.inputs.close()
        self._codec.functions.clear()
        self._control.socket.sendall(FINISH)
        report = Report(*decode(self._control.receive()))
        self._channel.close()
        return report

    def _hand_over(self, channel: socket.socket) -> None:
        with channel:
            socket.send_fds(self._control.socket, [START], [channel.fileno()])
            if not libc.LINUX:  # macOS may shut a socket whose sender closes it on its way, so the server confirms it.
                self._control.socket.recv(1)

    def _begin(self, on_object: bool) -> tuple[int, int]:
        if self._decoding:  # A library is probing an object in the message that is being read.
            raise WireError("an object stands where data must")
        if not self._depth:
            self._old_functions = self._codec.function_count
        self._depth += 1
        self._uses_objects |= on_object
        return self._codec.object_count, self._codec.function_count

    def _end(self, counts: tuple[int, int], on_object: bool) -> None:
        codec, (objects, functions) = self._codec, counts
        self._depth -= 1
        if not self._depth:
            codec.inputs.close_outdated()
            if codec.function_count > functions and codec.object_count == objects and not on_object:
                for number in range(functions, codec.function_count):
                    codec.functions.pop(number + 1, None)

    def _ask(self, message: list[Any], wrap: Wrap | None, on_object: bool) -> Any:
        self.changes += message[0] != "get"
        dropped = self.dropped[:] if self._depth == 1 else []
        try:
            data = self._codec.encode([dropped, *message])
        except WireError as error:  # This is the evaluator's own failure, and the encoder's frames would not help it.
            raise WireError(f"{error}. Pass the program plain data, or a function that uses it") from None
        del self.dropped[: len(dropped)]
        if self._waiting:
            return self._await_result(data, wrap, on_object)
        self._waiting = True
        self._clock.start()
        try:
            return self._await_result(data, wrap, on_object)
        finally:
            self._clock.stop()
            self._waiting = False

    def _await_result(self, data: bytes, wrap: Wrap | None, on_object: bool) -> Any:
        messages: Sequence[bytes] = [data]
        while True:
            match self._exchange(messages, wrap):
                case ["returned", value]:
                    return value
                case ["raised", str(kind), str(text)]:
                    error = _OBJECT_ERRORS.get(kind, ProgramError) if on_object else ProgramError
                    raise self.error(text[:2000].strip(), ProgramOutOfMemory if kind == "MemoryError" else error, kind)
                case ["callback", int(number), list(arguments), dict(keywords)] if self._offered(number):
                    messages = [b"", self._call_back(number, arguments, keywords)]
                case ["fetch", int(number)] if number in self._codec.inputs.descriptors:
                    messages = []
                    with suppress(ConnectionError):  # The next read finds that the process has ended.
                        socket.send_fds(self._channel.socket, [b"."], [self._codec.inputs.descriptors[number]])
                case ["changed", str(function), int() | str() as place, bool(was_only_effect)]:
                    messages = []
                    if len(self.lost_changes) < _MAX_LOST_CHANGES:
                        change = LostChange(
                            function[:100], place if isinstance(place, int) else place[:100], was_only_effect
                        )
                        self.lost_changes.setdefault(change.function, change)
                case ["unwatched"]:
                    messages, self.watched_all = [], False
                case _:
                    raise self._out_of_turn()

    def _exchange(self, messages: Sequence[bytes], wrap: Wrap | None) -> Any:
        if not (self.ended or self.fault or self._abandoned):
            try:
                for data in messages:
                    self._channel.send(data)
                reply = self._channel.receive()
                self._codec.wrap, self._decoding = wrap, True
                return self._codec.decode(reply)
            except (EOFError, ConnectionError):
                self.ended = True
            except WireError as error:
                self.fault = f"The program's result was refused: {error}."
            finally:
                self._decoding = False
        raise self.error(self.fault or "The program ended.")

    def _out_of_turn(self) -> ProgramError:
        self.fault = "The program sent a message out of turn."
        return self.error(self.fault)

    def _offered(self, number: int) -> bool:
        """Tell whether a function may be called. One from an earlier request may only if the evaluator uses objects."""
        return number in self._codec.functions and (self._uses_objects or number > self._old_functions)

    def _call_back(self, number: int, arguments: list[Any], keywords: dict[str, Any]) -> bytes:
        try:
            return self._codec.encode(self._codec.functions[number](*arguments, **keywords))
        except BaseException:
            # The candidate is left in the middle of its call, so nothing more can be asked of it.
            self._abandoned = True
            raise
