"""The good short replies of a run, and the variants of them that its model has yet to write."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple, TypedDict

from skerry.rl.forms import brevity, form_of
from skerry.rl.variants import variants_of

Rewarded = tuple[float, str]
Replies = dict[str, Rewarded]  # by form

_KEPT, _PROVEN = 64, 12
_FADING, _FORGOTTEN = 0.7, 1e-100
_NAME_OR_OPERATOR = re.compile(r"[^\W\d][\w.]*|[*/%]+")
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
        self._tries = Counter(_digest(name, form) for name, slot in memory.items() for form in slot["replies"])
        self._uses: Counter[str] = Counter()

    def remember(self, name: str, prompt: list[int], replies: Replies, barren: Collection[str]) -> Ranked:
        """Take in a group. A barren form, one that led to no new behaviour, loses some of its old reward."""
        self._tries.update(_digest(name, form) for form in replies)
        self._uses.update(word for _, reply in replies.values() for word in set(_NAME_OR_OPERATOR.findall(reply)))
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

    def untried_variants(self, name: str, prefill: str) -> Replies:
        """A reply's variants share the square of what it would earn at their length, each until it is sampled."""
        untried: Replies = {}
        replies = self._memory[name]["replies"].values()
        best = max((reward for reward, _ in replies), default=0)
        for reward, reply in replies:
            variants = variants_of(reply, prefill)
            for variant in variants:
                share = (reward / best * brevity(variant) / brevity(reply)) ** 2 / len(variants) * self._rarity(variant)
                if share and _digest(name, form := form_of(variant, prefill)) not in self._tries:
                    keep_better(untried, form, (share, variant))
        return untried

    def _rarity(self, reply: str) -> float:
        """Most variants only rearrange what the model writes anyway. One with a rare name or operator tells more."""
        uses = min((self._uses[word] for word in _NAME_OR_OPERATOR.findall(reply)), default=math.inf)
        return 1 / math.sqrt(1 + uses)

    def _ranked(self, name: str, replies: Replies) -> Ranked:
        proven = _best(replies, _PROVEN)
        others = {
            form: (reward / self._tries[_digest(name, form)], reply)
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


def _digest(slot: str, form: str) -> int:
    return zlib.crc32(f"{slot} {form}".encode())
