"""Holding each operator to its share of the samples, though their groups differ in size."""

from collections.abc import Mapping

from skerry.evolve.protocols import Operator

# When a resume changes the shares, an operator makes up for no more than this many samples.
_MAX_DEFICIT = 64
_SAMPLES_AHEAD = 64


class DeficitRoundRobin:
    """A weighted round robin over the operators. Random draws would miss a small share by far."""

    def __init__(self, shares: Mapping[Operator, float], used: Mapping[str, int]) -> None:
        whole, total = sum(shares.values()), sum(used.values())
        self._shares = {operator: share / whole for operator, share in shares.items()}
        self._used = {
            operator: min(max(used.get(operator.name, 0), share * total - _MAX_DEFICIT), share * total + _MAX_DEFICIT)
            for operator, share in self._shares.items()
        }
        self._factors = dict.fromkeys(shares, 1.0)

    def in_turn(self) -> list[Operator]:
        """The operators, the one furthest behind its share first."""
        return sorted(self._shares, key=lambda one: (self._used[one] + self.allowance(one) / 2) / self._shares[one])

    def allowance(self, operator: Operator) -> int:
        """The size of the operator's usual group. It is less early on, or a short run would never reach its turn."""
        earned = self._shares[operator] * (sum(self._used.values()) + _SAMPLES_AHEAD)
        return max(1, min(operator.size, round(earned / 2)))

    def charge(self, operator: Operator, samples: int) -> None:
        """Count samples against an operator's share. A negative number gives them back."""
        self._used[operator] += samples / self._factors[operator]

    def scale(self, operator: Operator, factor: float) -> None:
        """From now on, give an operator this multiple of its share."""
        self._factors[operator] = factor
