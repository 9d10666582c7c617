"""Sampling from any OpenAI-compatible chat server."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from skerry.evolve.config.model_settings import Api, Sampling
from skerry.evolve.errors import InputError
from skerry.evolve.models.answers import completion_of
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.dialect import Dialect
from skerry.evolve.models.endpoint import Endpoint, Refused
from skerry.evolve.types import Completion, Prompt, Proposal, Usage

_CAPPED_REPLY_TOKENS = 4096  # a cost cap can hold only if a reply's length is bounded
_TEMPLATE_TOKENS = 16  # for each message


class ChatPolicy:
    """A model behind the chat route, whose every request is counted against the cost cap."""

    def __init__(self, endpoint: Endpoint, model: str, api: Api, sampling: Sampling, costs: CostTracker) -> None:
        if costs.cap is not None and (api.input_price is None or api.output_price is None):
            raise InputError(f"stop.cost needs the prices of {model}: set its input_price and output_price.")
        self._endpoint, self._api, self._costs = endpoint, api, costs
        self._dialect = Dialect(model, sampling, api.body, _CAPPED_REPLY_TOKENS if costs.cap else None)

    def fits(self, prompt: Prompt) -> bool:
        return self._dialect.fits(prompt)

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        while True:
            request = self._dialect.request(proposal.prompt, count)
            try:
                answer, usage = await self._paid(proposal.model, request)
                break
            except Refused as refusal:
                malformed = refusal.status in (400, 413, 422)
                if not (malformed and self._dialect.adapt(proposal.prompt, request, refusal.reason)):
                    raise
        # An answer without choices is still a sample, so a broken server cannot keep a run going for ever.
        choices = _field(answer, "choices", list)[:count] or [{}]
        count = len(choices)
        return [
            replace(
                _reply_in(choice, proposal.prompt),
                input_tokens=(usage.input_tokens + index) // count,
                output_tokens=(usage.output_tokens + index) // count,
                cost=usage.cost / count,
                seconds=usage.seconds / count,
            )
            for index, choice in enumerate(choices)
        ]

    async def _paid(self, model: str, request: Mapping[str, Any]) -> tuple[Any, Usage]:
        # No tokenizer makes more tokens than the text has bytes.
        most_input = sum(len(message["content"].encode()) + _TEMPLATE_TOKENS for message in request["messages"])
        most_output = request.get("n", 1) * (self._dialect.reply_limit or 0)
        worst = self._cost(most_input, most_output)
        async with self._costs.reserving(model, worst) as lost:
            began = time.monotonic()
            answer = await self._endpoint.json("/chat/completions", request, on_timeout=lost)
            counted = _field(answer, "usage", dict)
            given = _field(counted, "prompt_tokens", int)
            produced = max(_field(counted, "completion_tokens", int), _field(counted, "total_tokens", int) - given)
            cost = self._cost(given, produced) if counted else worst
            usage = Usage(1, given, produced, cost, time.monotonic() - began)
            self._costs.record(model, usage)
        return answer, usage

    def _cost(self, given: int, produced: int) -> float:
        return (given * (self._api.input_price or 0) + produced * (self._api.output_price or 0)) / 1e6


def _reply_in(choice: Any, prompt: Prompt) -> Completion:
    """The reply, with any reasoning before it in think tags."""
    message = _field(choice, "message", dict)
    parts = (_field(part, "text", str) for part in _field(message, "content", list))
    text = _field(message, "content", str) or "".join(parts)
    thoughts = _field(message, "reasoning", str) or _field(message, "reasoning_content", str)
    if thoughts and not prompt.prefill:
        text = f"<think>{thoughts}</think>\n{text}"
    return completion_of(prompt, text, truncated=_field(choice, "finish_reason", str) == "length")


def _field(table: Any, name: str, kind: type) -> Any:
    """A value of the expected kind, or that kind's empty value, whatever the server sent."""
    value = table.get(name) if isinstance(table, dict) else None
    return value if isinstance(value, kind) else kind()
