"""Rehearsing the best short replies of the run and their untried variants, so that the policy's vocabulary grows.

A policy gradient alone soon drops every opening that often goes wrong, such as a call that tends to
ramble, and what is never sampled is never learned again. In completion mode, an expression or a term that was good
after one parent also fits the others, so it can join any group at no cost for a prompt.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Collection
from random import Random
from typing import TypedDict

from skerry.evolve.functions import slot_of
from skerry.evolve.types import Attempt
from skerry.rl.batches import Example, Group
from skerry.rl.forms import brevity, form_of, own_text
from skerry.rl.variants import scaled_down, variants_of

Rewarded = tuple[float, str]

_KEPT, _PROVEN, _DRAWN = 64, 12, 6
_PROVEN_SHARE, _SCALED_SHARE, _PROMISING_SHARE, _VARIANTS_SHARE = 0.35, 0.2, 0.2, 0.25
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

        # Middling replies are endless, so the few best have a share that those cannot dilute.
        proven = _best(slot["replies"], _PROVEN)
        promising = self._by_promise(name, _without(slot["replies"], proven))
        untried = self._untried_variants(name, prefill)
        weight, groups = self._weight * len(rewarded), []
        for prompt, likely in (tokens.prompt, held), (slot["prompt"], {}):
            scaled = {form: (reward, scaled_down(reply, rng)) for form, (reward, reply) in proven.items()}
            examples = [
                *self._examples(_without(proven, likely).values(), _PROVEN_SHARE, weight),
                *self._examples(_draw(scaled, rng), _SCALED_SHARE, weight),
                *self._examples(_draw(_without(promising, likely), rng), _PROMISING_SHARE, weight),
                *self._examples(_draw(untried, rng), _VARIANTS_SHARE, weight),
            ]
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
        proven = _best(forms, _PROVEN)
        promising = _best(self._by_promise(name, _without(forms, proven)), _KEPT - _PROVEN)
        kept = {form: forms[form] for form in (*proven, *promising)}
        slot = self._memory[name] = Slot(prompt=min(before["prompt"], prompt, key=len), replies=kept)
        if slot != before:
            self._save(self._memory)
        return slot

    def _by_promise(self, name: str, replies: dict[str, Rewarded]) -> dict[str, Rewarded]:
        """A reward fades with each group that tries the form again."""
        return {form: (reward / self._tries[_digest(name, form)], reply) for form, (reward, reply) in replies.items()}

    def _untried_variants(self, name: str, prefill: str) -> dict[str, Rewarded]:
        """A reply's variants share the square of what it would earn at their length, each until it is sampled."""
        untried: dict[str, Rewarded] = {}
        replies = self._memory[name]["replies"].values()
        best = max((reward for reward, _ in replies), default=0)
        for reward, reply in replies:
            variants = variants_of(reply, prefill)
            for variant in variants:
                share = (reward / best * brevity(variant) / brevity(reply)) ** 2 / len(variants)
                if share and _digest(name, form := form_of(variant, prefill)) not in self._tries:
                    _keep_better(untried, form, (share, variant))
        return untried

    def _examples(self, drawn: Collection[Rewarded], share: float, weight: float) -> list[Example]:
        total = sum(reward for reward, _ in drawn)
        return [
            Example(self._encode(f"{reply}\n"), weight * min(share * reward / total, _LARGEST_SHARE))
            for reward, reply in drawn
        ]


def _keep_better(replies: dict[str, Rewarded], form: str, reply: Rewarded) -> None:
    if form not in replies or reply[0] > replies[form][0]:
        replies[form] = reply


def _best(replies: dict[str, Rewarded], count: int) -> dict[str, Rewarded]:
    return {form: replies[form] for form in sorted(replies, key=lambda form: -replies[form][0])[:count]}


def _without(replies: dict[str, Rewarded], forms: Collection[str]) -> dict[str, Rewarded]:
    return {form: reply for form, reply in replies.items() if form not in forms}


def _draw(replies: dict[str, Rewarded], rng: Random) -> list[Rewarded]:
    """Dividing by exponential variates draws without replacement, in proportion to the rewards."""
    return sorted(replies.values(), key=lambda reply: rng.expovariate(1) / reply[0])[:_DRAWN]


def _digest(slot: str, form: str) -> int:
    return zlib.crc32(f"{slot} {form}".encode())
