"""Rehearsing the best short replies of the run, so that the policy keeps its whole vocabulary.

A policy gradient alone soon drops every opening that often goes wrong, such as a call that tends to
ramble, and what is never sampled is never learned again. In completion mode, an expression or a term that was good
after one parent also fits the others, so it can join any group at no cost for a prompt.
"""

import re
from collections.abc import Callable
from random import Random

from skerry.evolve.functions import slot_of
from skerry.evolve.replies.completion import reply_end
from skerry.evolve.types import Attempt
from skerry.rl.batches import Example

# By slot and then by form: a reply's reward and its token ids. It is plain JSON.
Memory = dict[str, dict[str, tuple[float, list[int]]]]

_KEPT, _DRAWN = 256, 24


def form_of(attempt: Attempt) -> str:
    """The reply without its layout. Other numbers make no other form."""
    text, prefill = attempt.completion.text, attempt.proposal.prompt.prefill
    reply = text[len(prefill) : reply_end(text, prefill)] if prefill else text
    return re.sub(r"\s+", "", re.sub(r"[\d.]*\d", "0", reply))


class Rehearsal:
    def __init__(self, weight: float, memory: Memory, save: Callable[[Memory], None]) -> None:
        self._weight, self._memory, self._save = weight, memory, save

    def join(self, rewarded: list[tuple[Attempt, float]]) -> list[Example]:
        """Remember a group's good replies, and draw some that it lacks. Those it holds are likely enough."""
        proposal = rewarded[0][0].proposal
        if not self._weight or not (slot := slot_of(proposal.prompt.prefill)):
            return []
        forms = self._memory.get(slot, {})
        for attempt, reward in rewarded:
            assert attempt.completion.tokens
            if reward > forms.get(form := form_of(attempt), (0,))[0]:
                forms[form] = reward, list(attempt.completion.tokens.reply)
        self._memory[slot] = dict(sorted(forms.items(), key=lambda item: -item[1][0])[:_KEPT])
        self._save(self._memory)

        held = {form_of(attempt) for attempt, _ in rewarded}
        lacking = [kept for form, kept in self._memory[slot].items() if form not in held]
        # Dividing by exponential variates draws without replacement, in proportion to the rewards.
        rng = Random(proposal.seed)
        drawn = sorted(lacking, key=lambda kept: rng.expovariate(1) / kept[0])[:_DRAWN]
        total = sum(reward for reward, _ in drawn)
        return [Example(ids, self._weight * len(rewarded) * reward / total) for reward, ids in drawn]
