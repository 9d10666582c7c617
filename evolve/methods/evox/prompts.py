"""What the model is asked when it rewrites the selection strategy."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from skerry.evolve.code.fences import fenced

UNIFORM = """import random


def select(programs, count):
    parent = random.choice(programs)
    others = [program for program in programs if program is not parent]
    return parent, random.sample(others, min(count, len(others))), ""
"""
MODES = {
    "refine": "Keep the current approach, and improve its details.",
    "diverge": "Try an approach that is quite different from the current one.",
}
_CONTRACT = """A strategy is a Python file, whose \
`select(programs, count)` gets one or more programs, the best first. Each is a dict with "id" (later ones are higher), \
"score" (more is better, and it may be negative), "parent" (an id or None), "tries" (times that it was a parent), \
"length" and "metrics" (a dict, which may be empty or hold text). It returns `(parent, examples, mode)`: the program \
to change, a list of at most `count` others to show beside it, and "refine", "diverge" or "" for what to ask. \
It may use `random` and `math`, must be quick, and keeps no state."""
_REQUEST = "Write a better strategy: the whole file, in one fenced block of Python."


def modes_question(description: str) -> str:
    """Asks for the two instructions that a strategy can choose between, in the terms of this problem."""
    return (
        f"A programmer works on this task:\n{description}\n\nWrite two instructions for them, each one sentence on a "
        'line. Start one with "Refine:" and say how to polish a good program. Start the other with "Diverge:" and '
        "say how to find a quite different one."
    )


def rewrite_question(
    description: str, parent: Mapping[str, Any], others: Sequence[Mapping[str, Any]], programs: Sequence[Any]
) -> tuple[str, str]:
    """Asks for a successor to `parent`, the best strategy so far: the part that never changes, and the rest."""
    scores, tries = [one["score"] for one in programs], [one["tries"] for one in programs]
    best = max(programs, key=lambda one: one["score"])
    statistics = (
        f"The strategy sees {len(programs)} programs, with {len(set(scores))} different scores: best "
        f"{best['score']:.6g}, median {median(scores):.6g}, worst {min(scores):.6g}. The best has been tried "
        f"{best['tries']} times, the most tried {max(tries)} times, and {tries.count(0)} never."
    )
    opening = f"A search for better programs has stalled. A strategy selects its parents. Its task:\n{description}"
    shown = [*(_strategy("Another strategy", other) for other in others), _strategy("The best strategy", parent)]
    return f"{opening}\n\n{_CONTRACT}", "\n\n".join([*shown, statistics, _REQUEST])


def _strategy(title: str, strategy: Mapping[str, Any]) -> str:
    fault = f", withdrawn because {strategy['fault']}" if strategy["fault"] else ""
    return f"{title} (merit {strategy['merit']:.3g}{fault}):\n{fenced(strategy['source'], 'python')}"
