"""A Python function as a model."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from skerry.evolve.config.plugins import name_of
from skerry.evolve.errors import InputError
from skerry.evolve.models.answers import completion_of
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.system.calls import call_off_loop
from skerry.evolve.types import Completion, Prompt, Proposal, Usage


class FunctionPolicy:
    """Calls `reply(messages)` once for each sample. Its tokens and its price are unknown."""

    def __init__(self, reply: Callable[..., Any], costs: CostTracker) -> None:
        self._reply, self._costs = reply, costs

    def fits(self, prompt: Prompt) -> bool:
        return True

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        began = time.monotonic()
        text = await call_off_loop(self._reply, proposal.prompt.messages)
        if not isinstance(text, str):
            raise InputError(f"The model `{name_of(self._reply)}` must return text, and returned {text!r:.80}.")
        seconds = time.monotonic() - began
        self._costs.record(proposal.model, Usage(calls=1, seconds=seconds))
        return [replace(completion_of(proposal.prompt, text), seconds=seconds)]
