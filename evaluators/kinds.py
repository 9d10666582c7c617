"""What differs between Skerry's own problems, other engines' folders and repositories."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, Protocol

from skerry.evaluators.worker.loading import WorkerSpec
from skerry.evolve.config.sandbox_settings import Sandbox
from skerry.evolve.config.settings import Settings
from skerry.evolve.problem import Problem
from skerry.evolve.store.record import RunRecord

INCIDENTAL = "?"  # This goes before the hash of a copied file whose mere arrival is no change.


class Feature(Enum):
    """Something that not every kind of problem allows."""

    RAY = auto()  # It can be sent to a cluster.
    SCRIPTS = auto()  # A model's tests and scorers can call its programs.
    COPY = auto()  # A run keeps a copy of its folder.
    PATCH = auto()  # Its programs are changes to files that exist outside the run.


@dataclass(frozen=True)
class Workspace:
    """A folder of each worker's own that outlives a candidate, and the runner that works in it."""

    size: int  # It needs this many bytes.
    runner: Callable[..., Any]  # The worker calls this with the folder and with Runner's arguments.
    temporary: Sequence[Path]  # What lies here is the pool's own, and no data of the user's.


@dataclass(frozen=True)
class WorkerSetup:
    """All that a pool needs to start the workers of one problem."""

    spec: WorkerSpec
    settings: Settings  # Its sandbox also has the grants that the kind needs.
    data: Mapping[str, Path]  # Candidates find granted data by these relative paths.
    hidden: Sequence[Path]  # Candidates cannot read these.
    preload: Sequence[str]  # The fork server imports these modules once.
    workspace: Workspace | None = None
    tools: Sequence[Path] = ()  # Candidates may read these too. They are no data of the problem.


class ProblemKind(Protocol):
    """A problem, as the pools, the store and the export need to know it."""

    supports: frozenset[Feature]
    holds_evaluator: bool  # Its workers keep the evaluator's text, so an edit cannot reach a live run.

    @property
    def secrets(self) -> Sequence[Path]:
        """The files of its folder that may hold keys."""

    def prepare(self, settings: Settings) -> AbstractContextManager[WorkerSetup]:
        """Set up what its workers share, until the block ends."""

    def data_names(self, grants: Sandbox) -> dict[str, Path]:
        """Map each relative path by which a candidate finds granted data to that data."""

    def digest(self) -> dict[str, str]:
        """Hash, under names that the user can be told, what decides a score beside the seeds and the evaluator."""

    def copied_files(self) -> dict[str, str]:
        """Hash the files that decide a score, and that `prepare` copies, so that no later edit reaches a live run."""

    def is_copied(self, path: Path) -> bool:
        """Tell whether `prepare` copies this file or folder."""

    def notices(self, given: Mapping[str, Any]) -> list[str]:
        """What the user should be told before the problem is used with these settings."""

    def with_evaluator_at(self, path: Path) -> Problem:
        """The problem after its folder was copied elsewhere."""

    def patch(self, source: str) -> str:
        """A program as a unified diff against the user's files. It is empty without Feature.PATCH."""

    def record_for_export(self, record: RunRecord) -> None:
        """Store what a run needs to export programs when the problem is gone."""
