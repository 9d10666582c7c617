"""Rehearsing the best short replies of the run and their untried variants, so that the policy's vocabulary grows.

A policy gradient alone soon drops every opening that often goes wrong, such as a call that tends to
ramble, and what is never sampled is never learned again. In completion mode, an expression or a term that was good
after one parent also fits the others, so it can join any group at no cost for a prompt.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from random import Random
from typing import TypedDict

from skerry.evolve.functions import slot_of
from skerry.evolve.types import Attempt
from skerry.rl.batches import Example, Group
from skerry.rl.forms import form_of, own_text, variants_of

Rewarded = tuple[float, str]

_KEPT, _DRAWN, _VARIANTS = 64, 16, 8
_VARIANTS_SHARE = 1 / 3
_LARGEST_SHARE = 1 / 12  # else one step on a memory of few replies leaves the policy nothing else


class Slot(TypedDict):
    prompt: list[int]  # the shortest so far
    replies: dict[str, Rewarded]  # by form


Memory = dict[str, Slot]  # plain JSON


class Rehearsal:
    def __init__(
        self, weight: float, memory: Memory, save: Callable[[Memory], None], encode: Callable[[str], list[int]]
    ) -> None:
        self._weight, self._memory, self._save, self._encode = weight, memory, save, encode
        self._tries = Counter(_digest(name, form) for name, slot in memory.items() for form in slot["replies"])

    def join(self, rewarded: list[tuple[Attempt, float]]) -> list[Group]:
        """Remember a group's good replies, and draw what to imitate after its prompt and after the shortest.

        After its own, those that it holds are likely enough. But once a good term is part of every parent, a policy
        learns only to copy it from there. The shortest prompt has the least to copy.
        """
        proposal, tokens = rewarded[0][0].proposal, rewarded[0][0].completion.tokens
        prefill, rng = proposal.prompt.prefill, Random(proposal.seed)
        if not self._weight or not tokens or not (name := slot_of(prefill)):
            return []
        held: dict[str, Rewarded] = {}
        for attempt, reward in rewarded:
            reply = own_text(attempt)
            _keep_better(held, form_of(reply, prefill), (reward, reply))
        slot = self._remember(name, list(tokens.prompt), held)

        promising = self._by_promise(name, slot["replies"])
        untried = self._untried_variants(name, prefill)
        lacking = [reply for form, reply in promising.items() if form not in held]
        weight, groups = self._weight * len(rewarded), []
        for prompt, replies in (tokens.prompt, lacking), (slot["prompt"], promising.values()):
            examples = self._examples(_draw(replies, _DRAWN, rng), 1 - _VARIANTS_SHARE, weight)
            examples += self._examples(_draw(untried, _VARIANTS, rng), _VARIANTS_SHARE, weight)
            if examples:
                groups.append(Group(prompt, [], examples))
        return groups

    def _remember(self, name: str, prompt: list[int], replies: dict[str, Rewarded]) -> Slot:
        self._tries.update(_digest(name, form) for form in replies)
        before = self._memory.get(name, Slot(prompt=prompt, replies={}))
        forms = dict(before["replies"])
        for form, (reward, reply) in replies.items():
            if reward > 0:
                _keep_better(forms, form, (reward, reply))
        promising = self._by_promise(name, forms)
        kept = {form: forms[form] for form in sorted(forms, key=lambda form: -promising[form][0])[:_KEPT]}
        slot = self._memory[name] = Slot(prompt=min(before["prompt"], prompt, key=len), replies=kept)
        if slot != before:
            self._save(self._memory)
        return slot

    def _by_promise(self, name: str, replies: dict[str, Rewarded]) -> dict[str, Rewarded]:
        """A small reward fades with each group that tries the form again. A reward near the best does not."""
        best = max((reward for reward, _ in replies.values()), default=0)
        return {
            form: (reward * max(reward / best, 1 / self._tries[_digest(name, form)]), reply)
            for form, (reward, reply) in replies.items()
        }

    def _untried_variants(self, name: str, prefill: str) -> list[Rewarded]:
        """A reply's variants share its reward, each until it is sampled and earns its own."""
        untried: dict[str, Rewarded] = {}
        for reward, reply in self._memory[name]["replies"].values():
            variants = list(variants_of(reply, prefill))
            for variant in variants:
                if _digest(name, form := form_of(variant, prefill)) not in self._tries:
                    _keep_better(untried, form, (reward / len(variants), variant))
        return list(untried.values())

    def _examples(self, drawn: list[Rewarded], share: float, weight: float) -> list[Example]:
        total = sum(reward for reward, _ in drawn)
        return [
            Example(self._encode(f"{reply}\n"), weight * min(share * reward / total, _LARGEST_SHARE))
            for reward, reply in drawn
        ]


def _keep_better(replies: dict[str, Rewarded], form: str, reply: Rewarded) -> None:
    if form not in replies or reply[0] > replies[form][0]:
        replies[form] = reply


def _draw(replies: Iterable[Rewarded], count: int, rng: Random) -> list[Rewarded]:
    """Dividing by exponential variates draws without replacement, in proportion to the rewards."""
    return sorted(replies, key=lambda reply: rng.expovariate(1) / reply[0])[:count]


def _digest(slot: str, form: str) -> int:
    return zlib.crc32(f"{slot} {form}".encode())
