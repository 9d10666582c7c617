"""Running a model's selection strategy in the sandbox, as the program of a small problem."""

import copy
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.sandbox.isolation import NETWORK
from skerry.evolve.config.sandbox_settings import Limits, Sandbox
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import Invalid
from skerry.evolve.problem import Problem


def selector_pool(settings: Settings, hidden: Sequence[Path]) -> LocalPool:
    """A pool whose worker starts on first use. A strategy gets none of the access that the run grants to programs."""
    sandbox = Sandbox(strict=settings.sandbox.strict, disable=settings.sandbox.disable)
    own = Settings(sandbox=sandbox, limits=Limits(seconds=settings.selector.seconds))
    # Where the model's other code has the network, a machine that cannot withhold it is no reason to stop the run.
    waived = [NETWORK] if settings.sandbox.network else []
    return LocalPool(Problem("import random\n", make_draws, filename="strategy.py"), own, hidden=hidden, waived=waived)


def make_draws(program: Any, start: Mapping[str, Any]) -> dict[str, Any]:
    """Call `select` on each population in `start`. The solution lists each one's draws, which have been checked."""
    draws: list[list[Any]] = []
    for programs, count in start["populations"]:
        by_id = {one["id"]: one for one in programs}
        draws.append([])
        for _ in range(start["draws"]):
            draws[-1].append(draw := _checked(program.select(copy.deepcopy(programs), count), by_id, count))
            by_id[draw[0]]["tries"] += 1
    return {"score": 0, "solution": draws}


def _checked(result: Any, ids: Collection[int], count: int) -> tuple[int, list[int], str]:
    if type(result) not in (tuple, list) or len(result) != 3 or type(result[1]) not in (tuple, list):
        raise Invalid("select must return (parent, examples, mode), in which examples is a list")
    parent, examples, mode = result
    if len(examples) > count:
        raise Invalid(f"select returned {len(examples)} examples, and count was {count}")
    if mode not in (None, "", "refine", "diverge"):
        raise Invalid('the mode must be "refine", "diverge" or ""')
    return _id_of(parent, ids), [_id_of(example, ids) for example in examples], str(mode or "")


def _id_of(program: Any, ids: Collection[int]) -> int:
    id = program.get("id") if isinstance(program, dict) else program
    if not isinstance(id, Integral) or int(id) not in ids:
        raise Invalid(f"the parent and each example must be one of the programs given, and one was {program!r:.80}")
    return int(id)
