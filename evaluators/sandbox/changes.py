"""Noticing, in the candidate's process, that a call changed its copy of an argument."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from skerry.evaluators.sandbox.fingerprints import Fingerprints
from skerry.evaluators.sandbox.wire import WireError

Place = int | str  # This is an argument's position, or its keyword.

USUAL_BUDGET = 2**16  # Looking at this many bytes takes well under a millisecond.
_CALL_BYTES = 1000
_IMMUTABLE = {int, float, bool, str, bytes, type(None)}


def by_place(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[Place, Any]:
    """Map each place to its argument, for those that could change."""
    given: list[tuple[Place, Any]] = [*enumerate(arguments), *keywords.items()]
    return {place: value for place, value in given if type(value) not in _IMMUTABLE}


class ChangeWatch(Fingerprints):
    """Compares arguments before and after calls. Routine looks are paid from a budget, so that calls stay fast."""

    def __init__(self) -> None:
        super().__init__()
        self.budget: float = 0

    def affords(self, request_bytes: int) -> bool:
        """Pay for a look at one call, and tell whether the budget covered it."""
        self.budget -= _CALL_BYTES + request_bytes
        return self.budget > 0

    def look(self, arguments: Mapping[Place, Any]) -> dict[Place, int]:
        """Take the fingerprint of each argument. One that can no longer cross the sandbox has none."""
        prints = {}
        for place, value in arguments.items():
            with suppress(WireError):
                prints[place] = self.of(value)
        return prints

    def changed(self, arguments: Mapping[Place, Any], before: Mapping[Place, int]) -> list[Place]:
        """List the places of the arguments that differ from an earlier look."""
        after = self.look(arguments)
        return [place for place in arguments if after.get(place) != before.get(place)]

    def contents(self, array: Any) -> Any:
        self.budget -= array.nbytes  # A shared array adds nothing to the size of a request.
        return super().contents(array)
