"""Problem folders of OpenEvolve and ShinkaEvolve, used as they are."""

from pathlib import Path

from skerry.evaluators.foreign import openevolve, shinka
from skerry.evolve.problem import Problem


def read_foreign(folder: Path) -> Problem | None:
    """Read an OpenEvolve or ShinkaEvolve folder as a problem, or return None if it is in neither format."""
    folder = folder.resolve()
    if any(folder.glob("seed.*")):
        return None
    if (folder / "evaluator.py").is_file() and (seed := _seed(folder, "initial_program")):
        return openevolve.read(folder, seed)
    if (folder / "evaluate.py").is_file() and (seed := _seed(folder, "initial")):
        return shinka.read(folder, seed)
    return None


def _seed(folder: Path, stem: str) -> Path | None:
    return min(folder.glob(f"{stem}.*"), key=lambda path: (path.suffix != ".py", path.name), default=None)
