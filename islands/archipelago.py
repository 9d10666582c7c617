"""Islands in a ring, with migration, reset and an elite archive."""

from collections.abc import Mapping
from random import Random

from skerry.evolve.settings import Islands
from skerry.evolve.types import Move, Program
from skerry.islands.archives import EliteArchive, ParetoArchive
from skerry.islands.island import Island


class Archipelago:
    def __init__(self, settings: Islands, seed: int = 0, objectives: Mapping[str, str] | None = None) -> None:
        self._settings, self._seed = settings, seed
        self._capacity = max(1, settings.population // settings.count)
        self.islands = [Island(self._capacity) for _ in range(settings.count)]
        self.archive = (
            ParetoArchive(settings.archive, objectives) if objectives else EliteArchive(settings.archive)
        )
        self._arrivals = [0] * settings.count

    def admit(self, program: Program) -> list[Move]:
        self.archive.add(program)
        if program.island is None:
            for island in self.islands:
                island.add(program)
            return []
        home = self._home(program.island)
        self.islands[home].add(program)
        self._arrivals[home] += 1
        moves = []
        if _due(self._arrivals[home], self._settings.migration_interval):
            moves += self._migrate(home)
        if _due(sum(self._arrivals), self._settings.reset_interval):
            moves += self._reset_weaker_half()
        return moves

    def select(self, rng: Random, count: int) -> tuple[int, list[Program]]:
        home = rng.randrange(len(self.islands))
        programs = self.islands[home].draw(rng, count, self._settings.temperature)
        if rng.random() < self._settings.elite_share and (elites := self._elites_of(home)):
            elite = rng.choice(elites)
            programs = [elite, *(other for other in programs if other.signature != elite.signature)][:count]
        return home, programs

    def _home(self, island: int) -> int:
        """A run may be resumed with fewer islands."""
        return island % len(self.islands)

    def _elites_of(self, home: int) -> list[Program]:
        return [
            elite
            for elite in self.archive.programs
            if elite.island is None or self._home(elite.island) == home
        ]

    def _migrate(self, origin: int) -> list[Move]:
        """Migrants keep their id, and one that is already there stays home, so nothing is cloned."""
        destination = (origin + 1) % len(self.islands)
        leaders = self.islands[origin].leaders(self._settings.migrants)
        migrants = [leader for leader in leaders if leader not in self.islands[destination]]
        for migrant in migrants:
            self.islands[destination].add(migrant)
        return [Move("migration", migrant.id, origin, destination) for migrant in migrants]

    def _reset_weaker_half(self) -> list[Move]:
        """Each starts again from a survivor's best program, or from its own if migration is off."""
        rng = Random(f"{self._seed}/reset/{sum(self._arrivals)}")
        leaders = [island.leaders(1)[0] for island in self.islands]
        order = sorted(range(len(leaders)), key=lambda index: (leaders[index].fitness, rng.random()))
        weak, strong = order[: len(order) // 2], order[len(order) // 2 :]
        moves = []
        for index in weak:
            donor = rng.choice(strong) if self._settings.migration_interval else index
            self.islands[index] = Island(self._capacity)
            self.islands[index].add(leaders[donor])
            moves.append(Move("reset", leaders[donor].id, donor, index))
        return moves


def _due(count: int, interval: int) -> bool:
    return interval > 0 and count % interval == 0
