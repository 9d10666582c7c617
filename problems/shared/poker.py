"""Small poker games in sequence form, where a strategy is a vector and the payoff a matrix.

Sequence 0 is the empty one. Taking action a at decision d is sequence 1 + 3d + a.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

FOLD, CALL, RAISE = range(3)


class Rules(NamedTuple):
    """Both players ante 1. A second round of betting follows a public card, and pairing it wins."""

    ranks: int
    suits: int
    bets: tuple[int, ...]  # the size of a raise in each round
    raises: int  # the most in one round


KUHN, LEDUC = Rules(3, 1, (1,), 1), Rules(3, 2, (2, 4), 2)


@dataclass(frozen=True)
class Player:
    """One player's decisions (information sets), as arrays that are processed a level of the tree at a time."""

    legal: np.ndarray  # by decision and action
    parents: np.ndarray  # the player's own sequence that leads to each decision
    levels: list[np.ndarray]  # the decisions, by how many of the player's own come before

    def policy(self, weights: np.ndarray) -> np.ndarray:
        """Turn weights into probabilities in proportion to the positive ones, or uniform where there are none."""
        mass = np.maximum(weights, 0) * self.legal
        largest = mass.max(1, keepdims=True)
        mass = np.divide(mass, largest, out=self.legal.astype(float), where=largest > 0)
        probabilities: np.ndarray = mass / mass.sum(1, keepdims=True)
        return probabilities

    def reach(self, policy: np.ndarray) -> np.ndarray:
        """Convert a policy to sequence form, which is the probability that the player follows each sequence."""
        plan = np.ones(1 + policy.size)
        for level in self.levels:
            plan[1:].reshape(-1, 3)[level] = plan[self.parents[level], None] * policy[level]
        return plan

    def values(self, payoffs: np.ndarray, policy: np.ndarray | None) -> np.ndarray:
        """Compute each sequence's counterfactual value under the policy, or under best play if it is None."""
        values = payoffs.copy()
        for level in reversed(self.levels):
            choices = values[1:].reshape(-1, 3)[level]
            if policy is None:
                worth = np.where(self.legal[level], choices, -np.inf).max(1)
            else:
                worth = (choices * policy[level]).sum(1)
            np.add.at(values, self.parents[level], worth)
        return values


@dataclass(frozen=True)
class Game:
    """A zero-sum game of two players, whose payoff matrix is indexed by a sequence of each."""

    players: list[Player]
    payoff: np.ndarray  # to the first player, weighted by the chance of the deal

    def regrets(self, turn: int, policies: Sequence[np.ndarray]) -> np.ndarray:
        """Compute the counterfactual regret of each action at each decision of player `turn`."""
        player, policy = self.players[turn], policies[turn]
        choices = player.values(self._payoffs(turn, policies), policy)[1:].reshape(-1, 3)
        regrets: np.ndarray = (choices - (choices * policy).sum(1, keepdims=True)) * player.legal
        return regrets

    def best_response(self, turn: int, policies: Sequence[np.ndarray]) -> float:
        """Return the most that player `turn` can expect to win against the other player's policy."""
        return float(self.players[turn].values(self._payoffs(turn, policies), None)[0])

    def exploitability(self, policies: Sequence[np.ndarray]) -> float:
        """Average what the two best responses win. The result is zero exactly at a Nash equilibrium."""
        return (self.best_response(0, policies) + self.best_response(1, policies)) / 2

    def _payoffs(self, turn: int, policies: Sequence[np.ndarray]) -> np.ndarray:
        opponent = self.players[1 - turn].reach(policies[1 - turn])
        payoffs: np.ndarray = -(opponent @ self.payoff) if turn else self.payoff @ opponent
        return payoffs


class _Hand(NamedTuple):
    cards: tuple[int, ...]  # each player's, then the public one
    rounds: tuple[tuple[int, ...], ...] = ((),)
    stakes: tuple[int, ...] = (1, 1)
    sequences: tuple[int, ...] = (0, 0)


class _Builder:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.decisions: list[dict[object, tuple[int, int, list[bool]]]] = [{}, {}]  # number, parent, legal
        self.winnings: defaultdict[tuple[int, ...], float] = defaultdict(float)

    def play(self, hand: _Hand) -> None:
        actions = hand.rounds[-1]
        turn, raises = len(actions) % 2, actions.count(RAISE)
        legal = [raises > 0, True, raises < self.rules.raises]
        seen = hand.cards[turn], hand.cards[2 : 1 + len(hand.rounds)], hand.rounds
        known = self.decisions[turn]
        number, _, _ = known.setdefault(seen, (len(known), hand.sequences[turn], legal))
        for action in (action for action in range(3) if legal[action]):
            stakes, sequences = list(hand.stakes), list(hand.sequences)
            sequences[turn] = 1 + 3 * number + action
            if action != FOLD:
                stakes[turn] = max(stakes) + (action == RAISE) * self.rules.bets[len(hand.rounds) - 1]
            self._after(_Hand(hand.cards, (*hand.rounds[:-1], (*actions, action)), tuple(stakes), tuple(sequences)))

    def _after(self, hand: _Hand) -> None:
        actions = hand.rounds[-1]
        if actions[-1] == FOLD:
            self.winnings[hand.sequences] += -hand.stakes[0] if len(actions) % 2 else hand.stakes[1]
        elif actions[-1] == RAISE or len(actions) == 1:
            self.play(hand)
        elif len(hand.rounds) < len(self.rules.bets):
            self.play(hand._replace(rounds=(*hand.rounds, ())))
        else:
            first, second = ((card in hand.cards[2:], card) for card in hand.cards[:2])
            self.winnings[hand.sequences] += hand.stakes[0] * ((first > second) - (first < second))


@cache
def game_of(rules: Rules) -> Game:
    """Build the sequence form by playing out every deal and every line of betting. The result is cached."""
    builder = _Builder(rules)
    deals = list(permutations(list(range(rules.ranks)) * rules.suits, 1 + len(rules.bets)))
    for cards in deals:
        builder.play(_Hand(cards))
    payoff = np.zeros([1 + 3 * len(decisions) for decisions in builder.decisions])
    for sequences, total in builder.winnings.items():
        payoff[sequences] = total / len(deals)
    return Game([_player(list(decisions.values())) for decisions in builder.decisions], payoff)


def _player(decisions: list[tuple[int, int, list[bool]]]) -> Player:
    _, parents, legal = zip(*decisions, strict=True)
    depths: list[int] = []
    for parent in parents:
        depths.append(depths[(parent - 1) // 3] + 1 if parent else 0)
    levels = [np.flatnonzero(np.array(depths) == depth) for depth in range(max(depths) + 1)]
    return Player(np.array(legal), np.array(parents), levels)
