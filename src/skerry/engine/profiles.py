"""The profiles of a run: of the seed, of the best program as it changes, and of the last best."""

import time
from collections.abc import Callable, Set
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache

from skerry.evaluators.pools.base import Pool
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.repository.profiling.profile import Profile
from skerry.evaluators.repository.profiling.showing import Showing
from skerry.evaluators.requests import TakeProfile
from skerry.evolve.method import LoopView, Method, Setup
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.protocols import Choices
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.writer import Store
from skerry.evolve.system.waiting import showing
from skerry.evolve.types import Program

_MIN_GAIN = 0.05  # A smaller one leaves the profile much as it was.
_REST = 9  # The search goes on this many times as long as a profile took, before the next is taken.


@dataclass(frozen=True)
class Bench:
    """What taking a profile needs. While `alone` is held, nothing is timed."""

    pool: Pool
    store: Store
    observer: Observer
    alone: Callable[[], AbstractAsyncContextManager[object]]


class Profiles(Method):
    """Adds the benchmark, the hot code's helpers and the latest profile to the prompts of a timed repository."""

    name, is_repeatable = "profiles", True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert isinstance(setup.problem, RepositoryProblem)
        self._showing = Showing(setup.problem, setup.settings.prompt.frozen_characters)
        self._shown = lru_cache(32)(self._show)
        self._profiles: dict[int, Profile] = {}  # They are the seed's and the latest, by attempt.
        self._reference, self._due = "", 0.0

    async def begin(self, bench: Bench) -> None:
        """Profile the seed, unless a resumed run has done so."""
        self._bench, store = bench, bench.store
        if (stored := store.record.profiling) and stored["digest"] == store.record.problem.digest:
            self._profiles = {int(id): Profile.from_json(data) for id, data in stored["profiles"].items()}
        elif (seed := store.seed()) and (reason := await self._take(seed)):
            bench.observer.say(f"Prompts will show no profile. {reason.splitlines()[0].removesuffix(' Its output:')}")
        self._reference = self._showing.reference(self._profiles.get(0))

    def advise(self, context: PromptContext, choices: Choices) -> PromptContext:
        excerpt, times = (
            self._shown(context.current.source, context.current.id, self._latest) if self._profiles else ("", "")
        )
        return replace(context, reference=self._reference, excerpt=excerpt, profile=times)

    def on_rejection(self, ids: Set[int]) -> None:
        if self._profiles and self._latest in ids:
            del self._profiles[self._latest]
            self._store()

    async def consult(self, loop: LoopView) -> None:
        if self._profiles and (best := loop.best) and time.monotonic() >= self._due:
            profiled = self._bench.store.program(self._latest)
            if not profiled or best.fitness - profiled.fitness >= _MIN_GAIN * abs(profiled.fitness):
                await self._take(best)

    async def finish(self) -> None:
        """Profile the best program, for the report."""
        if not self._profiles:
            return
        best = next(iter(self._bench.store.best(1)), None)
        if best and best.id not in self._profiles:
            await self._take(best)
        self._store(after=best.id if best else 0)

    @property
    def _latest(self) -> int:
        return next(reversed(self._profiles))

    def _show(self, source: str, id: int, latest: int) -> tuple[str, str]:
        attempt = id if id in self._profiles else latest
        whose = "the current program" if attempt == id else "the best program" if attempt else "the original"
        profile = self._profiles[attempt]
        return self._showing.excerpt(source, profile), self._showing.times(source, profile, whose)

    async def _take(self, program: Program) -> str:
        """Returns the reason if there is no profile. The search can do without one."""
        bench, tool = self._bench, self._profiles[0].tool if self._profiles else ""
        async with bench.alone():
            began = time.monotonic()
            with showing(bench.observer.wait, "profile", lambda: "profiling the benchmark"):
                result = await bench.pool.run(TakeProfile(program.source, tool))
            self._due = time.monotonic() + _REST * (time.monotonic() - began)
        if not result.metrics:
            return result.feedback or "The profiler failed."
        first = {0: self._profiles[0]} if self._profiles else {}
        self._profiles = first | {program.id: Profile.from_json(result.metrics)}
        self._store()
        return ""

    def _store(self, after: int = 0) -> None:
        """Until the run ends, it is not known which program comes `after`."""
        store, last = self._bench.store, self._profiles.get(after) if after else None
        profiles = {id: asdict(profile) for id, profile in self._profiles.items()}
        store.record.profiling = {"digest": store.record.problem.digest, "profiles": profiles}
        store.record.profiles = {"before": self._profiles[0].summary(0), "after": last.summary(after) if last else None}
        self._shown.cache_clear()
