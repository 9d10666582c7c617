"""What one server accepts for one model, learned from its refusals and remembered."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from skerry.evolve.config.model_settings import Sampling
from skerry.evolve.errors import InputError, PromptTooLong
from skerry.evolve.models.http.failures import REQUEST_TOO_LARGE
from skerry.evolve.models.providers.base import Fields, Provider
from skerry.evolve.models.reply_limit import ReplyLimit
from skerry.evolve.types import Prompt
from skerry.evolve.usage import estimated_tokens

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_MIN_LIMIT = 256
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|max_model_len|(prompt|input) is too long|too many (input )?tokens"
    rf"|input token count|{REQUEST_TOO_LARGE.pattern}",
    re.I,
)
_TOO_HIGH = re.compile(r"too large|at most|maximum|exceed|less than|range|<=|(not be|no) (greater|larger|more)", re.I)
_BELOW_THINKING = re.compile(r"budget_tokens|thinking.budget", re.I)
_UNSUPPORTED = re.compile("support|must be|allowed|permitted|recogni[sz]ed|deprecated|removed", re.I)
_OTHER_NAMES = {
    "stream_options": "include_usage",
    "stream": "[Ss]treaming|Stream",
    "system": "System|[Dd]eveloper instruction",
    "thinking": "Thinking",
}


class Request(NamedTuple):
    """A request's body, with the limit on each reply's tokens that it carries. That is 0 if it carries none."""

    body: Fields
    limit: int


class ServerCapabilities:
    """Builds one model's requests, and drops or changes what its server refuses. It says so if the user set that."""

    def __init__(
        self, provider: Provider, model: str, sampling: Sampling, body: Mapping[str, Any], say: Callable[[str], None]
    ) -> None:
        self.provider, self._model, self._say = provider, model, say
        given: Fields = {} if sampling.temperature is None else {"temperature": sampling.temperature}
        given |= provider.own_fields(body)
        limits = {name: value for name in _LIMITS if (value := given.pop(name, None)) is not None}
        if not all(isinstance(value, int) and value > 0 for value in limits.values()):
            raise InputError(f"In `body`, {' and '.join(limits)} must be a whole number above 0.")
        self.limit = ReplyLimit(max(limits.values(), default=sampling.max_tokens), sampling.context_tokens)
        self._limit_name = next((name for name in limits if name in provider.limit_names), provider.limit_names[0])
        self._given = set(given)
        # Each field has the values that are left to try.
        self._fields = {name: list(values) for name, values in provider.defaults.items()}
        self._fields |= {name: [] if value is None else [value] for name, value in given.items()}
        self._refused: set[str] = set()
        self._accepted: set[str] = set()
        self._is_bounded = self.limit.is_given or provider.needs_limit
        self._context_tokens, self._max_characters = sampling.context_tokens or math.inf, math.inf

    def bound_replies(self) -> None:
        """Have every later request carry a limit, which a cost cap needs."""
        self._is_bounded = True

    def fits(self, prompt: Prompt) -> bool:
        """Estimate from its length in characters whether a prompt leaves room for a reply in the context window."""
        room = self._context_tokens - (self.limit.tokens if self._is_bounded else 0)
        return prompt.characters <= self._max_characters and estimated_tokens(prompt.characters) <= room

    def request(self, prompt: Prompt, count: int, limit: int | None = None) -> Request:
        """Ask for up to `count` replies, without what has been refused. `limit` tries less room than the usual."""
        body = {"model": self._model} | self.provider.prompt_fields(self._model, prompt, count, self._refused)
        body |= {name: values[0] for name, values in self._fields.items() if values}
        if not body.get("stream"):
            body.pop("stream_options", None)
        if not self._is_bounded:
            return Request(body, 0)
        limit = min(limit or self.limit.tokens, self.limit.tokens)
        return Request(body | {self._limit_name: limit}, limit)

    def accept(self, sent: Request) -> None:
        """Note the fields of a request that was answered, so that a passing mention in an error does not drop them."""
        self._accepted.update(sent.body, self.provider.optional & {"system"})

    def less_room(self, prompt: Prompt, sent: Request, reason: str) -> int | None:
        """A lower limit to try, if a request was too long and most of it was room for the reply.

        If the prompt itself was too long, this lowers the limit of `fits` and raises PromptTooLong.
        """
        if not _TOO_LONG.search(reason):
            return None
        may_lower = not self.limit.is_given or any(_position(name, reason) is not None for name in _LIMITS)
        if may_lower and sent.limit > max(2 * _MIN_LIMIT, estimated_tokens(prompt.characters)):
            return sent.limit // 2
        self._max_characters = min(self._max_characters, 0.9 * prompt.characters)
        raise PromptTooLong(reason)

    def lower_limit(self, most: int, reason: str) -> None:
        """Keep to a limit that the server has forced."""
        if most < self.limit.tokens:
            self.limit.lower_to(most)
            if self.limit.is_given:
                self._say(f"Replies are limited to {most:,} tokens, because {self._model} {reason[:300]}")

    def adapt(self, sent: Request, reason: str) -> bool:
        """Learn from the reason why a request was refused, and tell whether a new request is worth sending.

        The decision rests on what was `sent`, because another request in flight may already have caused the change.
        """
        names_limit = any(_position(name, reason) is not None for name in _LIMITS)
        if names_limit and _BELOW_THINKING.search(reason):
            return self._make_room_to_think(sent, reason)
        if names_limit and sent.limit:
            return self._adapt_limit(sent, reason)
        if names_limit and not self._is_bounded and re.search("required|missing", reason, re.I):
            self.bound_replies()
            return True
        in_use = {*self._fields, *self.provider.optional} & _names_in(sent.body)
        droppable = in_use if _UNSUPPORTED.search(reason) else in_use - self._accepted
        named = {name: position for name in droppable if (position := _position(name, reason)) is not None}
        if named:
            self._drop(min(named, key=named.__getitem__), sent, reason)
        return bool(named)

    def _make_room_to_think(self, sent: Request, reason: str) -> bool:
        if not self.limit.is_given:
            self.bound_replies()
            if self.limit.raise_above(sent.limit):
                return True
        if "thinking" in self._given or "thinking" not in sent.body:
            return False
        self._drop("thinking", sent, reason)
        return True

    def _adapt_limit(self, sent: Request, reason: str) -> bool:
        name = next(name for name in _LIMITS if name in sent.body)
        if _TOO_HIGH.search(reason):
            stated = (int(number.replace(",", "")) for number in re.findall(r"(?<![\w-])\d[\d,]*\b(?!-)", reason))
            most = max((one for one in stated if sent.limit // 16 <= one < sent.limit), default=sent.limit // 2)
            if most >= _MIN_LIMIT:
                self.lower_limit(most, reason)
            return most >= _MIN_LIMIT
        names = self.provider.limit_names
        if name != names[0] or len(names) == 1 or (name in self._accepted and not _UNSUPPORTED.search(reason)):
            if not self.limit.is_given and not self.provider.needs_limit:
                self._say(f"A cap needs a limit on replies, which {self._model} refuses. stop.cost=inf goes without.")
            return False
        self._limit_name = names[1]
        return True

    def _drop(self, name: str, sent: Request, reason: str) -> None:
        if name not in self._fields:
            self._refused.add(name)
        elif (values := self._fields[name]) and values[0] == sent.body[name]:
            del values[0]
            if not values and (name in self._given or name == "thinking"):
                self._say(f"Requests go on without `{name}`, because {self._model} {reason[:300]}")


def _names_in(value: Any) -> set[str]:
    """The keys of a request at any depth, and its roles."""
    if isinstance(value, list):
        return set().union(*map(_names_in, value))
    if isinstance(value, dict):
        return {*value, str(value.get("role")), *_names_in(list(value.values()))}
    return set()


def _position(name: str, reason: str) -> int | None:
    """Where a refusal first mentions a field, if it does."""
    names = "|".join(filter(None, [re.escape(name), _OTHER_NAMES.get(name)]))
    mention = re.search(rf"(?<![\w\\-])({names})(?![\w-])", reason)
    return mention.start() if mention else None
