"""What can be decided about a child without running it."""

from functools import partial

from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.problem import MAX_SOURCE_CHARACTERS
from skerry.evolve.search.near_duplicates import NearDuplicates
from skerry.evolve.types import Attempt, Child, Evaluation, Outcome, Proposal


class Deduplicator:
    """Numbers the children and remembers every source, so that only new ones that parse reach the sandbox."""

    def __init__(self, filename: str, last_id: int, known: dict[str, int], near: NearDuplicates | None) -> None:
        self._filename, self._last_id, self._known, self._near = filename, last_id, known, near

    def is_known(self, source: str) -> bool:
        """Whether an earlier attempt had this source, comments and layout aside."""
        try:
            return fingerprint(source, self._filename) in self._known
        except SyntaxError:
            return False

    def attempt_of(self, proposal: Proposal, child: Child) -> Attempt:
        """The child as the run's next attempt. It has an evaluation already unless it needs the sandbox."""
        self._last_id += 1
        attempt, source = partial(Attempt, self._last_id, proposal, child.completion), child.source
        if source is None:
            return attempt(None, None, child.rejection)
        if len(source) > MAX_SOURCE_CHARACTERS:
            reason = f"the program is longer than {MAX_SOURCE_CHARACTERS:,} characters"
            return attempt(None, None, Evaluation(Outcome.NO_EDIT, feedback=reason))
        try:
            digest = fingerprint(source, self._filename)
        except SyntaxError as error:
            return attempt(source, None, Evaluation(Outcome.ERROR, feedback=f"SyntaxError: {error}"))
        if (original := self._known.get(digest)) is not None:
            return attempt(source, None, _duplicate("the same", original), original)
        # An operator without a model makes small changes on purpose.
        if self._near and proposal.model and (original := self._near.find(self._last_id, source, proposal)) is not None:
            return attempt(source, None, _duplicate("nearly the same", original), original)
        self._known[digest] = self._last_id
        return attempt(source, digest, None)


def _duplicate(likeness: str, original: int) -> Evaluation:
    return Evaluation(Outcome.DUPLICATE, feedback=f"{likeness} program as attempt {original}")
