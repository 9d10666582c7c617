"""Recording the calls that enter the editable code, while the original's tests or benchmark run."""

import atexit
import base64
import hashlib
import json
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import wraps
from itertools import chain, islice
from types import FrameType, GeneratorType
from typing import Any

from . import project
from .arguments import Call, History, Pickler, Stream, constants_in

_SECONDS, _KEPT_CALLS, _KEPT_BYTES = 2.0, 150, 2**25  # Each function gets this much.
_CALLS_SEEN_IN_FULL = 50
_MAX_STEPS, _MAX_HISTORY_BYTES, _MAX_HISTORIES, _MAX_STREAM = 400, 2**23, 50_000, 100_000


@dataclass
class _Record:
    data: str
    snapshots: dict[str, bool]
    repeats: int = 1  # The call came in this many separate calls into the library.
    episode: int = 0
    raised: bool = False
    items: int | None = None  # If it gave a generator that was not used up, this many items were taken.


@dataclass
class _Function:
    records: dict[bytes, _Record] = field(default_factory=dict)
    seconds: float = 0
    overhead: float = 0
    size: int = 0


@dataclass
class _Life:
    value: object  # Holding the object keeps its id from being used again.
    calls: list[bytes]
    marks: dict[str, tuple[int, int]]
    room: int = _MAX_HISTORY_BYTES


class _LifePickler(Pickler):
    def history_of(self, value: object) -> History | None:
        if not (life := _recorder.lives.get(id(value))):
            return None
        attributes = project.attributes_of(value)
        changed = [name for name, mark in _marks(value).items() if life.marks.get(name) != mark]
        return History(list(life.calls), {name: attributes[name] for name in changed})


class _Recorder:
    def __init__(self) -> None:
        self.depth = 0  # It is shared by all threads, so that what the editable code hands to a pool is its own.
        self.entered: set[str] = set()
        self.functions: dict[str, _Function] = defaultdict(_Function)
        self.lives: dict[int, _Life] = {}
        self._constants: dict[int, str] = {}
        self._modules, self._episode, self._outermost = 0, 0, None
        self._calls_in_episode: Counter[str] = Counter()
        self._packages = tuple({name.partition(".")[0] + "." for name in project.settings()["modules"].values()})

    def enter(self, name: str, call: Call, run: Callable[..., Any], caller: FrameType) -> Any:
        """Make a call from outside the editable code, and keep it if there is room."""
        function, began = self.functions[name], time.perf_counter()
        position, record, step = self._position(name, caller), None, None
        # The same places are looked at in every episode, so that an episode which repeats another is recognised.
        is_sampled = position < _CALLS_SEEN_IN_FULL or position % (position.bit_length() ** 2) == 0
        life = self.lives.get(id(call.arguments[0])) if call.kind != "function" and call.arguments else None
        arguments, keywords = list(call.arguments), dict(call.keywords)
        if function.overhead < _SECONDS:
            with suppress(Exception):
                call = _with_streams(call, arguments, keywords)
                record = self._record(function, call) if is_sampled else None
                step = self._step(call, life)
        function.overhead += (start := time.perf_counter()) - began
        try:
            result = run(arguments, keywords)
        except Exception:
            if record:
                record.raised = True
            raise
        finally:
            function.seconds += time.perf_counter() - start
            if life:
                life.marks = _marks(life.value)
        if isinstance(result, GeneratorType):
            return self._followed(result, function, record)
        if step and call.kind == "function" and project.open_classes(type(result)) and len(self.lives) < _MAX_HISTORIES:
            self.lives.setdefault(id(result), _Life(result, [step], _marks(result)))
        return result

    def save(self) -> None:
        """Leave what was recorded for the worker."""
        functions = {
            name: {"seconds": one.seconds, "calls": [asdict(record) for record in one.records.values()]}
            for name, one in self.functions.items()
        }
        found = {"python": sys.executable, "path": sys.path, "entered": list(self.entered), "functions": functions}
        with open(os.path.join(project.FOLDER, f"recorded-{os.getpid()}.json"), "w") as file:
            json.dump(found, file, default=str)

    def _position(self, name: str, frame: FrameType | None) -> int:
        """Count a function's calls within one episode, which is one call into the library from outside it."""
        outermost: Any = None
        while frame and self._is_library(frame.f_globals.get("__name__")):
            outermost, frame = frame, frame.f_back
        if outermost is None or outermost is not self._outermost:
            self._episode, self._outermost = self._episode + 1, outermost
            self._calls_in_episode.clear()
        self._calls_in_episode[name] += 1
        return self._calls_in_episode[name]

    def _is_library(self, module: object) -> bool:
        return f"{module}.".startswith(self._packages) and "bench" not in str(module) and "test" not in str(module)

    def _record(self, function: _Function, call: Call) -> _Record | None:
        if self._modules != len(sys.modules):
            libraries = [module for module in project.own_modules() if self._is_library(module.__name__)]
            self._modules, self._constants = len(sys.modules), constants_in(libraries)
        data = (pickler := Pickler(self._constants)).dumps(call)
        if record := function.records.get(key := hashlib.blake2b(data).digest()):
            record.repeats, record.episode = record.repeats + (record.episode != self._episode), self._episode
            return None
        # Keeping the lowest hashes takes an even sample, in which a call stays once it has been seen.
        if len(function.records) >= _KEPT_CALLS or function.size > _KEPT_BYTES:
            if key > (highest := max(function.records)):
                return None
            function.size -= len(function.records.pop(highest).data)
        if pickler.snapshots:
            data = (pickler := _LifePickler(self._constants)).dumps(call)
        function.records[key] = _Record(base64.b64encode(data).decode(), pickler.snapshots, episode=self._episode)
        function.size += len(function.records[key].data)
        return function.records[key]

    def _step(self, call: Call, life: _Life | None) -> bytes | None:
        """Pickle a call that may make an object, or add one to the history of the object that it uses."""
        if not project.settings()["open"] or (life and len(life.calls) >= _MAX_STEPS):
            return None
        if not life and call.kind != "function":
            return None
        data = (pickler := Pickler(self._constants)).dumps(call._replace(arguments=call.arguments[bool(life) :]))
        if pickler.snapshots:  # A copy of another such object would not be the one that the rest of a call holds.
            return None
        if life and len(data) <= life.room:
            life.calls.append(data)
            life.room -= len(data)
        return data

    def _followed(self, generator: Generator[Any, Any, Any], function: _Function, record: _Record | None) -> Any:
        sent, record = None, record or _Record("", {})
        record.items = 0
        while True:
            self.depth, began = self.depth + 1, time.perf_counter()
            try:
                item = generator.send(sent)
            except StopIteration as stop:
                record.items = None
                return stop.value
            except Exception:
                record.raised = True
                raise
            finally:
                self.depth, function.seconds = self.depth - 1, function.seconds + time.perf_counter() - began
            record.items += 1
            sent = yield item


