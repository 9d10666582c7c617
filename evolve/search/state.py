"""What a run knows, in the store and in memory. Each event changes both, and a resume replays the store."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from skerry.evolve.config.settings import Settings
from skerry.evolve.protocols import Learner, Population
from skerry.evolve.search.deduplication import Intake
from skerry.evolve.search.near_duplicates import RECENT, NearDuplicates
from skerry.evolve.search.progress import Observer, Progress
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Attempt, Completion, Credit, Outcome, Proposal, Update, Usage


class State:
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
        self._population, self._listeners = population, listeners
        self._proposals: int = store.value("SELECT max(number) FROM proposals") or 0
        self._reported_evaluator_error = False
        known = dict(store.query("SELECT fingerprint, id FROM attempts WHERE fingerprint IS NOT NULL"))
        last_id, (best,) = store.value("SELECT max(id) FROM attempts"), store.best(1)
        self.intake = Intake(store.meta("problem")["filename"], last_id, known, _near_duplicates(store, settings))
        since_best = store.value("SELECT count(*) FROM attempts WHERE id > ? AND sampled AND outcome NOT NULL", best.id)
        outcomes = Counter(store.outcomes())
        self.progress = Progress(
            settings.samples, best, store.samples(), outcomes, store.policy_version(), usage, since_best
        )

    def replay(self, learner: Learner | None, *, by_id: bool) -> None:
        for program in self.store.programs(by_id=by_id):
            self._population.admit(program)
            if learner:
                learner.recall(program)
        for credit in self.store.credits() if self._listeners else ():
            self._pass_on(credit)

    def next_proposal(self) -> int:
        self._proposals += 1
        return self._proposals

    def receive(self, proposal: Proposal, completions: Sequence[Completion]) -> list[Attempt]:
        """Replies are stored as they arrive, before anything can go wrong with their evaluation."""
        attempts = [self.intake.receive(proposal, completion) for completion in completions]
        self.store.add_replies(attempts)
        self.progress.samples += len(attempts)
        return attempts

    def admit(self, attempt: Attempt) -> None:
        assert attempt.evaluation
        progress, proposal, program = self.progress, attempt.proposal, attempt.program(self.store.direction)
        if proposal.model:
            progress.outcomes[attempt.evaluation.outcome] += 1
            progress.since_best += 1
        if program:
            if moves := self._population.admit(program):
                self.store.add_moves(attempt.id, moves)
            if (program.fitness, -program.id) > (progress.best.fitness, -progress.best.id):
                progress.best, progress.since_best = program, 0
        elif attempt.evaluation.outcome is Outcome.EVALUATOR_ERROR and not self._reported_evaluator_error:
            self._reported_evaluator_error = True
            self.observer.say(f"The evaluator failed on attempt {attempt.id}:\n{attempt.evaluation.feedback}")
        for parent in proposal.parents[:1]:
            self._pass_on(
                Credit(attempt.id, parent.id, parent.fitness, program.fitness if program else None, proposal.choices)
            )
        self.observer.show(progress)

    def publish(self, update: Update) -> None:
        self.store.add_update(update, self.progress.samples)
        self.progress.policy_version = update.version
        if update.note:
            self.observer.say(update.note)
        self.observer.show(self.progress)

    def _pass_on(self, credit: Credit) -> None:
        for listener in self._listeners:
            listener(credit)


def _near_duplicates(store: Store, settings: Settings) -> NearDuplicates | None:
    if settings.islands.similarity is None:
        return None
    near_duplicates = NearDuplicates(settings.islands.similarity)
    sql = """SELECT id, source, island FROM attempts JOIN proposals ON number = proposal
        WHERE fingerprint IS NOT NULL ORDER BY id DESC LIMIT ?"""
    for row in reversed(store.query(sql, 4 * RECENT * settings.islands.count).fetchall()):
        near_duplicates.remember(*row)
    return near_duplicates
