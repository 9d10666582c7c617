"""Flatpack: put a grid that was cut into jigsaw blocks together again, one greedy placement at a time."""

from statistics import fmean
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skerry.problems.shared import svg
from skerry.problems.shared.checks import numbers

SEARCH = {4: 5, 5: 5, 7: 3}  # blocks along a side: puzzles of that size
HELD_OUT = {4: 15, 5: 20, 7: 10}


def evaluate(program: Any) -> dict[str, Any]:
    grids = _fill_all(program, SEARCH, seed=0)
    shares = [np.mean(grid > 0) for grid in grids]
    return {"score": fmean(shares), "signature": shares, "solution": grids[-1]}


def holdout(program: Any) -> float:
    return fmean(np.mean(grid > 0) for grid in _fill_all(program, HELD_OUT, seed=1))


def draw(solution: list[list[int]]) -> str:
    return svg.grid(solution, "the last puzzle")


def cut_puzzle(side: int, rng: np.random.Generator) -> np.ndarray:
    """Blocks are 3 x 3 windows that overlap by one line. Each shared cell goes to one of its neighbours."""
    size = 2 * side + 1
    rows, columns = np.clip((np.indices((size, size)) - rng.integers(0, 2, (2, size, size))) // 2, 0, side - 1)
    windows = sliding_window_view(rows * side + columns, (3, 3))[::2, ::2].reshape(-1, 3, 3)
    shapes = [np.rot90(window == owner, int(rng.integers(4))) for owner, window in enumerate(windows)]
    blocks: np.ndarray = rng.permutation(np.array(shapes)) * np.arange(1, side * side + 1)[:, None, None]
    return blocks


def _fill_all(program: Any, counts: dict[int, int], seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [_fill(program, cut_puzzle(side, rng), 2 * side + 1) for side, count in counts.items() for _ in range(count)]


def _fill(program: Any, blocks: np.ndarray, size: int) -> np.ndarray:
    grid, placed = np.zeros((size, size), int), np.zeros(len(blocks), bool)
    turned = np.stack([np.rot90(blocks, turns, (1, 2)) for turns in range(4)], 1)
    while True:
        clashes = np.tensordot(turned.astype(float), sliding_window_view(grid, (3, 3)), ((2, 3), (2, 3)))
        legal = (clashes == 0) & ~placed[:, None, None, None]
        if not legal.any():
            return grid
        priorities = numbers(program.priority(grid, blocks, legal), "the priorities", legal.shape)
        block, turns, row, column = np.unravel_index(np.where(legal, priorities, -np.inf).argmax(), legal.shape)
        grid[row : row + 3, column : column + 3] += turned[block, turns]
        placed[block] = True
