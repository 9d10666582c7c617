"""Optimising the numeric literals of a new best program in the sandbox, with no model call."""

import ast
from collections.abc import Sequence
from itertools import accumulate, cycle, islice
from typing import NamedTuple

from skerry.evolve.advisors.base import Advisor, AdvisorContext
from skerry.evolve.code.blocks import Layout, lines_of
from skerry.evolve.code.syntax import try_python
from skerry.evolve.types import Direction, Evaluation

_MAX_LITERALS = 12


class Literal(NamedTuple):
    start: int
    stop: int
    value: float


class Tuning(Advisor):
    """A compass search: a step that helps is doubled, and one that does not is reversed and shortened."""

    name = "tuning"

    def __init__(self, evaluations: int, direction: Direction) -> None:
        self._evaluations, self._direction = evaluations, direction
        self.state = {"tuned": 0}

    async def consult(self, context: AdvisorContext) -> None:
        program = context.progress.best
        if program.id <= self.state["tuned"]:
            return
        literals = literals_of(program.source)[:_MAX_LITERALS]
        values, steps = [one.value for one in literals], [0.25 * (one.value or 1) for one in literals]
        fitness = program.fitness
        found: tuple[str, Evaluation] | None = None
        for index in islice(cycle(range(len(literals))), self._evaluations):
            trial = [value + steps[index] * (place == index) for place, value in enumerate(values)]
            source = with_values(program.source, literals, trial)
            result = await context.try_out(source, program)
            if result.score is not None and self._direction.fitness(result.score) > fitness:
                values, fitness, found = trial, self._direction.fitness(result.score), (source, result)
                steps[index] *= 2
            else:
                steps[index] *= -0.5
        self.state["tuned"] = program.id
        if found:
            await context.adopt(*found, program, "tune")
            if context.progress.best.parent == program.id and context.progress.best.source == found[0]:
                self.state["tuned"] = context.progress.best.id


def literals_of(source: str) -> list[Literal]:
    """The floats of the evolve blocks, and the integers that scale something. Others may be sizes or indices."""
    tree, lines = try_python(source), lines_of(source)
    starts, blocks = [0, *accumulate(map(len, lines))], Layout.of(source).spans()
    found = []
    for parent in ast.walk(tree) if tree else ():
        scales = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult | ast.Div)
        for child in ast.iter_child_nodes(parent):
            node = child.operand if scales and isinstance(child, ast.UnaryOp) else child
            if isinstance(node, ast.Constant) and isinstance(node.value, int | float) and abs(node.value) < 1e300:
                line = lines[node.lineno - 1].encode()
                start, stop = (
                    starts[node.lineno - 1] + len(line[:at].decode(errors="ignore"))
                    for at in (node.col_offset, node.end_col_offset)
                )
                tunable = type(node.value) is float or (scales and type(node.value) is int)
                if tunable and any(start in block for block in blocks):
                    found.append(Literal(start, stop, node.value))
    return sorted(set(found))


def with_values(source: str, literals: Sequence[Literal], values: Sequence[float]) -> str:
    for literal, value in reversed(list(zip(literals, values, strict=True))):
        if value != literal.value:
            text = repr(float(f"{value:.6g}"))
            source = source[: literal.start] + (f"({text})" if value < 0 else text) + source[literal.stop :]
    return source
