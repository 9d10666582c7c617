"""The data that a problem's scores depend on: finding it, and noticing when it changes."""

import os
import re
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from functools import cached_property, lru_cache
from pathlib import Path

from skerry.evaluators.dependencies import is_document, is_output, is_scratch, named_paths, words_in, words_of
from skerry.evaluators.hashing import SAMPLED, file_hash, is_users_file, sampled_hash, texts_bound_to
from skerry.evaluators.registry import kind_of
from skerry.evaluators.worker.file_log import Use
from skerry.evolve.code.blocks import split_files
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.system.files import read_text

FILE, OUTSIDE, GRANT = "file ", "outside file ", "sandbox.read "
MAX_UNSEEN_FILES, MAX_UNSEEN_BYTES = 20_000, 2**30  # These limit the work on files that nobody saw being read.
_FOLDER, _IGNORED = "folder", "ignored"
_ONLY_IF_NAMED = (".py", ".toml", ".yaml", ".yml")  # Code and settings are never found by a pattern.
_NEVER_DATA = {"__pycache__", "site-packages", ".git", ".env"}
_DATABASES = (".db", ".sqlite", ".sqlite3")
Stamp = tuple[int, ...]
_UNCHECKED = (-1,)


class DataFiles:
    """The hashes of a problem's data, under names that the user can be told and that survive a move.

    A file counts if the evaluator reads or names it, if it is granted, or if it lies in the problem's folder and is
    no document, log or the like. A file that the evaluator writes never counts.
    """

    def __init__(self, problem: Problem, settings: Settings, run: Path) -> None:
        self.hashes: dict[str, str] = {}
        self.read: set[str] = set()  # These are known to be read, where the rest only may be.
        self._problem, self._settings, self._kind = problem, settings, kind_of(problem)
        self._home, self._run = problem.folder or Path.cwd(), run.resolve()
        shared = [self._home, self._run, Path(tempfile.gettempdir()), Path(os.path.expanduser("~"))]
        self._shared = [*shared, *map(Path.resolve, shared)]  # On macOS the temporary folder lies behind a link.
        self._grants = grants_of(problem, settings)
        self._stamps: dict[str, tuple[str, Stamp]] = {}  # Each path has its name, and how it was when last compared.
        self._written: set[Path] = set()
        self._opened: set[Path] = set()
        self.edition = 0  # It rises whenever the hashes do not stay as they were.
        self._room = MAX_UNSEEN_BYTES

    def survey(self) -> None:
        """Add all that can be found without running the evaluator."""
        if isinstance(evaluator := self._problem.evaluate, Path) and evaluator.exists():
            self._add_named([evaluator])
            self._add_folder(self._home, MAX_UNSEEN_FILES)
        for grant in self._grants.values():
            self._add_folder(grant, sys.maxsize) if grant.is_dir() else self._add(grant)
        self._add_named(self._named[0])

    def restore(self, hashes: Mapping[str, str]) -> None:
        """Compare with these stored hashes from now on."""
        self.hashes, self._stamps = dict(hashes), {}
        for name in (name for name, value in hashes.items() if value != _IGNORED):
            self._stamps |= {str(place): (name, _UNCHECKED) for place in self._places(name)}

    def note(self, uses: Iterable[tuple[Use, Path]]) -> None:
        """Take account of what the evaluator has done with files."""
        for use, path in sorted(uses, key=lambda pair: pair[0] is not Use.WRITTEN):
            if use is Use.READ:
                self._opened.add(path)
            if use is Use.WRITTEN or (use is Use.CHANGED and is_output(Path(path.name)) and path.is_file()):
                self._note_written(path)
            elif not self._may_count(path) or path in self._written:
                continue
            elif str(path.parent) in self._stamps and self._is_new(path):
                continue  # Its arrival is a change.
            elif use is Use.READ and path.is_file() and not self._is_library(path):
                self._add(path, whole=True)
                self.read.add(self._name(path))
            elif use is Use.NAMED and not (is_scratch(path) or is_scratch(path.parent)):
                self._add_named({path, *named_paths(words_in(path), [path.parent, self._home])[0]})

    def used(self) -> set[Path]:
        """All that the evaluator has read, and the data that lies outside the problem's folder and is not granted."""
        home = self._home.resolve()
        places = (place for name in self.hashes if not name.startswith(GRANT) for place in self._places(name))
        outside = {place for place in places if not (self._problem.folder and place.resolve().is_relative_to(home))}
        return self._opened | outside

    def changes(self) -> list[str]:
        """Name what has changed, gone or come. Only a file whose size or times are new is read again."""
        changed = []
        for place, (name, stamp) in list(self._stamps.items()):
            if (now := _stamp(place)) != stamp:
                differences = self._differences(Path(place), name)
                changed += differences
                if not differences:
                    self._stamps[place] = name, now
        return list(dict.fromkeys(changed))

    def ignore_changes(self) -> None:
        """Take what has changed for the work of the evaluator's libraries and commands, unless it is known data."""
        for place, (name, stamp) in list(self._stamps.items()):
            if name not in self.read and stamp != _UNCHECKED and _stamp(place) != stamp:
                for path in self._new_in(Path(place)) if self.hashes[name] == _FOLDER else [Path(place)]:
                    self._note_written(path)

    def counts(self, name: str) -> bool:
        """Tell whether a change is still one, now that more is known about what the evaluator writes."""
        if name in self.hashes:
            return self.hashes[name] != _IGNORED
        return any(str(place.parent) in self._stamps for place in self._places(name))

    @cached_property
    def _named(self) -> tuple[set[Path], set[str]]:
        problem = self._problem
        functions = list(filter(callable, (problem.evaluate, *problem.stages, problem.holdout, problem.benchmark)))
        words = words_of(texts_bound_to([functions, self._settings.parameters]))
        if not isinstance(problem.evaluate, Path):
            return named_paths(words, [self._home])
        folders = [self._home, problem.evaluate.parent, self._home.parent]
        return named_paths(words | words_in(problem.evaluate), folders)

    def _add_named(self, paths: Iterable[Path]) -> None:
        """A plain word may match a folder by chance, so one outside the problem's must be named by its path."""
        for path in sorted(paths):
            if self._kind.is_copied(path) or not self._may_count(path) or self._is_imported(path):
                continue
            if path.is_file():
                self._add(path)
            elif path.is_dir() and not any(folder.is_relative_to(path) for folder in self._shared):
                is_inside = self._problem.folder and path.is_relative_to(self._home)
                by_path = any("/" in word and Path(word).name == path.name for word in self._named[1])
                if is_inside or by_path or path not in self._named[0]:
                    self._add_folder(path, MAX_UNSEEN_FILES)

    def _add_folder(self, root: Path, limit: int) -> None:
        waiting = deque([root])
        while waiting:
            folder = waiting.popleft()
            if self._name(folder) in self.hashes or self._kind.is_copied(folder):
                continue
            stamp, entries = _stamp(str(folder)), self._entries(folder)
            if (limit := limit - len(entries)) < 0 and folder != root:
                self._ignore(folder)
                continue
            self._watch(folder, _FOLDER, stamp)
            for path in entries:
                if path.is_file():
                    self._ignore(path) if self._is_seed(path) else self._add(path)
                elif path.is_symlink() and folder.resolve().is_relative_to(path.resolve()):
                    self._ignore(path)
                else:
                    waiting.append(path)

    def _entries(self, folder: Path) -> list[Path]:
        with suppress(OSError):
            return [path for path in sorted(folder.iterdir()) if self._is_data(path)]
        return []

    def _is_data(self, path: Path) -> bool:
        name = Path(path.name)
        if not (os.path.isfile(path) or os.path.isdir(path)) or is_scratch(path) or not self._may_count(path):
            return False
        if path.name.startswith(".") or self._run.is_relative_to(path):
            return False
        if self._home.is_relative_to(path.parent):
            return not (is_document(name) or is_output(name) or path.suffix in _ONLY_IF_NAMED or _is_export(path))
        return not (is_document("folder" / name) or _is_export(path))

    def _may_count(self, path: Path) -> bool:
        if path == self._problem.evaluate and self._kind.holds_evaluator:
            return False
        if self._problem.folder and path.is_relative_to(self._home):
            return _NEVER_DATA.isdisjoint(path.relative_to(self._home).parts)
        return is_users_file(path)

    def _is_library(self, path: Path) -> bool:
        """Leave out the modules of packages, and those of a script that makes a Problem, which hold its settings."""
        if path.suffix not in (".py", ".pyc", ".so") or self._name(path).startswith((FILE, GRANT)):
            return False
        return not self._problem.folder or os.path.exists(path.with_name("__init__.py"))

    def _is_imported(self, path: Path) -> bool:
        """The functions of a Problem that was made in Python have a hash of their own."""
        files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
        return not self._problem.folder and path.suffix == ".py" and str(path) in files

    def _is_seed(self, path: Path) -> bool:
        with suppress(InputError, OSError):
            if Path(self._problem.filename).suffix == path.suffix and path.stat().st_size < 2**20:
                seeds = (split_files(seed, path.name).values() for seed in self._problem.seeds)
                return read_text(path).strip() in {text.strip() for texts in seeds for text in texts}
        return False

    def _add(self, path: Path, *, whole: bool = False) -> None:
        if self._name(path) not in self.hashes:
            stamp = _stamp(str(path))
            self._room -= 0 if whole or not stamp else stamp[0]
            self._watch(path, _hash(path, whole=whole or self._room >= 0), stamp)

    def _watch(self, path: Path, value: str, stamp: Stamp) -> None:
        name = self._name(path)
        if name.startswith(OUTSIDE) and self._problem.folder and value != _FOLDER:
            value += f" {os.path.relpath(path, self._home)}"
        self.hashes[name], self._stamps[str(path)] = value, (name, stamp)
        self.edition += 1

    def _ignore(self, path: Path) -> None:
        name, _ = self._stamps.pop(str(path), (self._name(path), ()))
        self.edition += self.hashes.get(name) != _IGNORED
        self.hashes[name] = _IGNORED

    def _note_written(self, path: Path) -> None:
        if os.path.exists(path):
            self._written.add(path)
        if str(path) in self._stamps:
            self._ignore(path)
        elif path.parent == self._home:
            if self._joins_the_data(path):
                self._ignore(path)
        elif str(path.parent) in self._stamps and self._name(path) not in self.hashes and self._is_data(path):
            self._ignore(path.parent)  # Its files still count, but new ones are the evaluator's.

    def _differences(self, path: Path, name: str) -> list[str]:
        expected = self.hashes[name].partition(" ")[0]
        if expected == _FOLDER:
            return [self._name(new) for new in self._new_in(path)]
        return [] if _hash(path, whole=not expected.startswith(SAMPLED)) == expected else [name]

    def _new_in(self, folder: Path) -> list[Path]:
        return list(filter(self._is_new, self._entries(folder)))

    def _is_new(self, path: Path) -> bool:
        if self._name(path) in self.hashes or not self._is_data(path) or not (path.is_file() or self._entries(path)):
            return False
        return path.parent != self._home or self._joins_the_data(path)

    def _joins_the_data(self, path: Path) -> bool:
        """People save all sorts of things beside a problem, so a new file must fit a word or a numbered series."""
        series, words = re.sub(r"\d+", "0", self._name(path)), self._named[1]
        patterns = [word.replace(".", "*.", 1) if word[0] == "." else word for word in words if word.strip("*./")]
        if path.name in words or any("*" in each and fnmatch(path.name, each) for each in patterns):
            return True
        return any(re.sub(r"\d+", "0", name) == series for name, value in self.hashes.items() if value != _IGNORED)

    def _name(self, path: Path) -> str:
        if self._problem.folder and path.is_relative_to(self._home):
            return FILE + path.relative_to(self._home).as_posix()
        for name, grant in self._grants.items():
            if path.is_relative_to(grant):
                return (name / path.relative_to(grant)).as_posix()
        return f"{OUTSIDE}{path}"

    def _places(self, name: str) -> list[Path]:
        """An outside file is sought where it was, and also relative to the folder, with which it may have moved."""
        if name.startswith(FILE):
            return [self._home / name.removeprefix(FILE)]
        if name.startswith(GRANT):
            grant, _, rest = name.partition("/")
            return [self._grants[grant] / rest] if grant in self._grants else []
        path, relative = Path(name.removeprefix(OUTSIDE)), self.hashes.get(name, "").partition(" ")[2]
        moved = [Path(os.path.abspath(self._home / relative))] if relative else []
        return [place for place in (path, *moved) if os.path.exists(place)] or [path]


