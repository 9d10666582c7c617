"""Keeps the values of keys out of what is stored, shown or exported.

A secret is the value of an environment variable whose name looks like a key's, a password in a URL there, or a value
that `protect` was given. Its mask names its variable, as in `***$OPENAI_API_KEY***`.
"""

import json
import os
import re
import string
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from operator import eq
from typing import Any
from urllib.parse import quote, unquote

MASK = re.compile(r"\*\*\*(?:\$(\w+)|masked)\*\*\*")
OF_NO_OTHER_MEANING = re.compile(
    r"(?i)secret|passw|passphrase|(db|sql|pg|user|admin|smtp|mail|redis)_?pass|credential|(api|access|auth|private)\W?_?(key|token)"
)
_UNNAMED = "masked"  # This stands in the mask of a value that no variable holds.

_MIN_CHARACTERS = 8
_MIN_LINE_CHARACTERS = 20  # From this length on, each line of a longer secret is one too.
_MIN_WORDS_CHARACTERS = 20  # A shorter piece of a secret that reads like words may be there by chance.
_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|passphrase|credential)s?\d*(?![a-z])"
    r"|(?<![a-z])(pass|pwd|pw|pat|auth|authorization|cookie|salt)(?![a-z])"
)
_NAME_OF_NO_SECRET = re.compile(
    r"_(file|path|dir|env|name|type|sock|user|username|host|backend|encoding|format|field|column|prefix)$"
    r"|^git_config_key_"
)
_URL_PASSWORD = re.compile(r"://(?:[^\s/:@'\"]*:([^\s/'\"]+)|([\w-]{20,}))@")
_NUMBER_WORD_OR_ADDRESS = re.compile(r"[-+]?[\d.,_]+|[A-Za-z][a-z]{,10}|[A-Z]{,11}|\w+://[\w.:-]+(/[a-z\d/._-]{,30})?")
_PLACEHOLDER_WORDS = frozenset(
    """sk api key apikey token secret password no not none needed required used unused empty dummy fake test
    placeholder your my here change me changeme lm studio local""".split()  # noqa: SIM905
)
_PATH = re.compile(r"(~|\.{,2})/.*")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z\d+/=]{30,}")
_SCHEME = re.compile(r"(?i)^(authorization[:=] ?)?(bearer|basic|token) ")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]++|[A-Z]++)?(?:[\W_]++(?:[A-Z]?[a-z]++|[A-Z]++)?)*+|[\d\W]+")
_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def masked(text: str) -> str:
    """Return the text with a mask in place of each secret."""
    for spelling, mask in _secrets.masks():
        if spelling in text:
            text = text.replace(spelling, mask)
    return text


def masked_json(text: str) -> str:
    """Mask the strings in a JSON text, which stays JSON."""
    return text if masked(text) == text else json.dumps(_with_strings(json.loads(text), masked))


def masked_pieces(text: str) -> str:
    """Also mask what is left of a secret that a tool has cut short, varied, or put in another case.

    This may take in a little more than the secret, so it is for messages and never for programs.
    """
    if not text or not _secrets.masks():
        return text
    text = masked(text)
    folded = text.translate(_LOWER_CASE)
    for spelling, mask in _secrets.masks():
        done = 0
        for start, stop in sorted(_shared_runs(spelling.translate(_LOWER_CASE), folded), reverse=True):
            is_chance = stop - start < _MIN_WORDS_CHARACTERS and _WORDS.fullmatch(text, start, stop)
            if not is_chance and stop <= len(text) - done:
                done = len(text) - stop + len(mask)
                text = text[:start] + mask + text[stop:]
        if done:
            folded = text.translate(_LOWER_CASE)
    return text


def unmasked(settings: Any) -> Any:
    """Put the variables' present values back into JSON data. It must be the user's own, and no text of a model's."""

    def value_of(mask: re.Match[str]) -> str:
        if not (value := os.environ.get(mask[1] or "", "").strip()):
            return mask[0]
        protect(secret := _secrets_of(value)[0])
        return secret

    return _with_strings(settings, lambda text: MASK.sub(value_of, text))


def protect(*values: str) -> None:
    """Have these values masked from now on, apart from any that is too plain to be a secret."""
    for value in values:
        _secrets.add(value.strip())


def protected() -> tuple[str, ...]:
    """List what `protect` was given, which another process cannot learn from its environment."""
    return tuple(_secrets.protected)


def mask_output() -> None:
    """Mask all that this process prints from now on, tracebacks and libraries' logs included."""
    for stream in (sys.stdout, sys.stderr):
        stream.write = lambda text, write=stream.write: write(masked(text))  # type: ignore[method-assign]


