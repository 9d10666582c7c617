"""The good short replies of a run."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple, TypedDict

Rewarded = tuple[float, str]
Replies = dict[str, Rewarded]  # by form

_KEPT, _PROVEN = 64, 12
_FADING, _FORGOTTEN = 0.7, 1e-100
# Such a term wins by doing nothing, when the gain came from the term that its prefill dropped.
_TINY_NUMBER = re.compile(r"\de-\d|(?<![\w.])0?\.00")


class Slot(TypedDict):
    prompt: list[int]  # the shortest so far
    replies: Replies


Memory = dict[str, Slot]  # plain JSON


class Ranked(NamedTuple):
    """Middling replies are endless, so the few best are kept apart, where those cannot dilute them."""

    proven: Replies
    promising: Replies  # each reward is divided by the groups that tried its form


class Repertoire:
    def __init__(self, memory: Memory, save: Callable[[Memory], None]) -> None:
        self._memory, self._save = memory, save
        self._tries = Counter(digest(name, form) for name, slot in memory.items() for form in slot["replies"])

    def remember(self, name: str, prompt: list[int], replies: Replies, barren: Collection[str]) -> Ranked:
        """Take in a group. A barren form, one that led to no new behaviour, loses some of its old reward."""
        self._tries.update(digest(name, form) for form in replies)
        before = self._memory.get(name, Slot(prompt=prompt, replies={}))
        forms = {
            form: (reward * _FADING if form in barren else reward, reply)
            for form, (reward, reply) in before["replies"].items()
        }
        for form, reply in replies.items():
            if not _TINY_NUMBER.search(reply[1]):
                keep_better(forms, form, reply)
        ranked = self._ranked(name, {form: reply for form, reply in forms.items() if reply[0] > _FORGOTTEN})
        kept = {form: forms[form] for form in (*ranked.proven, *ranked.promising)}
        self._memory[name] = Slot(prompt=min(before["prompt"], prompt, key=len), replies=kept)
        if self._memory[name] != before:
            self._save(self._memory)
        return ranked

    def shortest_prompt(self, name: str) -> list[int]:
        return self._memory[name]["prompt"]

    def kept(self, name: str) -> Collection[Rewarded]:
        return self._memory[name]["replies"].values()

    def _ranked(self, name: str, replies: Replies) -> Ranked:
        proven = _best(replies, _PROVEN)
        others = {
            form: (reward / self._tries[digest(name, form)], reply)
            for form, (reward, reply) in without(replies, proven).items()
        }
        return Ranked(proven, _best(others, _KEPT - _PROVEN))


def keep_better(replies: Replies, form: str, reply: Rewarded) -> None:
    if form not in replies or reply[0] > replies[form][0]:
        replies[form] = reply


def without(replies: Replies, forms: Collection[str]) -> Replies:
    return {form: reply for form, reply in replies.items() if form not in forms}


def _best(replies: Replies, count: int) -> Replies:
    return {form: replies[form] for form in sorted(replies, key=lambda form: -replies[form][0])[:count]}


def digest(slot: str, form: str) -> int:
    return zlib.crc32(f"{slot} {form}".encode())
