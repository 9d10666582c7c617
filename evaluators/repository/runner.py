"""Scoring a candidate with a repository's own commands, each in a fresh sandbox and a fresh state of the files."""

import errno
import re
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from skerry.evaluators.reply import Reply, machine_failure
from skerry.evaluators.repository.edits import EditedFile, files_of, source_of
from skerry.evaluators.repository.table import Repository
from skerry.evaluators.repository.working_copy import Tree, WorkingCopy, tree_of
from skerry.evaluators.requests import Measure, WorkerRequest
from skerry.evaluators.sandbox.session import ProgramError, Session
from skerry.evaluators.scores import clipped, signature_of
from skerry.evaluators.worker.proxy import ProgramProxy, shortened
from skerry.evaluators.worker.runner import LazyProgram, Runner
from skerry.evolve.errors import Invalid
from skerry.evolve.types import Evaluation, Outcome

_BUILDS_KEPT = 4
_SHOWN_CHARACTERS = 3200
_ENTER, _IMPORT = "skerry_enter.py", "skerry_import.py"
_NUMBER = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![\d.]|,\d)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Checkout(NamedTuple):
    """What a worker needs to score candidates in a repository."""

    table: Repository
    edited: Sequence[EditedFile]
    snapshot: Path


class _Failed(Exception):
    """A step gave no score, and its reply says why."""


