"""Sampling from a hosted model, whichever API its server speaks."""

import asyncio
import difflib
import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from skerry.evolve.config.model_settings import Sampling
from skerry.evolve.errors import SkerryError
from skerry.evolve.models.answers import completion_of
from skerry.evolve.models.billing import Billing, prompt_was_cut
from skerry.evolve.models.capabilities import Request, ServerCapabilities
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.http.endpoint import Endpoint
from skerry.evolve.models.http.failures import (
    ACCOUNT_FAULT,
    PROMPT_REFUSAL,
    REQUEST_TOO_LARGE,
    Failure,
    Refused,
    Unanswerable,
)
from skerry.evolve.models.http.stream import MAX_REPLY_CHARACTERS, Answer, AnswerReader, Choice
from skerry.evolve.models.providers import BY_PREFIX
from skerry.evolve.models.routes import Route
from skerry.evolve.system.files import storable
from skerry.evolve.types import Completion, Prompt, Proposal
from skerry.evolve.usage import Usage

_TEMPLATE_TOKENS = 64  # A chat template adds these to a prompt.
_AT_LIMIT = re.compile("length|max_tokens|context_window", re.I)
_CUT_OFF = re.compile(
    "abort|cancel|error|filter|incomplete|insufficient|prohibited|recitation|refusal|safety|sensitive", re.I
)
_NEEDS_RESPONSES = re.compile(r"only (supported|available) (in|on|with|via|through) (the )?(/?v1/)?responses", re.I)
_NO_SUCH_MODEL = re.compile(r"model_not_found|not a valid model|(invalid|unknown) model|model not exist", re.I)


