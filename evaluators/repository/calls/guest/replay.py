"""Making the calls of `plan.json` on the code in the working copy. Each answer is a line of `answers.jsonl`."""

import base64
import dis
import gc
import importlib
import inspect
import io
import json
import os
import random
import re
import reprlib
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from itertools import islice
from typing import Any

from . import memory, project
from .arguments import Call, History, Shared, Stream, loads
from .describing import Describer
from .files import Changes, audit
from .formats import text_in, values_in

_MAX_ITEMS = 200_000

Case = dict[str, Any]


class _OutOfTime(BaseException):
    pass


class _Shown(reprlib.Repr):
    """Shows a call's arguments briefly."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxdict = self.maxset = 16
        self.maxlevel = 5
        self.maxstring = self.maxother = 240

    def call(self, call: Call) -> str:
        shown = [*map(self.repr, call.arguments), *(f"{key}={self.repr(one)}" for key, one in call.keywords.items())]
        if call.kind == "function":
            return f"{call.target.partition(':')[2]}({', '.join(shown)})"
        return f"{shown[0]}.{call.target}" + ("" if call.kind == "get" else f"({', '.join(shown[1:])})")

    def repr_instance(self, value: Any, level: int) -> str:
        kind: Any = type(value)
        if kind.__repr__ is not object.__repr__ or not (fields := project.attributes_of(value)):
            return super().repr_instance(value, level)
        shown = (f"{name}={self.repr1(item, level - 1)}" for name, item in fields.items() if name[0] != "_")
        return f"{kind.__name__}({', '.join(shown) if level > 0 else '...'})"

    def repr_Stream(self, stream: Stream, level: int) -> str:
        return f"iter({self.repr1(stream.items, level)})"

    def repr_History(self, history: History, level: int) -> str:
        origin, *steps = (loads(data, inert=True) for data in history.calls[: self.maxlist])
        later = [self.call(step.on(...)).removeprefix("Ellipsis") for step in steps]
        if len(history.calls) > self.maxlist:
            later.append("...")
        later += [f".{name} = {self.repr1(value, level - 1)}" for name, value in history.attributes.items()]
        return f"({self.call(origin)} after {', '.join(later)})" if later else self.call(origin)


def main() -> None:
    """Answer the plan's cases in order, and then vary them if it gives time for that."""
    with open(os.path.join(project.FOLDER, "plan.json"), "rb") as file:
        plan = json.load(file)
    sys.path[:] = [*plan["path"], project.FOLDER]
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 1500))
    getattr(sys, "set_int_max_str_digits", int)(0)
    sys.addaudithook(audit)
    signal.signal(signal.SIGALRM, _out_of_time)
    with open(os.path.join(project.FOLDER, "answers.jsonl"), "w", buffering=1) as file:
        for line in _replay(plan):
            file.write(json.dumps(line) + "\n")
    os._exit(0)


