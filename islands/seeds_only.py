"""The baseline population."""

from random import Random

from skerry.evolve.types import Move, Program


class SeedsOnly:
    """Best of N: every parent is a seed."""

    def __init__(self) -> None:
        self._seeds: list[Program] = []

    def admit(self, program: Program) -> list[Move]:
        if program.island is None:
            self._seeds.append(program)
        return []

    def select(self, rng: Random, count: int) -> tuple[int, list[Program]]:
        return 0, [rng.choice(self._seeds)]
