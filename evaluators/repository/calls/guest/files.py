"""The temporary files that a call is given, and what it does to any file."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from . import project
from .formats import holds_values, unpacked

_MAX_FILES, _MAX_BYTES = 200, 2**24
# Each of these audit events begins with this many paths.
_EVENTS = {"open": 1, "os.remove": 1, "os.rename": 2, "os.mkdir": 1, "os.truncate": 1, "shutil.rmtree": 1}
_WRITING = os.O_WRONLY | os.O_RDWR
_TEMPORARY = os.path.join(os.path.basename(project.FOLDER), "tmp")

_touched: set[str] = set()


class TemporaryPath:
    """A temporary path and what lay there, which is gone when the call is made again."""

    def __init__(self, name: str, is_text: bool, contents: dict[str, bytes | None]) -> None:
        self._name, self._is_text, self._contents = name, is_text, contents

    def __repr__(self) -> str:
        return repr(os.path.basename(self._name))

    def varied(self, change: Callable[[bytes], bytes]) -> "TemporaryPath":
        """The same path, with each file changed."""
        return TemporaryPath(
            self._name, self._is_text, {name: data and change(data) for name, data in self._contents.items()}
        )

    def parts(self) -> tuple[Any, ...]:
        """The arguments that make it again."""
        return self._name, self._is_text, self._contents

    def made(self) -> str | Path:
        """Put the files back, and give their path."""
        path = Path(_TEMPORARY, self._name)
        changes, Changes.current = Changes.current, None  # This is no doing of the call's.
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        for name, data in self._contents.items():
            (path / name).mkdir() if data is None else (path / name).write_bytes(data)
        Changes.current = changes
        return str(path) if self._is_text else path


def recorded_path(value: Any) -> Any:
    """Give a temporary path as a `TemporaryPath`, and any other value as it is."""
    if type(value) is not str and not isinstance(value, Path):
        return value
    if not os.path.isabs(value) or (path := Path(value)).is_relative_to(project.ROOT):
        return value
    if Path(tempfile.gettempdir()) not in path.parents:
        return value
    found = [path, *islice(path.rglob("*"), _MAX_FILES)] if path.exists() else []
    if sum(one.stat().st_size for one in found) > _MAX_BYTES:
        raise OverflowError
    contents = {str(one.relative_to(path)): one.read_bytes() if one.is_file() else None for one in sorted(found)}
    return TemporaryPath(str(path.relative_to(tempfile.gettempdir())), isinstance(value, str), contents)


def names_a_file(value: Any) -> bool:
    """Tell whether a text is the path of something that exists, or that a call has written."""
    return (
        type(value) is str and bool(value.strip("./")) and (os.path.abspath(value) in _touched or os.path.exists(value))
    )


class Changes:
    """Notes what is done to files while it is open, and then undoes it, so that no call depends on an earlier one."""

    current: ClassVar["Changes | None"] = None

    def __enter__(self) -> "Changes":
        self._before: dict[str, bytes | None] = {}
        Changes.current = self
        return self

    def __exit__(self, *_: object) -> None:
        Changes.current = None
        for name, data in reversed(self._before.items()):
            with suppress(OSError):
                if data is None:
                    os.rmdir(name) if os.path.isdir(name) else os.unlink(name)
                elif data != _content(name):
                    os.makedirs(os.path.dirname(name), exist_ok=True)
                    Path(name).write_bytes(data)

    def note(self, path: str) -> None:
        """Keep what a file holds before it first changes."""
        if (name := os.path.abspath(path)) in self._before or "__pycache__" in name:
            return
        _touched.add(name)
        if not os.path.lexists(name):
            self._before[name] = None
        elif (data := _content(name)) is not None and len(data) < _MAX_BYTES:
            self._before[name] = data

    @contextmanager
    def watching(self, arguments: Iterable[Any]) -> Iterator[None]:
        """Also note the tables and tensors at the temporary paths of a call. Compiled code writes them unaudited."""
        paths = [Path(one) for one in arguments if isinstance(one, (str, Path)) and _TEMPORARY in str(one)]
        before = _contents_at(paths)
        yield
        for name, data in _contents_at(paths).items():
            if holds_values(data):
                self._before.setdefault(name, before.get(name))

    def files(self) -> Iterator[tuple[str, bytes | None]]:
        """Yield each changed file's name and content, with archives unpacked. Two files may have the same name."""
        for name, before in sorted(self._before.items()):
            if (data := _content(name)) != before:
                is_outside = _TEMPORARY in name or project.ROOT not in name
                yield from unpacked(os.path.basename(name) if is_outside else os.path.relpath(name), data)


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    """The hook for `sys.addaudithook`, which tells the open `Changes` of each file that is about to change."""
    if event not in _EVENTS or not Changes.current or (event == "open" and not arguments[2] & _WRITING):
        return
    for path in (os.fsdecode(one) for one in arguments[: _EVENTS[event]] if not isinstance(one, int)):
        inside = islice(Path(path).rglob("*"), _MAX_FILES) if event == "shutil.rmtree" else ()
        for name in (path, *map(str, inside)):
            Changes.current.note(name)


def _contents_at(paths: Iterable[Path]) -> dict[str, bytes | None]:
    folders = ((path, islice(path.rglob("*"), _MAX_FILES) if os.path.isdir(path) else ()) for path in paths)
    return {os.path.abspath(one): _content(str(one)) for path, inside in folders for one in (path, *inside)}


def _content(name: str) -> bytes | None:
    if os.path.isfile(name):  # Reading a pipe or a terminal would wait.
        with suppress(OSError), open(name, "rb") as file:
            return file.read(_MAX_BYTES)
    return None
