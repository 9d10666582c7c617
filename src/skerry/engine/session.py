"""Putting a run together from its parts, and taking it apart again."""

import math
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from functools import partial

from skerry.agent.operator import open_agent
from skerry.engine import registry
from skerry.engine.exporting import DEFAULT_TOP, export_programs, final_checks
from skerry.engine.finals import Finals, recall_noise
from skerry.engine.job import Job
from skerry.engine.models import open_models
from skerry.engine.policy_check import PolicyCheck
from skerry.engine.pools import WatchedPool, pool_for
from skerry.engine.profiles import Bench, Profiles
from skerry.engine.pruning import Pruner
from skerry.engine.rejecting import RejectionInbox
from skerry.engine.resume import begin, note_files_read
from skerry.engine.stored_settings import as_json, describe_changes, record_of
from skerry.evaluators.kinds import Feature
from skerry.evaluators.pools.base import Pool
from skerry.evaluators.pools.selectors import selector_pool
from skerry.evaluators.registry import kind_of
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.sandbox.isolation import describe_protections
from skerry.evaluators.scoring.choice import Unscored
from skerry.evaluators.scoring.factory import PoolEvaluatorFactory
from skerry.evaluators.scoring.timing import Timed
from skerry.evaluators.scoring.trials import prove_checks
from skerry.evolve.advisors import make_advisors
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.loading import with_preset
from skerry.evolve.config.plugins import name_of
from skerry.evolve.errors import BudgetSpent, InputError, SkerryError, Stop
from skerry.evolve.methods.epochs.oracle import best_to_export
from skerry.evolve.methods.epochs.schedule import Schedule
from skerry.evolve.methods.evox.selector import Selector
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.ensemble import Context, Ensemble
from skerry.evolve.models.judge import open_judge
from skerry.evolve.operators.completion.prefills import REMEMBERED
from skerry.evolve.operators.mixture import ModelMixture
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.operators.prompted import PromptBuilder
from skerry.evolve.operators.sharing import RolloutSharing
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Model, Operator
from skerry.evolve.search.combiner import Combiner
from skerry.evolve.search.failures import RetryingEvaluator
from skerry.evolve.search.loop import ConcurrencyLimits, Coordinator
from skerry.evolve.search.parsers import Parsers
from skerry.evolve.search.pipeline import Pipeline
from skerry.evolve.search.progress import Observer
from skerry.evolve.search.proposer import Proposer
from skerry.evolve.search.rejections import Rejections
from skerry.evolve.search.state import State
from skerry.evolve.search.teacher_bandit import TeacherBandit
from skerry.evolve.search.waits import WaitRecorder
from skerry.evolve.store import history, inbox, summaries
from skerry.evolve.store.ledger import Ledger
from skerry.evolve.store.schema import EXPORT
from skerry.evolve.store.writer import Store, writing
from skerry.evolve.system.waiting import showing
from skerry.islands.archipelago import Archipelago


class Parts:
    """The parts of a run that are built before anything is started, so that a mistake in them costs no time."""

    def __init__(self, job: Job, profiles: Profiles | None = None) -> None:
        problem, settings = job.problem, job.settings
        if not profiles and isinstance(problem, RepositoryProblem) and problem.is_timed:
            profiles = Profiles(problem, settings)
        self.profiles = profiles
        self.new_population = partial(Archipelago, settings, problem.objectives, problem.goal)
        self.new_population()  # This loads the user's own selection rule and niches.
        self.advisors = make_advisors(settings.advice, problem)
        self.selector_pool = selector_pool(settings, [job.folder, *filter(None, [problem.folder])])
        if settings.selector.enabled and settings.model != NO_MODEL:
            self.advisors.append(Selector(settings, problem.description, self.selector_pool))
        self.advisors += filter(None, [profiles])  # It comes last, since a repair changes the program that is shown.
        self.tasks = registry.tasks_of(settings.prompt)
        advise = [advisor.advise for advisor in self.advisors]
        sharing = RolloutSharing() if settings.rl.share_rollouts else None
        self.builder = PromptBuilder(Prompts(problem, settings), settings.prompt, problem.filename, advise, sharing)


