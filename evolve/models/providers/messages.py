"""Anthropic's Messages API."""

from collections.abc import Mapping, Set
from types import MappingProxyType
from typing import Any

from skerry.evolve.models.http.connection import bearer
from skerry.evolve.models.http.stream import Answer, value_in
from skerry.evolve.models.providers.base import Billed, Defaults, Fields, prefill_parts, text_parts, token_count
from skerry.evolve.types import Prompt

VERSION = "2026-10-21"
_MARK = "cache_control"
# Older models cannot decide for themselves how long to think, and need a budget.
_THINKING = [{"type": "adaptive"}, {"type": "enabled", "budget_tokens": 16_000}]


class Messages:
    """It turns thinking on, and marks the stable parts of a prompt for the cache."""

    path = "/messages"
    limit_names, needs_limit = ("max_tokens",), True
    defaults: Defaults = MappingProxyType({"stream": [True], "thinking": _THINKING})
    optional = frozenset({_MARK})

    def base_url(self, url: str) -> str:
        """Anthropic's own clients take a URL without the version, and so gateways publish theirs that way."""
        return f"{url.removesuffix('/v1')}/v1"

    def headers(self, key: str) -> Mapping[str, str]:
        """Anthropic reads either header, and the other servers of this API read one or the other."""
        return bearer(key) | {"x-api-key": key or "none", "anthropic-version": VERSION}

    def own_fields(self, body: Mapping[str, Any]) -> Fields:
        fields = dict(body)
        if "reasoning_effort" in fields:
            effort = {"effort": fields.pop("reasoning_effort")}
            fields["output_config"] = effort | value_in(fields, "output_config", dict)
        return fields

    def prompt_fields(self, model: str, prompt: Prompt, count: int, refused: Set[str]) -> Fields:
        parts = text_parts(prompt, "text", {} if _MARK in refused else {_MARK: {"type": "ephemeral"}})
        fields: Fields = {"system": prompt.system} if prompt.system else {}
        return fields | {"messages": [{"role": "user", "content": [*parts, *prefill_parts(prompt, "text")]}]}

    def read(self, answer: Answer, event: Any) -> None:
        message, delta = value_in(event, "message", dict) or event, value_in(event, "delta", dict)
        # The counts at a stream's start are of the prompt. Until the last come, the reply's are unknown.
        answer.note(message)
        if value_in(event, "type", str) == "message_start":
            answer.usage.pop("output_tokens", None)
        for block in (*value_in(message, "content", list), value_in(event, "content_block", dict), delta):
            if text := value_in(block, "text", str):
                answer.append(answer.choices[0].text, text)
            if thoughts := value_in(block, "thinking", str):
                answer.append(answer.choices[0].reasoning, thoughts)
        ending = delta or message
        if reason := value_in(ending, "stop_reason", str):
            answer.choices[0].finish_reason = reason
            if reason == "refusal":
                explanation = value_in(value_in(ending, "stop_details", dict), "explanation", str)
                answer.append(answer.choices[0].refusal, explanation or "its stop reason was `refusal`")
        answer.is_done |= value_in(event, "type", str) == "message_stop"

    def billed(self, usage: Mapping[str, Any]) -> Billed:
        cached, written = (token_count(usage, f"cache_{kind}_input_tokens") for kind in ("read", "creation"))
        return Billed(
            token_count(usage, "input_tokens") + cached + written, token_count(usage, "output_tokens"), cached, written
        )
