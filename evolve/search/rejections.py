"""Withdrawing an attempt that the user distrusts, with the descendants that keep its change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skerry.evolve.changes import PRUNE
from skerry.evolve.search.changes import Change
from skerry.evolve.store import rejections as stored
from skerry.evolve.store.epochs import result_of
from skerry.evolve.store.rejections import Descent
from skerry.evolve.store.summaries import source_of
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Attempt, Evaluation, Outcome, Owner, Program

_DUPLICATE = Evaluation(Outcome.DUPLICATE, owner=Owner.USER)


@dataclass
class _Rejection:
    id: int
    why: str
    change: Change
    twins: set[int]
    family: set[int]  # its twins, the attempts that copied it, and all their descendants, whatever those keep

    def trace(self, descent: Descent) -> None:
        if not self.family.isdisjoint(descent.origins):
            self.family.add(descent.id)

    def verdict_on(self, descent: Descent) -> Evaluation:
        if descent.is_duplicate:
            return _DUPLICATE
        cause = "The user rejected it"
        if descent.id != self.id:
            cause = f"It keeps the change of attempt {self.id}, which the user rejected"
        return Evaluation(Outcome.REJECTED, feedback=cause + (f": {self.why}" if self.why else "."), owner=Owner.USER)


class Rejections:
    """A run's rejections. They hold for the stored attempts, and for each that arrives later."""

    def __init__(self, store: Store) -> None:
        self._store, self.withdrawn = store, stored.withdrawn_ids(store)
        stored.keep_rejected(store)
        self._rejections = [self._rejection(entry["id"], entry["why"]) for entry in stored.rejections(store)]
        if self._rejections:
            for descent in stored.descents(store, 1):
                for rejection in self._rejections:
                    rejection.trace(descent)

    @property
    def count(self) -> int:
        """How many attempts the user has named."""
        return len(self._rejections)

    def reject(self, id: int, why: str) -> None:
        """Withdraw an attempt and its descendants so far, all in one transaction."""
        stored.check_rejectable(self._store, id)
        rejection, withdrawn = self._rejection(id, why), set(self.withdrawn)
        with self._store.transaction():
            stored.add_rejection(self._store, id, why)
            for descent in stored.descents(self._store, min(rejection.twins)):
                self._judge(descent, rejection, withdrawn)
        self._rejections.append(rejection)
        self.withdrawn = withdrawn

    def screen(self, attempts: Sequence[Attempt]) -> None:
        """Withdraw those of the attempts just stored that keep a rejected change."""
        if self._rejections:
            for descent in stored.descents(self._store, attempts[0].id):
                for rejection in self._rejections:
                    self._judge(descent, rejection, self.withdrawn)

    def applied_to(self, attempt: Attempt) -> Attempt:
        """The attempt as it stands now, since it may have been withdrawn while it was under way."""
        if attempt.id not in self.withdrawn:
            return attempt
        return replace(attempt, evaluation=result_of(self._store, attempt.id))

    def has_withdrawn_parent(self, parents: Sequence[Program]) -> bool:
        """Whether any of these parents is withdrawn."""
        return any(parent.id in self.withdrawn for parent in parents)

    def is_quoted_in(self, text: str) -> bool:
        """Whether a text holds the code of a rejected change."""
        return any(rejection.change.is_quoted_in(text) for rejection in self._rejections)

    def _rejection(self, id: int, why: str) -> _Rejection:
        store, twins = self._store, stored.twins(self._store, id)
        source, origins = source_of(store, id) or "", store.parents(id)
        if store.attempt(id).operator == PRUNE:  # It stands for the program that it was cut from.
            twins, origins = twins | stored.twins(store, origins[0]), store.parents(origins[0])
        parents = [_nearest(stored.texts_of(store, parent), source) for parent in origins]
        change = Change(source, parents, store.record.problem.filename)
        return _Rejection(id, why, change, twins, twins | stored.withdrawn_with(store, id))

    def _judge(self, descent: Descent, rejection: _Rejection, withdrawn: set[int]) -> None:
        rejection.trace(descent)
        if descent.id in withdrawn:
            return
        if descent.id in rejection.twins or descent.duplicate_of in withdrawn or self._keeps(descent, rejection):
            stored.withdraw(self._store, descent.id, rejection.id, rejection.verdict_on(descent))
            withdrawn.add(descent.id)
            rejection.family.add(descent.id)

    def _keeps(self, descent: Descent, rejection: _Rejection) -> bool:
        store, change = self._store, rejection.change
        if (source := source_of(store, descent.id)) is None:
            return False
        if descent.id in rejection.family:
            return change.is_kept_in(source)
        # A prompt shows more programs than the parents, and a reply that copies from one descends from it too.
        return (
            change.is_whole_in(source)
            and not any(change.is_whole_in(source_of(store, origin) or "") for origin in descent.origins)
            and change.is_quoted_in(stored.prompt_of(store, descent.id), exactly=True)
        )


def _nearest(texts: Sequence[str], source: str) -> str:
    """Of the texts that a parent has had, the one from which this child was most likely made."""
    lines = set(source.splitlines())
    return min(texts, key=lambda text: len(lines.symmetric_difference(text.splitlines())))
