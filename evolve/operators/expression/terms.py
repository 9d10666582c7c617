"""Random terms, from the variables and functions that are in scope."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeVar

T = TypeVar("T")
_FACTOR_COUNTS = {0: 0.02, 1: 0.55, 2: 0.4, 3: 0.03}
_SHAPES = {"variable": 0.45, "power": 0.15, "call": 0.35, "quotient": 0.05}
_ARGUMENTS = {"{a}": 0.62, "2 * {a}": 0.08, "3 * {a}": 0.04, "0.5 * {a}": 0.04, "{a} * {b}": 0.16}
_ARGUMENTS |= {"{a} + {b}": 0.03, "{a} - {b}": 0.03}
# Nobody knows whether a variable is positive, so each function also comes in a form that is safe or that decays.
_FORMS = {"sqrt": ["{}", "abs({})"], "log": ["{}", "1 + abs({})"], "exp": ["{}", "-({})", "-({}) ** 2"]}


@dataclass(frozen=True)
class Terms:
    """Draws short terms. `functions` maps a function's name to the way that the program writes it."""

    variables: Sequence[str]
    functions: Mapping[str, str]
    rng: Random

    def term(self) -> ast.expr:
        """A product of a few factors, or now and then the number 1."""
        count = self._pick(_FACTOR_COUNTS) if self.variables else 0
        return _parsed(" * ".join(sorted(self._factor() for _ in range(count))) or "1")

    def factor(self) -> ast.expr:
        """A variable, or a power or a function of one."""
        return _parsed(self._factor() if self.variables else "1")

    def call(self, argument: ast.expr) -> ast.expr:
        """A random function of the argument."""
        return _parsed(self._call(ast.unparse(argument)))

    def _factor(self) -> str:
        a, b = self.rng.sample(self.variables, 2) if len(self.variables) > 1 else [*self.variables] * 2
        match self._pick(_SHAPES):
            case "power":
                return f"{a} ** {self.rng.choice((2, 2, 3))}"
            case "call":
                return self._call(self._pick(_ARGUMENTS).format(a=a, b=b))
            case "quotient":
                return self.rng.choice([f"1 / {a}", f"1 / (1 + {a} ** 2)"])
        return a

    def _call(self, argument: str) -> str:
        name = self.rng.choice(sorted(self.functions))
        return f"{self.functions[name]}({self.rng.choice(_FORMS.get(name, ['{}'])).format(argument)})"

    def _pick(self, weights: Mapping[T, float]) -> T:
        return self.rng.choices(list(weights), list(weights.values()))[0]


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
