"""What a run knows, in the store and in memory. Each event changes both, and a resume replays the store."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from skerry.evolve.config.settings import Settings
from skerry.evolve.protocols import Learner, Population
from skerry.evolve.search.bandits import Bandits
from skerry.evolve.search.deduplication import Deduplicator
from skerry.evolve.search.near_duplicates import RECENT, NearDuplicates
from skerry.evolve.search.progress import Observer, Progress
from skerry.evolve.store import history
from skerry.evolve.store.epochs import current_epoch
from skerry.evolve.store.reporting import HINT
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Attempt, Completion, Credit, Evaluation, Move, Parsed, Program, Proposal, Update, Usage

MAX_HINTS = 8
_ATTEMPTS_CACHED = 256  # A favoured parent's history is shown again and again.
_MAX_ATTEMPTS_RECALLED = 64  # a parent may have thousands of children, and a prompt must not cost more for that


class State:
    """The coordinator's state. `listeners` are told how each attempt compares with its parent."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        population: Population,
        listeners: Sequence[Callable[[Credit], None]],
        usage: Mapping[str, Usage],
        observer: Observer,
    ) -> None:
        self.store, self.observer, self.seed = store, observer, settings.seed
        self.population, self.seed_program, self.epoch = population, store.seed(), current_epoch(store)
        self.bandits = Bandits(settings.adapt, self.seed_program.fitness if self.seed_program else 0)
        self._listeners = [*listeners, *[self.bandits.credit] * bool(settings.adapt)]
        self.islands, self._islands_are_apart = settings.islands.count, not settings.islands.migration_interval
        self._unadmitted: set[int] = set()
        self._said: set[str] = set()
        self._finished_attempt = lru_cache(_ATTEMPTS_CACHED)(store.attempt)
        last_id, self._proposals = history.last_ids(store)
        self.deduplicator = Deduplicator(last_id, history.fingerprints(store), _near_duplicates(store, settings))
        self.hints: Sequence[str] = store.meta("hints") or []
        best = next(iter(store.best(1)), None)
        outcomes, since_best = Counter(store.outcomes()), history.samples_since(store, best.id if best else 0)
        self.progress = Progress(
            settings.samples,
            best,
            store.samples(),
            outcomes,
            store.policy_version(),
            usage,
            since_best,
            cap=settings.stop.cost,
        )

    @property
    def best(self) -> Program | None:
        """The best program that has been admitted. A problem without a seed starts with none."""
        return self.progress.best

    def replay(self, learner: Learner | None, *, by_id: bool) -> None:
        """Bring the population, the bandits and the learner to where the stored attempts had left them."""
        for program in self.store.programs(by_id=by_id):
            self._enter(program)
            if learner:
                learner.recall(program)
        if self.best and history.has_children(self.store, self.best.id):
            self.population.mark_tried(self.best)
        for credit in history.credits(self.store) if self._listeners else ():
            self._pass_on(credit)

    def next_proposal(self) -> int:
        """A number that no proposal has had."""
        self._proposals += 1
        return self._proposals

    def receive(
        self, proposal: Proposal, children: Sequence[tuple[Completion, Parsed]], result: Evaluation | None = None
    ) -> list[Attempt]:
        """Store children as they arrive, before anything can go wrong. `result` is for one that is scored already."""
        attempts = [self.deduplicator.attempt_of(proposal, *child) for child in children]
        attempts = [replace(attempt, evaluation=attempt.evaluation or result) for attempt in attempts]
        self.store.add_attempts(attempts)
        self._unadmitted.update(attempt.id for attempt in attempts)
        self.progress.samples += len(attempts) * proposal.sampled
        return attempts

    def admit(self, attempt: Attempt) -> None:
        """Let a finished attempt take effect: on the population, the best score and the credits."""
        assert attempt.outcome
        progress, proposal, program = self.progress, attempt.proposal, attempt.program(self.store.direction)
        self._unadmitted.discard(attempt.id)
        if proposal.sampled:
            progress.outcomes[attempt.outcome] += 1
            progress.since_best += 1
        if program:
            if moves := self._enter(program):
                self.store.add_moves(attempt.id, moves)
            if not progress.best or (program.fitness, -program.id) > (progress.best.fitness, -progress.best.id):
                progress.best, progress.since_best = program, 0
        else:
            progress.latest_failures[attempt.outcome] = attempt.feedback
        for parent in proposal.parents[:1] if attempt.counts else ():
            self._pass_on(
                Credit(attempt.id, parent.id, parent.fitness, program.fitness if program else None, proposal.choices)
            )
        self.observer.show(progress)

    def add_hint(self, hint: str) -> None:
        """Show a hint in every later prompt, beside the latest others. An empty one withdraws them all."""
        self.hints = [*(other for other in self.hints if other != hint), hint][-MAX_HINTS:] if hint else []
        self.store.set_meta(hints=self.hints)
        self.store.add_entry(HINT, {"text": hint, "samples": self.progress.samples})
        self.observer.say(f"Hint: {hint}" if hint else "The hints are withdrawn.")

    def publish(self, update: Update) -> None:
        """Record a new policy version."""
        self.store.add_update(update, self.progress.samples)
        self.progress.policy_version = update.version
        if update.note:
            self.observer.say(update.note)
        self.observer.show(self.progress)

    def tried_on(self, parent: Program | None, island: int, count: int) -> list[Attempt]:
        """The models' latest attempts on a parent, or at a first program, that ended differently, oldest first."""
        latest: dict[object, int] = {}
        with closing(history.reply_endings(self.store, parent.id if parent else None, self.epoch.after)) as endings:
            # The store runs ahead of admission by an amount that depends on timing, which must not reach a prompt.
            admitted = (ending for ending in endings if ending.id not in self._unadmitted)
            for ending in islice(admitted, _MAX_ATTEMPTS_RECALLED):
                # A seed is on every island, so its history could carry programs between islands that are kept apart.
                if ending.score is None or ending.island == island or not self._islands_are_apart:
                    latest.setdefault((ending.outcome, ending.score, ending.feedback), ending.id)
                if len(latest) == count:
                    break
        return [self._finished_attempt(id) for id in reversed(latest.values())]

    def say_once(self, topic: str, message: str) -> None:
        """Tell the user, unless the topic has come up before."""
        if topic not in self._said:
            self._said.add(topic)
            self.observer.say(message)

    def _enter(self, program: Program) -> Sequence[Move]:
        if not self.seed_program:
            self.seed_program, self.bandits.seed_fitness = program, program.fitness
        return self.population.admit(program)

    def _pass_on(self, credit: Credit) -> None:
        for listener in self._listeners:
            listener(credit)


def _near_duplicates(store: Store, settings: Settings) -> NearDuplicates | None:
    if settings.islands.similarity is None:
        return None
    near_duplicates = NearDuplicates(settings.islands.similarity)
    for id, source, island in history.latest_sources(store, 4 * RECENT * settings.islands.count):
        near_duplicates.remember(id, source, island)
    return near_duplicates
