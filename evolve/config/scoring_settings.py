"""The settings that say how and where a score is obtained."""

from typing import Annotated

from pydantic import Field

from skerry.evolve.config.fields import Amount, Count, Positive, Section, Url, Weight
from skerry.evolve.config.model_settings import Api


class Noise(Section):
    """How an evaluator whose scores vary is averaged."""

    repeats: Positive = 1
    """Evaluations that are averaged into one score."""
    confirm: Count | None = None
    """Fresh evaluations whose mean replaces the score of a new best. Default: up to 8, or `repeats`, if scores vary."""
    final: Annotated[int, Field(ge=4, le=1000)] = 16
    """The most fresh evaluations of each finalist, and of the seed, at the end of a run whose scores vary."""


class Timing(Section):
    """How a program is timed against the seed."""

    precision: Annotated[float, Field(gt=0, lt=1)] = 0.02
    """The final timing ends when the ratio is known to within this share. A smaller gain does not count."""
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.99
    """The confidence level of the ratio's interval."""
    max_pairs: Annotated[int, Field(ge=5, le=100_000)] = 100
    """Timing ends after the program and the seed have each run this often."""
    seconds: Amount = 120
    """Timing ends after this long, though not before each has run five times."""


class Checks(Section):
    """What a faster program must keep."""

    behaviour: bool = True
    """A timed repository must behave as the original does, unless the problem has an evaluator of its own."""
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 1e-9
    """The relative difference that is allowed between floats."""
    caching: bool = False
    """Count the time that a program saves by remembering the benchmark's repeated calls."""


class Judge(Api):
    """The model behind an evaluator's `llm` argument."""

    name: str | None = None
    """The model, with a prefix or by its server's name for it. Default: the run's own model."""
    api_base: Url | None = None
    """The URL of its server. Default: its prefix's, or else the run's own server with the settings of `[api]`."""
    temperature: Weight | None = None
    """Default: the server's own choice."""
    max_tokens: Positive | None = None
    """Length of a reply. Default: `sampling.max_tokens` for the run's own model, and else as for any hosted model."""
    max_calls: Positive = 1000
    """Prompts that one evaluation may send."""


class Ray(Section):
    """Evaluation on a cluster."""

    address: str | None = None
    """Evaluate on this Ray cluster: `auto`, or the head's `host:port`."""
    cpus: Weight = 1
    """CPUs that one evaluation takes on the cluster."""
    gpus: Weight = 0
    """GPUs that one evaluation takes on the cluster."""
    wait_seconds: Amount = 300
    """How long the run waits for a cluster that has no room for any evaluation."""
