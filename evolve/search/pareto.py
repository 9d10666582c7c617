"""Comparing programs on several objectives."""

from collections.abc import Iterable, Mapping

from skerry.evolve.types import Direction, Program


def objective_point(program: Program, objectives: Mapping[str, str]) -> tuple[float, ...]:
    """The program's objectives, each turned so that more is better."""
    values = {**program.metrics, "score": program.score}
    return tuple(Direction(direction).fitness(values[name]) for name, direction in objectives.items())


def dominates(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """Whether one point is at least as good on every objective, and better on some."""
    return one != other and all(mine >= theirs for mine, theirs in zip(one, other, strict=True))


def pareto_front(programs: Iterable[Program], objectives: Mapping[str, str]) -> list[Program]:
    """The first program at each point that no other dominates, fittest first."""
    front: dict[tuple[float, ...], Program] = {}
    for program in programs:
        point = objective_point(program, objectives)
        if point not in front and not any(dominates(other, point) for other in front):
            front = {other: kept for other, kept in front.items() if not dominates(point, other)}
            front[point] = program
    return sorted(front.values(), key=lambda program: -program.fitness)
