"""Islands with migration, reset and an elite archive."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from random import Random

from skerry.evolve.cases import WeakCase
from skerry.evolve.config.plugins import name_of
from skerry.evolve.config.settings import Settings
from skerry.evolve.gains import GainScale
from skerry.evolve.origin import ISLAND, SELECTION
from skerry.evolve.protocols import Choices, Selection
from skerry.evolve.types import Credit, Direction, Migration, Program
from skerry.islands.archives import EliteArchive, ParetoArchive
from skerry.islands.cases import CaseLeaders
from skerry.islands.draws import boltzmann_rank
from skerry.islands.island import Island
from skerry.islands.niches import make_niches
from skerry.islands.selection import TREE_RULES, Rule, Rules
from skerry.islands.topology import neighbours
from skerry.islands.tree import Tree

_ADAPTIVE_RULES = ("boltzmann", "power-law", "weighted", "puct")
_FROM_THE_TREE = ("ancestors", "branches")
_DRAWS_FOR_ONE = 4


class Archipelago:
    """The population: islands that evolve apart, and now and then send each other their best programs."""

    def __init__(
        self, settings: Settings, objectives: Mapping[str, str] | None = None, direction: Direction = Direction.MAXIMIZE
    ) -> None:
        self._settings, self._seed = settings.islands, settings.seed
        self._examples_from = settings.prompt.examples_from
        self._niche_of, self._niche_size = make_niches(settings.islands)
        self.islands = [self._new_island() for _ in range(settings.islands.count)]
        size = settings.islands.archive
        self.archive = ParetoArchive(size, objectives) if objectives else EliteArchive(size)
        self.case_leaders = CaseLeaders(direction)
        self.tree = Tree(settings.samples)
        names = [settings.islands.selection]
        if SELECTION in settings.adapt:
            names += _ADAPTIVE_RULES
        self._rules = {name_of(name): Rules(settings.islands, self.tree).named(name) for name in dict.fromkeys(names)}
        self.needs_credits = any(name in TREE_RULES for name in names) or self._examples_from in _FROM_THE_TREE
        self._waiting: list[Program] = []
        self._arrivals = 0
        self._record_share = settings.islands.record_share if settings.islands.selection == "boltzmann" else 0
        self._record_is_untried = False
        self._gains = GainScale()
        # The other rules and niches come from published methods, and place a near copy as those do.
        self._near_copies_join_parent = (
            settings.islands.selection == "boltzmann" and settings.islands.niches == "signature"
        )

    @property
    def _record(self) -> Program | None:
        return self._gains.best

    def admit(self, program: Program) -> list[Migration]:
        if not self._record:  # Where a problem has no seed, the first program to score takes its place.
            program = replace(program, island=None)
        if program.island is None:
            self._archive(program)
            for island in self.islands:
                island.add(program, self._niche_of(program))
        elif self._settings.selection != "seeds":
            self._waiting.append(program)
        if len(self._waiting) < self._settings.batch:
            return []
        arrivals, self._waiting = self._waiting, []
        return [move for arrival in arrivals for move in self._land(arrival)]

    def credit(self, credit: Credit) -> None:
        if self.needs_credits:
            self.tree.credit(credit)

    def select(self, choices: Choices, parents: int, examples: int) -> Selection:
        """The first parent is the record, or else a case's leader, or else the draw of a rule on an island."""
        rng, leader = choices.rng, None
        if first := self._record_to_follow(rng):
            home, rule = self._home(first), self._rules["boltzmann"]
        else:
            home = int(choices.pick(ISLAND, dict.fromkeys(map(str, range(len(self.islands))), 1)))
            if not self._record:
                return Selection(home, [], [])
            name = choices.pick(SELECTION, dict.fromkeys(self._rules, 1))
            rule, leader = self._rules[name], self._case_leader(name, rng)
            if leader and leader.island is not None:
                home = self._home(leader)
                choices.origin = choices.origin.with_pick(ISLAND, str(home))
            first = leader or self._first_parent(home, rule, rng)
        island, taken = self.islands[home], {first.signature}

        def unseen(programs: Iterator[Program], count: int) -> list[Program]:
            kept: list[Program] = []
            for program in islice(programs, _DRAWS_FOR_ONE * count):
                if program.signature not in taken:
                    taken.add(program.signature)
                    kept.append(program)
                if len(kept) == count:
                    break
            return kept

        mates = chain(self._other_case_leaders(home, rng) if leader else (), self._draws(island, rule, rng))
        chosen = [first, *unseen(mates, parents - 1)]
        shown = unseen(self._examples(first, island, rule, rng), examples)
        if self._examples_from == "best-shot":
            ranked = sorted(chosen + shown, key=lambda program: -program.fitness)
            chosen, shown = ranked[: len(chosen)], ranked[len(chosen) :]
        return Selection(home, chosen, sorted(shown, key=lambda program: program.fitness))

    def mark_tried(self, program: Program) -> None:
        if self._record and self._record.id == program.id:
            self._record_is_untried = False

    def weakest_cases(self, program: Program, count: int, rng: Random) -> list[WeakCase]:
        return self.case_leaders.weakest(program, count, rng)

    def _case_leader(self, rule: str, rng: Random) -> Program | None:
        """A program that leads on some case, if the draw falls to their share under this rule."""
        share = {"cases": 1, "boltzmann": self._settings.case_share}.get(rule)
        return self.case_leaders.draw(rng) if share and self.case_leaders.programs and rng.random() < share else None

    def _other_case_leaders(self, home: int, rng: Random) -> Iterator[Program]:
        """Leaders of different cases have most to gain from a crossover. Half of a mate's draws go to them."""
        drawn = (self.case_leaders.draw(rng) for _ in range(_DRAWS_FOR_ONE // 2))
        return (leader for leader in drawn if self._belongs(leader, home))

    def _archive(self, program: Program) -> None:
        self.archive.add(program)
        self.case_leaders.add(program)
        self._gains.add(program)
        if self._gains.milestone is program:
            self._record_is_untried = True

    def _record_to_follow(self, rng: Random) -> Program | None:
        """The best program, after a gain or if the draw falls to its share. A seed has no island to be followed on."""
        if not self._record or self._record.island is None or not self._record_share:
            return None
        untried, self._record_is_untried = self._record_is_untried, False
        return self._record if untried or rng.random() < self._record_share else None

    def _first_parent(self, home: int, rule: Rule, rng: Random) -> Program:
        island, chance = self.islands[home], rng.random()
        if chance < self._settings.elite_share and (elites := self._elites_of(home)):
            return rng.choice(elites)
        exploring = chance >= 1 - self._settings.exploration
        return island.draw(rng.randrange(len(island)) if exploring else rule(island, rng), rng)

    def _draws(self, island: Island, rule: Rule, rng: Random) -> Iterator[Program]:
        """A greedy rule gives the same program every time, so every other draw is a broad one."""
        while True:
            yield island.draw(rule(island, rng), rng)
            yield island.draw(boltzmann_rank(rng, len(island), 1), rng)

    def _examples(self, parent: Program, island: Island, rule: Rule, rng: Random) -> Iterator[Program]:
        if self._examples_from == "ancestors":
            yield from (island.members[id] for id in self.tree.ancestors(parent.id) if id in island.members)
        elif self._examples_from == "branches":
            yield from (other for other in island[:32] if not self.tree.related(other.id, parent.id))
        else:
            if self._examples_from == "elites":
                yield island[0]
            yield from self._draws(island, rule, rng)

    def _new_island(self) -> Island:
        return Island(max(1, self._settings.population // self._settings.count), self._niche_size)

    def _land(self, program: Program) -> list[Migration]:
        home, negligible = self._home(program), self._gains.negligible(program)
        self._archive(program)
        self.islands[home].arrivals += 1
        self.islands[home].add(program, self._niche_for(program, self.islands[home], negligible), negligible)
        self._arrivals += 1
        moves = self._migrate(home) if _due(self.islands[home].arrivals, self._settings.migration_interval) else []
        return moves + (self._reset_weaker_half() if _due(self._arrivals, self._settings.reset_interval) else [])

    def _niche_for(self, program: Program, island: Island, negligible: float) -> Hashable:
        """A negligible change stays in its parent's niche, or near copies of the best would fill the top ranks."""
        niche = island.niche_of(program.parent) if self._near_copies_join_parent else None
        if niche and 0 < abs(program.fitness - niche.founder.fitness) <= negligible:
            return niche.key
        return self._niche_of(program)

    def _home(self, program: Program) -> int:
        """A run may be resumed with fewer islands."""
        return (program.island or 0) % len(self.islands)

    def _elites_of(self, home: int) -> list[Program]:
        return [elite for elite in self.archive.programs if self._belongs(elite, home)]

    def _belongs(self, program: Program, home: int) -> bool:
        return program.island is None or self._home(program) == home

    def _migrate(self, origin: int) -> list[Migration]:
        """Migrants keep their id, and one that is already there stays home, so nothing is cloned."""
        moves = []
        for destination in neighbours(self._settings.topology, origin, len(self.islands)):
            island = self.islands[destination]
            for migrant in self.islands[origin][: self._settings.migrants]:
                if migrant.id not in island.members:
                    island.add(migrant, self._niche_of(migrant), self._gains.negligible(migrant))
                    if migrant.id in island.members:  # A full island may have turned it away.
                        moves.append(Migration("migration", migrant.id, origin, destination))
        return moves

    def _reset_weaker_half(self) -> list[Migration]:
        rng = Random(f"{self._seed}/reset/{self._arrivals}")
        leaders = [island[0] for island in self.islands]
        order = sorted(range(len(leaders)), key=lambda index: (leaders[index].fitness, rng.random()))
        weak, strong = order[: len(order) // 2], order[len(order) // 2 :]
        moves = []
        # Islands that never exchange programs stay apart through a reset too, unless the settings say otherwise.
        stay_apart = not self._settings.migration_interval and self._settings.refound == "auto"
        for index in weak:
            donor = index if stay_apart else rng.choice(strong)
            self.islands[index] = self._new_island()
            self.islands[index].add(leaders[donor], self._niche_of(leaders[donor]))
            moves.append(Migration("reset", leaders[donor].id, donor, index))
        return moves


def _due(count: int, interval: int) -> bool:
    return interval > 0 and count % interval == 0
