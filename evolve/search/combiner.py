"""Adding up the gains of a timed run: other programs' changes are merged into the best one, with no model."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

from skerry.evolve.changes import COMBINE, PRUNE
from skerry.evolve.changes.merging import merge
from skerry.evolve.search.pipeline import Pipeline
from skerry.evolve.store.lineage import Ancestry, attempts_by
from skerry.evolve.store.rejections import rejections
from skerry.evolve.store.verdicts import REPLACED
from skerry.evolve.system.waiting import showing
from skerry.evolve.types import Child, Program, Proposal

_PROGRAMS_SEARCHED = 48
_TRIES_FOR_A_GAIN = 3
_CLEAR_LEAD = 1.05  # A program that is no record is timed only roughly.
_SAMPLES_FOR_ONE, _SPARE, _SPARE_AT_THE_END = 4, 2, 6  # These bound the number of a run's combinations.

Combination = tuple[str, Sequence[Program]]  # a source, and the programs that gave their changes to the best


class Combiner:
    """Makes combinations, which are attempts but not samples. All that it must remember is in the store."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._state, self._store = pipeline, pipeline.state, pipeline.state.store
        self._filename = self._store.record.problem.filename
        self._busy = asyncio.Lock()
        self._has_lost_a_change = lru_cache(256)(self._lacks_part_of)
        self._exhausted: tuple[int, list[int]] | None = None

    async def combine(self, spare: int = _SPARE) -> None:
        """Merge, check and time, until no gain is left out of the best program or the run's allowance is used."""
        if self._busy.locked():  # The call that is under way looks again before it ends.
            return
        async with self._busy:
            while self._state.progress.stopped != "error" and self._has_room(spare) and await self._try_one():
                pass

    async def conclude(self) -> None:
        """Combine what the last samples brought. The trials may have changed the stored scores."""
        self._state.rebuild(by_id=True)
        await self.combine(_SPARE_AT_THE_END)
        self._pipeline.raise_failure()

    def _has_room(self, spare: int) -> bool:
        made = [id for id in attempts_by(self._store, COMBINE) if id not in self._state.rejections.withdrawn]
        return len(made) < spare + self._state.progress.samples // _SAMPLES_FOR_ONE

    async def _try_one(self) -> bool:
        best, seed = self._state.best, self._state.seed_program
        if not best or not seed or best.fitness <= seed.fitness:
            return False
        ancestry, tries = Ancestry(self._store, merging=COMBINE), self._tries()
        gains = [gain for gain in self._gains(best, seed, ancestry) if tries[gain.id] < _TRIES_FOR_A_GAIN]
        if self._exhausted == (situation := (best.id, [gain.id for gain in gains])):
            return False
        together = self._all_at_once(best, seed, [gain for gain in gains if not tries[gain.id]], ancestry)
        for source, donors in chain(together, *(self._in_a_pair(best, seed, gain, ancestry) for gain in gains)):
            if source != best.source and not await self._pipeline.is_known(source):
                await self._settle(source, (best, *donors))
                return True
        self._exhausted = situation
        return False

    def _tries(self) -> Counter[int]:
        """How often each gain was merged. One that the user rejected in a combination is not offered again."""
        named, tries = {entry["id"] for entry in rejections(self._store)}, Counter[int]()
        for id in attempts_by(self._store, COMBINE):
            weight = _TRIES_FOR_A_GAIN if id in named else id not in self._state.rejections.withdrawn
            tries.update(dict.fromkeys(self._store.parents(id)[1:], weight))
        return tries

    def _gains(self, best: Program, seed: Program, ancestry: Ancestry) -> Iterator[Program]:
        """The programs that brought a gain of their own, the fastest first. What was pruned away stays away."""
        pruned = ancestry.of(best.id).intersection(attempts_by(self._store, PRUNE))
        settled = {best.id}.union(*map(ancestry.of, pruned))
        for program in self._store.best(_PROGRAMS_SEARCHED):
            has_failed_a_trial = program.fitness <= seed.fitness and self._store.entries(REPLACED, program.id)
            if program.id in settled or has_failed_a_trial or not _is_faster(program, seed):
                continue
            if not seed.fitness <= program.fitness <= best.fitness:
                continue
            parent = self._store.program(program.parent or 0) or seed
            if _is_faster(program, parent) or self._has_lost_a_change(program.source, parent.source, seed.source):
                yield program

    def _lacks_part_of(self, source: str, parent: str, seed: str) -> bool:
        """A model may write the whole file again with its own gain alone, and then be slower than its parent."""
        return merge(seed, source, parent, self._filename) != source

    def _all_at_once(
        self, best: Program, seed: Program, gains: Sequence[Program], ancestry: Ancestry
    ) -> Iterator[Combination]:
        """Most gains are independent, and then one timing does for all of them."""
        source, donors = best.source, list[Program]()
        for gain in gains:
            merged = merge(self._base(best, gain, seed, ancestry).source, source, gain.source, self._filename)
            if merged != source:
                source, donors = merged, [*donors, gain]
        yield source, donors

    def _in_a_pair(self, best: Program, seed: Program, gain: Program, ancestry: Ancestry) -> Iterator[Combination]:
        """The best program may owe its lead to another function, so the gain's side of a conflict is tried too."""
        base = self._base(best, gain, seed, ancestry)
        yield merge(base.source, best.source, gain.source, self._filename), [gain]
        if gain.id not in ancestry.of(best.id) and not self._is_outdone(gain, best, base, ancestry):
            yield merge(base.source, gain.source, best.source, self._filename), [gain]

    def _is_outdone(self, gain: Program, best: Program, base: Program, ancestry: Ancestry) -> bool:
        """Whether a program in the best one's line changed the very same definitions, and was faster."""
        rivals = (one for one in map(self._store.program, ancestry.of(best.id)) if one and one.fitness >= gain.fitness)
        return any(merge(base.source, gain.source, one.source, self._filename) == gain.source for one in rivals)

    def _base(self, best: Program, gain: Program, seed: Program, ancestry: Ancestry) -> Program:
        """Their latest common ancestor, or the seed if either has undone some of that ancestor's changes."""
        shared = (ancestry.of(best.id) & ancestry.of(gain.id)) - {best.id, gain.id}
        base = self._store.program(max(shared, default=seed.id)) or seed
        is_undone = any(self._has_lost_a_change(one.source, base.source, seed.source) for one in (best, gain))
        return seed if is_undone else base

    async def _settle(self, source: str, parents: tuple[Program, ...]) -> None:
        proposal = Proposal(COMBINE, parents[0].island or 0, parents, sampled=False, number=self._state.next_proposal())
        (attempt,) = await self._pipeline.receive(proposal, [Child(source)])
        ids = " + ".join(str(parent.id) for parent in parents)
        with showing(self._state.observer.wait, COMBINE, lambda: f"timing the combination of attempts {ids}"):
            await self._pipeline.evaluate_and_store(attempt, admit=True)


def _is_faster(program: Program, other: Program) -> bool:
    """A gain that is too small to count against the seed may count once the larger costs are gone."""
    low, _ = program.metrics.get("speedup_interval", (0, 0))
    ratio, bar = program.metrics.get("speedup", 1), other.metrics.get("speedup", 1)
    return bool(low > bar or ratio > bar * _CLEAR_LEAD)
