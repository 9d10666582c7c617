"""Putting a search together from its parts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from skerry.engine.job import Job
from skerry.engine.profiles import Profiles
from skerry.evaluators.pools.selectors import selector_pool
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evolve.advisors.directions import Directions
from skerry.evolve.advisors.lessons import Lessons
from skerry.evolve.advisors.repair import Repair
from skerry.evolve.advisors.system_prompts import SystemPrompts
from skerry.evolve.advisors.tuning import Tuning
from skerry.evolve.method import Method, Setup
from skerry.evolve.methods.evox.selector import Selector
from skerry.evolve.methods.lattice.method import EvoLattice
from skerry.evolve.methods.plans.method import Plans
from skerry.evolve.methods.research.method import Research
from skerry.evolve.methods.rollouts.method import RolloutSharing
from skerry.evolve.methods.teacher.method import Teacher
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.operators.function import FunctionOperator
from skerry.evolve.operators.mix import OperatorMix
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.operators.prompted import PromptBuilder
from skerry.evolve.operators.tasks import tasks_of
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Evaluator, Operator, Weights
from skerry.evolve.search.combiner import Combiner
from skerry.evolve.search.failures import RetryingEvaluator
from skerry.evolve.search.loop import Coordinator
from skerry.evolve.search.method_runner import MethodRunner
from skerry.evolve.search.parsers import Parsers
from skerry.evolve.search.pipeline import Pipeline
from skerry.evolve.search.progress import Observer
from skerry.evolve.search.proposer import Proposer
from skerry.evolve.search.rejections import Rejections
from skerry.evolve.search.scheduling import ConcurrencyLimits, scheduler_for
from skerry.evolve.search.state import State
from skerry.evolve.search.training import Training
from skerry.evolve.store.writer import Store
from skerry.evolve.usage import Usage
from skerry.islands.archipelago import Archipelago

# Each hook is called in this order. A repair changes the program that a prompt is about, so it comes first, and the
# teacher shares the work of all the models' operators, so it comes after those that add one.
METHODS: list[type[Method]] = [Repair, Lessons, SystemPrompts, Directions, Tuning]
METHODS += [Selector, EvoLattice, RolloutSharing, Plans, Research, Teacher]


class Blueprint:
    """The parts of one epoch's search that need nothing open. They are made first, so that a mistake costs no time."""

    def __init__(self, job: Job, profiles: Profiles | None = None) -> None:
        self.job, problem, settings = job, job.problem, job.settings
        self.new_population = partial(Archipelago, settings, problem.objectives, problem.goal)
        self.new_population()  # This loads the user's own selection rule and niches.
        self._sandbox = selector_pool(settings, [job.folder, *filter(None, [problem.folder])])
        setup = Setup(problem, settings, self._sandbox)
        self.methods = [method(setup) for method in METHODS if method.is_wanted(settings)]
        self.profiles = profiles
        if isinstance(problem, RepositoryProblem) and problem.is_timed:
            self.profiles = profiles or Profiles(setup)  # Profiles outlast an epoch.
            self.methods.append(self.profiles)
        self._tasks = tasks_of(settings.prompt)
        advise, sizes = [one.advise for one in self.methods], [one.group_size for one in self.methods]
        self._builder = PromptBuilder(Prompts(problem, settings), settings.prompt, problem.filename, advise, sizes)

    async def close(self) -> None:
        """Stop any worker that a method has started."""
        await self._sandbox.__aexit__(None, None, None)

    def operator_parts(self, ensemble: Ensemble, store: Store) -> OperatorParts:
        """What operators are built from."""
        return OperatorParts(self.job.problem, ensemble, self._tasks, self._builder, store)

    def operator_mix(self, ensemble: Ensemble, store: Store, agent: Operator | None = None) -> OperatorMix:
        """The operators that the settings, the methods and the caller ask for."""
        mix = OperatorMix.of(self.operator_parts(ensemble, store))
        for method in self.methods:
            mix = method.operators(mix)
        if agent:
            mix = mix.with_share("agent.share", agent, ensemble.settings.agent.share)
        for function in self.job.operators:
            mix = mix.with_share("operators", FunctionOperator(function, self.job.problem.filename), None)
        return mix


@dataclass(frozen=True)
class Runtime:
    """What an open run lends to each search that is built for it."""

    store: Store
    rejections: Rejections
    parsers: Parsers
    workers: int
    usage: Mapping[str, Usage]
    observer: Observer


def build_search(
    blueprint: Blueprint, runtime: Runtime, ensemble: Ensemble, operators: Weights, evaluator: Evaluator
) -> Coordinator:
    """A search whose state is that of the stored attempts."""
    job, settings, methods = blueprint.job, ensemble.settings, blueprint.methods
    scheduler = scheduler_for(_limits(job, ensemble, operators, runtime.workers))
    state = State(
        runtime.store, settings, blueprint.new_population, runtime.rejections, methods, runtime.usage, runtime.observer
    )
    main, training = next(iter(ensemble.models), None), None
    if main and ensemble.learner:
        training = Training(ensemble.learner, main.name, state, settings.rl.max_staleness)
        if runtime.rejections.count:  # One may have come while the learner was being made.
            training.on_rejection()
    state.replay(ensemble.learner, by_id=scheduler.is_reproducible)
    evaluator = RetryingEvaluator(evaluator, runtime.observer, state.seed_source)
    pipeline = Pipeline(state, runtime.parsers, evaluator, settings.stop, job.callbacks)
    return Coordinator(
        pipeline,
        Proposer(operators, state, methods),
        scheduler,
        MethodRunner(methods, pipeline, main, scheduler.request_slots),
        runtime.workers,
        training,
        Combiner(pipeline) if job.problem.is_timed and job.settings.combining else None,
    )


def _limits(job: Job, ensemble: Ensemble, operators: Weights, workers: int) -> ConcurrencyLimits:
    settings = ensemble.settings
    sizes = [model.group_size for model in ensemble.models] or [operator.size for operator in operators]
    is_patient = job.problem.is_timed and settings.islands.record_share == 1 and not ensemble.learner
    return ConcurrencyLimits(settings.concurrency or ensemble.concurrency, workers, min(sizes, default=1), is_patient)