def _replay(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    Shared.pickles.update({key: base64.b64decode(data) for key, data in plan["shared"].items()})
    for module in plan["modules"]:
        importlib.import_module(module)
    for case in plan["warm_ups"]:
        _answer(case)
    yield from _repeated([case for case in plan["cases"] if case["again"]])
    answers = {}
    for case in plan["cases"]:
        if not case["again"]:
            yield (answer := _answer(case, shows=bool(plan["variation_seconds"])))
            answers[case["id"]] = answer
            if "stuck" in answer and not plan["variation_seconds"]:
                return
    yield {"patches": memory.patches()}
    if plan["variation_seconds"]:
        from .exploring import Explorer  # Only the original needs this.

        yield from Explorer(plan, answers, partial(_answer, shows=True)).explore()


def _repeated(cases: list[Case]) -> Iterator[dict[str, Any]]:
    """Answer the calls that the benchmark repeats. If that stored anything, time each once more."""
    before, remembers = memory.state_of_modules() if cases else None, False
    calls: dict[int, Call] = {}
    for case in cases:
        # An argument that the original leaves as it is can be passed again, and may have been given a cache.
        with suppress(Exception):
            calls |= {} if case["changes_arguments"] else {case["id"]: loads(base64.b64decode(case["data"]))}
        given = memory.State([call := calls.get(case["id"])])
        yield _answer(case, call)
        remembers = remembers or given != memory.State([call])
    if cases and (remembers or before != memory.state_of_modules()):
        for case in cases:
            same = [calls[case["id"]]] if case["id"] in calls else []
            yield {"id": case["id"], "again": min(_answer(case, call)["seconds"] for call in (*same, None))}


def _answer(case: Case, call: Call | None = None, *, shows: bool = False) -> dict[str, Any]:
    """Make one call, and describe all that it did. With `shows`, describe the call too."""
    line: dict[str, Any] = {"id": case["id"], "seconds": 0.0}
    data, began, printed = base64.b64decode(case["data"]), time.perf_counter(), io.StringIO()
    try:
        with Changes() as changes, _limited(case["limit"]), _printing_to(printed):
            _seed_generators()
            call = call or loads(data)
            given = Describer(Shared.loaded.values())([*call.arguments, *call.keywords.values()]) if shows else None
            with changes.watching([*call.arguments, *call.keywords.values()]):
                outcome, line["seconds"] = _outcome(call, case["items"])
            outcome["is_kept"] = _is_kept(outcome)
            describe = Describer(Shared.loaded.values())
            arguments = describe([*call.arguments, *call.keywords.values()])
            answer = {**outcome, "arguments": arguments, "result": describe(outcome["result"], 1)}
            written = list(changes.files())
            answer["written"] = Describer()(values_in(written))
            if written:
                print(f"\n{text_in(written)}", end="")
                _outcome(call, case["items"])  # Only a second call tells appending from overwriting.
                print(re.sub(r"(?m)^(?=.)", "after two calls, ", text_in(changes.files())), end="")
        line |= {"answer": answer | {"printed": [printed.getvalue()]}, "cost": time.perf_counter() - began}
        if shows:
            line["changes"] = given != arguments or "<iterator>" in json.dumps(given)
            line["call"] = f"a call of {case['function']}"  # This stands if an argument's `repr` fails.
            with _limited(case["limit"]):
                line["call"] = re.sub(r" at 0x\w+>", ">", _Shown().call(loads(data, inert=True)))
    except _OutOfTime:
        line["stuck"] = True
    except BaseException as error:  # The arguments could not be made.
        line["failure"] = f"{type(error).__name__}: {error}"
    return line


def _outcome(call: Call, items: int | None) -> tuple[dict[str, Any], float]:
    outcome: dict[str, Any] = {"result": None, "raised": None, "is_iterator": False}
    began = time.perf_counter()
    try:
        outcome["result"] = result = call.make()
        if inspect.iscoroutine(result):
            outcome["result"] = importlib.import_module("asyncio").run(result)
        elif (
            isinstance(result, Iterator)
            and not isinstance(result, io.IOBase)
            and not any(result is one for one in call.arguments)
        ):
            outcome |= {"result": [], "is_iterator": True}
            outcome["result"].extend(islice(result, _MAX_ITEMS if items is None else max(items, 20)))
    except (Exception, SystemExit) as error:
        # Python's own messages, such as that of an IndexError, are no part of a function's behaviour.
        outcome["raised"] = [type(error).__name__, str(error), _is_deliberate(error)]
    return outcome, time.perf_counter() - began


def _is_kept(outcome: dict[str, Any]) -> bool:
    """Tell whether the code still holds the container that it returned, which the caller is free to change."""
    alone = {"result": list[Any]()}

    def is_held() -> bool:
        return sys.getrefcount(outcome["result"]) > sys.getrefcount(alone["result"])

    if not isinstance(outcome["result"], list | dict | set) or not is_held():
        return False
    gc.collect()  # A cache that lasts for one call is often part of a cycle.
    gc.freeze()  # This keeps the next collection short.
    return is_held()


def _is_deliberate(error: BaseException) -> bool:
    """Tell whether a `raise` of the repository's own made an exception."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if not trace or isinstance(error, AssertionError):
        return False
    code, module = trace.tb_frame.f_code, sys.modules.get(trace.tb_frame.f_globals.get("__name__", ""))
    return bool(project.file_of(module)) and dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"


@contextmanager
def _printing_to(file: io.StringIO) -> Iterator[None]:
    with redirect_stdout(file), redirect_stderr(file), warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = _print_warning
        yield


def _print_warning(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
    if category not in (RuntimeWarning, ResourceWarning):  # These come and go with the way of computing.
        print(f"{category.__name__}: {message}")


def _seed_generators() -> None:
    random.seed(0)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(0)


@contextmanager
def _limited(seconds: float) -> Iterator[None]:
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.1)  # It rings again, in case the code catches everything.
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _out_of_time(*_: object) -> None:
    raise _OutOfTime


if __name__ == "__main__":
    main()
