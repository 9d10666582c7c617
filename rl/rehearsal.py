"""Rehearsing the best short replies of the run and their untried variants, so that the policy's vocabulary grows.

A policy gradient alone soon drops every opening that often goes wrong, such as a call that tends to
ramble, and what is never sampled is never learned again. In completion mode, an expression or a term that was good
after one parent also fits the others, so it can join any group at no cost for a prompt.
"""

from collections.abc import Callable, Collection
from random import Random
from statistics import fmean
from typing import NamedTuple

from skerry.evolve.operators.completion.functions import adds_term, slot_of
from skerry.evolve.types import Attempt
from skerry.rl.forms import form_of, own_text
from skerry.rl.frontier import Frontier
from skerry.rl.refinements import own_terms, reshaped
from skerry.rl.repertoire import Repertoire, Replies, Rewarded, keep_better, without
from skerry.rl.training.batches import Example, Group
from skerry.rl.variants import negated, scaled_down

_DRAWN = 6
_PROVEN_SHARE, _SCALED_SHARE, _PROMISING_SHARE, _PLAIN_SHARE, _UNTRIED_SHARE = 0.3, 0.2, 0.05, 0.15, 0.15
_OWN_SHARE, _RESHAPED_SHARE = 0.4, 0.5
_EARLY_GROUPS = 32  # a search must have the plain terms before other shapes for them are of use
_PLAIN_SCALED, _OWN_SCALED = 0.3, 0.85
_NEGATED = 1 / 3
_LARGEST_SHARE = 1 / 12  # else one step on a memory of few replies leaves the policy nothing else
_ENOUGH, _NEWEST_GROUP = 0.4, 0.3
_MIN_IN_DROUGHT = 0.2
_DROUGHT_WEIGHT = 2  # where much is new, more weight would only crowd out what the base model knows


class Judged(NamedTuple):
    attempt: Attempt
    reward: float
    new: bool  # in behaviour


class Rehearsal:
    def __init__(
        self, weight: float, repertoire: Repertoire, frontier: Frontier, encode: Callable[[str], list[int]]
    ) -> None:
        self._weight, self._repertoire, self._frontier, self._encode = weight, repertoire, frontier, encode
        self._new_share = 1.0

    def join(self, group: list[Judged]) -> list[Group]:
        """Remember a group's good replies, and draw what to imitate after its prompt and after the shortest.

        After its own, those that it holds are likely enough. But once a good term is part of every parent, a policy
        learns only to copy it from there. The shortest prompt has the least to copy.
        """
        proposal, tokens = group[0].attempt.proposal, group[0].attempt.completion.tokens
        prefill, rng = proposal.prompt.prefill, Random(proposal.seed)
        if not self._weight or not tokens or not (name := slot_of(prefill)):
            return []
        held, barren = _by_form(group, prefill)
        proven, promising = self._repertoire.remember(name, list(tokens.prompt), held, barren)
        self._frontier.note(prefill, held)
        untried = self._frontier.untried(prefill, self._repertoire.kept(name)).values()
        plain, trust = self._frontier.plain(prefill), self._trust_after(group)
        own = own_terms(prefill)
        shapes = reshaped(own, [reply for _, reply in plain], prefill)
        building = (trust - _MIN_IN_DROUGHT) / (1 - _MIN_IN_DROUGHT)  # else more of the same terms changes nothing
        maturity = min(1, proposal.number / _EARLY_GROUPS)
        early, late = (building * part * _RESHAPED_SHARE for part in (1 - maturity, maturity))

        weight, groups = self._weight * len(group) * (1 + _DROUGHT_WEIGHT * (1 - trust)), []
        for prompt, likely in (tokens.prompt, held), (self._repertoire.shortest_prompt(name), {}):
            again = rng.choices(own, k=_DRAWN) if own else []
            shares = _shared(
                (without(proven, likely).values(), trust * _PROVEN_SHARE),
                (_scaled(_draw(proven.values(), rng), rng), trust * _SCALED_SHARE),
                (_draw(without(promising, likely).values(), rng), _PROMISING_SHARE),
                (_scaled(_draw(plain, rng), rng, _PLAIN_SCALED), _PLAIN_SHARE + early),
                (_draw(untried, rng), _UNTRIED_SHARE + (1 - trust) * (_PROVEN_SHARE + _SCALED_SHARE)),
                (_scaled([(1, term) for term in again], rng, _OWN_SCALED), building * _OWN_SHARE),
                (_scaled([(1, shape) for _, shape in _draw(shapes, rng)], rng), late),
            )
            if adds_term(prefill):
                shares = [(share, negated(reply) if rng.random() < _NEGATED else reply) for share, reply in shares]
            if examples := [Example(self._encode(f"{reply}\n"), weight * share) for share, reply in shares]:
                groups.append(Group(prompt, [], examples))
        return groups

    def _trust_after(self, group: list[Judged]) -> float:
        """How much of their share the best replies keep. It falls when little is new."""
        self._new_share += _NEWEST_GROUP * (fmean(one.new for one in group) - self._new_share)
        return min(1.0, max(_MIN_IN_DROUGHT, self._new_share / _ENOUGH))


def _shared(*rows: tuple[Collection[Rewarded], float]) -> list[Rewarded]:
    """Each row's share, divided among its replies by their rewards. Together they get 1 at the most."""
    shares = []
    for drawn, share in rows:
        total = sum(reward for reward, _ in drawn)
        shares += [(min(share * reward / total, _LARGEST_SHARE), reply) for reward, reply in drawn if share]
    excess = max(1, sum(share for share, _ in shares))
    return [(share / excess, reply) for share, reply in shares]


def _scaled(drawn: list[Rewarded], rng: Random, chance: float = 1) -> list[Rewarded]:
    return [(reward, scaled_down(reply, rng) if rng.random() < chance else reply) for reward, reply in drawn]


def _by_form(group: list[Judged], prefill: str) -> tuple[Replies, set[str]]:
    """The best reply of each form, and the forms that led to no new behaviour."""
    held: Replies = {}
    fruitful = set()
    for attempt, reward, new in group:
        form = form_of(reply := own_text(attempt), prefill)
        keep_better(held, form, (reward, reply))
        if new:
            fruitful.add(form)
    return held, held.keys() - fruitful


def _draw(replies: Collection[Rewarded], rng: Random) -> list[Rewarded]:
    """Dividing by exponential variates draws without replacement, in proportion to the rewards."""
    return sorted(replies, key=lambda reply: rng.expovariate(1) / reply[0])[:_DRAWN]
