"""Runs a test or a scorer in a sandbox of its own. Its text is copied there, so it imports nothing of Skerry's."""

import builtins
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from types import ModuleType
from typing import Any


def run(script: str, result: str, names: Sequence[str], relay: Callable[..., Any]) -> tuple[str, Any]:
    """Run a script in which `names` are the program's. Give "score" and the value of `result`, or who failed."""
    raised: list[Exception] = []

    def ask(*request: Any) -> Any:
        kind, value = relay(*request)
        if kind in ("value", "object"):
            return value if kind == "value" else Remote(value)
        error = getattr(builtins, value[0], None)
        # SystemExit or StopIteration would let a program end a test early, as if it had passed.
        is_plain = isinstance(error, type) and issubclass(error, Exception) and not value[0].startswith("Stop")
        raised.append((error if error and is_plain else RuntimeError)(value[1]))
        raise raised[-1]

    def call(number: int, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        return ask(number, name, list(arguments), keywords)

    class Remote:
        """An instance of one of the program's classes. The program never decides what it equals."""

        def __init__(self, number: int) -> None:
            self._number_ = number

        def __getattr__(self, name: str) -> Any:
            if not (found := ask(self._number_, name, None, {})):
                raise AttributeError(name)
            return partial(call, self._number_, name) if found == "method" else found[0]

        def _special_(self, name: str, *arguments: Any) -> Any:
            return call(self._number_, name, *arguments)

    for name in ("__len__", "__contains__", "__getitem__", "__setitem__", "__delitem__"):
        setattr(Remote, name, partialmethod(Remote._special_, name))
    program = sys.modules["program"] = ModuleType("program")
    vars(program).update(functions := {name: partial(call, 0, name) for name in names})
    scope: dict[str, Any] = {"__name__": "script", "program": program, **functions}
    try:
        exec(compile(script, "script.py", "exec", dont_inherit=True), scope)
        return "score", float(eval(result, scope))
    except BaseException as error:
        return "program" if error in raised else "script", "".join(traceback.format_exception_only(error)).strip()