def grants_of(problem: Problem, settings: Settings) -> dict[str, Path]:
    """What `sandbox.read` names, apart from installed software. The keys hold no path, so they survive a move."""
    grants: dict[str, Path] = {}
    for path in filter(is_users_file, settings.sandbox.read):
        name = GRANT + ("." if problem.folder and path.resolve() == problem.folder.resolve() else path.name)
        grants[f"{name} ({len(grants)})" if name in grants else name] = path
    return grants


def _is_export(path: Path) -> bool:
    marks = ("rank-1*", "adapter_config.json")
    return os.path.isdir(path) and any(next(path.glob(mark), None) for mark in marks)


def _stamp(path: str) -> Stamp:
    """SQLite keeps a database's latest changes in a second file, for as long as anyone has it open."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    latest = _stamp(f"{path}-wal") if path.endswith(_DATABASES) else ()
    stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return stamp + latest if latest[:1] > (0,) else stamp


def _hash(path: Path, *, whole: bool) -> str:
    return _hash_at(path, _stamp(str(path)), whole=whole)


@lru_cache(MAX_UNSEEN_FILES)  # A resume asks for each file's hash several times.
def _hash_at(path: Path, stamp: Stamp, *, whole: bool) -> str:
    latest = Path(f"{path}-wal")
    has_latest = path.suffix in _DATABASES and _stamp(str(latest))[:1] > (0,)
    return (file_hash(path) if whole else sampled_hash(path)) + (file_hash(latest) if has_latest else "")
