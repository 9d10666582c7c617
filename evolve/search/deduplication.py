"""Telling a new program from one that the run has had."""

from functools import partial

from skerry.evolve.changes import PRUNE
from skerry.evolve.search.near_duplicates import NearDuplicates
from skerry.evolve.types import COPY_OF, Attempt, Completion, Evaluation, Outcome, Parsed, Proposal


class Deduplicator:
    """Numbers the children and remembers every fingerprint, so that only new programs reach the sandbox."""

    def __init__(self, last_id: int, known: dict[str, int], near: NearDuplicates | None) -> None:
        self._last_id, self._known, self._near = last_id, known, near

    def is_known(self, parsed: Parsed) -> bool:
        """Whether an earlier attempt had this source, comments and layout aside."""
        return parsed.fingerprint in self._known

    def first_with(self, fingerprint: str) -> int | None:
        """The id of the attempt that has this fingerprint, if one has."""
        return self._known.get(fingerprint)

    def attempt_of(self, proposal: Proposal, completion: Completion, parsed: Parsed) -> Attempt:
        """The child as the run's next attempt. It has an evaluation already unless it needs the sandbox."""
        self._last_id += 1
        source, fingerprint, rejection = parsed
        attempt = partial(Attempt, self._last_id, proposal, completion, source)
        if source is None or fingerprint is None:
            return attempt(None, rejection)
        # A pruned program may differ from an earlier one in nothing but layout, which counts in a patch.
        if (original := self._known.get(fingerprint)) is not None and proposal.operator != PRUNE:
            return attempt(None, _duplicate("the same", original), original)
        # An operator without a model makes small changes on purpose, and a small change may mend a first program.
        near = self._near if proposal.model and proposal.parents else None
        if near and (original := near.find(self._last_id, source, proposal)) is not None:
            return attempt(None, _duplicate("nearly the same", original), original)
        self._known.setdefault(fingerprint, self._last_id)
        return attempt(fingerprint, None)

    def forget(self, attempt: Attempt) -> None:
        """Let this attempt's program be scored if it comes again."""
        if attempt.fingerprint:
            self._known.pop(attempt.fingerprint, None)
        if self._near:
            self._near.forget(attempt.id, attempt.proposal.island)


def _duplicate(likeness: str, original: int) -> Evaluation:
    return Evaluation(Outcome.DUPLICATE, feedback=f"{likeness} {COPY_OF}{original}")