def names_secret(name: str) -> bool:
    """Tell whether a variable or a field of this name is taken to hold a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    return bool(_NAME.search(words)) and not _NAME_OF_NO_SECRET.search(words)


def _holds_secret(name: str, value: str) -> bool:
    """A `SORT_KEY` or an `EOS_TOKEN` holds a short term that programs use too."""
    is_certain = OF_NO_OTHER_MEANING.search(name) and not name.lower().endswith("header")
    return names_secret(name) and bool(is_certain or not _is_a_term(value))


def _is_a_term(value: str) -> bool:
    """Whether a value is a few words, or a list of them."""
    words = [word for word in re.split(r"[\W_]+", value) if len(word) >= _MIN_CHARACTERS]
    is_plain = all(re.fullmatch(r"([A-Za-z][a-z]*([A-Z][a-z]{2,})*|[A-Z]*)\d{,2}", word) for word in words)
    is_brief = all(len(item) < _MIN_WORDS_CHARACTERS for item in re.split("[,#]", value))
    return is_plain and is_brief and not value.startswith(("sk-", "hf_"))


def passwords_in(text: str) -> list[str]:
    """List the passwords and tokens that the URLs in a text carry."""
    return [password or token for password, token in _URL_PASSWORD.findall(text)]


def could_be_secret(value: str) -> bool:
    """Masking a common word, a placeholder or a path would damage programs that merely use it."""
    if len(value) < _MIN_CHARACTERS or _NUMBER_WORD_OR_ADDRESS.fullmatch(value):
        return False
    if all(word in _PLACEHOLDER_WORDS or not word.strip("x") for word in re.split(r"[\W_]+", value.lower())):
        return False
    return not _PATH.fullmatch(value) or (bool(_BASE64.fullmatch(value)) and not os.path.exists(value))


def _secrets_of(value: str) -> list[str]:
    return passwords_in(value) or [_SCHEME.sub("", value)]


def _spellings(value: str) -> set[str]:
    """Return the value as it is, and as a URL, JSON or `repr` writes it."""
    lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= _MIN_LINE_CHARACTERS]
    escaped = [quote(value, safe="", errors="replace"), unquote(value), json.dumps(value)[1:-1], repr(value)[1:-1]]
    return {value, *filter(could_be_secret, [*lines, *escaped])}


def _shared_runs(secret: str, text: str) -> set[tuple[int, int]]:
    """Find the spans of the text that repeat enough of the secret. Each holds one of its blocks of half that size."""
    runs, size = set(), _MIN_CHARACTERS // 2
    for at in range(0, len(secret) - size + 1, size):
        found = -1
        while (found := text.find(secret[at : at + size], found + 1)) >= 0:
            before = _shared_start(secret[:at][::-1], text[max(0, found - at) : found][::-1])
            after = _shared_start(secret[at:], text[found : found + len(secret)])
            if before + after >= _MIN_CHARACTERS:
                runs.add((found - before, found + after))
    return runs


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _with_strings(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {change(key): _with_strings(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [_with_strings(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


class _Secrets:
    """The secrets that this process knows, which follow its environment."""

    def __init__(self) -> None:
        self.protected: set[str] = set()
        self._environment: Mapping[Any, Any] | None = None
        self._masks: list[tuple[str, str]] = []

    def add(self, value: str) -> None:
        if value not in self.protected and could_be_secret(value):
            self.protected.add(value)
            self._environment = None

    def masks(self) -> list[tuple[str, str]]:
        """Return each spelling of a secret with its mask, the longest first, since one may hold another."""
        # The undecoded variables are far quicker to compare than `os.environ` itself.
        environment = getattr(os.environ, "_data", os.environ)
        if environment != self._environment:
            seen, names = dict(environment), dict.fromkeys(self.protected, _UNNAMED) | dict(self._in_variables())
            spelt = {spelling: name for value, name in names.items() for spelling in _spellings(value)} | names
            longest_first = sorted(spelt, key=lambda spelling: (-len(spelling), spelling))
            self._masks, self._environment = [(one, f"***{spelt[one]}***") for one in longest_first], seen
        return self._masks

    def _in_variables(self) -> Iterator[tuple[str, str]]:
        """Yield each secret with its variable. Of two that hold the same, the one named as a key comes last."""
        for name, text in sorted(os.environ.items(), key=lambda item: (names_secret(item[0]), item)):
            value = text.strip()
            if _holds_secret(name, value) or value in self.protected or passwords_in(value):
                yield from ((secret, f"${name}") for secret in _secrets_of(value) if could_be_secret(secret))


_secrets = _Secrets()
