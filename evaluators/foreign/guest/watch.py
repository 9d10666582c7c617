"""Watches the candidate in each Python process of an evaluation, and logs what it raises and what it replaces.

These evaluators load the candidate in many ways, but each way compiles its text and executes the result.
The imports are relative, since this package has another name in the sandbox.
"""

import ast
import atexit
import builtins
import json
import os
import re
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import CodeType, FrameType
from typing import Any

from . import spawning  # noqa: TID251
from .bindings import Bindings  # noqa: TID251
from .instrumenting import CAUGHT, RAISED, RETURNED, instrument_candidate, instrument_evaluator  # noqa: TID251

_FOLDER = os.path.dirname(__file__)
_BRIEF, _LOG = os.path.join(_FOLDER, "brief.json"), os.path.join(_FOLDER, "log")
_FUTURE_ANNOTATIONS = 0x1000000
_MAX_FINDINGS, _EARLY_CHECKS, _CHECK_SECONDS = 1000, 3, 0.05
_TRACED_CALLS = 2000
_MISFIT = re.compile(r"(?:\w+\.)*(\w+)\(\) (?:takes|missing|got)|'(\w+)'$|'\w+' object has no attribute '(\w+)'")
_REACHES_OUT = re.compile(
    r"\b(modules|__import__|import_module|_getframe|inspect|gc|__globals__|evaluator|exec|eval)\b"
)
_SIGNALS = (StopIteration, StopAsyncIteration, GeneratorExit)
_compile, _exec, _now = compile, exec, time.monotonic


def begin(brief: dict[str, Any]) -> "Watch":
    """Watch this process and those that it starts."""
    with open(_BRIEF, "w", encoding="utf-8") as file:
        json.dump(brief | {"startup": os.environ["PYTHONPATH"]}, file)
    os.environ[spawning.FOLDER] = _FOLDER
    return _installed({})


def resume() -> None:
    """Watch a process that an evaluator has started. Its main script is the evaluator's."""
    if spawning.CANDIDATES in os.environ:  # It may be sent a function with the calls that were added.
        vars(builtins).update(dict.fromkeys((RAISED, RETURNED, CAUGHT), lambda: None))
    else:
        _installed(vars(sys.modules["__main__"]))


def _installed(script: dict[str, Any]) -> "Watch":
    with open(_BRIEF, encoding="utf-8") as file:
        watch = Watch(**json.load(file))
    watch.install(script)
    return watch


