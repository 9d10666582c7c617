"""Scoring a run's programs again, after its problem has changed."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from skerry.engine.pools import WatchedPool
from skerry.evaluators.hashing import text_hash
from skerry.evolve.code.reframing import reframed
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.protocols import Evaluator
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.record import ProblemRecord
from skerry.evolve.store.schema import EXPORT
from skerry.evolve.store.summaries import source_of
from skerry.evolve.store.writer import Store
from skerry.evolve.system.tasks import for_each
from skerry.evolve.types import Evaluation, Outcome

Seeds = Sequence[tuple[str, str, Evaluation]]
_NO_PLACE = Evaluation(
    Outcome.INVALID, feedback="The seed's new frozen text leaves no place for this program's changes."
)


class Rescoring:
    """Gives each program the seed's new frozen text and a new result. The old ones stand until every new one is in."""

    def __init__(
        self, store: Store, pool: WatchedPool, problem: ProblemRecord, seeds: Seeds, observer: Observer
    ) -> None:
        self._store, self._pool, self._problem, self._seeds, self._observer = store, pool, problem, seeds, observer
        self._old_seeds = list(itertools.takewhile(bool, (source_of(store, -id) or "" for id in itertools.count())))
        self._best = max((store.direction.fitness(result.score or 0) for *_, result in seeds), default=-math.inf)

    async def run(self, evaluator: Evaluator, *, goes_on: bool) -> None:
        """Score all that lacks a new result. With `goes_on`, those of an unfinished rescoring are kept."""
        store, pool = self._store, self._pool
        waiting = store.begin_rescoring(pool.record(), goes_on=goes_on)
        pool.on_news = lambda: setattr(store.record, "rescoring", pool.record())
        self._observer.say(f"Scoring {len(waiting):,} stored programs again.")

        # Without a seed, the former best goes first, as the likeliest to prove that the evaluator works.
        if not self._seeds:
            for former in store.best(1):
                if former.id in waiting:
                    waiting.remove(former.id)
                    await self._score(former.id, evaluator)
        await for_each(lambda id: self._score(id, evaluator), waiting, pool.size)
        self._finish()

    async def _score(self, id: int, evaluator: Evaluator) -> None:
        """Each program starts from what it first started from."""
        store, source = self._store, self._reframed(id)
        result = await evaluator.evaluate(source, start=store.start(id), record=self._best) if source else _NO_PLACE
        store.add_rescored(id, result)
        if result.score is not None:
            self._best = max(self._best, store.direction.fitness(result.score))

    def _finish(self) -> None:
        store = self._store
        if (export := store.folder / EXPORT).exists():
            names = (export.with_name(f"{EXPORT}-before-rescore-{number}") for number in itertools.count(1))
            moved = export.rename(next(name for name in names if not name.exists()))
            self._observer.say(f"The earlier export is now {moved}.")
        with store.transaction():
            for id in store.pending():
                if not self._reframed(id):
                    store.add_result(id, _NO_PLACE)
            store.finish_rescoring(self._problem, self._seeds, self._new_sources())
            store.record.identity = self._pool.record()

    def _new_sources(self) -> Iterator[tuple[int, str, str]]:
        for id in self._store.fingerprinted():
            if (source := self._reframed(id)) and source != source_of(self._store, id):
                yield id, source, self._fingerprint(source)

    def _reframed(self, id: int) -> str | None:
        return reframed(source_of(self._store, id) or "", self._old_seeds, [source for source, *_ in self._seeds])

    def _fingerprint(self, source: str) -> str:
        with suppress(SyntaxError):
            return fingerprint(source, self._problem.filename, verbatim="source" in self._pool.functions)
        return text_hash(source)
