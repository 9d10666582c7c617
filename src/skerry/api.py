"""`skerry.run` and `skerry.arun`."""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from skerry.display import Display
from skerry.engine.job import make_job
from skerry.engine.needs import check_needs
from skerry.engine.session import open_session
from skerry.evidence.summary import add_summary
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import Stop
from skerry.evolve.problem import Problem
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.schema import EXPORT
from skerry.evolve.system.calls import call_on_loop
from skerry.evolve.system.files import PathName
from skerry.evolve.system.interrupts import run_to_end
from skerry.results import Run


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

    A function that you give as a model, an operator or a callback may be async, and may raise Stop to end the run
    cleanly. Any other exception in one comes out of this call, once the work in flight is stored.

    Args:
        problem: A Problem, a problem's folder, or the name of a built-in one.
        out: The run's folder. The default is `runs/` and the problem's name.
        config: A Settings, or a TOML file of settings. It wins over the problem's own settings.
        rescore: Score the stored programs again, after a change to the problem.
        quiet: Show no progress.
        model: A Hugging Face name or folder, a server's name for a model, "none", or a function
            `reply(messages) -> str`. The default is a local model that is chosen for the device.
        operators: Functions `mutate(parents, rng) -> str`, each of which returns a child's source.
        callbacks: Functions `seen(attempt)`, which are called after each outcome. A callback may also have the method
            `on_start(run)`, which is called before the first sample, and `on_end(run)`, however the run ends.
        **settings: Any setting, such as `samples=500` or `islands={"count": 8}`. These win over `config`.

    Returns:
        The finished Run. Its best programs have been exported to `export/` in its folder.

    Raises:
        SkerryError: The problem or a setting is wrong, or the run cannot go on. What is stored can be resumed.

    Example:
        >>> skerry.run("formula", model="none", samples=256).best()[0].score  # doctest: +SKIP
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
    """Search as `run` does, but in the caller's event loop, where async functions run too.

    It takes the same `problem`, `out`, `config`, `rescore`, `quiet`, `model`, `operators`, `callbacks` and
    `settings`. Cancelling it leaves a run that can be resumed.
    """
    keywords = {**settings, "model": model}
    job = make_job(problem, out, config, keywords, rescore=rescore, operators=operators, callbacks=callbacks)
    check_needs(job)
    async with AsyncExitStack() as endings:
        with Observer() if quiet else Display() as observer:
            async with open_session(job, observer) as session:
                goes_on = await _start_callbacks(callbacks, Run.open(job.folder), endings)
                await session.finish(await session.search() if goes_on else "requested")
                add_summary(session.store, job.folder / EXPORT)
                session.policy_check.raise_interruption()
    return Run.open(job.folder)


async def _start_callbacks(callbacks: Sequence[object], results: Run, endings: AsyncExitStack) -> bool:
    """Call each `on_start`, and leave each `on_end` to `endings`. Returns whether none asked for a stop."""

    async def call(callback: object, method: str) -> bool:
        with suppress(Stop):
            if hasattr(callback, method):
                await call_on_loop(getattr(callback, method), results)
            return True
        return False

    for callback in callbacks:
        endings.push_async_callback(call, callback, "on_end")
        if not await call(callback, "on_start"):
            return False
    return True
