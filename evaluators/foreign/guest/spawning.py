"""Tells the candidate's threads and processes from the evaluator's, and carries the watch into the evaluator's."""

import os
import subprocess
import threading
from collections.abc import Callable
from functools import wraps
from multiprocessing.process import BaseProcess
from typing import Any

FOLDER = "SKERRY_WATCH"  # This variable names the folder of this package, which also holds the brief and the log.
CANDIDATES = "SKERRY_CANDIDATES_PROCESS"  # This one is set in the processes that the candidate starts.


def follow(is_candidate_calling: Callable[[], bool], python_path: str) -> None:
    """Mark what is started from now on. `python_path` leads to the module that resumes the watch."""
    folder = os.environ[FOLDER]

    def start_thread(start: Callable[..., None], thread: Any) -> None:
        thread._is_candidates = is_candidate_calling()
        start(thread)

    def start_process(start: Callable[..., None], *arguments: Any, **options: Any) -> None:
        if not is_candidate_calling():
            if (given := options.get("env")) is not None:
                path = os.pathsep.join(filter(None, [given.get("PYTHONPATH"), python_path]))
                options["env"] = {**given, FOLDER: folder, "PYTHONPATH": path}
            return start(*arguments, **options)
        os.environ[CANDIDATES] = "1"
        try:
            return start(*arguments, **options)
        finally:
            os.environ.pop(CANDIDATES, None)

    _wrap(threading.Thread, "start", start_thread)
    _wrap(BaseProcess, "start", start_process)
    _wrap(subprocess.Popen, "__init__", start_process)


def is_candidates_thread() -> bool:
    """Tell whether the candidate started the thread that is running."""
    return getattr(threading.current_thread(), "_is_candidates", False)


def _wrap(kind: type, name: str, hook: Callable[..., None]) -> None:
    method = getattr(kind, name)

    @wraps(method)
    def wrapped(*arguments: Any, **options: Any) -> None:
        hook(method, *arguments, **options)

    setattr(kind, name, wrapped)
