"""Recording the calls that enter the editable code, while the original's tests or benchmark run."""

import atexit
import base64
import hashlib
import json
import os
import re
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
from .arguments import Call, Pickler, Stream, constants_in
from .files import recorded_path
from .lives import Life, LifePickler, Step

_SECONDS, _KEPT_CALLS, _KEPT_BYTES = 2.0, 150, 2**25  # Each function gets this much.
_CALLS_SEEN_IN_FULL = 50
_MAX_HISTORIES, _MAX_STREAM = 50_000, 100_000
_TEST_MODULE = re.compile(r"(^|[._])(test(s|ing)?|conftest|bench(es|marks?)?)([._\d]|$)")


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


class _Recorder:
    def __init__(self) -> None:
        self.depth = 0  # It is shared by all threads, so that what the editable code hands to a pool is its own.
        self.entered: set[str] = set()
        self.functions: dict[str, _Function] = defaultdict(_Function)
        self._lives: dict[int, Life] = {}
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
        life = self._lives.get(id(call.arguments[0])) if call.kind != "function" and call.arguments else None
        arguments, keywords = list(call.arguments), dict(call.keywords)
        if function.overhead < _SECONDS:
            with suppress(Exception):
                call = _lasting(call, arguments, keywords)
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
                life.mark()
        if isinstance(result, GeneratorType):
            return self._followed(result, function, record)
        is_new = id(result) not in self._lives and len(self._lives) < _MAX_HISTORIES
        if step and is_new and call.kind == "function" and project.open_classes(type(result)):
            self._lives[id(result)] = Life(len(self._lives), result, step)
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
        return f"{module}.".startswith(self._packages) and not _TEST_MODULE.search(str(module))

    def _record(self, function: _Function, call: Call) -> _Record | None:
        if self._modules != len(sys.modules):
            libraries = [module for module in project.own_modules() if self._is_library(module.__name__)]
            self._modules, self._constants = len(sys.modules), constants_in(libraries)
        data = (pickler := Pickler(self._constants)).dumps(call)
        if record := function.records.get(key := hashlib.blake2b(data).digest()):
            record.repeats, record.episode = record.repeats + (record.episode != self._episode), self._episode
            return None
        # Keeping the lowest hashes takes an even sample, in which a call stays once it has been seen.
        while len(function.records) >= _KEPT_CALLS or function.size > _KEPT_BYTES:
            if key > (highest := max(function.records)):
                return None
            function.size -= len(function.records.pop(highest).data)
        forms = [(data, pickler.snapshots)]
        if pickler.has_copies:
            remade = LifePickler(self._constants, self._lives)
            forms = [(remade.dumps(call), remade.snapshots), *([] if remade.is_exact else forms)]
        for number, (data, snapshots) in enumerate(forms):
            record = _Record(base64.b64encode(data).decode(), snapshots, episode=self._episode)
            function.records[key + bytes(number)] = record
            function.size += len(record.data)
        return function.records[key]

    def _step(self, call: Call, life: Life | None) -> Step | None:
        """Pickle a call that may make an object, or add one to the history of the object that it uses."""
        if not project.settings()["open"] or (life.is_full if life else call.kind != "function"):
            return None
        step = LifePickler(self._constants, self._lives).step(call._replace(arguments=call.arguments[bool(life) :]))
        if life:
            for holder in life.holders:
                if not holder.is_full:
                    holder.add(LifePickler(self._constants, self._lives).step(Call("held", "", [call], {})))
            life.add(step)
        return step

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
        module = getattr(sys.modules.get(getattr(function, "__module__", "")), "__spec__", None)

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


def watch_dataclass(name: str, target: str) -> Callable[[Any], Any]:
    """Make the class decorator that watches a constructor which has no text of its own."""

    def decorate(kind: Any) -> Any:
        kind.__init__ = watch(name, "new", target)(kind.__init__)
        return kind

    return decorate


def _lasting(call: Call, arguments: list[Any], keywords: dict[str, Any]) -> Call:
    """Keep what temporary files hold and what generators give. The function gets generators that give it again."""
    saved: list[Any] = [list(arguments), dict(keywords)]
    for given, kept, places in ((arguments, saved[0], range(len(arguments))), (keywords, saved[1], list(keywords))):
        for place in places:
            kept[place] = recorded_path(kept[place])
            if isinstance(generator := kept[place], GeneratorType):
                kept[place] = Stream([])
                given[place] = _again(chain(kept[place].items, generator))  # type: ignore[index]
                kept[place].items.extend(islice(generator, _MAX_STREAM))
    return call._replace(arguments=saved[0], keywords=saved[1])


def _again(items: Iterator[Any]) -> Iterator[Any]:
    yield from items
