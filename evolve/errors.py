"""Errors whose message is written for the user."""

import difflib
import math
from collections.abc import Iterable, Sequence


class SkerryError(Exception):
    """The base of Skerry's own errors. The work cannot go on, and the message names the cause and the fix."""

    exit_status = 1


class InputError(SkerryError):
    """The user's files, flags or settings are wrong."""

    exit_status = 2


class PromptTooLong(SkerryError):
    """The model refused a prompt for its length, and now knows to ask for shorter ones."""


class BudgetSpent(SkerryError):
    """One more request could pass the cost cap."""

    def __init__(self, spent: float, further: float, cap: float) -> None:
        super().__init__(spent, further, cap)

    def __str__(self) -> str:
        spent, further, cap = self.args
        enough = math.ceil(max(2 * cap, spent + 2 * further))
        return (
            f"The cost cap of {dollars(cap)} is reached: {dollars(spent)} is spent, and one more request could cost "
            f"{dollars(further)} if its reply took all the tokens that it may. To go on, repeat the command with a "
            f"higher cap, such as --set stop.cost={enough}. `inf` lifts it."
        )


class Stop(Exception):
    """Raise this in a callback, a model or an operator to end the run cleanly.

    Work in flight is finished and stored, the best programs are exported, and `skerry.run` returns as usual.
    It takes no argument but an optional message.
    """


class NoEdit(Exception):
    """A reply holds no usable edit. The message says why."""


class Invalid(Exception):
    """Raise this in an evaluator to reject a program. Its one argument is a message, which the model is told."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = sorted(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(names)}."


def listed(names: Sequence[str], limit: int = 8) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def dollars(amount: float) -> str:
    """An amount of money, for a message. One under a cent keeps two digits."""
    if 0 < amount < 0.01:
        return f"${amount:.{1 - math.floor(math.log10(amount))}f}"
    return f"${amount:,.2f}".removesuffix(".00")
