"""Gridworld rooms with a key, a goal, walls and lava, as tables of numbered states."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

SIDE, WALLS, LAVAS = 7, 6, 4
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
OUTCOMES = ("", "goal", "lava")
GOING, GOAL, LAVA = range(3)

Cell = tuple[int, int]


class Percept(NamedTuple):
    """All that a program is told about a state. It holds no position, and nothing that names the room."""

    target: Cell  # the offset of the key, and then that of the goal
    has_key: bool
    view: tuple[str, ...]


@dataclass(frozen=True)
class Rooms:
    """The states of several rooms. A state is a cell of one room, with or without the key."""

    percepts: list[Percept]  # by state
    successors: np.ndarray  # by state and action
    outcomes: np.ndarray  # on entering each state
    starts: np.ndarray  # the states from which an episode may begin, all of which can win


class _Room(NamedTuple):
    cells: dict[Cell, str]
    key: Cell
    goal: Cell

    def at(self, row: int, column: int) -> str:
        return self.cells.get((row, column), "#")

    def percept(self, cell: Cell, has_key: bool) -> Percept:
        (row, column), target = cell, self.goal if has_key else self.key
        view = tuple("".join(self.at(row + down, column + right) for right in (-1, 0, 1)) for down in (-1, 0, 1))
        return Percept((target[0] - row, target[1] - column), has_key, view)

    def step(self, cell: Cell, has_key: bool, move: Cell) -> tuple[Cell, bool]:
        target = cell[0] + move[0], cell[1] + move[1]
        return (cell, has_key) if self.at(*target) == "#" else (target, has_key or target == self.key)

    def outcome(self, cell: Cell, has_key: bool) -> int:
        return LAVA if self.cells[cell] == "~" else GOAL if has_key and cell == self.goal else GOING

    def is_connected(self) -> bool:
        reached = [self.key]
        for row, column in reached:
            near = ((row + down, column + right) for down, right in MOVES)
            reached += [cell for cell in near if self.at(*cell) == "." and cell not in reached]
        return len(reached) == SIDE * SIDE - WALLS - LAVAS


@cache
def rooms_of(count: int, seed: int) -> Rooms:
    """Generate rooms in which all the floor is connected. The result is cached."""
    rng = np.random.default_rng(seed)
    percepts, successors, outcomes = list[Percept](), list[list[int]](), list[int]()
    for room in (_random_room(rng) for _ in range(count)):
        states = [(cell, has_key) for cell, kind in room.cells.items() if kind != "#" for has_key in (False, True)]
        states.remove((room.key, False))
        numbers = {state: number for number, state in enumerate(states, len(percepts))}
        percepts += [room.percept(*state) for state in states]
        successors += [[numbers[room.step(*state, move)] for move in MOVES] for state in states]
        outcomes += [room.outcome(*state) for state in states]
    starts = [state for state, percept in enumerate(percepts) if not percept.has_key and outcomes[state] == GOING]
    return Rooms(percepts, np.array(successors), np.array(outcomes), np.array(starts))


def _random_room(rng: np.random.Generator) -> _Room:
    cells = [(row, column) for row, column in product(range(SIDE), repeat=2)]
    while True:
        shuffled = [cells[index] for index in rng.permutation(len(cells))]
        kinds = ("#" * WALLS + "~" * LAVAS).rjust(len(cells), ".")
        if (room := _Room(dict(zip(shuffled, kinds, strict=True)), *shuffled[:2])).is_connected():
            return room