class OpenRun:
    """A run whose sandbox is up, whose folder is locked, and whose seeds have been scored."""

    def __init__(
        self, job: Job, parts: Parts, pool: WatchedPool, parsers: Parsers, store: Store, observer: Observer
    ) -> None:
        self.job, self.pool, self.store, self.observer = job, pool, store, WaitRecorder(observer, store)
        self._parts, self._parsers = parts, parsers
        self._pipeline: Pipeline | None = None
        self._coordinator: Coordinator | None = None
        self._rejections = Rejections(store)
        self.rejection_inbox = RejectionInbox(store, self._rejections, self._on_rejection)
        self._agent: Operator | None = None
        self._costs = CostTracker(store.usage(), store.set_usage, job.settings.stop.cap, Ledger(job.folder))
        self._evaluators = evaluators = PoolEvaluatorFactory(job.problem, job.settings, pool, self._wait)
        self.evaluator = evaluators.evaluator()
        self._schedule = Schedule(job.problem, job.settings.epochs, store, evaluators, self.observer)
        self.policy_check = PolicyCheck(job, store, parsers, pool.size, self.observer)

    async def begin(self, stack: AsyncExitStack) -> None:
        """Open any judge, which `stack` closes, and score the seeds or check that the stored scores still hold."""
        job, store, pool = self.job, self.store, self.pool
        stack.push_async_callback(self._close_parts)
        if "llm" in pool.functions and job.dry_run:
            self.evaluator = Unscored("A dry run asks no judge, so this score is made up.")
        elif "llm" in pool.functions:
            if job.settings.ray.address:
                raise InputError("An evaluator that takes `llm` cannot run on Ray. Raise `workers` instead.")
            display = {"say": self.observer.say, "wait": self._wait, "is_stopping": self._is_stopping}
            pool.judge = await open_judge(job.settings, job.reply, self._costs, stack, **display)
        digest = store.record.problem.digest if store.record.has_problem else None
        if not job.dry_run:
            self._evaluators.variation.untried.update(job.problem.seeds)
        await begin(job, store, pool, self.evaluator, self.observer)
        self._evaluators.variation.untried.clear()  # A resume does not score the seeds.
        recall_noise(self._evaluators, store)
        if not job.dry_run:
            self.evaluator = self._schedule.evaluator()
        # The stored scores now follow from these settings, whether or not the model can be opened.
        if not store.has_attempts() or store.record.problem.digest != digest:
            self.record_settings()
            if self._evaluators.variation.is_found:
                self.observer.say("The seed's score varies from run to run, so each new best is measured afresh.")
            with showing(self._wait, "probe", lambda: "proving that the checks can fail"):
                notice = await prove_checks(pool) if job.problem.needs_proof else ""
            if notice:
                self.observer.say(notice)
        if profiles := self._parts.profiles:
            await profiles.begin(Bench(pool, store, self.observer, self._alone))
        kind_of(job.problem).record_for_export(store.record)
        store.record.protections = pool.protections
        store.record.stopped = None
        store.record.error = None
        store.record.waiting = None

    async def search(self) -> str:
        """Open the models, search, and check what was learned. Returns the name of the rule that ended the search."""
        job, store = self.job, self.store
        async with AsyncExitStack() as stack:
            demonstrator = partial(registry.demonstrator, job.problem)
            context = Context(
                job.settings, store, self._costs, self.observer.say, self._wait, self._is_stopping, stack, demonstrator
            )
            reason, ensemble = "samples", None
            if store.samples() >= job.settings.samples:
                self.record_settings()
                if store.pending() or inbox.messages(store.folder, "hint", "program"):
                    reason = await self.coordinator(Ensemble(job.settings, [], 1), {}).run()
            else:
                ensemble = await open_models(job, context, self.pool.size)
                self._agent = await open_agent(self.operator_parts(ensemble), context, self.pool.identity.data.used)
                operators = self._operators(ensemble)
                self.record_settings(ensemble)
                reason = await self._epochs(ensemble, operators)
            with self.policy_check.guarded():
                if parents := self.policy_check.parents_due(reason):
                    ensemble = ensemble or await open_models(job, context, self.pool.size)
                    state, evaluator = self._last_pipeline().state, self._schedule.evaluator()
                    await self.policy_check.hold(parents, ensemble, state, evaluator, self._parts.profiles)
            return reason

    def _operators(self, ensemble: Ensemble) -> Mapping[Operator, float]:
        parts, prompted = self.operator_parts(ensemble), self.model_operators(ensemble.models)
        teachers: dict[Operator, float] = dict(
            self.model_operators([ensemble.teacher] if ensemble.teacher else []).items()
        )
        return registry.share_samples(parts, prompted, self.job.operators, self._agent, teachers)

    async def _epochs(self, ensemble: Ensemble, operators: Mapping[Operator, float]) -> str:
        """Run a coordinator for each epoch. Most runs have only one. The next is built by replay, as on a resume."""
        reason = ""
        while True:
            epoch = self.store.record.epoch
            try:
                until = await self._schedule.begin(ensemble, early=reason == "target")
            except BudgetSpent as spent:
                self.observer.say(str(spent))
                return "cost"
            except Stop:
                return "requested"
            if reason or self.store.record.epoch != epoch:
                await self._close_parts()
                self._parts, self.evaluator = Parts(self.job, self._parts.profiles), self._schedule.evaluator()
                operators = self._operators(ensemble)
            reason = await self.coordinator(ensemble, operators, until).run()
            if self.store.samples() >= self.job.settings.samples or not self._schedule.goes_on(reason):
                return reason

    def record_settings(self, ensemble: Ensemble | None = None) -> None:
        """Store the settings, and tell the user of each change. A model that cannot be opened never gets this far."""
        job, before = self.job, self.store.record.settings
        settings = ensemble.settings if ensemble else with_preset(job.settings, before.get("preset", "auto"))
        # The run keeps to its model, even if another becomes the default or the server's only one.
        model = {"model": ensemble.models[0].name if ensemble.models else NO_MODEL} if ensemble else {}
        after, functions = as_json(settings.model_dump()) | model, list(map(name_of, job.operators))
        if self.store.has_attempts():
            earlier = {**before, "operators": self.store.record.operators}
            for line in describe_changes(earlier, after | {"operators": functions}):
                self.observer.say(line)
        with self.store.transaction():
            self.store.record.settings = after
            self.store.record.given = record_of(job.problem, job.given | model)
            self.store.record.operators = functions

    def operator_parts(self, ensemble: Ensemble) -> OperatorParts:
        """What operators are built from."""
        return OperatorParts(self.job.problem, ensemble.settings, ensemble.models, self._parts.builder, self.store)

    def model_operators(self, models: Sequence[Model]) -> dict[ModelMixture, float]:
        """The operators that ask these models, with their weights."""
        prefills = history.latest_prefills(self.store, REMEMBERED)
        return registry.model_operators(self._parts.tasks, models, self._parts.builder, prefills)

    def coordinator(
        self, ensemble: Ensemble, operators: Mapping[Operator, float], until: int = sys.maxsize
    ) -> Coordinator:
        """A coordinator whose state is that of the stored attempts."""
        settings, rejections = ensemble.settings, self._rejections
        sizes = [model.group_size for model in ensemble.models] or [operator.size for operator in operators]
        concurrency = settings.concurrency or ensemble.concurrency
        is_patient = self.job.problem.is_timed and settings.islands.record_share == 1 and not ensemble.learner
        plan = ConcurrencyLimits(
            concurrency, self.pool.size, min(sizes, default=1), until, is_patient, settings.rl.max_staleness
        )
        listeners = []
        if sharing := self._parts.builder.sharing:
            sharing.recall(self.store)
            listeners.append(sharing.credit)
        teaching = None
        if settings.teacher.is_set:
            seed = self.store.seed()
            floor = seed.fitness if seed else -math.inf
            teaching = TeacherBandit(settings.teacher.cost_ratio, floor, student_learns=bool(ensemble.learner))
            listeners.append(teaching.credit)
        new_population = self._parts.new_population
        state = State(self.store, settings, new_population, rejections, listeners, self._costs.usage, self.observer)
        if ensemble.learner and rejections.count:  # One may have come while the learner was being made.
            ensemble.learner.withdraw(rejections.withdrawn)
        state.replay(ensemble.learner, by_id=plan.concurrency == 1)
        retrying = RetryingEvaluator(
            self.evaluator, self.observer, state.seed_program.source if state.seed_program else None
        )
        self._pipeline = pipeline = Pipeline(state, self._parsers, retrying, settings.stop, self.job.callbacks)
        main, proposer = next(iter(ensemble.models), None), Proposer(operators, state, teaching)
        self._coordinator = Coordinator(
            plan, pipeline, proposer, self._parts.advisors, main, ensemble.learner, self._combiner(pipeline)
        )
        return self._coordinator

    async def finish(self, reason: str) -> None:
        """Try the best programs afresh, record why the run ended, give them their holdout, and export them."""
        store, pool = self.store, self.pool
        await self._schedule.finish()
        await note_files_read(self.job, store, pool)
        await self._hold_finals()
        store.record.protections = pool.protections
        store.record.stopped = reason
        if not store.best(1):
            self.observer.say(summaries.why_nothing_scored(store))
            return
        await final_checks(store, pool, self.observer)
        await export_programs(store, best_to_export(store, DEFAULT_TOP), store.folder / EXPORT, pool)
        if self._parts.profiles and reason != "requested":
            await self._parts.profiles.finish()

    def _alone(self) -> AbstractAsyncContextManager[object]:
        return self.evaluator.alone() if isinstance(self.evaluator, Timed) else nullcontext()

    async def _hold_finals(self) -> None:
        problem, settings = self.job.problem, self.job.settings
        finals = Finals(problem, settings, self._evaluators, self.observer)
        if not problem.is_timed or settings.epochs.objective != "fixed":
            await finals.hold(self.store)
            return
        pipeline = self._last_pipeline()
        pruner = Pruner(problem, settings, self.pool, pipeline, settings.edits.prune_seconds)
        await finals.hold(self.store, self._combiner(pipeline), pruner)

    def _last_pipeline(self) -> Pipeline:
        if not self._pipeline:  # A resume that had no samples left has not built one.
            self.coordinator(Ensemble(self.job.settings, [], 1), {})
        assert self._pipeline
        return self._pipeline

    def _combiner(self, pipeline: Pipeline) -> Combiner | None:
        return Combiner(pipeline) if self.job.problem.is_timed and self.job.settings.combining else None

    async def _close_parts(self) -> None:
        await self._parts.selector_pool.__aexit__(None, None, None)

    def _on_rejection(self, id: int) -> None:
        self.observer.say(f"Attempt {id} is rejected, with the descendants that keep its change.")
        if self._coordinator:
            self._coordinator.forget_withdrawn()

    def _wait(self, topic: str, reason: str) -> None:
        self.observer.wait(topic, reason)

    def _is_stopping(self) -> bool:
        return bool(self._pipeline and self._pipeline.stop_reason)


