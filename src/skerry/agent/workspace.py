"""The files of an agent's scratch folder: what it is given, and what is taken from it."""

import math
import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from skerry.evolve.code.blocks import Layout, MarkerError, join_files, split_files
from skerry.evolve.code.replies import apply_source
from skerry.evolve.errors import InputError, NoEdit
from skerry.evolve.system.files import read_text, storable

TASK, EVALUATE, NOTES, ATTEMPTS = "TASK.md", ".skerry/evaluate", ".skerry/notes", ".skerry/attempts"
MAX_NOTES, _MAX_NOTE_CHARACTERS = 200, 50_000
_REQUESTS, _COST = ".skerry/requests", ".skerry/cost"
# Files carry the request, because an agent's own sandbox or container may have neither sockets nor Python.
_SCRIPT = """#!/bin/sh
request=$(mktemp "$(dirname "$0")/requests/XXXXXX") || exit 2
while [ -e "$request" ]; do sleep 0.05; done
cat "$request.answer" && head -n 1 "$request.answer" | grep -q '^score: '
"""


class Workspace:
    """One session's folder. The agent may have done anything to it, so no link in it is followed."""

    def __init__(self, folder: Path, parent: str, filename: str) -> None:
        self._folder, self._parent, self._files = folder, parent, split_files(parent, filename)

    def fill(self, repository: Path | None, texts: Mapping[str, str]) -> None:
        """Write a copy of the repository, the parent's files over it, the command that evaluates, and `texts`."""
        if repository:
            shutil.copytree(repository, self._folder, symlinks=True, dirs_exist_ok=True)
        for name in (_REQUESTS, NOTES):
            (self._folder / name).mkdir(parents=True, exist_ok=True)
        for name, text in {**self._files, **texts, EVALUATE: _SCRIPT}.items():
            (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            is_executable = name == EVALUATE or text.startswith("#!")
            path.unlink(missing_ok=True)  # The repository's file of this name may be a link, or read-only.
            path.touch(0o755 if is_executable else 0o644)
            path.write_text(text, encoding="utf-8")

    def program(self) -> str:
        """The parent with the editable parts that the folder holds now. Raises NoEdit if a file is unusable."""
        source = join_files({name: _edited(old, self._read(name), name) for name, old in self._files.items()})
        with suppress(MarkerError):
            if Layout.of(source).frame == Layout.of(self._parent).frame:
                return source
        raise NoEdit("the edit adds a ### FILE line or an evolve marker")

    def notes(self) -> dict[str, str] | None:
        """The text files in the notes folder, by name. It is None if that folder is gone."""
        folder, notes = self._folder / NOTES, {}
        if not self._is_own(folder) or not folder.is_dir():
            return None
        for path in sorted(islice(folder.rglob("*"), 10 * MAX_NOTES)):
            name = path.relative_to(folder).as_posix()
            with suppress(NoEdit):
                notes[storable(name)] = self._read(f"{NOTES}/{name}")[-_MAX_NOTE_CHARACTERS:]
        return notes

    def reported_cost(self) -> float | None:
        """What the command says that the session cost, if it says so."""
        with suppress(NoEdit, ValueError):
            if 0 <= (cost := float(self._read(_COST))) < math.inf:
                return cost
        return None

    def requests(self) -> list[str]:
        """The names of the calls of the command that evaluates which wait for their answer."""
        with suppress(OSError), self._opened(_REQUESTS) as folder, os.scandir(folder) as found:
            return sorted(entry.name for entry in found if "." not in entry.name and entry.is_file())
        return []

    def answer(self, request: str, text: str) -> None:
        """Give a waiting call its output."""
        with suppress(OSError), self._opened(_REQUESTS) as folder:
            opener = partial(os.open, mode=0o644, dir_fd=folder)
            with suppress(OSError), open(f"{request}.answer", "x", encoding="utf-8", opener=opener) as file:
                file.write(f"{text}\n")
            os.unlink(request, dir_fd=folder)

    def _read(self, name: str) -> str:
        path = self._folder / name
        try:
            if not self._is_own(path):
                raise NoEdit(f"{name} is a link, or lies behind one")
            if not path.is_file():
                raise NoEdit(f"{name} was deleted, or is no longer a regular file")
            with self._opened(name) as descriptor:
                return read_text(Path(f"/dev/fd/{descriptor}"))
        except (InputError, OSError) as error:
            reason = re.sub(r"/dev/fd/\d+", lambda _: name, str(error))
            raise NoEdit(storable(reason.replace(f"{self._folder}/", "").rstrip("."))) from None

    @contextmanager
    def _opened(self, name: str) -> Iterator[int]:
        """Open a path step by step. The agent may swap in a link at any moment, to a file that only Skerry can open."""
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(self._folder, flags))
            for part in Path(name).parts:
                stack.callback(os.close, descriptor := os.open(part, flags, dir_fd=descriptor))
            if stat.S_IFMT(os.fstat(descriptor).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                raise OSError(f"{name} is no longer a regular file")
            yield descriptor

    @staticmethod
    def _is_own(path: Path) -> bool:
        return os.path.realpath(path) == str(path)


def _edited(old: str, new: str, name: str) -> str:
    """New imports and helpers in frozen text move into a block. If more was changed there, all of it is put back."""
    if new == old:
        return old
    try:
        return apply_source(old, new, main=name)
    except NoEdit:
        with suppress(MarkerError):
            before, after = Layout.of(old), Layout.of(new)
            if len(before.blocks) == len(after.blocks) and any(before.frame) and any(after.frame):
                return before.filled(after.blocks)
        raise
