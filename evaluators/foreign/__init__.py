"""Problem folders of OpenEvolve, ShinkaEvolve, SkyDiscover and ThetaEvolve, used as they are."""

from collections.abc import Mapping
from pathlib import Path

from skerry.evaluators.foreign import openevolve, shinka
from skerry.evaluators.foreign.layout import find_layout
from skerry.evolve.problem import Problem


def read_foreign(folder: Path, named: Mapping[str, Path]) -> Problem | None:
    """Read another engine's folder as a problem, or return None if it does not look like one.

    `named` gives the "program", the "evaluator" or the "config", in place of the file that would be found.
    """
    if not (layout := find_layout(folder.resolve(), named)):
        return None
    return shinka.read(layout) if layout.is_shinka else openevolve.read(layout)
