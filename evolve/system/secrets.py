"""Keeps the values of keys out of what is stored, shown or exported.

A secret is the value of an environment variable whose name looks like a key's, a password in a URL there, or a value
that `protect` was given. Its mask names its variable, as in `***OPENAI_API_KEY***`.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

_MIN_CHARS = 8
_MIN_LINE_CHARS = 20
"""A line of a secret of several lines is masked by itself from this length on."""
_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|passphrase|credential)s?\d*(?![a-z])|(?<![a-z])(pass|pwd|pw|pat|auth|authorization|cookie|salt)(?![a-z])"
)
_NAME_OF_NO_SECRET = re.compile(r"_(file|path|dir|env|name|type|sock|user|username|host|backend)$|^git_config_key_")
_URL_PASSWORD = re.compile(r"://(?:[^\s/:@'\"]*:([^\s/'\"]+)|([\w-]{20,}))@")
_PLAIN = re.compile(r"[-+]?[\d.,_]+|[A-Za-z][a-z]{,10}|[A-Z]{,11}|\w+://[\w.:-]+/?[a-z\d/._-]{,30}")
"""A number, one short word, or an address."""
_PLACEHOLDER = re.compile(
    r"(?:sk|api|key|token|secret|password|no|not|none|needed|required|used|unused|empty|dummy|fake|test|placeholder"
    r"|your|my|here|change|me|lm|studio|local|x|[\W_])+",
    re.IGNORECASE,
)
_PATH = re.compile(r"(~|\.{,2})/.*")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z\d+/=]{30,}")


def masked(text: str) -> str:
    """Return the text with a mask in place of each secret."""
    for spelling, mask in _secrets.masks():
        if spelling in text:
            text = text.replace(spelling, mask)
    return text


def protect(value: str) -> None:
    """Have one more value masked from now on, unless it is too plain to be a secret."""
    _secrets.add(value.strip())


def names_secret(name: str) -> bool:
    """Whether a variable or a field of this name is taken to hold a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    return bool(_NAME.search(words)) and not _NAME_OF_NO_SECRET.search(words)


def passwords_in(text: str) -> Iterator[str]:
    """Yield the passwords and tokens that the URLs in a text carry."""
    for password, token in _URL_PASSWORD.findall(text):
        yield password or token


def _could_be_secret(value: str) -> bool:
    """Masking a common word or a path would damage programs that merely use it."""
    if len(value) < _MIN_CHARS or _PLAIN.fullmatch(value) or _PLACEHOLDER.fullmatch(value):
        return False
    return not _PATH.fullmatch(value) or (bool(_BASE64.fullmatch(value)) and not os.path.exists(value))


def _spellings(value: str) -> set[str]:
    """Return the value as it is, and as a URL, JSON or `repr` writes it."""
    lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= _MIN_LINE_CHARS]
    escaped = [quote(value, safe="", errors="replace"), unquote(value), json.dumps(value)[1:-1], repr(value)[1:-1]]
    return {value, *filter(_could_be_secret, [*lines, *escaped])}


class _Secrets:
    """The secrets that this process knows, which follow its environment."""

    def __init__(self) -> None:
        self._protected: set[str] = set()
        self._environment: Mapping[Any, Any] | None = None
        self._masks: list[tuple[str, str]] = []

    def add(self, value: str) -> None:
        if value not in self._protected and _could_be_secret(value):
            self._protected.add(value)
            self._environment = None

    def masks(self) -> list[tuple[str, str]]:
        """Return each spelling of a secret with its mask, the longest first, since one may hold another."""
        # Comparing the undecoded variables takes a microsecond, where decoding them takes a hundred.
        environment = getattr(os.environ, "_data", os.environ)
        if environment != self._environment:
            seen = dict(environment)
            masks = dict.fromkeys(self._protected, "***") | {value: f"***{name}***" for name, value in self.named()}
            spelt = {spelling: mask for value, mask in masks.items() for spelling in _spellings(value)} | masks
            self._masks, self._environment = sorted(spelt.items(), key=lambda pair: -len(pair[0])), seen
        return self._masks

    def named(self) -> Iterator[tuple[str, str]]:
        """Yield each variable that holds a secret, with the secret."""
        for name, text in sorted(os.environ.items()):
            value = text.strip()
            whole = [value] if names_secret(name) or value in self._protected else []
            for secret in filter(_could_be_secret, [*passwords_in(value)] or whole):
                yield name, secret


_secrets = _Secrets()
