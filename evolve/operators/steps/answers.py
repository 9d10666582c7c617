"""Reading rated plans and ideas from answers, which are asked for as JSON and often are not quite that."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import yaml

from skerry.evolve.models.questions import statements_in
from skerry.evolve.system.files import storable

_MAX_ANSWER_CHARACTERS, _MAX_VALUE_CHARACTERS, _MAX_RECORDS = 20_000, 1000, 32
_STRING = r'"(?:\\.|[^"\\])*+"'
_INNERMOST_OBJECT = re.compile(rf'\{{(?:[^{{}}"]++|{_STRING})*+\}}')
_LIST_OF_TEXTS = re.compile(rf"(?:^|(?<=\":))\s?\[(?:\s*+{_STRING}\s*+,?)++\s*+\]", re.MULTILINE)
_NESTED_RATINGS = re.compile(r'"\w++":\s*+\{((?:\s*+"\w++":\s*+[\d.]++\s*+,?)++)\s*+\}')
# Models write LaTeX in strings without doubling its backslashes.
_STRAY_BACKSLASH = re.compile(r'(\\(?:["\\/n]|u[\da-fA-F]{4}|[tr](?![a-z])))|\\')
_NUMBER = re.compile(r"-?\d*\.?\d+")
_SYNONYMS = ("plan", "idea", "action", "description", "query")


def records_in(answer: str, key: str) -> list[dict[str, str]]:
    """The answer's objects, each with any text under `key`. Without them, a list or lines of prose give such texts."""
    answer, records = _NESTED_RATINGS.sub(r"\1", answer[:_MAX_ANSWER_CHARACTERS]), []
    for values in _loaded(_INNERMOST_OBJECT, answer):
        record = {name.lower(): _tidy(value) for name, value in values.items() if isinstance(value, str)}
        text = next(filter(None, map(record.get, (key, *_SYNONYMS))), "")
        if text or "id" in record:
            records.append(record | {key: text})
    listed = [_tidy(text) for texts in _loaded(_LIST_OF_TEXTS, answer) for text in texts]
    lines = (line for line in statements_in(answer, _MAX_RECORDS) if not re.match(r'[{\[#]|"\w+":', line))
    return records or [{key: text} for text in listed or (re.sub(r'^"(.*)",?$', r"\1", line) for line in lines)]


def number_in(record: Mapping[str, str], key: str, default: float, low: float, high: float) -> float:
    """The first number of a value such as "7/10", held to its range."""
    found = _NUMBER.search(record.get(key, ""))
    return min(max(float(found[0]), low), high) if found else default


def _loaded(pattern: re.Pattern[str], answer: str) -> Iterator[Any]:
    """YAML reads JSON, and also single quotes, bare keys and trailing commas. This loader makes only strings."""
    for found in pattern.findall(answer)[:_MAX_RECORDS]:
        text = _STRAY_BACKSLASH.sub(lambda match: match[1] or "\\\\", " ".join(found.split()))
        with suppress(yaml.YAMLError, RecursionError, ValueError, OverflowError):
            yield yaml.load(text, yaml.BaseLoader)


def _tidy(value: str) -> str:
    return storable(" ".join(value.split())[:_MAX_VALUE_CHARACTERS])
