"""Reading rated plans and ideas from answers, which are asked for as JSON and often are not quite that."""

import re
from collections.abc import Mapping
from contextlib import suppress

import yaml

from skerry.evolve.models.questions import statements_in
from skerry.evolve.system.files import storable

_MAX_ANSWER_CHARACTERS, _MAX_VALUE_CHARACTERS, _MAX_RECORDS = 20_000, 1000, 32
_INNERMOST_OBJECT = re.compile(r'\{(?:[^{}"]++|"(?:\\.|[^"\\])*+")*+\}')
_NUMBER = re.compile(r"-?\d*\.?\d+")
_SYNONYMS = ("plan", "idea", "action", "description", "query")


def records_in(answer: str, key: str) -> list[dict[str, str]]:
    """The answer's objects, each with any text under `key`. Without objects, each line of prose is such a text."""
    answer, records = answer.rpartition("</think>")[2].partition("<think>")[0][:_MAX_ANSWER_CHARACTERS], []
    for found in _INNERMOST_OBJECT.findall(answer)[:_MAX_RECORDS]:
        # YAML reads JSON, and also single quotes, bare keys and trailing commas. This loader makes only strings.
        with suppress(yaml.YAMLError, RecursionError, ValueError, OverflowError):
            values = yaml.load(" ".join(found.split()), yaml.BaseLoader)
            record = {name.lower(): _tidy(value) for name, value in values.items() if isinstance(value, str)}
            text = next(filter(None, map(record.get, (key, *_SYNONYMS))), "")
            if text or "id" in record:
                records.append(record | {key: text})
    lines = statements_in(answer, _MAX_RECORDS)
    return records or [{key: line} for line in lines if not line.startswith(("{", "[", "#", '"' + key))]


def number_in(record: Mapping[str, str], key: str, default: float, low: float, high: float) -> float:
    """The first number of a value such as "7/10", held to its range."""
    found = _NUMBER.search(record.get(key, ""))
    return min(max(float(found[0]), low), high) if found else default


def _tidy(value: str) -> str:
    return storable(" ".join(value.split())[:_MAX_VALUE_CHARACTERS])
