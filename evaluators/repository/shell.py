"""Building versions of a repository and running commands on them, each in a fresh sandbox and a fresh copy."""

import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from skerry.evaluators.reply import Reply
from skerry.evaluators.repository.installed import installed_for
from skerry.evaluators.repository.overlay import Overlay, overlaid
from skerry.evaluators.repository.working_copy import Tree, WorkingCopy, tree_of
from skerry.evaluators.sandbox.clock import ProgramClock
from skerry.evaluators.worker.proxy import shortened
from skerry.evolve.system.files import plain_newlines
from skerry.evolve.types import Evaluation, Outcome, Owner

SEED_VARIABLE = "SKERRY_SEED"
_BUILDS_KEPT, _SHOWN_CHARACTERS = 4, 3200
_COLOUR = re.compile(r"\x1b\[[\d;]*m")

Sandboxed = Callable[[Callable[[Any, Mapping[str, Any]], Any]], Reply]


class Failed(Exception):
    """A command gave no result, and the reply says why."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply

    @property
    def is_the_programs_fault(self) -> bool:
        return self.reply.result.owner is Owner.CANDIDATE and not self.reply.interruption


@dataclass(frozen=True)
class Version:
    """The repository with these texts in its editable files."""

    files: Mapping[str, str]
    seconds: float | None = None  # A version that was broken on purpose may never end, and gets only this long.
    others: Overlay = field(default_factory=dict)  # A person's change may also add, replace or delete any file.


class Finished(NamedTuple):
    """A command that has ended."""

    status: int
    stdout: str
    stderr: str
    seconds: float

    @property
    def excerpt(self) -> str:
        """The output, as the end of a message."""
        output = f"{self.stdout}{self.stderr}".strip()
        return f" Its output:\n{shortened(output, _SHOWN_CHARACTERS)}" if output else ""


class Shell:
    """A worker's working copy. Only what the build writes outlives a command."""

    def __init__(
        self, folder: Path, snapshot: Path, seed: Version, build: str, sandboxed: Sandboxed, clock: ProgramClock
    ) -> None:
        self.folder, self.base = folder, tree_of(snapshot)
        self._copy, self._seed, self._build_command = WorkingCopy(folder), seed, build
        self._sandboxed, self._clock, self._exports = sandboxed, clock, installed_for(snapshot).exports
        self._builds: dict[tuple[str, ...], tuple[Tree, Path]] = {}

    def enter(self, version: Version) -> None:
        """Put a version, as its build left it, into the working copy."""
        self._restore(self._built(version))

    def run(self, command: str, version: Version, *, seed: int = 0, files: Mapping[str, str] | None = None) -> Finished:
        """Run a command on a version, with further `files` laid over it. Passing a limit raises Failed."""
        tree = self._built(version)
        with self._store() as store:
            return self._run(command, self._with(files or {}, tree, store), seed, version.seconds)

    def require(self, step: str, command: str, version: Version, *, seed: int = 0, merged: bool = False) -> Finished:
        """Run one of the table's commands, which must succeed. With `merged`, both outputs are in `stdout`."""
        done = self.run(f"exec 2>&1\n{command}" if merged else command, version, seed=seed)
        return _succeeded(step, command, done)

    def written(self) -> list[str]:
        """Name the files that the latest command made or changed."""
        with self._clock.pause():
            return self._copy.changed()

    def read(self, name: str, limit: int) -> bytes | None:
        """Read up to `limit` bytes of a file that the latest command left. A link is not followed."""
        path = self.folder / name
        with suppress(OSError):
            if os.path.realpath(path) == str(path) and stat.S_ISREG(path.lstat().st_mode):
                with path.open("rb") as file:
                    return file.read(limit)
        return None

    def _built(self, version: Version) -> Tree:
        """A build starts from the seed's, and so is incremental. It might not notice a change to other files."""
        key, seed_key = (*version.files.values(), *map(repr, version.others.items())), tuple(self._seed.files.values())
        if key not in self._builds:
            self._builds[key] = self._build(
                version, self.base if key == seed_key or version.others else self._built(self._seed)
            )
            if key == seed_key and self._build_command:
                time.sleep(1)  # Some build tools compare the times of files in whole seconds.
            if len(self._builds) > _BUILDS_KEPT:
                shutil.rmtree(self._builds.pop(next(old for old in self._builds if old != seed_key))[1])
        return self._builds[key][0]

    def _build(self, version: Version, before: Tree) -> tuple[Tree, Path]:
        store = Path(tempfile.mkdtemp(dir=self.folder.parent))  # Candidates cannot write here.
        try:
            # The seed's files are written anew too, so that a command that builds has the same work for both.
            tree = overlaid(self._with(version.files, before, store), version.others)
            if self._build_command:
                _succeeded("build", self._build_command, self._run(f"exec 2>&1\n{self._build_command}", tree))
                with self._clock.pause():
                    tree = self._copy.save(store)
        except BaseException:
            shutil.rmtree(store)
            raise
        return tree, store

    def _with(self, files: Mapping[str, str], before: Tree, store: Path) -> Tree:
        tree = dict(before) if files else before
        for number, (name, text) in enumerate(files.items()):
            (path := store / f"edited-{number}").write_bytes(text.encode())
            if original := self.base.get(name):
                shutil.copymode(original, path)
            tree |= dict.fromkeys(map(str, reversed(Path(name).parents[:-1])))
            tree[name] = str(path)
        return tree

    @contextmanager
    def _store(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as folder:
            yield Path(folder)

    def _restore(self, tree: Tree) -> None:
        with self._clock.pause():
            self._copy.restore(tree)

    def _run(self, command: str, tree: Tree, seed: int = 0, seconds: float | None = None) -> Finished:
        script, finished = f"{self._exports}export {SEED_VARIABLE}={seed}\n{command}", []
        if seconds:
            script = f"( (sleep {seconds:.0f}; kill -KILL $$) & )\n{script}"

        def run(_: object, extras: Mapping[str, Any]) -> float:
            began = time.perf_counter()
            done = extras["sandbox"].run(["sh", "-c", script], check=False)
            took = time.perf_counter() - began
            finished.append(Finished(done.returncode, self._plain(done.stdout), self._plain(done.stderr), took))
            return 0

        self._restore(tree)
        reply = self._sandboxed(run)
        if reply.result.score is None or reply.interruption:
            raise Failed(reply)
        return finished[-1]

    def _plain(self, output: str) -> str:
        """Each worker has folders of its own, whose names must not make outputs differ."""
        output = output.replace(f"{self.folder}/", "").replace(str(self.folder), ".")
        return plain_newlines(_COLOUR.sub("", output.replace(str(self.folder.parent).removesuffix("-work"), "~")))


def _succeeded(step: str, command: str, done: Finished) -> Finished:
    if done.status:
        message = f"The {step} command `{command:.200}` ended with status {done.status}.{done.excerpt}"
        raise Failed(Reply(Evaluation(Outcome.INVALID if step == "test" else Outcome.ERROR, feedback=message)))
    return done
