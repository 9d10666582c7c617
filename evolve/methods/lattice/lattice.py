"""EvoLattice: the versions of each evolve block that programs have had, with the scores of those programs."""

import ast
import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from skerry.evolve.code.blocks import Layout
from skerry.evolve.code.syntax import try_python
from skerry.evolve.types import Direction, Program

MAX_ALTERNATIVES = 32
_DRAWS = 32


@dataclass(eq=False)
class Alternative:
    """One version of one block. Its statistics are of the fitness of the programs that contain it."""

    text: str
    origin: Program  # the first program that had it
    born: int  # how many programs had scored by then
    best: Program
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # the sum of squared distances from the mean

    @property
    def deviation(self) -> float:
        """The standard deviation."""
        return math.sqrt(max(0.0, self.squares) / self.count)

    @property
    def merit(self) -> tuple[float, float]:
        """What ranks it. Its mean comes second, since that suffers from every poor partner that it has had."""
        return self.best.fitness, self.mean

    @cached_property
    def defines(self) -> set[str]:
        """The names that it gives to other blocks. Only Python's are known."""
        return _names_bound(self.text)

    @cached_property
    def needs(self) -> set[str]:
        """The names that it took from the other blocks of its first program."""
        offered = {name for block in Layout.of(self.origin.source).blocks for name in _names_bound(block)}
        return offered.intersection(re.findall(r"\w+", self.text)) - self.defines

    def add(self, program: Program) -> None:
        """Count a program that contains it, by Welford's method."""
        self.count, distance = self.count + 1, program.fitness - self.mean
        self.mean += distance / self.count
        self.squares += distance * (program.fitness - self.mean)
        self.best = max(self.best, program, key=lambda one: one.fitness)


class Lattice:
    """Follows from the admitted programs alone, so a resume restores it. Only programs with one frame can mix."""

    def __init__(self, direction: Direction) -> None:
        self.direction = direction
        self._blocks: dict[tuple[str, ...], list[dict[str, Alternative]]] = {}
        self._tried: set[int] = set()  # hashes, since the texts of a long run would fill the memory
        self.programs = 0

    def add(self, program: Program) -> None:
        """Credit each of a program's blocks with its score. A block with too many versions loses the weakest."""
        layout = Layout.of(program.source)
        if len(layout.blocks) < 2:
            return
        self.programs += 1
        self._tried.add(hash(layout))
        blocks = self._blocks.setdefault(layout.frame, [{} for _ in layout.blocks])
        for versions, text in zip(blocks, layout.blocks, strict=True):
            versions.setdefault(text, Alternative(text, program, self.programs, program)).add(program)
            if len(versions) > MAX_ALTERNATIVES:
                del versions[min(versions.values(), key=lambda one: one.merit).text]

    def alternatives(self, program: Program) -> list[list[Alternative]]:
        """The versions of each of a program's blocks, the best first. A program with one block has none."""
        blocks = self._blocks.get(Layout.of(program.source).frame, [])
        return [sorted(versions.values(), key=lambda one: one.merit, reverse=True) for versions in blocks]

    def recombine(self, parent: Program, rng: Random) -> tuple[str, list[Program]] | None:
        """An untried program that is the parent with other versions of some blocks, and the programs that gave them."""
        layout, ranked = Layout.of(parent.source), self.alternatives(parent)
        for _ in range(_DRAWS if ranked else 0):
            # One block always changes, and each other one now and then.
            first, blocks, swapped = rng.randrange(len(ranked)), list(layout.blocks), []
            for index, versions in enumerate(ranked):
                others = [one for one in versions if one.text != blocks[index]]
                if others and (index == first or rng.random() < 1 / (1 + len(ranked))):
                    swapped += rng.choices(others, [1 / (1 + rank) for rank in range(len(others))])
                    blocks[index] = swapped[-1].text
            child = Layout(layout.frame, tuple(blocks))
            if swapped and hash(child) not in self._tried and self._is_whole(child, parent):
                self._tried.add(hash(child))
                donors = {one.origin.id: one.origin for one in swapped if one.origin.id != parent.id}
                return layout.filled(blocks), list(donors.values())
        return None

    def _is_whole(self, child: Layout, parent: Program) -> bool:
        """Whether each block still finds the names that it took from the others."""
        chosen: Sequence[Alternative] = [
            versions.get(text) or Alternative(text, parent, 0, parent)  # The parent's own may have been pruned.
            for versions, text in zip(self._blocks[child.frame], child.blocks, strict=True)
        ]
        defined = {name for one in chosen for name in one.defines}
        return all(one.needs <= defined for one in chosen)


def _names_bound(block: str) -> set[str]:
    names: set[str] = set()
    if not (tree := try_python(textwrap.dedent(block))):
        return names
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names |= {alias.asname or alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names |= {one.id for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)}
    return names
