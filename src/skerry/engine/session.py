"""The life of a run in one process: open, begin, search, finish."""

from collections.abc import AsyncIterator, Iterator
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
from skerry.engine.build import METHODS, Blueprint, Runtime, build_search
from skerry.engine.exporting import DEFAULT_TOP, export_programs, final_checks
from skerry.engine.finals import Finals, recall_noise
from skerry.engine.job import Job
from skerry.engine.models import open_models
from skerry.engine.policy_check import PolicyCheck
from skerry.engine.pools import WatchedPool, pool_for
from skerry.engine.profiles import Bench
from skerry.engine.pruning import Pruner
from skerry.engine.rejecting import RejectionInbox
from skerry.engine.resume import note_files_read, score_or_resume, store_settings
from skerry.evaluators.kinds import Feature
from skerry.evaluators.pools.base import Pool
from skerry.evaluators.registry import kind_of
from skerry.evaluators.sandbox.isolation import describe_protections
from skerry.evaluators.scoring.choice import Unscored
from skerry.evaluators.scoring.factory import PoolEvaluatorFactory
from skerry.evaluators.scoring.timing import Timed
from skerry.evaluators.scoring.trials import prove_checks
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.methods.epochs.oracle import best_to_export
from skerry.evolve.methods.epochs.schedule import Schedule
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.ensemble import Context, Ensemble
from skerry.evolve.models.judge import open_judge
from skerry.evolve.operators.mix import OperatorMix
from skerry.evolve.operators.tasks import demonstrator
from skerry.evolve.protocols import Operator, Weights
from skerry.evolve.search.loop import Coordinator
from skerry.evolve.search.parsers import Parsers
from skerry.evolve.search.progress import Observer
from skerry.evolve.search.rejections import Rejections
from skerry.evolve.search.waits import WaitRecorder
from skerry.evolve.store import inbox, summaries
from skerry.evolve.store.ledger import Ledger
from skerry.evolve.store.schema import EXPORT
from skerry.evolve.store.writer import Store, writing
from skerry.evolve.system.waiting import showing


@asynccontextmanager
async def open_session(job: Job, observer: Observer) -> AsyncIterator["Session"]:
    """Start the job's run, or resume the one in its folder."""
    blueprint = Blueprint(job)
    if Feature.PATCH in kind_of(job.problem).supports:
        observer.say("Copying the repository.")
    async with pool_for(job) as pool, AsyncExitStack() as stack:
        with (
            writing(job.folder, job.problem.goal) as store,
            closing(Parsers(job.problem.filename, pool.size, verbatim="source" in pool.functions)) as parsers,
        ):
            _announce(job, pool, observer)
            session = Session(blueprint, pool, parsers, store, observer)
            with _recording_errors(store):
                async with session.rejection_inbox.watched():
                    await session.begin(stack)
                    yield session


