"""`--model none` on random smooth formulas, beside a loop that only adds random terms.

Usage: python benchmarks/formulas.py [FIRST_SEED [COUNT]]
"""

import sys
import tempfile
from collections.abc import Callable
from random import Random
from statistics import median
from typing import Any

import numpy as np

import skerry

SAMPLES, TARGET = 1024, 0.05
SEED = "import numpy as np\n\n\n# EVOLVE-BLOCK-START\ndef f(x, y, z):\n    return x\n# EVOLVE-BLOCK-END\n"
SHAPES = ["{a}", "{a}**2", "{a}**3", "{a}*{b}", "np.sin({a})", "np.cos({a})", "np.tanh({a})", "np.exp(-{a}**2)"]
SHAPES += ["np.sin({k}*{a})", "np.cos({k}*{a})", "{a}*np.sin({b})", "{a}*np.cos({b})", "np.exp({a}/2)"]
POINTS = dict(zip("xyz", np.random.default_rng(0).uniform(-2, 2, (3, 200)), strict=True))


def random_term(rng: Random, scale: float) -> str:
    a, b = rng.sample("xyz", 2)
    shape = rng.choice(SHAPES).format(a=a, b=b, k=round(rng.uniform(1.2, 2.5), 1))
    return f"{rng.choice((-1, 1)) * scale:.3f}*{shape}"


def values_of(formula: str) -> Any:
    return eval(formula, {"np": np, **POINTS})


def formula_of(seed: int) -> str:
    rng = Random(seed)
    return " + ".join(random_term(rng, rng.uniform(0.3, 2)) for _ in range(rng.choice((3, 4))))


def error_against(truth: Any) -> Callable[[Any], float]:
    return lambda guess: float(np.mean((guess - truth) ** 2) / truth.var())


def by_skerry(seed: int) -> float:
    error = error_against(values_of(formula_of(seed)))
    problem = skerry.Problem(SEED, lambda program: error(program.f(*POINTS.values())), direction="minimize")
    with tempfile.TemporaryDirectory() as out:
        run = skerry.run(problem, out, model="none", samples=SAMPLES, seed=seed, concurrency=1, quiet=True)
        return run.best()[0].score


def by_random_terms(seed: int) -> float:
    """This loop draws from the very shapes that made the formula, which Skerry is not told."""
    error, rng, best = error_against(values_of(formula_of(seed))), Random(f"terms {seed}"), POINTS["x"]
    for _ in range(SAMPLES):
        best = min(best, best + values_of(random_term(rng, 10 ** rng.uniform(-1.5, 0.3))), key=error)
    return error(best)


if __name__ == "__main__":
    first, count = map(int, [*sys.argv[1:], *["1000", "20"][len(sys.argv) - 1 :]])
    for method in (by_skerry, by_random_terms):
        errors = [method(seed) for seed in range(first, first + count)]
        reached = sum(error < TARGET for error in errors)
        print(f"{method.__name__}: median {median(errors):.2g}, worst {max(errors):.2g}, {reached} under {TARGET}")
