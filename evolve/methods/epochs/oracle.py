"""The problem's evaluator as a costly oracle: each call is stored and counted, and none is made twice."""

import hashlib
from dataclasses import asdict

from skerry.evolve.protocols import Evaluator
from skerry.evolve.store.epochs import ORACLE
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.rejections import is_withdrawn
from skerry.evolve.store.summaries import source_of
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Evaluation, Outcome, Owner, Program


class Oracle:
    """An evaluator that remembers its verdicts. Those from before the epoch `since` may be of another problem."""

    def __init__(self, evaluator: Evaluator, store: Store, since: int) -> None:
        self._evaluator, self._store = evaluator, store
        self._verdicts = _verdicts(store, since)

    async def evaluate(self, source: str, *, start: str | None = None, record: float | None = None) -> Evaluation:
        if not (result := self.verdict(source)):
            self.note(source, result := await self._evaluator.evaluate(source, start=start))
        return result

    def verdict(self, source: str) -> Evaluation | None:
        """What it has said of a program, if it has been asked."""
        return self._verdicts.get(_key(source))

    def note(self, source: str, result: Evaluation) -> None:
        """Count a call. Its result is kept unless the evaluator or the machine failed."""
        entry = {"epoch": self._store.record.epoch.number, "program": _key(source), "result": asdict(result)}
        self._store.add_entry(ORACLE, entry)
        if result.owner is Owner.CANDIDATE:
            self._verdicts[_key(source)] = result


def best_to_export(run: Reader, count: int) -> list[Program]:
    """The best programs. While a scorer gives the standing scores, these are the best that the oracle has judged."""
    epoch = run.record.epoch
    if "judged" not in epoch.state or epoch.final:
        return run.best(count)
    verdicts, programs = _verdicts(run, epoch.state["since"]), []
    for id, fitness in epoch.state["judged"]:
        result = verdicts.get(_key(source := source_of(run, id) or ""))
        if result and result.score is not None and not is_withdrawn(run, id):
            programs.append(Program(id, source, result.score, fitness, result.signature, metrics=result.metrics))
    return sorted(programs, key=lambda program: (-program.fitness, program.id))[:count]


def _verdicts(run: Reader, since: int) -> dict[str, Evaluation]:
    return {
        entry["program"]: Evaluation(**fields | {"outcome": Outcome(fields["outcome"])})
        for entry in run.entries(ORACLE)
        if entry["epoch"] >= since and (fields := entry["result"]).pop("owner") == Owner.CANDIDATE
    }


def _key(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()
