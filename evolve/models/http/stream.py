"""Reading a server's answer, whether it comes as server-sent events or as one JSON document."""

import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from skerry.evolve.models.http.failures import PROMPT_REFUSAL, Failure, Kind, status_failure

MAX_REPLY_CHARACTERS = 1_000_000
_MAX_UNPARSED_BYTES = 8 * MAX_REPLY_CHARACTERS
_MAX_STREAM_BYTES = 128 * MAX_REPLY_CHARACTERS  # An event wraps one token in a few hundred bytes.
_TOKEN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens", "output_tokens")
_SERVED = ("model", "service_tier", "speed", "inference_geo")
_STATUS_BY_NAME = {
    "rate.?limit|resource_exhausted": 429,
    "overloaded_error": 529,
    "authentication|invalid_api_key": 401,
    "permission_error": 403,
    "not_found_error|model_not_found": 404,
    f"invalid_request|bad.?request|context.length|{PROMPT_REFUSAL.pattern}": 400,
}


@dataclass
class Choice:
    """The pieces of one reply so far."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    finish_reason: str = ""


@dataclass
class Answer:
    """What a server has said so far in answer to one request."""

    choices: defaultdict[int, Choice] = field(default_factory=lambda: defaultdict(Choice))
    usage: dict[str, Any] = field(default_factory=dict)
    served: dict[str, str] = field(default_factory=dict)  # the model and the tier that the server says it used
    headers: Mapping[str, str] = field(default_factory=dict)
    characters: int = 0
    is_streamed: bool = False
    is_done: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether every reply that has started has a finish reason."""
        return bool(self.choices) and all(choice.finish_reason for choice in self.choices.values())

    def append(self, pieces: list[str], piece: object) -> None:
        """Add a piece of text to one of a choice's lists."""
        if piece and isinstance(piece, str):
            pieces.append(piece)
            self.characters += len(piece)

    def note(self, table: Any) -> None:
        """Take what a message says about its bill. A later count replaces an earlier one."""
        if usage := value_in(table, "usage", dict):
            self.usage |= {name: value for name, value in usage.items() if value is not None}
        if usage or not self.served:
            for name in _SERVED:
                if value := value_in(table, name, str) or value_in(usage, name, str):
                    self.served[name] = value


class AnswerReader:
    """Passes the events of an answer to `add`, for a request for `count` replies. It knows a stream by its bytes.

    Some servers never give a finish reason. Unless one is `expected`, `[DONE]` also ends a stream well.
    """

    def __init__(self, add: Callable[[Answer, Any], None], count: int, *, expected: bool) -> None:
        self.answer = Answer()
        self._add, self._count, self._expected, self._bytes = add, count, expected, 0
        self._line, self._event, self._document = bytearray(), bytearray(), bytearray()
        self._too_long = False

    async def read(self, send: Callable[[Callable[[bytes], bool]], Awaitable[Mapping[str, str]]]) -> None:
        """Read the bytes that `send` passes on. An error among them, or an unfinished answer, raises Failure."""
        try:
            self.answer.headers = await send(self._receive)
        except Failure as failure:
            # Whole replies are worth keeping even if the count of their tokens never comes.
            if failure.status or not self.answer.is_whole:
                raise
        self._finish()

    def _receive(self, chunk: bytes) -> bool:
        """Take more bytes, and tell whether reading should stop."""
        self._bytes += len(chunk)
        self._line += chunk
        if b"\n" in chunk:
            *lines, self._line = self._line.split(b"\n")
            for line in lines:
                self._read_line(line)
        self._too_long = (
            self.answer.characters > self._count * MAX_REPLY_CHARACTERS
            or len(self._line) + len(self._event) + len(self._document) > self._count * _MAX_UNPARSED_BYTES
            or self._bytes > self._count * _MAX_STREAM_BYTES
        )
        return self.answer.is_done or self._too_long

    def _finish(self) -> None:
        answer = self.answer
        if self._too_long:
            answer.usage = {}
            for choice in list(answer.choices.values()) or [answer.choices[0]]:
                choice.finish_reason = choice.finish_reason or "length"
            return
        self._read_line(self._line)
        if not answer.is_streamed:
            self._add(answer, parse_answer(self._document.decode(errors="replace") or (" " if self._bytes else "")))
        elif not (answer.is_whole or (answer.is_done and not self._expected)):
            raise Failure(Kind.CONNECTION, "broke off its answer before a finish reason", billable=True)
        if not (answer.choices or answer.usage):
            raise Failure(Kind.SERVER_ERROR, "answered with no reply", billable=answer.is_streamed)

    def _read_line(self, line: bytearray) -> None:
        if line.startswith(b"data:"):
            self.answer.is_streamed = True
            self._event += line[5:]
            if line[5:].strip() == b"[DONE]":
                self.answer.is_done = True
            elif len(self._event) == len(line) - 5:  # Some servers put no blank line between events.
                self._read_event(ended=False)
        elif self._event and not line.strip():
            self._read_event(ended=True)
        elif line.startswith(b"error:"):  # Older builds of llama.cpp send an error in a field of its own.
            _raise_inner_error({"error": parse_answer(line[6:].decode(errors="replace"))})
        elif not (self.answer.is_streamed or line.startswith(b":")):
            self._document += line.rstrip()

    def _read_event(self, *, ended: bool) -> None:
        try:
            event = json.loads(self._event.decode(errors="replace"))
        except (ValueError, RecursionError):
            if not ended:
                return
            if self._event.strip() and not self.answer.is_done:
                raise Failure(Kind.CONNECTION, "sent an event that is not JSON", billable=True) from None
            event = {}
        if b'"error"' in self._event:  # This test spares nearly every event a search.
            _raise_inner_error(value_in(event, "response", dict) or event)
        self._event.clear()
        self._add(self.answer, event)


def parse_answer(text: str) -> Any:
    """Parse a whole answer. One that is not JSON, or that holds an error, raises Failure."""
    try:
        answer = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        # Padding or broken JSON comes from a provider that had begun work, and a web page or nothing from a gateway.
        billable = bool(text) and text.lstrip()[:1] in ("", "{")
        raise Failure(Kind.GARBLED, "did not answer in JSON", billable=billable) from None
    _raise_inner_error(answer[0] if answer and isinstance(answer, list) else answer)
    return answer


def value_in(table: Any, name: str, kind: type) -> Any:
    """Get a value of the expected kind, or else that kind's empty value, whatever the server sent."""
    value = table.get(name) if isinstance(table, dict) else None
    return value if isinstance(value, kind) else kind()


def _raise_inner_error(answer: Any) -> None:
    for table in (answer, *value_in(answer, "choices", list)):
        if not isinstance(table, dict):
            continue
        is_error = "error" in (table.get("object"), table.get("type"))
        if error := table if is_error else table.get("error"):
            text = json.dumps(error, ensure_ascii=False)
            code = re.search(r'"(?:code|status|status_code)": "?([45]\d\d)\b', text)
            named = (status for name, status in _STATUS_BY_NAME.items() if re.search(name, text, re.I))
            failure = status_failure(int(code[1]) if code else next(named, 502), text)
            messages = [value_in(choice, "message", dict) for choice in value_in(answer, "choices", list)]
            failure.billable |= any(message.get("content") for message in messages)
            failure.billable |= any(value_in(answer, "usage", dict).get(name) for name in _TOKEN_COUNTS)
            raise failure
