"""Sampling from any OpenAI-compatible chat server."""

import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from skerry.evolve.config.model_settings import Api, Sampling
from skerry.evolve.errors import InputError
from skerry.evolve.models.answers import completion_of
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.http.endpoint import Endpoint
from skerry.evolve.models.http.failures import PROMPT_REFUSAL, Failure, Refused, Unanswerable
from skerry.evolve.models.http.stream import MAX_REPLY_CHARACTERS, AnswerReader, Choice
from skerry.evolve.models.prices import Price, Rates, price_of
from skerry.evolve.models.providers.billing import prompt_was_cut, usage_of
from skerry.evolve.models.providers.dialect import Dialect, reply_limit
from skerry.evolve.system.files import storable
from skerry.evolve.types import Completion, Prompt, Proposal, Usage

_CAPPED_REPLY_TOKENS = 4096  # A cost cap can hold only if a reply's length is bounded.
_TEMPLATE_TOKENS = 16  # A chat template adds these to each message.
_AT_LIMIT = re.compile("length|max_tokens|context_window", re.I)
_CUT_OFF = re.compile("abort|cancel|error|filter|insufficient|prohibited|recitation|refusal|safety|sensitive", re.I)


class ChatPolicy:
    """A model behind the chat route, whose every request is counted against the cost cap."""

    def __init__(
        self,
        endpoint: Endpoint,
        model: str,
        api: Api,
        sampling: Sampling,
        costs: CostTracker,
        say: Callable[[str], None],
    ) -> None:
        price = price_of(model, endpoint.url, api)
        if costs.cap is not None and price is None:
            raise InputError(
                f"stop.cost needs the prices of {model}: set api.input_price and api.output_price, "
                "or those keys in its [[models]] table."
            )
        self._price = price or Price(Rates.of(api.input_price or 0, api.output_price or 0))
        self._endpoint, self._costs, self._say = endpoint, costs, say
        self._dialect = Dialect(model, sampling, api.body, None if costs.cap is None else _CAPPED_REPLY_TOKENS)
        self._longest_reply = 0  # Some providers bill reasoning beyond the limit on a reply.
        self._warned = self._gives_finish_reasons = False

    def fits(self, prompt: Prompt) -> bool:
        """Estimate whether a prompt leaves room for a reply in the context window."""
        return self._dialect.fits(prompt)

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        """Ask for up to `count` replies. If the provider refuses the prompt, they are empty and name the cause."""
        while True:
            request = self._dialect.request(proposal.prompt, count)
            try:
                return (await self._ask(proposal, request, count))[:count]
            except Unanswerable as error:
                return [_refusal(str(error))] * count
            except Refused as refusal:
                malformed = refusal.status in (400, 413, 422)
                about_prompt = refusal.status not in (401, 402, 404, 429) and PROMPT_REFUSAL.search(refusal.reason)
                if malformed and not about_prompt and self._dialect.adapt(proposal.prompt, request, refusal.reason):
                    continue
                if about_prompt or (malformed and self._endpoint.successes):
                    return [_refusal(f"the provider {refusal.reason}")] * count
                raise

    async def _ask(self, proposal: Proposal, request: Mapping[str, Any], count: int) -> list[Completion]:
        texts = [message["content"] for message in request["messages"]]
        # No tokenizer makes more tokens than the text has bytes.
        most_input = sum(len(text if text.isascii() else text.encode()) + _TEMPLATE_TOKENS for text in texts)
        send = partial(self._try, proposal.model, request, json.dumps(request).encode(), most_input)
        answer, usage = await self._endpoint.retrying(send)
        self._dialect.accept(request)
        if not self._warned and prompt_was_cut(answer.usage, characters := sum(map(len, texts))):
            self._warned = True
            self._say(
                f"{proposal.model} counted only {usage.input_tokens:,} tokens in a prompt of {characters:,} "
                "characters, so its server seems to have cut the prompt. Give it a longer context window, as with "
                "OLLAMA_CONTEXT_LENGTH=32768 for Ollama, or set sampling.context_tokens to the window that it has."
            )
        # A paid answer without choices is still a sample, so a broken server cannot keep a run going for ever.
        choices = [choice for _, choice in sorted(answer.choices.items())][:count] or [Choice()]
        return [
            replace(
                self._completion(choice, proposal.prompt),
                input_tokens=(usage.input_tokens + index) // len(choices),
                output_tokens=(usage.output_tokens + index) // len(choices),
                cost=usage.cost / len(choices),
                seconds=usage.seconds / len(choices),
            )
            for index, choice in enumerate(choices)
        ]

    async def _try(
        self, model: str, request: Mapping[str, Any], data: bytes, most_input: int
    ) -> tuple[AnswerReader, Usage]:
        count, limit = request.get("n", 1), reply_limit(request)
        most_output = count * max(limit or _CAPPED_REPLY_TOKENS, self._longest_reply)
        answer = AnswerReader(count, expected=self._gives_finish_reasons)
        async with self._costs.reserving(model, self._price.worst_cost(most_input, most_output)) as bill:
            began = time.monotonic()
            try:
                await answer.read(partial(self._endpoint.connection.send, "/chat/completions", data))
            except Failure as failure:
                failure.billable |= bool(answer.characters)
                if not failure.billable:
                    bill.usage = Usage()
                raise
            usage = usage_of(answer.usage, self._price, most_input, most_output or answer.characters)
            bill.usage = usage._replace(seconds=time.monotonic() - began)
        self._longest_reply = max(self._longest_reply, usage.output_tokens // count)
        self._gives_finish_reasons |= answer.is_whole()
        return answer, bill.usage

    def _completion(self, choice: Choice, prompt: Prompt) -> Completion:
        """Make a choice into a reply, with any reasoning before it in think tags."""
        pieces = (choice.text, choice.reasoning, choice.refusal)
        text, thoughts, refusal = (self._endpoint.connection.redacted("".join(piece)) for piece in pieces)
        if refusal:
            return _refusal(f"the model refused: {refusal}")
        cut_off = _CUT_OFF.search(choice.finish_reason)
        truncated = bool(cut_off or _AT_LIMIT.search(choice.finish_reason)) or len(text) > MAX_REPLY_CHARACTERS
        if thoughts and not text.strip() and not truncated:
            if "```" not in thoughts and "<<<<<" not in thoughts:
                cause = "the reply had text only in reasoning_content, so check the server's reasoning parser"
                return Completion(storable(f"<think>{thoughts}</think>"), provider_fault=cause)
            text, thoughts = thoughts, ""  # The server's parser took the whole reply for reasoning.
        text = text[:MAX_REPLY_CHARACTERS]
        if thoughts and not prompt.prefill:
            text = f"<think>{thoughts[:MAX_REPLY_CHARACTERS]}</think>\n{text}"
        completion = completion_of(prompt, text, truncated=truncated)
        if cut_off and completion.truncated:
            cause = f"the provider cut the reply off with the finish reason {choice.finish_reason[:100]!r}"
            return replace(completion, provider_fault=cause)
        return completion


def _refusal(cause: str) -> Completion:
    return Completion(provider_fault=storable(cause[:500]))