class Session:
    """A run whose sandbox is up and whose folder is locked."""

    def __init__(
        self, blueprint: Blueprint, pool: WatchedPool, parsers: Parsers, store: Store, observer: Observer
    ) -> None:
        self.job = job = blueprint.job
        self.pool, self.store, self.observer = pool, store, WaitRecorder(observer, store)
        self._blueprint, rejections = blueprint, Rejections(store)
        self._costs = CostTracker(store.usage(), store.set_usage, job.settings.stop.cap, Ledger(job.folder))
        self._runtime = Runtime(store, rejections, parsers, pool.size, self._costs.usage, self.observer)
        self._evaluators = PoolEvaluatorFactory(job.problem, job.settings, pool, self.observer.wait)
        self._evaluator = self._evaluators.evaluator()
        self._schedule = Schedule(job.problem, job.settings.epochs, store, self._evaluators, self.observer)
        self._search: Coordinator | None = None
        self.rejection_inbox = RejectionInbox(store, rejections, self._on_rejection)
        self.policy_check = PolicyCheck(job, store, parsers, pool.size, self.observer)

    async def begin(self, stack: AsyncExitStack) -> None:
        """Open any judge, which `stack` closes, and score the seeds or check that the stored scores still hold."""
        record = self.store.record
        stack.push_async_callback(lambda: self._blueprint.close())
        if "llm" in self.pool.functions:
            await self._open_judge(stack)
        digest = record.problem.digest if record.has_problem else None
        await self._score_seeds()
        if not self.store.has_attempts() or record.problem.digest != digest:
            await self._on_new_scores()
        if profiles := self._blueprint.profiles:
            await profiles.begin(Bench(self.pool, self.store, self.observer, self._alone))
        with self.store.transaction():
            kind_of(self.job.problem).record_for_export(record)
            self._record_methods()
            record.protections = self.pool.protections
            record.stopped = record.error = record.waiting = None

    async def search(self) -> str:
        """Open the models, search, and check what was learned. Returns the name of the rule that ended the search."""
        job, store, ensemble = self.job, self.store, None
        async with AsyncExitStack() as stack:
            context = self._model_context(stack)
            if store.samples() < job.settings.samples:
                ensemble = await open_models(job, context, self.pool.size)
                reason = await self._search_with(ensemble, context)
            else:
                reason = await self._take_up_leftovers()
            with self.policy_check.guarded():
                if parents := self.policy_check.parents_due(reason):
                    ensemble = ensemble or await open_models(job, context, self.pool.size)
                    state, evaluator = self._last_search().state, self._schedule.evaluator()
                    await self.policy_check.hold(parents, ensemble, state, evaluator, self._blueprint.methods)
            return reason

    async def finish(self, reason: str) -> None:
        """Try the best programs afresh, record why the run ended, give them their holdout, and export them."""
        store, pool = self.store, self.pool
        await self._schedule.finish()
        await note_files_read(self.job, store, pool)
        await self._hold_finals()
        store.record.protections, store.record.stopped = pool.protections, reason
        if not store.best(1):
            self.observer.say(summaries.why_nothing_scored(store))
            return
        await final_checks(store, pool, self.observer)
        await export_programs(store, best_to_export(store, DEFAULT_TOP), store.folder / EXPORT, pool)
        if self._blueprint.profiles and reason != "requested":
            await self._blueprint.profiles.finish()

    def operator_mix(self, ensemble: Ensemble, agent: Operator | None = None) -> OperatorMix:
        """The operators that the run has with these models."""
        return self._blueprint.operator_mix(ensemble, self.store, agent)

    def build(self, ensemble: Ensemble, operators: Weights) -> Coordinator:
        """The search over these operators, which from now on is the session's."""
        self._search = build_search(self._blueprint, self._runtime, ensemble, operators, self._evaluator)
        return self._search

    async def _open_judge(self, stack: AsyncExitStack) -> None:
        job = self.job
        if job.dry_run:
            self._evaluator = Unscored("A dry run asks no judge, so this score is made up.")
        elif job.settings.ray.address:
            raise InputError("An evaluator that takes `llm` cannot run on Ray. Raise `workers` instead.")
        else:
            display = {"say": self.observer.say, "wait": self.observer.wait, "is_stopping": self._is_stopping}
            self.pool.judge = await open_judge(job.settings, job.reply, self._costs, stack, **display)

    async def _score_seeds(self) -> None:
        job, variation = self.job, self._evaluators.variation
        if not job.dry_run:
            # These are scored more than once, to find out whether scores vary.
            variation.untried.update(job.problem.seeds)
        await score_or_resume(job, self.store, self.pool, self._evaluator, self.observer)
        variation.untried.clear()  # A resume does not score the seeds.
        recall_noise(self._evaluators, self.store)
        if not job.dry_run:
            self._evaluator = self._schedule.evaluator()

    async def _on_new_scores(self) -> None:
        """The stored scores now follow from these settings, whether or not the model can be opened."""
        store_settings(self.job, self.store, self.observer)
        if self._evaluators.variation.is_found:
            self.observer.say("The seed's score varies from run to run, so each new best is measured afresh.")
        with showing(self.observer.wait, "probe", lambda: "proving that the checks can fail"):
            notice = await prove_checks(self.pool) if self.job.problem.needs_proof else ""
        if notice:
            self.observer.say(notice)

    def _record_methods(self) -> None:
        """A method that a script has added is known only to that script."""
        for name in sorted(set(self.store.record.methods) - {method.name for method in METHODS}):
            self.observer.say(
                f"The run goes on without the method {name}. Its state is kept for a resume from its script."
            )
        self.store.record.methods = [method.name for method in self._blueprint.methods if type(method) in METHODS]

    def _model_context(self, stack: AsyncExitStack) -> Context:
        job, say, wait = self.job, self.observer.say, self.observer.wait
        return Context(
            job.settings,
            self.store,
            self._costs,
            say,
            wait,
            self._is_stopping,
            stack,
            partial(demonstrator, job.problem),
        )

    async def _search_with(self, ensemble: Ensemble, context: Context) -> str:
        parts = self._blueprint.operator_parts(ensemble, self.store)
        agent = await open_agent(parts, context, self.pool.identity.data.used)
        operators, epoch = self.operator_mix(ensemble, agent).shares(), self.store.record.epoch
        store_settings(self.job, self.store, self.observer, ensemble)

        async def search_epoch(until: int) -> str:
            nonlocal operators
            if self._search or self.store.record.epoch != epoch:
                await self._blueprint.close()
                self._blueprint = Blueprint(self.job, self._blueprint.profiles)
                operators, self._evaluator = self.operator_mix(ensemble, agent).shares(), self._schedule.evaluator()
            return await self.build(ensemble, operators).run(until)

        return await self._schedule.run(ensemble, search_epoch)

    async def _take_up_leftovers(self) -> str:
        """A run with no samples left opens no model, but may have programs to score."""
        store_settings(self.job, self.store, self.observer)
        if self.store.pending() or inbox.messages(self.store.folder, "hint", "program"):
            return await self._last_search().run()
        return "samples"

    async def _hold_finals(self) -> None:
        problem, settings = self.job.problem, self.job.settings
        finals = Finals(problem, settings, self._evaluators, self.observer)
        if not problem.is_timed or settings.epochs.objective != "fixed":
            await finals.hold(self.store)
            return
        search = self._last_search()
        pruner = Pruner(problem, settings, self.pool, search.pipeline, settings.edits.prune_seconds)
        await finals.hold(self.store, search.combiner, pruner)

    def _last_search(self) -> Coordinator:
        return self._search or self.build(Ensemble(self.job.settings, [], 1), {})

    def _alone(self) -> AbstractAsyncContextManager[object]:
        return self._evaluator.alone() if isinstance(self._evaluator, Timed) else nullcontext()

    def _on_rejection(self, id: int) -> None:
        self.observer.say(f"Attempt {id} is rejected, with the descendants that keep its change.")
        if self._search:
            self._search.on_rejection()

    def _is_stopping(self) -> bool:
        return bool(self._search and self._search.pipeline.stop_reason)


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
