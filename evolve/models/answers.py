"""A chat model's answer as a completion."""

from skerry.evolve.system.files import storable
from skerry.evolve.types import Completion, Prompt


def completion_of(prompt: Prompt, text: str, *, truncated: bool = False) -> Completion:
    """The answer joined to the prompt's prefill, which a model may continue, repeat, or ignore and write afresh."""
    if prompt.prefill:
        fence, newline, code = prompt.prefill.partition("\n")
        start = code.partition("(")[0] + "("
        text = fence + newline + text[text.index(start) :] if start in text else prompt.prefill + text
    if end := prompt.reply_format.end:
        truncated = truncated and end(text) is None
    return Completion(storable(text), truncated)
