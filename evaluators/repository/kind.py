"""How the pools serve a repository."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from skerry.evaluators.hashing import text_hash
from skerry.evaluators.kinds import Feature, WorkerSetup, Workspace
from skerry.evaluators.native.kind import NativeKind
from skerry.evaluators.repository.edits import masked_lines, patch_of
from skerry.evaluators.repository.installed import installed_for
from skerry.evaluators.repository.listing import file_hashes, snapshot_of
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.repository.profiling.runner import ProfilingRunner
from skerry.evaluators.repository.runner import Checkout
from skerry.evaluators.repository.withheld import IgnoredFiles
from skerry.evolve.config.settings import Settings
from skerry.evolve.store.record import RunRecord
from skerry.evolve.system.secrets import protect

_PROFILE_SECONDS = 90  # Callgrind is some 50 times slower than the benchmark, and is stopped after this long.


class RepositoryKind(NativeKind):
    """A problem that is scored by a repository's own commands, in a copy of it."""

    problem: RepositoryProblem
    supports = frozenset({Feature.PATCH})

    @contextmanager
    def prepare(self, settings: Settings) -> Iterator[WorkerSetup]:
        problem, table, listing = self.problem, self.problem.table, self.problem.listing
        protect(*problem.keys)  # Another process may have read the problem, as in a comparison.
        evaluator = problem.evaluate if isinstance(problem.evaluate, Path) and problem.evaluate.exists() else None
        setup = self._setup(settings, evaluator, score_is_measured=bool(table.benchmark))
        with snapshot_of(table.path, listing) as snapshot, snapshot_of(table.path, {}) as baseline:
            ignored = IgnoredFiles(snapshot, listing.ignored, listing.included, listing.left_out)
            checkout = Checkout(table, problem.edited, settings.checks, snapshot, baseline, ignored)
            runner = partial(ProfilingRunner, min(_PROFILE_SECONDS, settings.limits.seconds / 3), checkout)
            # A module that the fork server imported would come from outside the working copy.
            yield replace(
                setup,
                hidden=[*setup.hidden, table.path],
                preload=[],
                tools=installed_for(table.path).readable,
                workspace=Workspace(problem.disk_bytes, runner, [snapshot, baseline]),
            )

    def digest(self) -> dict[str, str]:
        table = self.problem.table
        commands = text_hash(repr((table.build, table.test, table.benchmark, table.metric)))
        return {"repository's commands": commands, "repository's holdout": text_hash(table.holdout)}

    def copied_files(self) -> dict[str, str]:
        problem, table = self.problem, self.problem.table
        naming = [table.build, table.test, table.benchmark, table.holdout, *table.include]
        return file_hashes(table.path, problem.listing, naming, [file.name for file in problem.edited])

    def is_copied(self, path: Path) -> bool:
        root = self.problem.table.path
        return path == root or (path.is_relative_to(root) and path.relative_to(root).as_posix() in self.problem.listing)

    def patch(self, source: str) -> str:
        return patch_of(source, self.problem.edited)

    def record_for_export(self, record: RunRecord) -> None:
        edited = [file._replace(original=masked_lines(file.original)) for file in self.problem.edited]
        commands = self.problem.table.model_dump(
            include={"build", "test", "benchmark", "holdout", "include", "exclude"}
        )
        commands["has_evaluator"] = isinstance(self.problem.evaluate, Path) and self.problem.evaluate.exists()
        record.edited_files, record.repository, record.commands = edited, str(self.problem.table.path), commands
