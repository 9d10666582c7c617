"""A seed and an evaluator, from a folder or from Python. The other kinds of problem build on this one."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from skerry.evaluators.kinds import Feature, WorkerSetup
from skerry.evaluators.sandbox.spec import MEGABYTE
from skerry.evaluators.worker.loading import Functions, WorkerSpec
from skerry.evolve.code.blocks import split_files
from skerry.evolve.code.syntax import imported_modules
from skerry.evolve.config.sandbox_settings import Sandbox
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, listed
from skerry.evolve.problem import Problem
from skerry.evolve.store.record import RunRecord
from skerry.evolve.system.files import read_text
from skerry.evolve.system.secrets import MASK, protected


class NativeKind:
    """A problem whose evaluator calls each candidate across the sandbox."""

    supports = frozenset({Feature.RAY, Feature.SCRIPTS, Feature.COPY})
    holds_evaluator = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @property
    def secrets(self) -> Sequence[Path]:
        return []

    @contextmanager
    def prepare(self, settings: Settings) -> Iterator[WorkerSetup]:
        yield self._setup(settings, self.problem.evaluate)

    def data_names(self, grants: Sandbox) -> dict[str, Path]:
        """A grant has the name that the user wrote, and also its path in the problem's folder if it lies there.

        For a problem that was made in Python, that folder is the working directory.
        """
        folder = self.problem.folder or Path.cwd()
        names = {os.path.relpath(path, folder): path for path in grants.read if folder in path.parents}
        return names | {name: path for name, path in grants.read_as if path in grants.read and not os.path.isabs(name)}

    def digest(self) -> dict[str, str]:
        return {"benchmark": self.problem.benchmark if isinstance(self.problem.benchmark, str) else ""}

    def copied_files(self) -> dict[str, str]:
        return {}

    def is_copied(self, path: Path) -> bool:
        return False

    def notices(self, given: Mapping[str, Any]) -> list[str]:
        return [*self.problem.notices, *self._about_masks()]

    def with_evaluator_at(self, path: Path) -> Problem:
        return replace(self.problem, evaluate=path)

    def patch(self, source: str) -> str:
        return ""

    def record_for_export(self, record: RunRecord) -> None:
        """A program's source is all that its export needs."""

    def _about_masks(self) -> list[str]:
        masks = sorted({mask[0] for seed in self.problem.seeds for mask in MASK.finditer(seed)})
        remedy = "If that is no secret, unset or rename the variable, since programs are scored with the mask."
        return [f"The seed holds a key, so programs have {listed(masks)} in its place. {remedy}"] if masks else []

    def _setup(self, settings: Settings, evaluate: Callable[..., Any] | Path | None, **changes: Any) -> WorkerSetup:
        """Capture the evaluator as its file's text or as pickled functions. `changes` are fields of WorkerSpec."""
        problem = self.problem
        texts = tuple(text for seed in problem.seeds for text in split_files(seed, problem.filename).values())
        if isinstance(evaluate, Path):
            evaluator: tuple[Path, str] | bytes | None = evaluate, read_text(evaluate)
        else:
            evaluator = _pickled(evaluate, problem) if evaluate else None
        spec = WorkerSpec(
            evaluator=evaluator,
            filename=problem.filename,
            objectives=dict(problem.objectives),
            features=settings.islands.features,
            parameters=settings.parameters,
            result_limit=settings.limits.result_mb * MEGABYTE,
            import_path=[os.path.abspath(path) for path in sys.path],
            driver={},
            seeds=texts,
            benchmark=problem.benchmark if isinstance(problem.benchmark, str) else None,
            max_llm_calls=settings.judge.max_calls,
            score_is_measured=problem.is_timed,
            opponents=tuple(filter(None, problem.seeds)),
            caching=settings.checks.caching,
            secrets=protected(),
        )
        hidden = [*filter(None, [problem.folder]), *self.secrets]
        preload = sorted({module for text in texts for module in imported_modules(text)})
        return WorkerSetup(replace(spec, **changes), settings, self.data_names(settings.sandbox), hidden, preload)


def _pickled(evaluate: Callable[..., Any], problem: Problem) -> bytes:
    benchmark = problem.benchmark if callable(problem.benchmark) else None
    try:
        return bytes(cloudpickle.dumps(Functions(evaluate, tuple(problem.stages), problem.holdout, benchmark)))
    except Exception as error:
        raise InputError(
            f"The evaluator cannot be sent to a worker process: {error}. "
            "Open files, locks and connections inside the function."
        ) from None
