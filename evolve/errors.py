"""Errors whose message is written for the user."""

import difflib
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

    def __init__(self) -> None:
        super().__init__(
            "One more request could pass stop.cost, if its reply took all the tokens that it may. "
            "Raise stop.cost, or lower sampling.max_tokens or judge.max_tokens."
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