@asynccontextmanager
async def open_run(job: Job, observer: Observer) -> AsyncIterator[OpenRun]:
    """Start the job's run, or resume the one in its folder."""
    parts = Parts(job)
    if Feature.PATCH in kind_of(job.problem).supports:
        observer.say("Copying the repository.")
    async with pool_for(job) as pool, AsyncExitStack() as stack:
        with (
            writing(job.folder, job.problem.goal) as store,
            closing(Parsers(job.problem.filename, pool.size, verbatim="source" in pool.functions)) as parsers,
        ):
            _announce(job, pool, observer)
            run = OpenRun(job, parts, pool, parsers, store, observer)
            with _recording_errors(store):
                async with run.rejection_inbox.watched():
                    await run.begin(stack)
                    yield run


@contextmanager
def _recording_errors(store: Store) -> Iterator[None]:
    """Someone who comes back after days learns from `status` why the run stopped. A wrong command is not recorded."""
    try:
        yield
    except SkerryError as error:
        with suppress(SkerryError):  # The error may be that the disk is full.
            if not isinstance(error, InputError):
                store.record.error = str(error)
        raise


def _announce(job: Job, pool: Pool, observer: Observer) -> None:
    observer.say(describe_protections(pool.protections))
    for notice in kind_of(job.problem).notices(job.given):
        observer.say(notice)
    research = job.settings.research
    if (research.documents or research.command or research.function) and not research.share:
        observer.say("Research has a source but no samples. Choose --strategy deepevolve, or set research.share.")
