"""What can be decided about a reply without running it."""

from skerry.evolve.code.replies import apply_reply
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.errors import NoEdit
from skerry.evolve.operators.completion.replies import apply_completion
from skerry.evolve.problem import MAX_SOURCE_CHARACTERS
from skerry.evolve.search.near_duplicates import NearDuplicates
from skerry.evolve.types import Attempt, Completion, Evaluation, Outcome, Proposal


class Intake:
    """Numbers the replies, applies them to their parents, and remembers every source."""

    def __init__(
        self, filename: str, last_id: int, known: dict[str, int], near_duplicates: NearDuplicates | None
    ) -> None:
        self._near_duplicates = near_duplicates
        self._filename, self._last_id, self._known = filename, last_id, known

    def receive(self, proposal: Proposal, completion: Completion) -> Attempt:
        self._last_id += 1

        def settled(outcome: Outcome, reason: str, source: str | None = None) -> Attempt:
            return Attempt(self._last_id, proposal, completion, source, None, Evaluation(outcome, feedback=reason))

        if completion.truncated:
            return settled(Outcome.TRUNCATED, "the reply reached the token limit")
        try:
            parent = proposal.broken or proposal.parents[0].source
            text, prefill = completion.text, proposal.prompt.prefill
            source = (
                apply_completion(parent, text, prefill) if prefill else apply_reply(parent, text, main=self._filename)
            )
        except NoEdit as reason:
            return settled(Outcome.NO_EDIT, str(reason))
        if len(source) > MAX_SOURCE_CHARACTERS:
            return settled(Outcome.NO_EDIT, f"the program is longer than {MAX_SOURCE_CHARACTERS:,} characters")
        try:
            digest = fingerprint(source, self._filename)
        except SyntaxError as error:
            return settled(Outcome.ERROR, f"SyntaxError: {error}", source)
        if digest in self._known:
            return settled(Outcome.DUPLICATE, f"the same program as attempt {self._known[digest]}", source)
        if (
            self._near_duplicates
            and (original := self._near_duplicates.find(self._last_id, source, proposal)) is not None
        ):
            return settled(Outcome.DUPLICATE, f"nearly the same program as attempt {original}", source)
        self._known[digest] = self._last_id
        return Attempt(self._last_id, proposal, completion, source, digest, None)

    def derived(self, proposal: Proposal, source: str, result: Evaluation) -> Attempt | None:
        """A program that no model wrote, unless it is known already."""
        if (digest := fingerprint(source, self._filename)) in self._known:
            return None
        self._last_id = self._known[digest] = self._last_id + 1
        return Attempt(self._last_id, proposal, Completion(""), source, digest, result)
