"""Choosing the operator that makes the next group."""

import math
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.method import Method
from skerry.evolve.origin import OPERATOR, Origin
from skerry.evolve.protocols import Operator, Weights
from skerry.evolve.search.bandits import RecordedChoices
from skerry.evolve.search.round_robin import DeficitRoundRobin
from skerry.evolve.search.state import State
from skerry.evolve.store import history
from skerry.evolve.types import Proposal

_MAX_ROUNDS = 32  # each draws other parents


class Turn(NamedTuple):
    """An operator, and its plan for one group."""

    operator: Operator
    proposal: Proposal


class Proposer:
    """Gives the operators their turns, by their shares or by a bandit. Randomness comes from the proposal's number."""

    def __init__(self, operators: Weights, state: State, methods: Sequence[Method] = ()) -> None:
        self._state, self._movers = state, [method for method in methods if method.moves_shares]
        # A resume gives more turns to operators that are behind their share. If shares move, the past
        # would make a costly operator look far behind, so the count starts afresh.
        used = {} if self._movers else history.samples_by_choice(state.store, OPERATOR)
        self._shares = DeficitRoundRobin(operators, used)

    def propose(self, limit: int) -> Turn:
        """The next group's operator and its plan, for at most `limit` samples."""
        number = self._state.next_proposal()
        rng = Random(f"{self._state.seed}/{number}")
        for _ in range(_MAX_ROUNDS):
            waiting = {operator.name: operator for operator in self._shares.in_turn()}
            while waiting:
                choices = RecordedChoices(rng, self._state.bandits.by_topic)
                operator = waiting.pop(choices.first_or_best(OPERATOR, list(waiting)))
                if proposal := operator.propose(self._state, choices):
                    # RL compares the replies of a whole group, so only the budget cuts a model's group short.
                    size = min(limit, proposal.size if proposal.model else self._shares.allowance(operator))
                    self._shares.scale(operator, math.prod(_share_factor(one, choices.origin) for one in self._movers))
                    self._shares.charge(operator, size)
                    seed = rng.getrandbits(31)
                    return Turn(operator, replace(proposal, size=size, number=number, seed=seed, origin=choices.origin))
                self._shares.charge(operator, self._shares.allowance(operator))  # It forfeits its turn.
        if not self._state.best:
            raise InputError(
                "This problem has no seed, and only a model can write a first program. Name one with --model, or "
                f"give a program that scores with `skerry add {self._state.store.folder} FILE` and then resume."
            )
        names = " or ".join(operator.name for operator in self._shares.in_turn())
        raise InputError(
            f"The program's editable text holds nothing that {names} can change. "
            "Give it numbers or arithmetic to start from, or name a model with --model."
        )

    def give_back(self, operator: Operator, samples: int) -> None:
        """Return the samples that an operator's group did not use."""
        self._shares.charge(operator, -samples)


def _share_factor(method: Method, origin: Origin) -> float:
    """It is asked for only on an operator's turn, so a factor of 0 could never be taken back."""
    if not 0 < (factor := method.share_factor(origin)) < math.inf:
        raise SkerryError(f"{method.name}.share_factor must give a positive number, but gave {factor}.")
    return factor
