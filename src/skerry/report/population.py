"""How a run's programs are spread: over islands, over the cells of a grid, and along a Pareto front."""

from collections.abc import Container, Sequence
from typing import Any

from skerry.evolve.errors import SkerryError
from skerry.evolve.search.pareto import pareto_front
from skerry.evolve.store.reader import Reader
from skerry.report.series import downsample

_MAX_MOVES, _MAX_FRONT = 300, 1000


def select_moves(moves: Sequence[dict[str, Any]], ancestors: Container[int]) -> list[dict[str, Any]]:
    """Reserve half of the chart's migrations for the best program's ancestors, and half for all other programs."""
    of_ancestors = [move for move in moves if move["program"] in ancestors]
    of_others = [move for move in moves if move["program"] not in ancestors]
    return downsample(of_ancestors, _MAX_MOVES // 2) + downsample(of_others, _MAX_MOVES // 2)


def grid_of(run: Reader) -> dict[str, Any] | None:
    """Find the best program of each MAP-Elites cell on any island, over the grid's first two axes."""
    islands = run.record.settings.get("islands", {})
    if islands.get("niches") != "grid":
        return None
    from skerry.evolve.config.loading import validate  # The settings are slow to import, and few runs have a grid.
    from skerry.islands.archipelago import Archipelago

    population = Archipelago(validate({"islands": islands | {"selection": "uniform"}}))
    try:
        for program in run.programs():
            population.admit(program)
    except SkerryError:
        return None
    placed = sorted(
        (item for island in population.islands for item in island.cells().items()), key=lambda item: item[1].fitness
    )
    cells = {(*cell, 0)[:2]: program for cell, program in placed if isinstance(cell, tuple)}
    listed = [{"x": x, "y": y, "id": program.id, "score": program.score} for (x, y), program in cells.items()]
    return {"axes": [*islands["features"], ""][:2], "bins": islands["bins"], "cells": listed}


def front_of(run: Reader) -> dict[str, Any] | None:
    """Give the Pareto front as points (id, x, y) over the first two objectives."""
    if len(objectives := run.record.problem.objectives) < 2:
        return None
    axes, front = list(objectives)[:2], pareto_front(run.programs(), objectives)
    points = [[one.id, *({**one.metrics, "score": one.score}[name] for name in axes)] for one in front]
    labels = [f"{name} ({objectives[name]})" for name in axes]
    return {"axes": labels, "points": downsample(points, _MAX_FRONT), "size": len(front)}
