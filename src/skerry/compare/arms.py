"""Running each arm with each seed."""

import json
import os
import re
import shlex
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from joblib import Parallel, delayed

from skerry import api
from skerry.compare.layout import PLAN, read_plan, run_folder
from skerry.evaluators.pool import usable_cores
from skerry.evolve.config.loading import Layer, given_in, merge, parse_assignments, validate
from skerry.evolve.config.strategies import STRATEGIES
from skerry.evolve.errors import InputError, suggestion
from skerry.evolve.problem import Problem
from skerry.evolve.store.lock import locked

_NAMED: dict[str, Layer] = {name: {"strategy": name, "rl": False} for name in STRATEGIES}
_NAMED |= {"frozen": {"rl": False}, "rl": {"rl": True}}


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
        if name not in _NAMED and not assignments:
            raise InputError(f"The arm {name} has no settings. {suggestion(name, _NAMED)}")
        arms[name] = given_in(Path.cwd(), merge(_NAMED.get(name, {}), parse_assignments(assignments)))
    return arms


def _words_of(text: str) -> list[str]:
    """Words as a shell reads them, except that the quotes in a list, as in `adapt=["model"]`, stay for TOML."""
    return shlex.split(re.sub(r"(?<!\S)[\w.]+=\[.*?\]+(?!\S)", lambda match: shlex.quote(match[0]), text))


def run_arms(
    problem: Problem,
    folder: Path,
    arms: Mapping[str, Layer],
    seeds: Sequence[int],
    shared: Layer,
    jobs: int,
    say: Callable[[str], None],
) -> None:
    """Run or resume every arm with every seed, `jobs` at a time."""
    settings = {name: merge(shared, layer) for name, layer in arms.items()}
    if len({validate(merge(problem.defaults(layer), layer)).samples for layer in settings.values()}) > 1:
        raise InputError("Arms are compared at an equal budget, so give --samples once and not for one arm.")
    with locked(folder):
        _record_plan(folder, settings, seeds)
        workers = {"workers": max(1, usable_cores() // jobs)} if jobs > 1 else {}
        work = [
            delayed(_run_one)(
                problem, run_folder(folder, name, seed), merge(workers, _seeded(layer, seed)), os.getpid()
            )
            for seed in seeds
            for name, layer in settings.items()
        ]
        # joblib renews a worker whose memory grew, as it does with a model, and then warns of a leak.
        warnings.filterwarnings("ignore", "A worker stopped", UserWarning, "joblib")
        for done, line in enumerate(Parallel(jobs, return_as="generator_unordered", batch_size=1)(work), 1):
            say(f"{done}/{len(work)} {line}")


def _seeded(layer: Layer, seed: int) -> Layer:
    """With an adapter for each seed, the verdict does not hang on one adapter's luck."""
    adapter = {"adapter": str(layer["adapter"]).replace("{seed}", str(seed))} if layer.get("adapter") else {}
    return merge(layer, adapter, {"seed": seed})


def _record_plan(folder: Path, settings: Mapping[str, Layer], seeds: Sequence[int]) -> None:
    """More samples, seeds or arms extend a comparison. Other changes would mix two experiments."""
    earlier = read_plan(folder)["arms"] if (folder / PLAN).exists() else {}
    free = ("samples", "workers", "concurrency", "stop", "api", "api_base")
    arms = {name: {key: value for key, value in layer.items() if key not in free} for name, layer in settings.items()}
    arms = json.loads(json.dumps(arms, default=str))
    for name in arms:
        if earlier.get(name, arms[name]) != arms[name] and any((folder / name).glob("*/export")):
            raise InputError(f"The arm {name} in {folder} ran with other settings. Rename it, or choose another --out.")
    draft = folder / f"{PLAN}.draft"
    draft.write_text(json.dumps({"arms": earlier | arms, "order": list(arms), "seeds": list(seeds)}, indent=2))
    draft.replace(folder / PLAN)


def _run_one(problem: Problem, folder: Path, settings: Layer, coordinator: int) -> str:
    if os.getpid() != coordinator:
        threading.Thread(target=_end_with, args=[coordinator], daemon=True).start()
    state = api.run(problem, folder, quiet=True, **settings).status()
    best = "no score" if (score := state["best"]["score"]) is None else f"best {score:.6g}"
    return f"{folder.parent.name}, {folder.name}: {best} in {state['seconds']:.0f} s"


def _end_with(coordinator: int) -> None:
    while os.getppid() == coordinator:
        time.sleep(0.5)
    os._exit(1)
