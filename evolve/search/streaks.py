"""Stopping a run whose requests keep yielding nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from skerry.evolve.errors import SkerryError, dollars
from skerry.evolve.types import Attempt, Outcome, Owner

_MAX_PROVIDER_STREAK = 12
_WORTH_TELLING = 3
_REMEDIES = {
    Outcome.TRUNCATED: "Raise sampling.max_tokens or the limit in api.body, or ask there for less reasoning.",
    Outcome.DUPLICATE: "Say in the description what should change, or raise sampling.temperature.",
    Outcome.REFUSED: "Reword the problem's description, or choose another --model.",
    Outcome.NO_EDIT: (
        "Read the replies in `skerry report`. A model that cannot write SEARCH/REPLACE blocks needs prompt.diff=0, "
        "or choose another --model."
    ),
}


class Streaks:
    """Each model's latest requests that its provider failed, and its latest paid replies that held no program."""

    def __init__(self, most_without_program: int) -> None:
        self._most = most_without_program
        self._failed: Counter[str] = Counter()
        self._wasted: defaultdict[str, list[Attempt]] = defaultdict(list)

    def note(self, attempts: Sequence[Attempt]) -> None:
        """Note the replies to one request. A streak that is too long raises SkerryError."""
        last, model = attempts[-1], attempts[-1].proposal.model
        has_failed = last.evaluation and last.evaluation.owner is Owner.PROVIDER
        self._failed[model] = self._failed[model] + 1 if has_failed else 0
        if self._failed[model] >= _MAX_PROVIDER_STREAK:
            raise SkerryError(
                f"The provider of {model} refused or cut off {_MAX_PROVIDER_STREAK} requests in a row. The last time: "
                f"{last.feedback}\nMend that, then resume."
            )
        if not self._most or not last.completion.is_paid or any(map(_holds_program, attempts)):
            self._wasted.pop(model, None)
            return
        self._wasted[model] += attempts
        if len(self._wasted[model]) >= self._most:
            raise SkerryError(f"{_describe(model, self._wasted[model])} Then resume. stop.no_program sets this limit.")

    def complaints(self) -> list[str]:
        """The streaks so far. With a dear model, the cap comes before they are long enough to stop the run."""
        return [_describe(model, wasted) for model, wasted in self._wasted.items() if len(wasted) >= _WORTH_TELLING]


def _holds_program(attempt: Attempt) -> bool:
    """Only a new program that parses has a fingerprint. A copy of a child at least shows that the model can edit."""
    return attempt.fingerprint is not None or (attempt.duplicate_of or 0) > 0


def _describe(model: str, wasted: Sequence[Attempt]) -> str:
    outcome, count = Counter(attempt.outcome or Outcome.NO_EDIT for attempt in wasted).most_common(1)[0]
    feedback = next(attempt.feedback for attempt in reversed(wasted) if attempt.outcome is outcome)
    cost = sum(attempt.completion.cost for attempt in wasted)
    remedy = _REMEDIES.get(outcome, _REMEDIES[Outcome.NO_EDIT])
    price = f", and cost {dollars(cost)}" if cost else ""
    return (
        f"The last {len(wasted)} paid replies of {model} held no program{price}. "
        f"{count} of them were `{outcome}`: {feedback.rstrip('.')}.\n{remedy}"
    )
