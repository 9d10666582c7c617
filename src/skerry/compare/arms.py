"""The arms of a comparison: named layers of settings."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.loading import UNSET, Layer, given_in, merge, parse_assignments
from skerry.evolve.config.servers import stacked
from skerry.evolve.config.services import server_of
from skerry.evolve.config.strategies import STRATEGIES
from skerry.evolve.errors import InputError, suggestion
from skerry.evolve.operators.constants.literals import literals_of
from skerry.evolve.operators.expression.sites import sites_of
from skerry.evolve.problem import Problem

MODEL_FREE = "no-model"
_NAMED: dict[str, Layer] = {name: {"strategy": name, "rl": False} for name in STRATEGIES}
_NAMED |= {"frozen": {"rl": False}, "rl": {"rl": True}}
# This is `--model none` as it comes, whatever the other arms share.
_NAMED[MODEL_FREE] = {
    **{"model": NO_MODEL, "rl": False, "agent": {"command": UNSET, "share": UNSET}},
    **dict.fromkeys(("adapter", "adapt", "edits", "preset", "strategy", "teacher"), UNSET),
}


def parse_arms(texts: Sequence[str]) -> dict[str, Layer]:
    """Each text is a name, then any KEY=VALUE settings. A known name needs none."""
    arms: dict[str, Layer] = {}
    for text in texts:
        try:
            name, *assignments = _words_of(text)
        except ValueError:
            raise InputError(
                f"--arm takes a name and settings, such as 'hot sampling.temperature=1.2', not {text!r}."
            ) from None
        if not re.fullmatch(r"\w[\w.+-]*", name) or name in arms:
            raise InputError(
                f"An arm needs a name of its own, of letters, digits and hyphens, and {name!r} is not one."
            )
        if stray := [word for word in assignments if "=" not in word]:
            raise InputError(f"The arm {name} takes settings as KEY=VALUE, and {stray[0]!r} is not one.")
        if name not in _NAMED and not assignments:
            raise InputError(f"The arm {name} has no settings. {suggestion(name, _NAMED)}")
        arms[name] = given_in(Path.cwd(), merge(_NAMED.get(name, {}), parse_assignments(assignments)))
    return arms


def _words_of(text: str) -> list[str]:
    """Words as a shell reads them, except that the quotes in a list, as in `adapt=["model"]`, stay for TOML."""
    return shlex.split(re.sub(r"(?<!\S)[\w.]+=\[.*?\]+(?!\S)", lambda match: shlex.quote(match[0]), text))


def can_edit_without_a_model(problem: Problem) -> bool:
    """Whether a seed has numbers or arithmetic, on which the operators that need no model can work."""
    return any(literals_of(seed, problem.filename) or sites_of(seed, problem.filename) for seed in problem.seeds)


def arms_for(problems: Sequence[Problem], texts: Sequence[str], shared: Layer) -> dict[str, Layer]:
    """All the settings of each arm. Pooled problems also get an arm without a model, where it has anything to edit."""
    has_model, pooled = shared.get("model") != NO_MODEL, len(problems) > 1
    trainable = has_model and not server_of(shared.get("model"), shared.get("api_base"))
    usual = ["frozen", "rl"] if pooled and trainable else ["best-of-n", "frozen", *(["rl"] if trainable else [])]
    arms = {name: stacked(shared, layer) for name, layer in parse_arms(texts or usual).items()}
    lacks_one = all(layer.get("model") != NO_MODEL for layer in arms.values())
    if pooled and lacks_one and any(map(can_edit_without_a_model, problems)):
        arms.setdefault(MODEL_FREE, merge(shared, _NAMED[MODEL_FREE]))
    return arms