class HostedPolicy:
    """A model on a server, whose every request is counted against the cost cap."""

    def __init__(
        self, endpoint: Endpoint, route: Route, sampling: Sampling, costs: CostTracker, say: Callable[[str], None]
    ) -> None:
        self.name = route.name
        self._endpoint, self._model, self._costs, self._say = endpoint, route.model, costs, say
        self._billing = Billing(route, costs)
        self._speaking = partial(ServerCapabilities, model=route.model, sampling=sampling, body=route.api.body, say=say)
        self._server = self._speaking(BY_PREFIX[route.prefix])
        self._longest_reply = 0  # Some providers bill reasoning beyond the limit on a reply.
        self._warned = self._gives_finish_reasons = False
        self._first_request = asyncio.Lock() if route.may_bill_more and costs.cap is not None else None
        key = f"It gets the key in {route.api.key_env}." if route.key() else "It gets no key."
        self.terms = f"{key} {self._billing.describe()}"
        self._keep_to_cap()

    def fits(self, prompt: Prompt) -> bool:
        """Estimate whether a prompt leaves room for a reply in the context window."""
        return self._server.fits(prompt)

    async def sample(self, proposal: Proposal, count: int) -> list[Completion]:
        """Ask for up to `count` replies. If the provider refuses the prompt, they are empty and name the cause."""
        if self._first_request:
            async with self._first_request:
                if self._first_request:  # Its bill sets what the others reserve.
                    replies, self._first_request = await self._sample(proposal, count), None
                    return replies
        return await self._sample(proposal, count)

    async def _sample(self, proposal: Proposal, count: int) -> list[Completion]:
        prompt, less_room, forced_by = proposal.prompt, None, ""
        while True:
            self._keep_to_cap()
            server = self._server
            request = server.request(prompt, count, less_room)
            try:
                replies = await self._ask(proposal, server, request)
            except Unanswerable as error:
                return [_refusal(str(error))] * count
            except Refused as refusal:
                if _is_malformed(refusal) and (lower := server.less_room(prompt, request, refusal.reason)):
                    less_room, forced_by = lower, refusal.reason
                elif not self._adapt(server, request, refusal):
                    return [await self._refused(refusal)] * count
            else:
                if less_room:  # Only now is it known that the prompt was not at fault.
                    server.lower_limit(less_room, forced_by)
                return replies[:count]

    def _keep_to_cap(self) -> None:
        """A server that seemed free may show that it is not, so this is asked before each request."""
        self._billing.check()
        if self._billing.is_paid:
            self._costs.announce(self._say)
            if self._costs.cap is not None:
                self._server.bound_replies()

    def _adapt(self, server: ServerCapabilities, sent: Request, refusal: Refused) -> bool:
        responses = BY_PREFIX["openai"]
        if _NEEDS_RESPONSES.search(refusal.reason) and server.provider is not responses:
            if self._server is server:
                self._server = self._speaking(responses)
                self._say(f"{self._model} is served only by the Responses API, so it is asked there.")
            return True
        return _is_malformed(refusal) and server.adapt(sent, refusal.reason)

    async def _refused(self, refusal: Refused) -> Completion:
        """A refusal of this one prompt is a reply without text. Any other stops the run."""
        if refusal.status == 404 or _NO_SUCH_MODEL.search(refusal.reason):
            raise SkerryError(f"{refusal} {await self._other_models()}".strip()) from None
        if _is_about_prompt(refusal) or (_is_malformed(refusal) and self._endpoint.successes):
            return _refusal(f"the provider {refusal.reason}")
        raise refusal

    async def _other_models(self) -> str:
        with suppress(SkerryError):
            names = [name.removeprefix("models/") for name in await self._endpoint.model_names(retry="none")]
            if nearest := difflib.get_close_matches(self._model, set(names) - {self._model}, n=5, cutoff=0):
                return f"The nearest models that the server lists: {', '.join(nearest)}."
        return ""

    async def _ask(self, proposal: Proposal, server: ServerCapabilities, request: Request) -> list[Completion]:
        send = partial(self._try, proposal, server, request, json.dumps(request.body).encode())
        answer, usage = await self._endpoint.retrying(send)
        server.accept(request)
        characters = proposal.prompt.characters
        if not self._warned and prompt_was_cut(server.provider.billed(answer.usage), characters):
            self._warned = True
            self._say(
                f"{proposal.model} counted only {usage.input_tokens:,} tokens in a prompt of {characters:,} "
                "characters, so its server seems to have cut the prompt. Give it a longer context window, as with "
                "OLLAMA_CONTEXT_LENGTH=32768 for Ollama, or set sampling.context_tokens to the window that it has."
            )
        # A paid answer without choices is still a sample, so a broken server cannot keep a run going for ever.
        choices = [choice for _, choice in sorted(answer.choices.items())][: request.body.get("n", 1)] or [Choice()]
        if request.limit and any(_AT_LIMIT.search(choice.finish_reason) for choice in choices):
            server.limit.raise_above(request.limit)
        return [
            replace(
                self._completion(choice, proposal.prompt),
                input_tokens=(usage.input_tokens + index) // len(choices),
                output_tokens=(usage.output_tokens + index) // len(choices),
                cost=usage.cost / len(choices),
                seconds=usage.seconds / len(choices),
                is_paid=self._billing.is_paid,
            )
            for index, choice in enumerate(choices)
        ]

    async def _try(
        self, proposal: Proposal, server: ServerCapabilities, request: Request, data: bytes
    ) -> tuple[Answer, Usage]:
        count, provider, prompt = request.body.get("n", 1), server.provider, proposal.prompt
        # No tokenizer makes more tokens than the text has bytes.
        most_input = len(f"{prompt.system}{prompt.user}{prompt.prefill}".encode(errors="replace")) + _TEMPLATE_TOKENS

        def most_output() -> int:
            return int(count * max(request.limit or server.limit.tokens, self._longest_reply))

        def worst_cost() -> float:
            return self._billing.worst_cost(most_input, most_output())

        reader = AnswerReader(provider.read, count, expected=self._gives_finish_reasons)
        answer = reader.answer
        async with self._costs.reserving(proposal.model, worst_cost if self._billing.is_paid else None) as bill:
            began = time.monotonic()
            try:
                await reader.read(partial(self._endpoint.connection.send, provider.path, data))
            except Failure as failure:
                failure.billable |= bool(answer.characters)
                if not failure.billable:
                    bill.usage = Usage()
                raise
            usage = self._billing.usage(provider.billed(answer.usage), answer, most_input, most_output())
            bill.usage = usage._replace(seconds=time.monotonic() - began)
            self._longest_reply = max(self._longest_reply, usage.output_tokens // count)
        self._gives_finish_reasons |= answer.is_whole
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


def _is_about_prompt(refusal: Refused) -> bool:
    return refusal.status not in (401, 402, 404, 429) and bool(PROMPT_REFUSAL.search(refusal.reason))


def _is_malformed(refusal: Refused) -> bool:
    """Whether a request of another shape or size might be answered."""
    if _is_about_prompt(refusal) or ACCOUNT_FAULT.search(refusal.reason) or _NO_SUCH_MODEL.search(refusal.reason):
        return False
    return refusal.status in (400, 413, 422) or bool(REQUEST_TOO_LARGE.search(refusal.reason))


def _refusal(cause: str) -> Completion:
    return Completion(provider_fault=storable(cause[:500]))
