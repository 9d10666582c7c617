"""Cutting the user's documents into passages, and finding those that bear on a query."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from skerry.evolve.errors import InputError
from skerry.evolve.system.files import read_text

MAX_PASSAGES = 5000
_PASSAGE_CHARACTERS = 700


def most_relevant(texts: Sequence[str], query: str, count: int) -> list[str]:
    """By the words shared with the query, the rare ones counting most."""
    wanted = _words(query)
    shared = {text: _words(text) & wanted for text in texts}
    frequency = Counter(word for words in shared.values() for word in words)

    def relevance(text: str) -> float:
        weight = math.fsum(math.log(1 + len(texts) / frequency[word]) for word in shared[text])
        return weight / math.sqrt(10 + len(_words(text)))

    return sorted(shared, key=relevance, reverse=True)[:count]


def shares_a_word(text: str, query: str) -> bool:
    """Whether the text is relevant at all."""
    return not _words(text).isdisjoint(_words(query))


def read_notes(paths: Sequence[Path], setting: str = "advice.notes") -> list[str]:
    """The passages of the user's text files, and of those in the folders."""
    files = [
        file
        for path in paths
        for file in (sorted([*path.glob("*.txt"), *path.glob("*.md")]) if path.is_dir() else [path])
    ]
    paragraphs = (paragraph for file in files for paragraph in re.split(r"\n\s*\n", read_text(file)))
    passages = [passage for text in paragraphs for passage in textwrap.wrap(text, _PASSAGE_CHARACTERS)]
    if len(passages) > MAX_PASSAGES:
        raise InputError(f"{setting} holds {len(passages):,} passages, and the limit is {MAX_PASSAGES:,}.")
    return passages


@lru_cache(2 * MAX_PASSAGES)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d_]{3,}", text.lower()))
