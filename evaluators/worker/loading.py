"""Loading a problem's functions in a worker, from evaluator.py or from a pickle of the user's own."""

import inspect
import linecache
import os
import pickle
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from skerry.evolve.errors import InputError, suggestion

Function = Callable[..., Any]
EXTRAS = ("sandbox", "parameters", "start")
# These are passed only where they have no default, since an evaluator may use their names for something else.
REQUESTED_EXTRAS, TIMING_EXTRAS = ("source", "llm", "opponents"), ("rng", "untimed")
_STAGE = re.compile(r"stage(_\w+|\d\w*)")
_ENGINE = os.path.dirname(os.path.dirname(__file__))


@dataclass(frozen=True)
class WorkerSpec:
    """What a worker needs to load a problem. It holds the evaluator's text, so later edits do not affect a run."""

    evaluator: tuple[Path, str] | bytes | None
    filename: str
    objectives: Mapping[str, str]
    features: tuple[str, ...]
    parameters: Mapping[str, Any]
    result_limit: int
    import_path: list[str]
    driver: Mapping[str, str]  # These files go beside the candidate's, and the first is loaded in its place.
    seeds: tuple[str, ...]  # The text of the seeds' files shows where the evaluator expects an object.
    benchmark: str | None = None  # This names the function of the evaluator's file that is timed.
    max_llm_calls: int = 0
    score_is_measured: bool = False  # A time or a repository's metric is the score, so `evaluate` need give none.
    opponents: tuple[str, ...] = ()  # These are the whole seeds, which play until a request names others.
    caching: bool = False  # A timed program may gain from the benchmark's repeated calls.
    secrets: tuple[str, ...] = field(default=(), repr=False)  # It masks these beside those of its environment.


@dataclass(frozen=True)
class Functions:
    """The functions that a problem's evaluator defines. Where something else gives the score, all are optional."""

    evaluate: Function | None = None
    stages: tuple[Function, ...] = ()
    holdout: Function | None = None
    benchmark: Function | None = None
    verify: Function | None = None
    draw: Function | None = None

    @property
    def of_programs(self) -> list[Function]:
        """Those that are given a program."""
        return list(filter(None, (self.evaluate, *self.stages, self.holdout, self.benchmark)))

    def optional(self) -> set[str]:
        """Name the optional functions that are defined, and the extra arguments that any function takes."""
        defined = {name for name in ("holdout", "verify", "draw") if getattr(self, name)}
        firsts = {next(iter(inspect.signature(function).parameters)) for function in self.of_programs}
        return defined.union(firsts & {"source"}, *map(_extras_of, self.of_programs))


def load(spec: WorkerSpec) -> Functions:
    """Run the evaluator's code in this process and return its functions.

    This replaces `sys.path`, and enters the evaluator's folder if it has one. An evaluator that fails to load, or
    that takes an unknown argument, raises InputError.
    """
    sys.path[:] = spec.import_path
    try:
        if isinstance(spec.evaluator, tuple):
            functions = _functions_in(_run_module(*spec.evaluator), spec)
        else:
            functions = pickle.loads(spec.evaluator) if spec.evaluator else Functions()
    except InputError:
        raise
    except BaseException as error:
        raise InputError(f"The evaluator could not be loaded:\n{users_traceback(error)}") from None
    for function in functions.of_programs:
        _check_arguments(
            function, (*EXTRAS, *REQUESTED_EXTRAS, *(TIMING_EXTRAS if function is functions.benchmark else ()))
        )
    if functions.verify:
        _check_arguments(functions.verify, EXTRAS)
    return functions


def call(function: Function, subject: Any, extras: Mapping[str, Any]) -> Any:
    """Call an evaluator's function with the program or solution, and with those extras that its signature names.

    A program that is not Python has no functions to call, so a first argument named `source` gets its `text`.
    """
    code = getattr(function, "__code__", None)
    if "text" in extras and next(iter(inspect.signature(function).parameters)) == "source":
        subject = extras["text"]
    if code and code.co_argcount + code.co_kwonlyargcount == 1:
        return function(subject)
    return function(subject, **{name: extras[name] for name in _extras_of(function) if name in extras})


def _extras_of(function: Function) -> list[str]:
    return [
        name
        for name, parameter in list(inspect.signature(function).parameters.items())[1:]
        if name in EXTRAS or (name in REQUESTED_EXTRAS + TIMING_EXTRAS and _is_required(parameter))
    ]


def _is_required(parameter: inspect.Parameter) -> bool:
    named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    return named and parameter.default is parameter.empty


def users_traceback(error: BaseException) -> str:
    """Format the end of an error's traceback, without the frames of Skerry's own evaluation code."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_ENGINE)]
    return "".join(report.format()).strip()[-4000:]


def _run_module(path: Path, text: str) -> ModuleType:
    os.chdir(path.parent)
    sys.path.insert(0, str(path.parent))
    linecache.cache[str(path)] = (len(text), None, text.splitlines(keepends=True), str(path))
    module = sys.modules["evaluator"] = ModuleType("evaluator")
    module.__file__ = str(path)
    exec(compile(text, str(path), "exec", dont_inherit=True), vars(module))
    return module


def _functions_in(module: ModuleType, spec: WorkerSpec) -> Functions:
    found = {name: value for name, value in vars(module).items() if callable(value)}
    for name in filter(None, [spec.benchmark, None if spec.score_is_measured else "evaluate"]):
        if name not in found:
            raise InputError(f"{module.__file__} must define a function `{name}(program)`.")
    stages = tuple(function for name, function in found.items() if _STAGE.fullmatch(name))
    others = (found.get(name) for name in ("holdout", spec.benchmark or "", "verify", "draw"))
    return Functions(found.get("evaluate"), stages, *others)


def _check_arguments(function: Function, known: Sequence[str]) -> None:
    name = getattr(function, "__name__", "the evaluator")
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters:
        raise InputError(f"`{name}` must take the program as its first argument.")
    for parameter in parameters[1:]:
        if _is_required(parameter) and parameter.name not in known:
            raise InputError(f"`{name}` has the unknown argument {parameter.name}. {suggestion(parameter.name, known)}")
