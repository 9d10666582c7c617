"""The `expression` operator."""

import ast
import math
from collections import Counter, deque
from collections.abc import Callable
from random import Random

from skerry.evolve.operators.expression.edits import EDITS, Edit, add_term, with_term
from skerry.evolve.operators.expression.sites import Site, sites_of, size_of
from skerry.evolve.operators.expression.terms import Terms
from skerry.evolve.operators.trials import SampledTrials
from skerry.evolve.protocols import Choices, Group, SearchView
from skerry.evolve.types import Direction, Program, Proposal

_MAX_DRAWS, _TERMS_DRAWN, _TERMS_REMEMBERED = 12, 12, 200
_STEP_EXPONENTS = (-1, 0)
_MAX_EXTRAPOLATION = 30
# Almost any term can be fitted to some tiny gain, and a sum of those is long and explains nothing.
_MIN_RELATIVE_GAIN = 0.03


class ExpressionOperator:
    """Makes one random edit to one arithmetic expression. An edit with a coefficient gets a short line search."""

    name, size = "expression", 3

    def __init__(self, filename: str, direction: Direction) -> None:
        self._filename, self._direction = filename, direction
        self._seed_fitness = 0.0
        self._futile: Counter[str] = Counter()
        self._added: deque[tuple[int, str]] = deque(maxlen=_TERMS_REMEMBERED)

    def propose(self, search: SearchView, choices: Choices) -> Proposal | None:
        if not search.seed_program:
            return None
        island, (parent,), _ = search.population.select(choices, 1, 0)
        self._seed_fitness = search.seed_program.fitness
        has_sites = bool(sites_of(parent.source, self._filename))
        return Proposal(self.name, island, (parent,), keeps_neutral=False) if has_sites else None

    async def generate(self, proposal: Proposal, group: Group) -> None:
        (parent,), rng = proposal.parents, Random(proposal.seed)
        trials, sites = SampledTrials(group, parent, self._direction), sites_of(parent.source, self._filename)
        for _ in range(_MAX_DRAWS):
            # Most of a long program's arithmetic makes no difference to the score, or breaks when it is edited.
            (site,) = rng.choices(sites, [(1 + self._futile[site.text]) ** -3 for site in sites])
            edit = self._draw(site, rng)

            def source_at(coefficient: float, site: Site = site, edit: Edit = edit) -> str:
                return site.replaced(parent.source, edit.at(coefficient))

            if edit.has_coefficient:
                step = rng.choice((-1, 1)) * round(10 ** rng.uniform(*_STEP_EXPONENTS), 2)
                await self._line_search(parent, source_at, step, trials)
            else:
                await trials.fitness(source_at(0))
            if trials.used:
                self._futile[site.text] = 0 if trials.had_effect else self._futile[site.text] + 1
                break
        await trials.finish()

    def _draw(self, site: Site, rng: Random) -> Edit:
        """Simple terms come first, and one that was tried a moment ago would do no better now."""
        terms = Terms(site.variables(), site.functions(), rng)
        (make,) = rng.choices(list(EDITS), list(EDITS.values()))
        if make is not add_term:
            return make(site.node, terms)
        drawn = [terms.term() for _ in range(_TERMS_DRAWN)]
        term = min(drawn, key=lambda one: ((site.node.lineno, ast.dump(one)) in self._added, size_of(one)))
        self._added.append((site.node.lineno, ast.dump(term)))
        return with_term(site.node, term, rng)

    async def _line_search(
        self, parent: Program, source_at: Callable[[float], str], step: float, trials: SampledTrials
    ) -> None:
        """Try a step each way, and then the top of the parabola through the three scores if it promises enough."""
        if (ahead := await trials.fitness(source_at(step))) is None:
            return
        if ahead == parent.fitness or (behind := await trials.fitness(source_at(-step))) is None:
            return
        slope, bend = (ahead - behind) / 2, (ahead + behind) / 2 - parent.fitness
        top = -slope / (2 * bend) if bend < 0 else math.copysign(3, slope)
        top = max(-_MAX_EXTRAPOLATION, min(top, _MAX_EXTRAPOLATION))
        promised = slope * top + bend * top**2 - max(0, ahead - parent.fitness, behind - parent.fitness)
        if promised > _MIN_RELATIVE_GAIN * min(abs(parent.fitness), abs(parent.fitness - self._seed_fitness)):
            await trials.fitness(source_at(top * step))
