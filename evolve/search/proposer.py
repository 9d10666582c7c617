"""Choosing the operator that makes the next group."""

from collections.abc import Mapping
from dataclasses import replace
from random import Random

from skerry.evolve.errors import InputError
from skerry.evolve.protocols import Operator
from skerry.evolve.search.bandits import RecordedChoices
from skerry.evolve.search.round_robin import DeficitRoundRobin
from skerry.evolve.search.state import State
from skerry.evolve.search.teacher_bandit import TeacherBandit
from skerry.evolve.store import history
from skerry.evolve.types import ROLE, Proposal

_MAX_ROUNDS = 32  # each draws other parents


class Proposer:
    """Gives the operators their turns, by their shares or by a bandit. Randomness comes from the proposal's number."""

    def __init__(self, operators: Mapping[Operator, float], state: State, teaching: TeacherBandit | None) -> None:
        self._state, self._teaching = state, teaching
        # Shares that move have no deficit, which a resume would pay with a burst of the teacher's calls.
        self._shares = DeficitRoundRobin(
            operators, {} if teaching else history.samples_by_choice(state.store, "operator")
        )

    def propose(self, limit: int) -> tuple[Operator, Proposal]:
        """The next group's operator and its plan, for at most `limit` samples."""
        number = self._state.next_proposal()
        rng = Random(f"{self._state.seed}/{number}")
        for _ in range(_MAX_ROUNDS):
            waiting = {operator.name: operator for operator in self._shares.in_turn()}
            while waiting:
                choices = RecordedChoices(rng, self._state.bandits.by_topic)
                operator = waiting.pop(choices.first_or_best("operator", list(waiting)))
                if proposal := operator.propose(self._state, choices):
                    # RL compares the replies of a whole group, so only the budget cuts a model's group short.
                    size = min(limit, proposal.size if proposal.model else self._shares.allowance(operator))
                    if self._teaching and ROLE in choices.made:
                        self._shares.scale(operator, 2 * self._teaching.share(choices.made[ROLE]))
                    self._shares.charge(operator, size)
                    seed = rng.getrandbits(31)
                    return operator, replace(proposal, size=size, number=number, seed=seed, choices=choices.made)
                self._shares.charge(operator, self._shares.allowance(operator))  # it forfeits its turn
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
