"""What one chat server accepts, learned from its refusals and remembered."""

import math
import re
from collections.abc import Mapping
from typing import Any

from skerry.evolve.config.model_settings import Sampling
from skerry.evolve.errors import PromptTooLong
from skerry.evolve.types import Prompt

_TOO_LONG = re.compile(r"context[ _](length|window|size)|(prompt|input) is too long|too many (input )?tokens", re.I)
_LIMITS = ("max_tokens", "max_completion_tokens")
_STREAMING = {"stream_options": {"include_usage": True}, "stream": True}
_OTHER_NAMES = {"stream_options": "include_usage", "stream": "[Ss]treaming|Stream"}
_UNSUPPORTED = re.compile("support|must be|allowed|permitted|recogni[sz]ed|deprecated", re.I)
_CHARACTERS_PER_TOKEN = 3
_MIN_LIMIT = 256


class Dialect:
    """A builder of chat requests for one model, which drops or changes the fields that its server refuses."""

    def __init__(self, model: str, sampling: Sampling, extra: Mapping[str, Any], default_limit: int | None) -> None:
        # max_tokens comes first, because Ollama ignores the newer name without a word.
        given = {"temperature": sampling.temperature, "max_tokens": sampling.max_tokens or default_limit}
        self._fields: dict[str, Any] = {"model": model} | {
            name: value for name, value in {**_STREAMING, **given, **extra}.items() if value is not None
        }
        self._refused: set[str] = set()
        self._accepted: set[str] = set()
        room = (sampling.context_tokens or math.inf) - reply_limit(self._fields)
        self._max_characters = room * _CHARACTERS_PER_TOKEN

    def fits(self, prompt: Prompt) -> bool:
        """Estimate from its length in characters whether a prompt leaves room for a reply in the context window."""
        return _length(prompt) <= self._max_characters

    def request(self, prompt: Prompt, count: int) -> dict[str, Any]:
        """Build the body of a chat completion request for `count` replies, without the fields refused so far."""
        turns = {"system": prompt.system, "user": prompt.user, "assistant": prompt.prefill}
        if "system" in self._refused:
            turns |= {"system": "", "user": f"{prompt.system}\n\n{prompt.user}"}
        optional: dict[str, Any] = {"n": count} if count > 1 else {}
        if prompt.prefill:
            optional |= {"continue_final_message": True, "add_generation_prompt": False}
        fields = {name: value for name, value in (self._fields | optional).items() if name not in self._refused}
        if not fields.get("stream"):
            fields.pop("stream_options", None)
        return fields | {"messages": [{"role": role, "content": text} for role, text in turns.items() if text]}

    def accept(self, sent: Mapping[str, Any]) -> None:
        """Note the fields of a request that was answered, so that a passing mention in an error does not drop them."""
        self._accepted.update(sent, [sent["messages"][0]["role"]])

    def adapt(self, prompt: Prompt, sent: Mapping[str, Any], reason: str) -> bool:
        """Learn from the reason why a request was refused, and tell whether a new request is worth sending.

        The decision rests on the body that was `sent`, because another request in flight may already have caused the
        same change. If the prompt was too long, this lowers the limit of `fits` and raises PromptTooLong.
        """
        named = [name for name in sent if _mentions(reason, name)]
        limit = next((name for name in _LIMITS if name in named), None)
        if _TOO_LONG.search(reason) and not (limit and sent[limit] * _CHARACTERS_PER_TOKEN > _length(prompt)):
            self._max_characters = min(self._max_characters, 0.9 * _length(prompt))
            raise PromptTooLong(reason)
        if limit:
            return self._adapt_limit(limit, sent[limit], reason)
        if re.search(r"\bsystem\b|developer instruction", reason, re.I) and sent["messages"][0]["role"] == "system":
            named.append("system")
        kept = {"model", "messages", *(() if _UNSUPPORTED.search(reason) else self._accepted)}
        dropped = [name for name in named if name not in kept][:1]
        self._refused.update(dropped)
        return bool(dropped)

    def _adapt_limit(self, name: str, value: int, reason: str) -> bool:
        if re.search(r"too large|at most|maximum|exceed|less than", reason, re.I):
            if name in self._fields:
                self._fields[name] = min(self._fields[name], value // 2)
            return value // 2 >= _MIN_LIMIT
        if name in self._accepted and not _UNSUPPORTED.search(reason):
            return False
        if name == "max_tokens" and name in self._fields:
            self._fields["max_completion_tokens"] = self._fields.pop(name)
        return name == "max_tokens"


def reply_limit(request: Mapping[str, Any]) -> int:
    """Find the cap on a reply's tokens that a request carries, which is 0 if it carries none."""
    return int(max(0, *(request.get(name, 0) for name in _LIMITS)))


def _mentions(reason: str, name: str) -> bool:
    names = "|".join(filter(None, [re.escape(name), _OTHER_NAMES.get(name)]))
    return bool(re.search(rf"(?<![\w\\-])({names})(?![\w-])", reason))


def _length(prompt: Prompt) -> int:
    return len(prompt.system) + len(prompt.user) + len(prompt.prefill)
