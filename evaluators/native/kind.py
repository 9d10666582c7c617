"""Packing a problem for its workers."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.sandbox.spec import MEGABYTE
from skerry.evaluators.worker.loading import Functions, WorkerSpec
from skerry.evolve.code.blocks import split_files
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.system.files import read_text


def worker_spec(problem: Problem, settings: Settings) -> WorkerSpec:
    """Capture the evaluator as its file's text or as pickled functions, with the settings that a worker needs."""
    evaluate = problem.harness if isinstance(problem, ForeignProblem) else problem.evaluate
    in_repository = isinstance(problem, RepositoryProblem)
    if not isinstance(evaluate, Path):
        evaluator: tuple[Path, str] | bytes | None = _pickled(evaluate, problem)
    else:
        evaluator = None if in_repository and not evaluate.exists() else (evaluate, read_text(evaluate))
    return WorkerSpec(
        evaluator,
        problem.filename,
        dict(problem.objectives),
        settings.islands.features,
        settings.parameters,
        settings.limits.result_mb * MEGABYTE,
        [os.path.abspath(path) for path in sys.path],
        problem.harness.files() if isinstance(problem, ForeignProblem) else {},
        tuple(text for seed in problem.seeds for text in split_files(seed, problem.filename).values()),
        problem.benchmark if isinstance(problem.benchmark, str) else None,
        settings.judge.max_calls,
        bool(problem.table.benchmark) if isinstance(problem, RepositoryProblem) else problem.is_timed,
        tuple(filter(None, problem.seeds)),
    )


def _pickled(evaluate: Callable[..., Any], problem: Problem) -> bytes:
    benchmark = problem.benchmark if callable(problem.benchmark) else None
    try:
        return bytes(cloudpickle.dumps(Functions(evaluate, tuple(problem.stages), problem.holdout, benchmark)))
    except Exception as error:
        raise InputError(
            f"The evaluator cannot be sent to a worker process: {error}. "
            "Open files, locks and connections inside the function."
        ) from None
