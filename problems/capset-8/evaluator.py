"""Cap sets: subsets of Z_3^8 that hold no line."""

from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers

DIMENSION = 8
PLACES = 3 ** np.arange(DIMENSION)


def evaluate(program: Any) -> dict[str, Any]:
    vectors = program.construct(DIMENSION)
    return {"score": verify(vectors), "solution": vectors}


def verify(solution: Any) -> int:
    entries = numbers(solution, "the vectors", (None, DIMENSION))
    if not np.isin(entries, (0, 1, 2)).all():
        raise Invalid("every entry must be 0, 1 or 2")
    vectors = entries.astype(int)
    counts = np.bincount(vectors @ PLACES, minlength=3**DIMENSION)
    if counts.max() > 1:
        raise Invalid("a vector occurs twice")
    for index, vector in enumerate(vectors):
        if (thirds := counts[-(vectors[:index] + vector) % 3 @ PLACES]).any():
            raise Invalid(f"vectors {thirds.argmax()} and {index} lie on a line with a third")
    return len(vectors)


def draw(solution: list[list[int]]) -> str:
    cells = np.bincount(np.array(solution, int) @ PLACES, minlength=3**DIMENSION).reshape(81, 81)
    return svg.grid(cells.tolist(), f"{len(solution)} vectors: four digits across, four down")
