"""Loading a problem's functions in a worker, from evaluator.py or from a pickle of the user's own."""

import inspect
import linecache
import os
import pickle
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from skerry.evolve.errors import InputError, suggestion

Function = Callable[..., Any]
EXTRAS = ("sandbox", "parameters", "start")
_STAGE = re.compile(r"stage(_\w+|\d\w*)")
_ENGINE = os.path.dirname(__file__)


@dataclass(frozen=True)
class WorkerSpec:
    """What a worker needs to load a problem. It holds the evaluator's text, so later edits do not affect a run."""

    evaluator: tuple[Path, str] | bytes
    filename: str
    objectives: Mapping[str, str]
    features: tuple[str, ...]
    parameters: Mapping[str, Any]
    result_limit: int
    import_path: list[str]
    driver: Mapping[str, str]  # These files go beside the candidate's, and the first is loaded in its place.


@dataclass(frozen=True)
class Functions:
    """The functions that a problem's evaluator defines. Only `evaluate` is required."""

    evaluate: Function
    stages: tuple[Function, ...] = ()
    holdout: Function | None = None
    verify: Function | None = None
    draw: Function | None = None

    def optional(self) -> set[str]:
        """Name the optional functions that are defined, and the extra arguments that `evaluate` takes."""
        defined = {name for name in ("holdout", "verify", "draw") if getattr(self, name)}
        return defined | set(EXTRAS).intersection(inspect.signature(self.evaluate).parameters)


def load(spec: WorkerSpec) -> Functions:
    """Run the evaluator's code in this process and return its functions.

    This replaces `sys.path`, and enters the evaluator's folder if it has one. An evaluator that fails to load, or
    that takes an unknown argument, raises InputError.
    """
    sys.path[:] = spec.import_path
    try:
        if isinstance(spec.evaluator, bytes):
            functions: Functions = pickle.loads(spec.evaluator)
        else:
            functions = _functions_in(_run_module(*spec.evaluator))
    except InputError:
        raise
    except BaseException as error:
        raise InputError(f"The evaluator could not be loaded:\n{users_traceback(error)}") from None
    for function in (functions.evaluate, *functions.stages, functions.holdout, functions.verify):
        if function:
            _check_arguments(function)
    return functions


def call(function: Function, subject: Any, extras: Mapping[str, Any]) -> Any:
    """Call an evaluator's function with the program or solution, and with those extras that its signature names."""
    code = getattr(function, "__code__", None)
    if code and code.co_argcount + code.co_kwonlyargcount == 1:
        return function(subject)
    names = list(inspect.signature(function).parameters)[1:]
    return function(subject, **{name: extras[name] for name in names if name in extras})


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


def _functions_in(module: ModuleType) -> Functions:
    found = {name: value for name, value in vars(module).items() if callable(value)}
    if "evaluate" not in found:
        raise InputError(f"{module.__file__} must define a function `evaluate(program)`.")
    stages = tuple(function for name, function in found.items() if _STAGE.fullmatch(name))
    return Functions(found["evaluate"], stages, found.get("holdout"), found.get("verify"), found.get("draw"))


def _check_arguments(function: Function) -> None:
    name = getattr(function, "__name__", "the evaluator")
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters:
        raise InputError(f"`{name}` must take the program as its first argument.")
    for parameter in parameters[1:]:
        named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if named and parameter.default is parameter.empty and parameter.name not in EXTRAS:
            raise InputError(
                f"`{name}` has the unknown argument {parameter.name}. {suggestion(parameter.name, EXTRAS)}"
            )
