"""`skerry.run` and `skerry.arun`."""

from collections.abc import Callable, Sequence
from typing import Any

from skerry.display import Display
from skerry.evolve.config.settings import Settings
from skerry.evolve.problem import Problem
from skerry.evolve.search.progress import Observer
from skerry.evolve.system.interrupts import run_to_end
from skerry.job import make_job
from skerry.results import PathName, Run
from skerry.wiring import open_run


def run(
    problem: Problem | PathName,
    out: PathName | None = None,
    *,
    config: Settings | PathName | None = None,
    rescore: bool = False,
    quiet: bool = False,
    model: PathName | Callable[..., Any] | None = None,
    operators: Sequence[Callable[..., Any]] = (),
    callbacks: Sequence[Callable[..., Any]] = (),
    **settings: Any,
) -> Run:
    """Search for better programs, or resume the search that is stored in `out`.

    Args:
        problem: A Problem, a problem's folder, or the name of a built-in one.
        out: The run's folder. The default is `runs/` and the problem's name.
        config: A Settings, or a TOML file of settings. It wins over the problem's own settings.
        rescore: Score the stored programs again, after a change to the problem.
        quiet: Show no progress.
        model: A model's name or folder, "none", or a function `reply(messages) -> str`.
        operators: Functions `mutate(parents, rng) -> str`, each of which returns a child's source.
        callbacks: Functions `seen(attempt)`, which are called after each outcome.
        **settings: Any setting, such as `samples=500` or `islands={"count": 8}`. These win over `config`.

    Any of the functions may be async, and may raise Stop to end the run cleanly. Any other exception in one
    comes out of this call, once the work in flight is stored. Skerry's own errors are SkerryError.

    Example:
        >>> run("formula", model="none", samples=256).best()[0].score  # doctest: +SKIP
    """
    functions: dict[str, Any] = {"model": model, "operators": operators, "callbacks": callbacks}
    return run_to_end(arun(problem, out, config=config, rescore=rescore, quiet=quiet, **functions, **settings))


async def arun(
    problem: Problem | PathName,
    out: PathName | None = None,
    *,
    config: Settings | PathName | None = None,
    rescore: bool = False,
    quiet: bool = False,
    model: PathName | Callable[..., Any] | None = None,
    operators: Sequence[Callable[..., Any]] = (),
    callbacks: Sequence[Callable[..., Any]] = (),
    **settings: Any,
) -> Run:
    """Like `run`, but in the caller's event loop, where async functions run too.

    It takes the same `problem`, `out`, `config`, `rescore`, `quiet`, `model`, `operators`, `callbacks` and
    `settings`. Cancelling it leaves a run that can be resumed.
    """
    keywords = {**settings, "model": model}
    job = make_job(problem, out, config, keywords, rescore=rescore, operators=operators, callbacks=callbacks)
    with Observer() if quiet else Display() as observer:
        async with open_run(job, observer) as opened:
            await opened.finish(await opened.search())
    return Run.open(job.folder)