class RepositoryRunner(Runner):
    """A runner for a repository. Only what the build writes outlives a command."""

    def __init__(self, checkout: Checkout, folder: Path, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._table, self._edited, self._copy = checkout.table, checkout.edited, WorkingCopy(folder)
        self._base, self._seed = tree_of(checkout.snapshot), source_of(checkout.edited)
        self._builds: dict[str, tuple[Tree, Path]] = {}
        self._spec = replace(self._spec, driver=_drivers(folder, checkout.edited, self._base))

    def serve(self, request: WorkerRequest) -> Reply:
        try:
            return super().serve(request)
        except _Failed as failure:
            reply: Reply = failure.args[0]
            return reply
        except Invalid as error:
            return Reply(Evaluation(Outcome.INVALID, feedback=clipped(error)))
        except OSError as error:  # A full disk is the usual cause, but a build can also leave what cannot be copied.
            feedback = clipped(f"The working copy could not be set up: {error}")
            if isinstance(error, PermissionError) or error.errno == errno.ENAMETOOLONG:
                return Reply(Evaluation(Outcome.ERROR, feedback=feedback))
            return Reply(machine_failure(feedback), retire=True)

    def evaluate(self, source: str, start: str | None, seed: int) -> Reply:
        """Build and test, read any metric from the benchmark, and then run the evaluator, if there is one."""
        result = Evaluation(Outcome.OK, 0.0)
        self._built(source)
        if self._table.test:
            self._run("test", self._built(source))
        if self._table.metric:
            result = self._run("benchmark", self._built(source))
        if not self._functions.evaluate and not self._functions.stages:
            return Reply(replace(result, seconds=0))
        self._restore(self._built(source))
        reply = super().evaluate(source, start, seed)
        if not self._table.metric or reply.result.score is None:
            return reply
        signature = signature_of([result.signature, reply.result.signature])
        return reply._replace(result=replace(reply.result, score=result.score, signature=signature))

    def holdout(self, source: str, start: str | None) -> Reply:
        self._restore(self._built(source))
        return super().holdout(source, start)

    def measure(self, request: Measure) -> Reply:
        """Run the benchmark command once. The score is its wall time in seconds."""
        return Reply(self._run("benchmark", self._built(request.source)))

    def probe(self) -> Reply:
        """Build and test with nonsense in the editable files. If that passes, the tests do not use them."""
        if not self._table.test:
            return super().probe()
        nonsense = {file.name: "this is ( not a program\n" for file in self._edited}
        try:
            tree, store = self._build(nonsense, self._built(self._seed))
            try:
                self._run("test", tree)
            finally:
                shutil.rmtree(store)
        except _Failed:
            return super().probe()
        warning = f"`{self._table.test}` passes even with nonsense, so it does not check a candidate."
        return Reply(Evaluation(Outcome.OK, feedback=warning))

    def _program(self, session: Session, seed: int) -> ProgramProxy | LazyProgram:
        session.request("load", _ENTER, seed)
        return LazyProgram(partial(self._load, session, _IMPORT, seed))

    def _built(self, source: str) -> Tree:
        """The repository with this program built in it. A build starts from the seed's, and so is incremental."""
        if source not in self._builds:
            files = files_of(source, self._edited)
            self._builds[source] = self._build(files, self._base if source == self._seed else self._built(self._seed))
            if source == self._seed and self._table.build:
                time.sleep(1)  # Some build tools compare the times of files in whole seconds.
            if len(self._builds) > _BUILDS_KEPT:
                shutil.rmtree(self._builds.pop(next(old for old in self._builds if old != self._seed))[1])
        return self._builds[source][0]

    def _build(self, files: Mapping[str, str], before: Tree) -> tuple[Tree, Path]:
        tree, store = dict(before), Path(tempfile.mkdtemp(dir=self._copy.folder.parent))
        try:
            # The seed's files are written anew too, so that a command that builds has the same work for both.
            for number, (name, text) in enumerate(files.items()):
                (path := store / f"edited-{number}").write_bytes(text.encode())
                shutil.copymode(str(self._base[name]), path)
                tree[name] = str(path)
            if self._table.build:
                self._run("build", tree)
                with self._clock.pause():
                    tree = self._copy.save(store)
        except BaseException:
            shutil.rmtree(store)
            raise
        return tree, store

    def _restore(self, tree: Tree) -> None:
        with self._clock.pause():
            self._copy.restore(tree)

    def _run(self, step: str, tree: Tree) -> Evaluation:
        """Run one of the table's commands on this tree. Its score is its metric or its time."""
        command, metric = getattr(self._table, step), self._table.metric if step == "benchmark" else ""

        def run(_: object, extras: Mapping[str, Any]) -> float:
            began = time.perf_counter()
            done = extras["sandbox"].run(["sh", "-c", f"exec 2>&1\n{command}"], check=False)
            seconds = time.perf_counter() - began
            output = _COLOUR.sub("", done.stdout).replace(f"{self._copy.folder}/", "")
            if done.returncode:
                message = f"The {step} command `{command:.200}` ended with status {done.returncode}.{_excerpt(output)}"
                raise Invalid(message) if step == "test" else ProgramError(message)
            return _last_match(metric, output) if metric else seconds

        self._restore(tree)
        reply = self._sandboxed(run, "", None, 0, {})
        if reply.result.score is None or reply.interruption:
            raise _Failed(reply)
        return reply.result


def _last_match(pattern: str, output: str) -> float:
    if not (matches := re.findall(pattern, output, re.MULTILINE)):
        raise Invalid(f"Nothing in the benchmark's output matches the metric `{pattern}`.{_excerpt(output)}")
    if not (number := _NUMBER.match(matches[-1])):
        raise Invalid(f"The metric `{pattern}` last matched {matches[-1]!r:.80}, which is not a finite number.")
    return float(number[1])


def _excerpt(output: str) -> str:
    return f" Its output:\n{shortened(output.strip(), _SHOWN_CHARACTERS)}" if output.strip() else ""


def _drivers(folder: Path, edited: Sequence[EditedFile], tree: Tree) -> dict[str, str]:
    """Programs for the sandbox: one enters the working copy, and one imports the edited modules for an evaluator."""
    modules = dict(_module_of(file.name, tree) for file in edited if file.name.endswith(".py"))
    # An installed copy of the package would otherwise be tested in the candidate's place.
    roots = dict.fromkeys(str(folder / root) for root in (".", *["src"] * ("src" in tree), *modules.values()))
    return {
        _ENTER: f"import os, sys\nos.chdir({str(folder)!r})\nsys.path[:0] = {list(roots)!r}\n"
        f"os.environ.update(PWD=os.getcwd(), PYTHONPATH={':'.join(roots) + ':'!r} + os.environ['PYTHONPATH'])\n",
        _IMPORT: f"import importlib as _importlib\nfor _name in {list(modules)!r}:\n"
        "    _names = vars(_importlib.import_module(_name))\n"
        "    globals().update({name: _names[name] for name in _names if not name.startswith('__')})\n",
    }


def _module_of(name: str, tree: Tree) -> tuple[str, str]:
    """A Python file's module name, and the folder from which that name is imported."""
    path = PurePosixPath(name)
    packages = [folder for folder in path.parents[:-1] if f"{folder}/__init__.py" in tree]
    root = packages[-1].parent if packages else PurePosixPath("src" if name.startswith("src/") else ".")
    return ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"), str(root)
