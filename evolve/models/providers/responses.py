"""OpenAI's Responses API."""

import hashlib
from collections.abc import Mapping, Set
from types import MappingProxyType
from typing import Any

from skerry.evolve.models.http.connection import bearer
from skerry.evolve.models.http.stream import Answer, Choice, value_in
from skerry.evolve.models.providers.base import Billed, Defaults, Fields, prefill_parts, text_parts, token_count
from skerry.evolve.types import Prompt

_MARK, _MODE, _KEY = "prompt_cache_breakpoint", "prompt_cache_options", "prompt_cache_key"
_UNFINISHED = ("queued", "in_progress")


class Responses:
    """Each request stands alone, so the server is asked to keep no copy of it."""

    path = "/responses"
    limit_names, needs_limit = ("max_output_tokens",), False
    defaults: Defaults = MappingProxyType({"stream": [True], "store": [False]})
    optional = frozenset({_MARK, _MODE, _KEY})

    def base_url(self, url: str) -> str:
        return url

    def headers(self, key: str) -> Mapping[str, str]:
        return bearer(key)

    def own_fields(self, body: Mapping[str, Any]) -> Fields:
        fields = dict(body)
        for chat_name, table, name in (("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")):
            if chat_name in fields:
                fields[table] = {name: fields.pop(chat_name)} | value_in(fields, table, dict)
        return fields

    def prompt_fields(self, model: str, prompt: Prompt, count: int, refused: Set[str]) -> Fields:
        fields: Fields = {"instructions": prompt.system} if prompt.system else {}
        # Older models refuse breakpoints, and cache any prefix by themselves.
        is_marked = _MARK not in refused and _MODE not in refused
        parts = text_parts(prompt, "input_text", {_MARK: {"mode": "explicit"}} if is_marked else {})
        if is_marked:  # Otherwise the whole prompt is written to the cache, which costs extra and is never read.
            fields[_MODE] = {"mode": "explicit"}
        if prompt.breakpoints and _KEY not in refused:
            stable = prompt.system + prompt.user[: prompt.breakpoints[0]]
            fields[_KEY] = hashlib.sha256(stable.encode(errors="replace")).hexdigest()[:32]
        content = [*parts, *prefill_parts(prompt, "input_text")]
        return fields | {"input": [{"type": "message", "role": "user", "content": content}]}

    def read(self, answer: Answer, event: Any) -> None:
        kind = value_in(event, "type", str)
        if kind.endswith(".delta"):
            choice = answer.choices[0]
            known = {"response.output_text.delta": choice.text, "response.refusal.delta": choice.refusal}
            answer.append(known.get(kind, choice.reasoning), event.get("delta"))
            return
        response = value_in(event, "response", dict) if answer.is_streamed else event
        if (status := value_in(response, "status", str)) and status not in _UNFINISHED:
            answer.note(response)
            self._finish(answer, response, status)

    def _finish(self, answer: Answer, response: Mapping[str, Any], status: str) -> None:
        """The last event repeats the whole reply, and tells a model's commentary from its answer."""
        whole = Choice()
        for item in value_in(response, "output", list):
            is_answer = value_in(item, "type", str) == "message" and value_in(item, "phase", str) != "commentary"
            for part in value_in(item, "content", list) or value_in(item, "summary", list):
                whole.refusal.append(value_in(part, "refusal", str))
                (whole.text if is_answer else whole.reasoning).append(value_in(part, "text", str))
        if any(map(any, (whole.text, whole.reasoning, whole.refusal))):
            answer.choices[0] = whole
        reason = value_in(value_in(response, "incomplete_details", dict), "reason", str)
        ends = {"completed": "stop", "max_output_tokens": "length"}
        answer.choices[0].finish_reason = ends.get(reason or status, f"incomplete: {reason or status}")
        answer.is_done = True

    def billed(self, usage: Mapping[str, Any]) -> Billed:
        return Billed(
            token_count(usage, "input_tokens"),
            token_count(usage, "output_tokens"),
            token_count(usage, "input_tokens_details", "cached_tokens"),
            token_count(usage, "input_tokens_details", "cache_write_tokens"),
            token_count(usage, "output_tokens_details", "reasoning_tokens"),
        )