_recorder = _Recorder()
atexit.register(_recorder.save)


def watch(name: str, kind: str, target: str) -> Callable[[Any], Any]:
    """Make the decorator that the worker puts on each editable function. A constructor's kind is "new"."""

    def decorate(function: Any) -> Any:
        module = sys._getframe(1).f_globals.get("__spec__")

        def run(arguments: list[Any], keywords: dict[str, Any]) -> Any:
            return function(*arguments, **keywords)

        @wraps(function)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            _recorder.entered.add(name)
            is_inner = _recorder.depth or getattr(module, "_initializing", False)
            _recorder.depth += 1
            try:
                if is_inner or (kind == "new" and project.name_of(type(arguments[0])) != target):
                    return function(*arguments, **keywords)
                if kind != "new":
                    return _recorder.enter(name, Call(kind, target, arguments, keywords), run, sys._getframe(1))

                def construct(rest: list[Any], named: dict[str, Any]) -> Any:
                    function(arguments[0], *rest, **named)
                    return arguments[0]

                _recorder.enter(name, Call("function", target, arguments[1:], keywords), construct, sys._getframe(1))
                return None
            finally:
                _recorder.depth -= 1

        for member in ("cache_clear", "cache_info"):
            if hasattr(function, member):
                setattr(watched, member, getattr(function, member))
        return watched

    return decorate


def _with_streams(call: Call, arguments: list[Any], keywords: dict[str, Any]) -> Call:
    """Take the items of each generator for the record, and leave one that gives them again for the function."""
    saved: list[Any] = [list(arguments), dict(keywords)]
    for given, kept, places in ((arguments, saved[0], range(len(arguments))), (keywords, saved[1], list(keywords))):
        for place in places:
            if isinstance(generator := kept[place], GeneratorType):
                kept[place] = Stream([])
                given[place] = _again(chain(kept[place].items, generator))  # type: ignore[index]
                kept[place].items.extend(islice(generator, _MAX_STREAM))
    return call._replace(arguments=saved[0], keywords=saved[1])


def _again(items: Iterator[Any]) -> Iterator[Any]:
    yield from items


def _marks(value: object) -> dict[str, tuple[int, int]]:
    """What tells cheaply whether a public attribute has been set or has grown."""
    return {
        name: (id(item), len(item) if type(item) in (list, dict, set) else 0)
        for name, item in project.attributes_of(value).items()
        if name[0] != "_"
    }
