"""The settings that say what a candidate may use and reach."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from skerry.evolve.config.fields import Amount, Paths, Positive, Section, listed_if_one

Layer = Literal["namespaces", "landlock", "seccomp", "seatbelt"]


class Limits(Section):
    """What one evaluation may use."""

    seconds: Amount = 30
    """Wall time that the evaluator may spend waiting for the program in one evaluation."""
    evaluator_seconds: Amount | None = None
    """Wall time for the evaluator's own work in one evaluation. Default: the larger of 10 and `seconds`."""
    memory_mb: Positive = 2048
    """Memory that a candidate and its children may use together."""
    processes: Positive = 64
    """Processes and threads that a candidate may have at once."""
    scratch_mb: Positive = 256
    """Size of a candidate's scratch folder."""
    result_mb: Annotated[int, Field(gt=0, le=1024)] = 32
    """Size of one value that a candidate returns."""

    @property
    def evaluator_limit(self) -> float:
        """The value of `evaluator_seconds`, or its default."""
        return self.evaluator_seconds or max(10, self.seconds)


class Sandbox(Section):
    """What candidates may reach."""

    strict: bool = False
    """Refuse to run when any layer is missing, even if the others stand in for it."""
    read: Paths = ()
    """Further files and folders that candidates may read. They find a relative path as it is written here."""
    read_as: tuple[tuple[str, Path], ...] = ()
    """Filled in by Skerry: each relative path of `read` as it was written, with the path that it stands for."""
    python: Path | None = None
    """The candidates' interpreter or virtual environment, Python 3.10 or later. Default: Skerry's own."""
    env: tuple[str, ...] = ()
    """Environment variables that candidates may see."""
    network: bool = False
    """Let candidates use the network."""
    gpu: bool = False
    """Let candidates use the GPUs."""
    threads: Positive = 1
    """Threads for a candidate's numerical libraries."""
    disable: Annotated[tuple[Layer, ...], BeforeValidator(listed_if_one)] = ()
    """Layers to go without. A machine that cannot isolate programs runs none until this names what it lacks."""
