"""The files that an evaluator uses, as far as Python's audit events show them."""

import os
import shlex
import sys
import time
from contextlib import suppress
from enum import StrEnum
from typing import Any
from urllib.parse import unquote

_CLOCK_SLACK = 0.01  # The times of files come from a coarser clock.
_CREATING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND


class Use(StrEnum):
    """What an evaluator did with a path. A reply puts this character before the path."""

    READ = "<"
    WRITTEN = ">"
    NAMED = "?"  # It was handed to a library or a command, which may do either.
    CHANGED = "!"  # It was handed on in that way, and changed during the request.


class FileLog:
    """A record from which a run learns what data its scores depend on."""

    def __init__(self) -> None:
        self._noted: set[tuple[Use, str]] = set()
        self._reported: set[tuple[Use, str]] = set()
        self._since, self._modules = time.time(), 0
        sys.addaudithook(self._note)

    def begin_request(self) -> None:
        """Start the time in which a change to a file may be the evaluator's work. The first includes its loading."""
        if self._modules:
            self._since = time.time() - _CLOCK_SLACK

    def news(self) -> tuple[str, ...]:
        """List what was written in this request, and what was used for the first time."""
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
            self._noted |= {(Use.READ, file) for file in files if isinstance(file, str)}
        noted, self._noted, news = self._noted, set(), []
        for use, path in noted:
            if use is Use.WRITTEN:
                news.append(use + path)
            elif not self._is_older(path):
                if use is Use.NAMED and os.path.isfile(path):
                    news.append(Use.CHANGED + path)
            elif (use, path) not in self._reported:
                self._reported.add((use, path))
                news.append(use + path)
        return tuple(news)

    def _is_older(self, path: str) -> bool:
        """A file that changed during the request may be the output of the evaluator's subprocess."""
        try:
            return not self._since <= os.stat(path).st_ctime <= time.time()
        except (OSError, ValueError):
            return False

    def _note(self, event: str, details: tuple[Any, ...]) -> None:
        match event:
            case "open":
                self._add(Use.WRITTEN if details[2] & _CREATING else Use.READ, details[0])
            case "os.rename":
                self._add(Use.WRITTEN, details[0])
                self._add(Use.WRITTEN, details[1])
            case "os.remove" if details[1] == -1:
                self._add(Use.WRITTEN, details[0])
            case "os.mkdir" if not os.path.exists(details[0]):
                self._add(Use.WRITTEN, details[0])
            case "os.listdir" | "os.scandir" if "importlib" not in sys._getframe(1).f_code.co_filename:
                self._add(Use.NAMED, details[0])
            case "ctypes.dlopen":
                self._add(Use.NAMED, details[0])
            case "sqlite3.connect" if isinstance(details[0], str | bytes | os.PathLike):
                self._add(Use.NAMED, unquote(os.fsdecode(details[0]).removeprefix("file:").partition("?")[0]))
            case "subprocess.Popen":
                self._add_command(details[1], details[2])
            case "os.system":
                self._add_command(details, None)

    def _add_command(self, arguments: Any, folder: Any) -> None:
        with suppress(TypeError, ValueError):
            for argument in map(os.fsdecode, [arguments] if isinstance(arguments, str) else arguments):
                self._add(Use.NAMED, os.path.join(os.fsdecode(folder or ""), argument))
                for word in shlex.split(argument[:1000].replace("=", " ")):
                    self._add(Use.NAMED, os.path.join(os.fsdecode(folder or ""), word))

    def _add(self, use: Use, path: Any) -> None:
        with suppress(TypeError, OSError):  # It is a descriptor, or the working directory is gone.
            if path:
                self._noted.add((use, os.path.abspath(os.fsdecode(path))))
