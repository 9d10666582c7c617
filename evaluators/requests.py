"""What a worker can be asked to do. Each request is answered with one evaluation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Evaluate:
    """Score a program whose random generators start from `seed`. `start` is its parent's solution, as JSON."""

    source: str
    start: str | None = None
    seed: int = 0
    opponents: tuple[str, ...] = ()  # Without any, the seeds play.


@dataclass(frozen=True)
class Holdout:
    """Give a program the second score, which the search never sees."""

    source: str
    start: str | None = None


@dataclass(frozen=True)
class Verify:
    """Score a solution, given as JSON. No candidate's code runs."""

    solution: str


@dataclass(frozen=True)
class Draw:
    """Draw a solution, given as JSON. The feedback is the SVG text."""

    solution: str


@dataclass(frozen=True)
class Measure:
    """Run the benchmark once, on the input that `seed` gives. The score is its time in seconds, or its metric."""

    source: str
    seed: int = 0
    holdout: bool = False  # This runs a repository's second workload instead.


@dataclass(frozen=True)
class Audit:
    """Check a new best more thoroughly than other candidates, or a finalist also on what no prompt may show."""

    source: str
    is_final: bool = True


@dataclass(frozen=True)
class Script:
    """Run a model's test or scorer on a program. The score is the value of the expression `result` after it."""

    script: str
    result: str
    source: str


@dataclass(frozen=True)
class Probe:
    """Break the seed, to learn whether the problem's checks can fail. A failure says what the user must add."""


@dataclass(frozen=True)
class TakeProfile:
    """Profile a repository's benchmark. The metrics hold the profile, or else the feedback says why there is none."""

    source: str
    tool: str = ""  # Without one, each profiler that suits the repository is tried.


WorkerRequest = Evaluate | Holdout | Verify | Draw | Measure | Audit | Script | Probe | TakeProfile


# A pool lists these among its `functions` if it serves Audit, and Measure with `holdout`.
AUDITS, SECOND_WORKLOAD = "audits", "second workload"
# It lists this if the benchmark may draw its input from the random seed. An evaluator's does so by that argument.
FRESH_INPUTS = "rng"
