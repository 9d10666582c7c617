"""Samples the stacks of each Python process that a benchmark starts. It is run as `sitecustomize`.

Profilers that look in from outside need ptrace, which the sandbox refuses. Those that run inside are compiled for one
interpreter, and a project brings its own.
"""

from __future__ import annotations

import _thread
import os
import sys
import time
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

FOLDER_VARIABLE, TRACED_VARIABLE = "SKERRY_PROFILE", "SKERRY_PROFILE_LINES"
_TRACED_SECONDS, _MAX_OVERHEAD = 2, 5e-7
_INTERVAL, _SWITCH_INTERVAL = 0.001, 0.0002
_MAX_DEPTH, _MAX_ARGUMENTS, _MAX_TEXT, _ITEMS_SHOWN = 200, 6, 400, 4
_LOOKS = 5  # A function's arguments are read this often, and then only now and then.
_WAITING = ("threading.py", "subprocess.py", "selectors.py", "queue.py", "connection.py", "synchronize.py")
_WAITING_FOR_WORK = ("popen_fork.py", "thread.py", "pool.py")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


class _Sampler:
    def __init__(self, folder: str) -> None:
        self._root = os.path.dirname(folder) + os.sep
        self._output = os.path.join(folder, f"python-{os.getpid()}")
        self._counts: dict[Any, int] = {}

    def run(self, began: float) -> None:
        """A process may end at any moment, so each sample is written at once."""
        me, last, sleep, clock = _thread.get_ident(), began, time.sleep, time.perf_counter
        with open(self._output, "a", buffering=1, encoding="utf-8") as output:
            while True:
                sleep(max(_INTERVAL, (last - began) / 1000))
                frames = [frame for id, frame in sys._current_frames().items() if id != me and not _is_idle(frame)]
                seconds = (clock() - last) / max(1, len(frames))
                while frames:
                    output.write(f"{(seconds, self._stack(frames.pop()))!a}\n")
                last = clock()

    def _stack(self, innermost: FrameType) -> list[Any]:
        """Python lets another thread in as a function begins, when the time has been spent by its caller."""
        frame: FrameType | None = innermost
        if innermost.f_lineno == innermost.f_code.co_firstlineno and innermost.f_lasti < 4:
            frame = innermost.f_back
        stack: list[Any] = []
        while frame and len(stack) < _MAX_DEPTH:
            code = frame.f_code
            path = code.co_filename if code.co_filename.startswith("<") else os.path.abspath(code.co_filename)
            if path.startswith(self._root) and "site-packages" not in path:
                line = frame.f_lineno or code.co_firstlineno
                stack.append(
                    (path[len(self._root) :], line, code.co_name, self._arguments(frame), bool(frame.f_lineno))
                )
            elif not stack:
                stack.append((f"<{os.path.basename(path)}>", 0, f"{code.co_name} in {os.path.basename(path)}", ()))
            frame = frame.f_back
        return stack

    def _arguments(self, frame: FrameType) -> tuple[tuple[str, str], ...]:
        code = frame.f_code
        count = self._counts[code] = self._counts.get(code, 0) + 1
        if (count > _LOOKS and count % _LOOKS**2) or code.co_name.startswith("<"):
            return ()
        try:
            values = frame.f_locals
            names = code.co_varnames[: min(code.co_argcount + code.co_kwonlyargcount, _MAX_ARGUMENTS)]
            return tuple((f"{name}: {_shape(values[name])}", _value(values[name])) for name in names if name != "self")
        except Exception:  # The program goes on meanwhile, and may change what is being read.
            return ()


