"""Hadamard's maximal determinant problem, in integers."""

from typing import Any

import numpy as np

from skerry import Invalid
from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers

ORDER = 29


def evaluate(program: Any) -> dict[str, Any]:
    matrix = program.construct(ORDER)
    return verify(matrix) | {"solution": matrix}


def verify(solution: Any) -> dict[str, Any]:
    matrix = numbers(solution, "the matrix", (ORDER, ORDER))
    if (np.abs(matrix) != 1).any():
        raise Invalid("every entry must be +1 or -1")
    size = _absolute_determinant(matrix.astype(int).tolist())
    return {"score": size, "determinant": str(size)}  # a float holds only its first 16 digits


def draw(solution: list[list[int]]) -> str:
    return svg.grid([[entry > 0 for entry in row] for row in solution], "filled cells are +1")


def _absolute_determinant(rows: list[list[int]]) -> int:
    """Bareiss's elimination, in which every division is exact."""
    divisor = 1
    while rows:
        pivot = next((row for row in rows if row[0]), None)
        if pivot is None:
            return 0
        rows.remove(pivot)
        rows = [
            [(entry * pivot[0] - row[0] * above) // divisor for entry, above in zip(row[1:], pivot[1:], strict=True)]
            for row in rows
        ]
        divisor = pivot[0]
    return abs(divisor)
