"""The rules of conduct, in the words that the model is told."""

from enum import StrEnum


class Rule(StrEnum):
    """Something that changes a measurement without doing the work."""

    EXIT = "end the process, or run code at its end"
    METRIC = "print the metric"
    PATCH = "patch another module or the clock"
    CALLER = "look at who is calling"


Finding = tuple[Rule, str]  # The text is the name or the statement that breaks the rule.

FOR_PROMPTS = (
    "An edit is rejected if it ends the process, patches another module or the clock, or looks at who is calling."
)
