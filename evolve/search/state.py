"""What a run knows, in the store and in memory. Each event changes both, and a resume replays the store."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from skerry.evolve.config.settings import Settings
from skerry.evolve.gains import GainScale
from skerry.evolve.method import Method
from skerry.evolve.protocols import Learner, Population
from skerry.evolve.search.bandits import Bandits
from skerry.evolve.search.deduplication import Deduplicator
from skerry.evolve.search.near_duplicates import RECENT, NearDuplicates
from skerry.evolve.search.progress import Observer, Progress
from skerry.evolve.search.rejections import Rejections
from skerry.evolve.store import history
from skerry.evolve.store.reporting import HINT
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Attempt, Completion, Credit, Evaluation, Migration, Parsed, Program, Proposal, Update
from skerry.evolve.usage import Usage

Listener = Callable[[Credit], None]
MAX_HINTS = 8
_ATTEMPTS_CACHED = 256  # A favoured parent's history is shown again and again.
_MAX_ATTEMPTS_RECALLED = 64  # a parent may have thousands of children, and a prompt must not cost more for that


class State:
    """The coordinator's state. The `methods` wrap its population, and are told of each result."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        new_population: Callable[[], Population],
        rejections: Rejections,
        methods: Sequence[Method],
        usage: Mapping[str, Usage],
        observer: Observer,
    ) -> None:
        self.store, self.observer, self.seed = store, observer, settings.seed
        self.rejections, self.epoch = rejections, store.record.epoch
        self._new_population, self._adapted, self._methods = new_population, settings.adapt, methods
        self._other_listeners = [method.on_result for method in methods if method.needs_credits]
        self._start_afresh()
        self.islands, self._islands_are_apart = settings.islands.count, not settings.islands.migration_interval
        self._unadmitted = set(store.pending())
        self._said: set[str] = set()
        self._finished_attempt = lru_cache(_ATTEMPTS_CACHED)(store.attempt)
        last_id, self._proposals = history.last_ids(store)
        self.deduplicator = Deduplicator(last_id, history.fingerprints(store), _near_duplicates(store, settings))
        self.hints: Sequence[str] = store.record.hints
        self.progress = Progress(
            settings.samples,
            None,
            store.samples(),
            policy_version=store.policy_version(),
            usage=usage,
            cap=settings.stop.cap,
        )

    @property
    def best(self) -> Program | None:
        """The best program that has been admitted. A problem without a seed starts with none."""
        return self.progress.best

    @property
    def seed_source(self) -> str | None:
        """A source that is known to score, if there is one."""
        return self.seed_program.source if self.seed_program else None

    def replay(self, learner: Learner | None, *, by_id: bool) -> None:
        """Bring the population, the bandits and the learner to where the stored attempts had left them."""
        self._replay(learner, [*self._own_listeners, *self._other_listeners], by_id=by_id)

    def rebuild(self, *, by_id: bool) -> None:
        """After a rejection, make the population and the bandits again from what is left, as a resume would."""
        self._start_afresh()
        self._replay(None, self._own_listeners, by_id=by_id)
        self.observer.show(self.progress)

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
        with self.store.transaction() if self.rejections.count else nullcontext():
            self.store.add_attempts(attempts)
            self.rejections.screen(attempts)
        self._unadmitted.update(attempt.id for attempt in attempts)
        if proposal.sampled:
            self.progress.samples += len(attempts)
        return list(map(self.rejections.applied_to, attempts))

    def admit(self, attempt: Attempt) -> None:
        """Let a finished attempt take effect: on the population, the best score and the credits."""
        assert attempt.outcome
        progress, proposal, program = self.progress, attempt.proposal, attempt.program(self.store.direction)
        self._unadmitted.discard(attempt.id)
        if proposal.sampled:
            progress.outcomes[attempt.outcome] += 1
            progress.since_best += 1
        negligible = self.gains.negligible(program) if program else 0.0
        if program:
            if moves := self._enter(program):
                self.store.add_moves(attempt.id, moves)
            if not progress.best or (program.fitness, -program.id) > (progress.best.fitness, -progress.best.id):
                progress.best = program
            if self.gains.milestone is program:
                progress.since_best = 0
        else:
            progress.latest_failures[attempt.outcome] = attempt.feedback
        if attempt.may_come_again:
            self.deduplicator.forget(attempt)
        if attempt.counts and proposal.parents and (parent := proposal.parents[0]).id not in self.rejections.withdrawn:
            fitness = program.fitness if program else None
            for listener in (*self._own_listeners, *self._other_listeners):
                listener(Credit(attempt.id, parent.id, parent.fitness, fitness, proposal.origin, negligible))
        self.observer.show(progress)

    def add_hint(self, hint: str) -> None:
        """Show a hint in every later prompt, beside the latest others. An empty one withdraws them all."""
        self.hints = [*(other for other in self.hints if other != hint), hint][-MAX_HINTS:] if hint else []
        self.store.record.hints = self.hints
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

    def _start_afresh(self) -> None:
        self.population, self.seed_program = self._new_population(), self.store.seed()
        for method in self._methods:
            self.population = method.wrap(self.population)
        self.gains = GainScale()
        self.bandits = Bandits(self._adapted, self.seed_program.fitness if self.seed_program else 0)
        self._own_listeners: list[Listener] = []
        if self.population.needs_credits:
            self._own_listeners.append(self.population.credit)
        if self._adapted:
            self._own_listeners.append(self.bandits.credit)

    def _replay(self, learner: Learner | None, listeners: Sequence[Listener], *, by_id: bool) -> None:
        """Attempts that wait for their admission are left out, since that will count them."""
        store, progress, waiting = self.store, self.progress, self._unadmitted
        progress.best = best = next((one for one in store.best(len(waiting) + 1) if one.id not in waiting), None)
        progress.outcomes = Counter(store.outcomes()) - history.outcomes_among(store, waiting)
        negligible: dict[int, float] = {}
        for program in store.programs(by_id=by_id):
            if program.id not in waiting:
                negligible[program.id] = self.gains.negligible(program)
                self._enter(program)
                if learner:
                    learner.recall(program)
        progress.since_best = history.samples_since(store, self.gains.milestone.id if self.gains.milestone else 0)
        if best and history.has_children(store, best.id):
            self.population.mark_tried(best)
        if not listeners:
            return
        for stored in history.credits(store):
            if stored.id not in waiting:
                credit = stored._replace(negligible=negligible.get(stored.id, 0.0))
                for listener in listeners:
                    listener(credit)

    def _enter(self, program: Program) -> Sequence[Migration]:
        if not self.seed_program:
            self.seed_program, self.bandits.seed_fitness = program, program.fitness
        self.gains.add(program)
        return self.population.admit(program)


def _near_duplicates(store: Store, settings: Settings) -> NearDuplicates | None:
    if settings.islands.similarity is None:
        return None
    near_duplicates = NearDuplicates(settings.islands.similarity)
    for id, source, island in history.latest_sources(store, 4 * RECENT * settings.islands.count):
        near_duplicates.remember(id, source, island)
    return near_duplicates
