"""A problem: where the search starts, and how a program is scored."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from skerry.evolve.code.blocks import MAX_SOURCE_CHARACTERS, Layout, MarkerError, with_final_newline
from skerry.evolve.config.loading import Layer, anchored, merge, validate
from skerry.evolve.config.scoring_settings import Checks
from skerry.evolve.errors import InputError, suggestion
from skerry.evolve.system.files import plain_newlines
from skerry.evolve.system.secrets import masked
from skerry.evolve.types import Direction


@dataclass(frozen=True)
class Problem:
    """A seed program, or several, and a function that scores programs.

    Args:
        seed: The text of the program to start from, or a list of such texts. With None, the first programs are
            written from the description.
        evaluate: `evaluate(program)` calls the candidate's functions as `program.name(...)`, and returns a number or
            a dict with a `"score"`.
        description: The task, as the model is told it.
        direction: "maximize" or "minimize". The default is that of the first objective, or else "maximize".
        holdout: A second scoring function, whose results the search never sees.
        benchmark: `benchmark(program)` calls the program on some work, which is timed against the seed. The score is
            then the speedup, and `evaluate` only checks the program.
        stages: Cheap checks that run before `evaluate`, and reject a program by returning False.
        objectives: Metrics with their directions, for a Pareto archive.
        settings: Run settings, such as `{"limits": {"seconds": 5}}`.
        name: The name of the problem, and of its default run folder.
        filename: The candidate's file name, whose suffix tells its language.
        best_known: A score to show beside the results.
    """

    seed: str | Sequence[str] | None
    evaluate: Callable[..., Any] | Path
    _: KW_ONLY
    description: str = ""
    direction: str = ""
    holdout: Callable[..., Any] | None = None
    benchmark: Callable[..., Any] | str | None = None  # A problem's folder gives the name of a function.
    stages: Sequence[Callable[..., Any]] = ()
    objectives: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    name: str = "problem"
    filename: str = "program.py"
    best_known: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.evaluate) and not isinstance(self.evaluate, Path):
            raise InputError("A problem's evaluator must be a function that takes a program.")
        if any(map(inspect.iscoroutinefunction, (self.evaluate, self.holdout, self.benchmark, *self.stages))):
            raise InputError("An evaluator must be a plain function. Call asyncio.run inside it for async work.")
        if self.benchmark and not (callable(self.benchmark) or isinstance(self.evaluate, Path)):
            raise InputError("A problem's benchmark must be a function that takes a program.")
        if self.is_timed and self.seed is None:
            raise InputError("A problem with a benchmark needs a seed, against which programs are timed.")
        object.__setattr__(self, "direction", self.direction or next(iter(self.objectives.values()), "maximize"))
        for direction in (self.direction, *self.objectives.values()):
            if direction not in list(Direction):
                raise InputError(f"Unknown direction {direction!r}. {suggestion(str(direction), Direction)}")
        if not self.seeds:
            raise InputError("A problem needs a seed program.")
        if self.seed is None and not self.description.strip():
            raise InputError("A problem needs a seed program, or a description from which a model can write one.")
        if self.seed is not None:
            for seed in self.seeds:
                _check_seed(seed)
        object.__setattr__(self, "settings", anchored(self.settings, Path.cwd()))
        validate(self.settings)

    @property
    def seeds(self) -> list[str]:
        """The seed programs, with plain newlines and masked keys. A problem without a seed has one empty text."""
        if self.seed is None:
            return [""]
        texts = [self.seed] if isinstance(self.seed, str) else self.seed
        if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
            raise InputError("A problem's seed must be the text of a program, or a list of such texts.")
        return [masked(with_final_newline(plain_newlines(text.removeprefix("\ufeff")))) for text in texts]

    @property
    def is_timed(self) -> bool:
        """Whether the score is a ratio of the seed's time and the program's."""
        return bool(self.benchmark)

    @property
    def needs_proof(self) -> bool:
        """Whether a new run must first prove that the checks can fail."""
        return True

    @property
    def notices(self) -> list[str]:
        """What the user should be told before the problem is used."""
        return []

    def rules(self, checks: Checks) -> str:
        """What prompts say of the checks, so that samples are not wasted on them."""
        return (
            "Remembering results from one call to the next gains nothing."
            if self.is_timed and not checks.caching
            else ""
        )

    def defaults(self, given: Mapping[str, Any]) -> Layer:
        """The problem's own settings, which lie beneath those given."""
        return merge(self.settings)

    @property
    def goal(self) -> Direction:
        """The direction of the score."""
        return Direction(self.direction)

    @property
    def folder(self) -> Path | None:
        """The folder that holds the evaluator. A problem that was made in Python has none."""
        return self.evaluate.parent if isinstance(self.evaluate, Path) else None


def _check_seed(seed: str) -> None:
    if not seed.strip():
        raise InputError("The seed program is empty.")
    if len(seed) > MAX_SOURCE_CHARACTERS:
        raise InputError(f"The seed is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters.")
    try:
        Layout.of(seed)
    except MarkerError as error:
        raise InputError(f"The seed's markers do not pair up: {error}.") from None