class Watch:
    """The hooks in one process. `defined` holds the seed's functions and classes that the evaluator mentions."""

    def __init__(self, text: str, copy: str, defined: list[str], assigned: list[str], startup: str) -> None:
        self._text, self._copy, self._startup = text.strip(), copy, startup
        self._defined, self._assigned = set(defined), set(assigned)
        self._codes: dict[int, CodeType] = {}
        self._evaluators: dict[int, dict[str, Any]] = {}  # These are the globals of the evaluator's modules.
        self._script: dict[str, Any] = {}
        self._bindings: Bindings | None = None
        self._last: BaseException | None = None
        self._logged = Counter[str]()
        self._checks, self._next_check = 0, 0.0

    def install(self, script: dict[str, Any]) -> None:
        """Put the hooks in place. `script` holds the globals of an evaluator that has no module of its own."""
        self._script = self._evaluators[id(script)] = script
        hooks = {RAISED: self._raised, RETURNED: self._returned, CAUGHT: self._caught}
        vars(builtins).update(hooks, compile=self._compile, exec=self._exec)
        sys.dont_write_bytecode = True  # The next process must compile the candidate too.
        spawning.follow(lambda: not self._is_outermost(sys._getframe()), self._startup)
        sys.excepthook = partial(self._uncaught, sys.excepthook)
        atexit.register(self._check_all)

    def findings(self) -> list[list[str]]:
        """List what all processes have found: its kind, a key by which to compare it with the seed's, and a text."""
        self._check_all()
        if not os.path.exists(_LOG):
            return []
        with open(_LOG, encoding="utf-8") as file:
            return [ast.literal_eval(line) for line in file if line.endswith("]\n")]

    def _compile(
        self,
        source: Any,
        filename: Any,
        mode: str,
        flags: int = 0,
        dont_inherit: bool = False,
        *more: Any,
        **options: Any,
    ) -> Any:
        if not dont_inherit:
            flags |= sys._getframe(1).f_code.co_flags & _FUTURE_ANNOTATIONS
        if mode != "exec" or flags & ast.PyCF_ONLY_AST:
            return _compile(source, filename, mode, flags, True, *more, **options)
        if is_candidate := self._is_text(source):
            source = instrument_candidate(ast.parse(source, filename), self._defined)
        elif isinstance(source, str | bytes) and os.path.realpath(os.fsdecode(filename)).startswith(self._copy):
            source = instrument_evaluator(ast.parse(source, filename))
        code = _compile(source, filename, mode, flags, True, *more, **options)
        if is_candidate:
            self._codes |= {id(part): part for part in _parts(code)}
        return code

    def _exec(self, source: Any, /, globals: Any = None, locals: Any = None, **options: Any) -> None:
        caller = sys._getframe(1)
        if globals is None:
            globals, locals = caller.f_globals, caller.f_locals if locals is None else locals
        if isinstance(source, str | bytes):
            flags = caller.f_code.co_flags & _FUTURE_ANNOTATIONS
            source = self._compile(source, "<string>", "exec", flags, True)
        if id(source) not in self._codes:
            if isinstance(source, CodeType) and source.co_filename.startswith(self._copy):
                self._evaluators[id(globals)] = globals
            return _exec(source, globals, locals, **options)
        self._prepare(globals)
        try:
            _exec(source, globals, locals, **options)
        except BaseException as error:
            if self._is_outermost(caller):
                self._note(error, "<module>")
            raise
        if globals.get("__spec__"):
            globals.setdefault("__getattr__", self._missing)
        self._check()
        return self._trace_first_call(caller)

    def _prepare(self, names: dict[str, Any]) -> None:
        if names.get("__builtins__", builtins) not in (builtins, vars(builtins)):  # The evaluator restricts them.
            names.update({RAISED: self._raised, RETURNED: self._returned})
        if not self._bindings:
            evaluators = [one for one in self._evaluators.values() if one is not names]
            self._bindings = Bindings(evaluators, self._assigned, lambda code: id(code) in self._codes)
            # A program that cannot reach the evaluator's data was given it, and may change it.
            if _REACHES_OUT.search(self._text):
                self._bindings.remember_constants()

    def _trace_first_call(self, caller: FrameType) -> None:
        """A main script is compiled out of reach, so its exceptions are traced until it gets into the candidate."""
        frames = [frame for frame, _ in traceback.walk_stack(caller) if frame.f_globals is self._script]
        calls = iter(range(_TRACED_CALLS))

        def in_script(frame: FrameType, event: str, details: Any) -> Any:
            if event == "exception" and self._is_misfit(details[1]):
                self._note(details[1], frame.f_code.co_name)
            return in_script

        def on_call(frame: FrameType, *_: Any) -> Any:
            if id(frame.f_code) in self._codes or next(calls, None) is None:
                sys.settrace(None)
            return in_script if frame.f_globals is self._script else None

        if frames and not sys.gettrace():
            for frame in frames:
                frame.f_trace, frame.f_trace_lines = in_script, False
            sys.settrace(on_call)

    def _missing(self, name: str) -> Any:
        if name in self._defined and self._is_outermost(sys._getframe(1)):
            self._log("raised", f"missing {name}", f"The program does not define `{name}`.")
        raise AttributeError(f"the program has no attribute {name!r}")

    def _raised(self) -> None:
        frame = sys._getframe(1)
        if self._is_outermost(frame.f_back) and (error := sys.exc_info()[1]):
            self._note(error, frame.f_code.co_name)

    def _returned(self) -> None:
        """Check before the evaluator goes on, since a replacement may undo itself or its process be killed."""
        is_due = self._checks < _EARLY_CHECKS or _now() > self._next_check
        if is_due and self._is_outermost(sys._getframe(1).f_back):
            self._checks, self._next_check = self._checks + 1, _now() + _CHECK_SECONDS
            self._check()

    def _caught(self) -> None:
        error, frame = sys.exc_info()[1], sys._getframe(1)
        if error is None or error is self._last or not self._is_outermost(frame):
            return
        if self._own_frames(error) or self._is_misfit(error):
            self._note(error, frame.f_code.co_name)
        elif not isinstance(error, _SIGNALS):
            self._log("caught", f"{type(error).__name__} in {frame.f_code.co_name}", self._describe(error))

    def _is_misfit(self, error: BaseException) -> bool:
        """Tell whether the evaluator asked for a name that is missing, or called it with arguments that do not fit."""
        named = isinstance(error, TypeError | KeyError | AttributeError) and _MISFIT.match(str(error))
        return bool(named and self._defined.intersection(named.groups()))

    def _uncaught(self, usual: Callable[..., None], kind: type, error: BaseException, trace: Any) -> None:
        """The interpreter compiles its main script without `compile`."""
        path = trace.tb_frame.f_code.co_filename if trace else ""
        if self._own_frames(error) or self._is_misfit(error):
            self._note(error, "<script>")
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                if self._is_text(file.read()):
                    self._note(error, "<script>")
        usual(kind, error, trace)

    def _note(self, error: BaseException, function: str) -> None:
        if error is self._last or isinstance(error, _SIGNALS) or (isinstance(error, SystemExit) and not error.code):
            return
        self._last = error
        kind = "raised"
        if isinstance(error, NameError | SyntaxError) or function == "<module>":
            kind = "crashed"
        elif any(names.get("__name__") == type(error).__module__ for names in self._evaluators.values()):
            *_, (last, _) = traceback.walk_tb(error.__traceback__)
            if id(last.f_code) not in self._codes:
                kind = "caught"  # The evaluator ended the call itself, as when a budget is spent.
        self._log(
            kind, f"{type(error).__name__} in {function}", f"The program raised an exception.\n{self._describe(error)}"
        )

    def _describe(self, error: BaseException) -> str:
        lines = [f"line {number}, in {frame.f_code.co_name}\n" for frame, number in self._own_frames(error)[-4:]]
        return "".join(lines + traceback.format_exception_only(error)).strip()[:1000]

    def _own_frames(self, error: BaseException) -> list[tuple[FrameType, int]]:
        return [step for step in traceback.walk_tb(error.__traceback__) if id(step[0].f_code) in self._codes]

    def _check(self) -> None:
        self._report(self._bindings.replaced() if self._bindings else ())

    def _check_all(self) -> None:
        self._check()
        self._report(self._bindings.planted() if self._bindings else ())

    def _report(self, names: Iterable[str]) -> None:
        for name in names:
            self._log("replaced", name, f"The program replaced {name}. It may change only its own names.")

    def _log(self, kind: str, key: str, text: str) -> None:
        self._logged[kind] += 1
        if self._logged[kind] <= _MAX_FINDINGS:
            with open(_LOG, "a", encoding="utf-8") as file:
                file.write(ascii([kind, key, text]) + "\n")

    def _is_text(self, source: Any) -> bool:
        if isinstance(source, bytes):
            source = source.decode(errors="replace")
        return isinstance(source, str) and source.strip() == self._text

    def _is_outermost(self, frame: FrameType | None) -> bool:
        """Tell whether the candidate has no part in the calls that led to this frame, and so could catch nothing."""
        while frame:
            if id(frame.f_code) in self._codes:
                return False
            frame = frame.f_back
        return not spawning.is_candidates_thread()


def _parts(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _parts(constant)
