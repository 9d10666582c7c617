"""Sharing the samples between a costly teacher and a cheap student, by what each has lately gained for its cost."""

from skerry.evolve.origin import Role
from skerry.evolve.types import Credit

_DECAY = 0.995
# A student that learns needs the teacher's gains to imitate, and replies of its own to be rewarded for.
_LEAST_SHARE_IN_TRAINING = 0.25


class TeacherBandit:
    """Probability matching on gain per cost. Its state is a replay of the stored credits.

    Each role starts with one gain of the usual size for the price of one teacher's sample. The two are therefore
    even at first, and a role that has long had no turn looks better again.
    """

    def __init__(self, cost_ratio: float, seed_fitness: float, *, student_learns: bool) -> None:
        self._least = _LEAST_SHARE_IN_TRAINING if student_learns else 0.0
        self._prices, self._seed_fitness = {Role.TEACHER: cost_ratio, Role.STUDENT: 1.0}, seed_fitness
        self._gained, self._spent = dict.fromkeys(self._prices, 0.0), dict.fromkeys(self._prices, 0.0)
        self._gain_count = 0.0

    def credit(self, credit: Credit) -> None:
        """Count a sample's cost, and its gain over its parent and the seed, and let earlier ones fade."""
        if not (role := credit.origin.role):
            return
        gain = credit.gain(self._seed_fitness)
        for one in Role:
            self._gained[one] *= _DECAY
            self._spent[one] *= _DECAY
        self._gained[role] += gain
        self._spent[role] += self._prices[role]
        self._gain_count = _DECAY * self._gain_count + (gain > 0)

    def share(self, role: Role) -> float:
        """The part of the two roles' samples that this one should now get."""
        total = sum(self._gained.values())
        # Gains are counted in units of the usual gain, so the scale of the scores does not matter.
        gains = {one: self._gain_count * gained / total if total else 0 for one, gained in self._gained.items()}
        worth = {one: (gains[one] + 1) / (spent + self._prices[Role.TEACHER]) for one, spent in self._spent.items()}
        return min(max(worth[role] / sum(worth.values()), self._least), 1 - self._least)
