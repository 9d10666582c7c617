"""`skerry.run`: wires the parts into a search, and exports what it found."""

from contextlib import AsyncExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from skerry.catalog import find_problem
from skerry.display import Display
from skerry.evaluators.base import Pool
from skerry.evaluators.noise import Repeated
from skerry.evaluators.pool import LocalPool, usable_cores
from skerry.evolve.advisors import make_advisors
from skerry.evolve.advisors.base import Advisor
from skerry.evolve.config.loading import given_in, merge, read_config, validate
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.operators.completion.prefills import REMEMBERED
from skerry.evolve.problem import Problem
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Evaluator
from skerry.evolve.search.loop import Plan, Search
from skerry.evolve.search.progress import Observer
from skerry.evolve.search.proposer import Proposer
from skerry.evolve.search.state import State
from skerry.evolve.store.writer import Store, writing
from skerry.evolve.system.interrupts import run_to_end
from skerry.exporting import DEFAULT_FOLDER, DEFAULT_TOP, export_programs, final_checks
from skerry.islands.archipelago import Archipelago
from skerry.results import Run
from skerry.resume import begin, stored_settings
from skerry.rl.assembly import Context, open_models

_MAX_DEFAULT_WORKERS = 16


def run(
    problem: Problem | str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    config: str | PathLike[str] | None = None,
    rescore: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Search for better programs, or resume the search stored in `out`.

    Any setting is a keyword, such as `samples=500`, `rl=False` or `islands={"count": 8}`. Keywords win
    over the `config` file, and that wins over the problem's own settings. Raises SkerryError.
    """
    problem = find_problem(problem)
    folder = Path(out).expanduser() if out else Path("runs", problem.name)
    given = merge(read_config(Path(config)) if config else {}, given_in(Path.cwd(), settings))
    given = merge(stored_settings(folder, merge(problem.settings, given)), given)
    chosen = validate(merge(problem.defaults(given), given))
    with Observer() if quiet else Display() as observer:
        run_to_end(_run(problem, chosen, folder, observer, rescore=rescore))
    return Run.open(folder)


@dataclass(frozen=True)
class _Parts:
    """Those that need no model. They are made first, so that a mistake in them costs no loading."""

    prompts: Prompts
    population: Archipelago
    advisors: list[Advisor]


async def _run(problem: Problem, settings: Settings, folder: Path, observer: Observer, *, rescore: bool) -> None:
    prompts, population = (Prompts(problem, settings.prompt.templates), Archipelago(settings, problem.objectives))
    parts = _Parts(prompts, population, make_advisors(settings.advice, problem))
    async with AsyncExitStack() as stack:
        pool = await stack.enter_async_context(_pool(problem, settings, folder))
        store = stack.enter_context(writing(folder, problem.goal))
        _announce(problem, pool, observer)
        evaluator = Repeated(pool, settings.noise, problem.goal)
        await begin(store, problem, settings, pool, evaluator, rescore=rescore)
        recorded = store.meta("settings") if store.samples() and not rescore else None
        store.set_meta(
            settings=recorded or settings.model_dump(mode="json"), protections=pool.protections, stopped=None
        )
        reason = "samples"
        if sum(store.outcomes().values()) < max(settings.samples, store.samples()):
            reason = await _search(settings, parts, store, evaluator, pool.size, observer)
        store.set_meta(protections=pool.protections, stopped=reason)
        await final_checks(store, pool, observer)
        await export_programs(store, store.best(DEFAULT_TOP), folder / DEFAULT_FOLDER, pool)


async def _search(
    settings: Settings, parts: _Parts, store: Store, evaluator: Evaluator, workers: int, observer: Observer
) -> str:
    costs, population, seed = (
        CostTracker(store.usage(), store.set_usage, settings.stop.cost),
        parts.population,
        store.program(0),
    )
    assert seed
    async with AsyncExitStack() as stack:
        ensemble = await open_models(Context(settings, store, costs, observer, stack))
        store.set_meta(settings=settings.model_dump(mode="json") | {"model": ensemble.models[0].name})
        prefills = store.latest_prefills(REMEMBERED)
        proposer = Proposer(settings, parts.prompts, population, ensemble.models, seed, parts.advisors, prefills)
        listeners = [population.tree.credit] * population.uses_tree + [proposer.bandits.credit] * bool(settings.adapt)
        plan = Plan(settings.concurrency or ensemble.concurrency, workers, settings.stop)
        state = State(store, settings, population, listeners, costs.usage, observer)
        state.replay(ensemble.learner, by_id=plan.concurrency == 1)
        return await Search(plan, state, proposer, ensemble.models, evaluator, ensemble.learner, parts.advisors).run()


def _pool(problem: Problem, settings: Settings, folder: Path) -> Pool:
    if settings.ray.address:
        if not find_spec("ray"):
            raise InputError("ray.address needs Ray. In Skerry's folder run `pip install '.[ray]'`.")
        from skerry.evaluators.ray.pool import RayPool

        return RayPool(problem, settings)
    return LocalPool(
        problem, settings, size=settings.workers or min(usable_cores(), _MAX_DEFAULT_WORKERS), hidden=[folder]
    )


def _announce(problem: Problem, pool: Pool, observer: Observer) -> None:
    active = [name for name, present in pool.protections.items() if present]
    missing = [name for name, present in pool.protections.items() if not present]
    gap = f" Missing: {', '.join(missing)} (sandbox.strict makes that fatal)." if missing else ""
    observer.say(f"Sandbox: {', '.join(active)}.{gap}")
    for notice in problem.notices:
        observer.say(notice)
