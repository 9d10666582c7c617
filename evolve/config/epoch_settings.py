"""The settings of an objective that changes between epochs."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from skerry.evolve.config.fields import Count, Positive, Section, Weight


class Epochs(Section):
    """An objective that is fixed within an epoch, and changes between epochs."""

    objective: Literal["fixed", "opponents", "tests", "scorer"] = "fixed"
    """What changes: nothing, the evaluator's `opponents`, a model's tests, or a model's stand-in for the evaluator."""
    samples: Positive = 64
    """Samples in one epoch."""
    survivors: Count = 16
    """The best programs of an epoch, which are scored again for the next. The seeds always are."""
    opponents: Annotated[int, Field(gt=0, le=64)] = 4
    """The latest champions that are opponents beside the seeds. The final evaluation has up to twice as many."""
    tests: Annotated[int, Field(gt=0, le=50)] = 10
    """New tests that are asked for in each epoch. About as many older ones are kept."""
    test_weight: Weight = 1
    """What a program that passes every test, as all others do, gains on top of the evaluator's score."""
    oracle_calls: Positive = 4
    """Programs of each epoch that the evaluator judges, where a scorer stands in for it."""
    scorer: Path | None = None
    """A file that defines `score(program)`, to start from. Default: the model writes the first scorer."""
