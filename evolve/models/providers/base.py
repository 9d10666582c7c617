"""What an API must say about itself. Retries, streaming, the cap and the blame for failures stay outside."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple, Protocol

from skerry.evolve.models.http.stream import Answer, value_in
from skerry.evolve.types import Prompt

Fields = dict[str, Any]
Defaults = Mapping[str, Sequence[Any]]


class Billed(NamedTuple):
    """The tokens that an answer reports. The input includes those cached or written, and the output the reasoning."""

    input: int = 0
    output: int = 0
    cached: int = 0
    written: int = 0
    reasoning: int = 0


class Provider(Protocol):
    """One API's format."""

    @property
    def path(self) -> str:
        """The route of a request."""

    @property
    def limit_names(self) -> Sequence[str]:
        """The fields that can limit a reply's tokens, the preferred one first."""

    @property
    def needs_limit(self) -> bool:
        """Whether every request must have one of those fields."""

    @property
    def defaults(self) -> Defaults:
        """The fields that are sent unless the user sets them. If a value is refused, the next is tried."""

    @property
    def optional(self) -> Set[str]:
        """The names in `prompt_fields` that a server may refuse, at whatever depth they lie."""

    def base_url(self, url: str) -> str:
        """The URL below which `path` and the list of models lie, for the one that the user gave."""

    def headers(self, key: str) -> Mapping[str, str]:
        """The headers of every request, with the key among them."""

    def own_fields(self, body: Mapping[str, Any]) -> Fields:
        """The fields of `api.body`, as this API spells them."""

    def prompt_fields(self, model: str, prompt: Prompt, count: int, refused: Set[str]) -> Fields:
        """The fields that ask for up to `count` replies to a prompt, without what the server has refused."""

    def read(self, answer: Answer, event: Any) -> None:
        """Add an event of a stream, or a whole document, to the answer."""

    def billed(self, usage: Mapping[str, Any]) -> Billed:
        """The counts in an answer's `usage`. One that is missing is 0."""


def text_parts(prompt: Prompt, kind: str, mark: Mapping[str, Any]) -> list[Fields]:
    """The user's turn in parts, with `mark` on each that ends at a breakpoint. No API takes a blank part."""
    parts, start = [], 0
    if mark:
        for end in prompt.breakpoints:
            if prompt.user[start:end].strip() and prompt.user[end:].strip():
                parts.append({"type": kind, "text": prompt.user[start:end], **mark})
                start = end
    return [*parts, {"type": kind, "text": prompt.user[start:]}]


def prefill_parts(prompt: Prompt, kind: str) -> list[Fields]:
    """A model that reasons cannot be made to continue a reply, so it is asked to."""
    return [{"type": kind, "text": f"\n\nBegin your reply with this text:\n{prompt.prefill}"}] if prompt.prefill else []


def token_count(table: Any, *path: str) -> int:
    """The number at a path of keys, or 0 if what the server sent there is no count."""
    for name in path[:-1]:
        table = value_in(table, name, dict)
    count = value_in(table, path[-1], int) or value_in(table, path[-1], float)
    return int(count) if 0 < count < 2**40 else 0
