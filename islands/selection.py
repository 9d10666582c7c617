"""Selection rules. Each gives a rank on an island, at a cost that does not grow with the run."""

import math
from collections.abc import Callable
from numbers import Integral
from random import Random
from statistics import median

from skerry.evolve.config.fields import Part
from skerry.evolve.config.plugins import load_plugin, name_of
from skerry.evolve.config.settings import Islands
from skerry.evolve.errors import SkerryError
from skerry.islands.draws import boltzmann_rank, decreasing_rank
from skerry.islands.island import Island
from skerry.islands.tree import Tree

Rule = Callable[[Island, Random], int]
TREE_RULES = ("top-softmax", "weighted", "puct")
_COOLING_PERIOD = 30_000
_LEADERS, _PUCT_CANDIDATES = 64, 128
_MAX_WARMED_TEMPERATURE = 2
_MAX_SPREAD_IN_GAINS = 4
_MAX_COST = 0.9  # under 1, so that no length puts the best program behind the median one


class Rules:
    """The built-in rules, each a method under the name that `islands.selection` gives it."""

    def __init__(self, settings: Islands, tree: Tree) -> None:
        self._settings, self._tree = settings, tree

    def named(self, name: Part) -> Rule:
        """A built-in rule, or the user's own with its results checked."""
        if callable(name) or ":" in name:
            return _checked(name_of(name), load_plugin(name))
        rule: Rule = getattr(self, name.replace("-", "_"))
        return rule

    def boltzmann(self, island: Island, rng: Random) -> int:
        """By rank, so it does not depend on the scale of the scores.

        With parsimony, the leaders' ranks count their length too. Its cost is in units of their spread, so it fades
        as they converge.
        """
        rank = boltzmann_rank(rng, len(island), self._warmed(island))
        if not self._settings.parsimony:
            return rank
        leaders = island[:_LEADERS]
        spread = _spread(leaders[0].fitness, leaders[len(leaders) // 2].fitness, island.start)
        shortest = min(len(program.source) for program in leaders)
        costs = [self._settings.parsimony * math.log(len(one.source) / shortest) for one in leaders]
        merits = [one.fitness - spread * min(cost, _MAX_COST) for one, cost in zip(leaders, costs, strict=True)]
        return sorted(range(len(leaders)), key=lambda index: -merits[index])[rank] if rank < len(leaders) else rank

    cases = boltzmann  # This rule draws from the case leaders, and from the island only where there are none.

    def _warmed(self, island: Island) -> float:
        """The best program may be a dead end, so a stagnant island turns to those behind it."""
        usual, patience = self._settings.temperature, self._settings.patience
        warmed = usual * (1 + (island.stagnation / patience) ** 2) if patience else usual
        return max(usual, min(warmed, _MAX_WARMED_TEMPERATURE))

    def uniform(self, island: Island, rng: Random) -> int:
        """Every niche is as likely as any other."""
        return rng.randrange(len(island))

    seeds = uniform  # with this rule, islands admit nothing but seeds

    def power_law(self, island: Island, rng: Random) -> int:
        """The chance of a rank is inversely proportional to it."""
        return decreasing_rank(rng, len(island), lambda rank: 1 / (1 + rank))

    def softmax(self, island: Island, rng: Random) -> int:
        """FunSearch's: the temperature falls as the island fills, and then starts again."""
        cooling = 1 - island.arrivals % _COOLING_PERIOD / _COOLING_PERIOD
        return _softmax_rank(island, len(island), self._settings.temperature * cooling, rng)

    def top_softmax(self, island: Island, rng: Random) -> int:
        """EvoTune's: only the top share of niches, which falls from 0.6 to 0.2 over the run."""
        kept = int(len(island) * (0.6 - 0.4 * self._tree.progress))
        return _softmax_rank(island, kept if kept > 2 else len(island), self._settings.temperature, rng)

    def weighted(self, island: Island, rng: Random) -> int:
        """ShinkaEvolve's: a sigmoid of fitness among the leaders, over one plus the number of children."""
        leaders = island[: max(1, self._settings.archive)]
        middle = median(program.fitness for program in leaders)
        spread = max(median(abs(program.fitness - middle) for program in leaders), 1e-6)
        weights = [
            (1 + math.tanh(5 * (program.fitness - middle) / spread)) / 2 / (1 + self._tree.children[program.id])
            for program in leaders
        ]
        return rng.choices(range(len(leaders)), weights)[0]

    def puct(self, island: Island, rng: Random) -> int:
        """The best child's value, plus a bonus for being little tried, which narrows over the run."""
        tree, leaders = self._tree, island[:_PUCT_CANDIDATES]
        size, extent = len(leaders), max(leaders[0].fitness - leaders[-1].fitness, 1e-6)
        bonus = self._settings.temperature * (1 - 0.9 * tree.progress) * extent * math.sqrt(1 + tree.total)

        def value(rank: int) -> float:
            program, prior = leaders[rank], (size - rank) / (size * (size + 1) / 2)
            return tree.best_child.get(program.id, program.fitness) + bonus * prior / (1 + tree.rollouts[program.id])

        return max(range(size), key=value)


def _spread(best: float, middle: float, start: float) -> float:
    """From the median to the best. It is capped, because the median is far out where most edits ruin a program."""
    return min(best - middle, _MAX_SPREAD_IN_GAINS * (best - start)) if best > start else best - middle


def _softmax_rank(island: Island, size: int, temperature: float, rng: Random) -> int:
    best = island[0].fitness
    return decreasing_rank(rng, size, lambda rank: math.exp(min(0.0, island[rank].fitness - best) / temperature))


def _checked(name: str, rule: Callable[..., object]) -> Rule:
    def checked(island: Island, rng: Random) -> int:
        rank = rule(island, rng)
        if not isinstance(rank, Integral) or not 0 <= int(rank) < len(island):
            raise SkerryError(f"{name} returned {rank!r:.80}, and must return an index into its programs.")
        return int(rank)

    return checked