def _time_lines(folder: str, wanted: list[str]) -> None:
    """Time each line of the functions named `FILE:NAME`, up to its first call of Python code."""
    import atexit
    from functools import cache

    root, clock = os.path.dirname(folder) + os.sep, time.perf_counter
    path_of = cache(lambda name: os.path.abspath(name).removeprefix(root))
    is_wanted = cache(lambda code: f"{path_of(code.co_filename)}:{code.co_name}" in wanted)
    seconds: dict[Any, float] = {}
    hits: dict[Any, int] = {}
    line, since, end = None, 0.0, 0.0

    def trace(frame: FrameType, event: str, _: object) -> Any:
        nonlocal line, since, end
        if line:
            seconds[line], hits[line] = clock() - since + seconds.get(line, 0), hits.get(line, 0) + 1
            line, end = None, end or since + _TRACED_SECONDS
            if since > end:
                return sys.settrace(None)
        if event == "line":
            line, since = (frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name), clock()
        return trace if event != "call" or is_wanted(frame.f_code) else None

    def save() -> None:
        sys.settrace(None)
        # The quickest line shows what tracing itself adds to each.
        overhead = 0.95 * min([_MAX_OVERHEAD, *(seconds[at] / hits[at] for at in hits)])
        with open(os.path.join(folder, f"python-{os.getpid()}"), "a", encoding="utf-8") as output:
            for at, spent in seconds.items():
                output.write(f"{(spent - overhead * hits[at], [(path_of(at[0]), *at[1:])])!a}\n")

    atexit.register(save)
    sys.settrace(trace)


def _is_idle(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    return path.startswith(_STANDARD_LIBRARY) and os.path.basename(path) in _WAITING + _WAITING_FOR_WORK


def _shape(value: Any) -> str:
    kind = type(value)
    if kind in (str, bytes, list, tuple, set, frozenset, dict):
        return f"{kind.__name__} of {len(value)}"
    return f"ndarray {value.shape} of {value.dtype}" if kind.__name__ == "ndarray" else kind.__name__


def _value(value: Any, depth: int = 0) -> str:
    """No method of the program's own is called, since one may be slow or have effects."""
    kind = type(value)
    if kind in (str, bytes):
        return repr(value) if len(value) <= _MAX_TEXT else f"{value[:_MAX_TEXT]!r}..."
    if value is None or kind in (bool, float) or (kind is int and value.bit_length() < 200):
        return repr(value)
    if depth < 2 and kind in (list, tuple, set, frozenset, dict):
        first = [item for item, _ in zip(value, range(_ITEMS_SHOWN))]  # noqa: B905  Python 3.9 has no `strict`.
        items = [_value(item, depth + 1) + (f": {_value(value[item], 2)}" if kind is dict else "") for item in first]
        brackets = "[]" if kind is list else "()" if kind is tuple else "{}"
        return brackets[0] + ", ".join(items + (["..."] if len(value) > _ITEMS_SHOWN else [])) + brackets[1]
    return f"<{kind.__name__}>" if depth else ""


def _start() -> None:
    sys.setswitchinterval(_SWITCH_INTERVAL)
    _thread.start_new_thread(_Sampler(os.environ[FOLDER_VARIABLE]).run, (time.perf_counter(),))


def _run_shadowed_module(seen: list[str]) -> None:
    """Run the next `sitecustomize` on the path, which may be the sandbox's, or another copy of this one."""
    from importlib.util import module_from_spec

    for folder in sys.path:
        spec = PathFinder.find_spec(__name__, [folder])
        if spec and spec.loader and spec.origin and spec.origin not in seen:
            seen.append(spec.origin)
            spec.loader.exec_module(module_from_spec(spec))
            return


if __name__ == "sitecustomize":
    _is_first = not hasattr(sys, "skerry_customized")
    _run_shadowed_module(vars(sys).setdefault("skerry_customized", [__file__]))
    if _is_first and os.environ.get(TRACED_VARIABLE):
        _time_lines(os.environ[FOLDER_VARIABLE], os.environ[TRACED_VARIABLE].splitlines())
    elif _is_first and FOLDER_VARIABLE in os.environ:
        os.register_at_fork(after_in_child=_start)
        _start()
