"""The end of a run that trained: its adapter and the base model write children of the same unseen parents."""

import asyncio
import hashlib
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from skerry.engine.job import Job
from skerry.evolve.errors import InputError
from skerry.evolve.masking import masked_child
from skerry.evolve.method import Method
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.ensemble import Adapted, Ensemble
from skerry.evolve.operators.prompted import PromptBuilder, PromptedOperator
from skerry.evolve.operators.tasks import model_operators, tasks_of
from skerry.evolve.policy_check import (
    CHILDREN,
    FEWEST_PARENTS,
    SIDES,
    TRAINED,
    Referee,
    choose_parents,
    parents_wanted,
    summarise,
)
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Evaluator, Model, Policy
from skerry.evolve.search.bandits import RecordedChoices
from skerry.evolve.search.failures import RetryingEvaluator
from skerry.evolve.search.parsers import Parsers
from skerry.evolve.search.pipeline import Pipeline
from skerry.evolve.search.progress import Observer
from skerry.evolve.search.state import State
from skerry.evolve.store.epochs import result_of
from skerry.evolve.store.policy_checks import describe_find, trained_on
from skerry.evolve.store.schema import CHECK
from skerry.evolve.store.writer import Store
from skerry.evolve.system.files import write_files
from skerry.evolve.system.secrets import masked
from skerry.evolve.system.tasks import task_group
from skerry.evolve.system.waiting import showing
from skerry.evolve.types import Attempt, Child, Evaluation, Outcome, Program, Proposal

_NORMAL_ENDINGS = ("samples", "target", "plateau")

Question = tuple[PromptedOperator, Proposal]


class PolicyCheck:
    """Decides whether a check is due, holds it, and stores it. Nothing that goes wrong in it harms the run."""

    def __init__(self, job: Job, store: Store, parsers: Parsers, workers: int, observer: Observer) -> None:
        self._job, self._store, self._parsers, self._workers, self._observer = job, store, parsers, workers, observer
        self._interruption: BaseException | None = None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """The block's time is not the search's, and however it ends, the run goes on to its export."""
        try:
            with self._store.clock_stopped():
                yield
        except (asyncio.CancelledError, KeyboardInterrupt) as interruption:
            self._interruption = interruption
            self._observer.say("The check of the model is left for a resume. The run is being exported.")
        except Exception as error:
            self._observer.say(f"The check of the model is left for a resume: {str(error) or repr(error)}")

    def raise_interruption(self) -> None:
        """Let a Ctrl-C that came during the check take effect."""
        if self._interruption:
            raise self._interruption

    def parents_due(self, reason: str) -> list[Program]:
        """The parents of a check, if one is due now that the search has ended for this reason."""
        store, asked, stored = self._store, self._job.settings.rl.check_parents, self._store.record.policy_check
        version, has_ended = store.policy_version(), reason in _NORMAL_ENDINGS or (asked and reason == "time")
        if asked == 0 or not version or not has_ended:
            return []
        if stored and stored["version"] == version and (asked or 0) <= len(stored["parents"]):
            return []
        if not (count := parents_wanted(asked, store.samples(), is_timed=self._job.problem.is_timed)):
            command = shlex.join(["skerry", "resume", str(store.folder), "--set", "rl.check_parents=8"])
            self._observer.say(f"To measure whether the model learned: {command}")
            return []
        parents = choose_parents(list(store.programs()), trained_on(store), count)
        if len(parents) < count:
            self._observer.say(f"The check wants {count} parents that training never saw, and has {len(parents)}.")
        is_repeat = stored and stored["version"] == version and len(parents) <= len(stored["parents"])
        return [] if is_repeat or len(parents) < (1 if asked else FEWEST_PARENTS) else parents

    async def hold(
        self,
        parents: Sequence[Program],
        ensemble: Ensemble,
        state: State,
        evaluator: Evaluator,
        methods: Sequence[Method],
    ) -> None:
        """Measure and store. The evaluator must be the check's own, since one that times programs keeps a record."""
        store, began, main = self._store, time.monotonic(), next(iter(ensemble.models), None)
        if not main or not isinstance(main.policy, Adapted):  # The run has gone on with another kind of model.
            return
        questions = list(self._questions(parents, main, state, methods))
        if not questions:
            raise InputError("No parent fits the model's context window. Lower sampling.max_tokens.")
        retrying = RetryingEvaluator(evaluator, self._observer, state.seed_source)
        pipeline = Pipeline(state, self._parsers, retrying, ensemble.settings.stop)
        referee = Referee(list(store.programs()))
        maker = _ChildMaker(pipeline, self._parsers, ensemble.concurrency, self._workers, self._job.problem.filename)
        costs, total, children = CostTracker({}, lambda *_: None, None), len(SIDES) * CHILDREN * len(questions), {}
        self._observer.say(f"Checking whether the model learned, with {total:,} replies. Ctrl-C skips this.")
        try:
            with showing(self._observer.wait, "check", lambda: f"the check has scored {maker.done} of {total}"):
                for side in SIDES:  # They take turns, since a change of side may load or copy weights.
                    children[side] = await maker.of_all(questions, main.policy.twin(costs, adapted=side == TRAINED))
        finally:
            if found := maker.found:
                command = shlex.join(["skerry", "add", str(store.folder), str(store.folder / found["file"])])
                self._observer.say(f"{describe_find(found['score'])} this and then resume:\n  {command}")
        pairs = [
            referee.pair(proposal.parents[0], {side: children[side][index] for side in SIDES})
            for index, (_, proposal) in enumerate(questions)
        ]
        measured = {"version": store.policy_version(), "children": CHILDREN, "seconds": time.monotonic() - began}
        store.record.policy_check = {**measured, **summarise(pairs), "found": maker.found, "parents": pairs}

    def _questions(
        self, parents: Sequence[Program], main: Model, state: State, methods: Sequence[Method]
    ) -> Iterator[Question]:
        """Other advice is left out, since a repair or a new direction is meant for one prompt of the search."""
        problem, settings = self._job.problem, self._job.settings
        advise = [method.advise for method in methods if method.is_repeatable]
        builder = PromptBuilder(Prompts(problem, settings), settings.prompt, problem.filename, advise)
        mixtures = model_operators(tasks_of(settings.prompt), [main], builder, ())
        if mixtures:
            for parent in parents:
                rng = Random(f"{settings.seed}/check/{parent.id}")
                (mixture,) = rng.choices(list(mixtures), list(mixtures.values()))
                operator = mixture.by_model[main.name]
                if proposal := operator.propose_for(parent, state, RecordedChoices(rng)):
                    yield operator, replace(proposal, size=CHILDREN, seed=rng.getrandbits(31))


class _ChildMaker:
    """Samples and scores children that the run never stores. One that beats the run's best is kept as a file."""

    def __init__(self, pipeline: Pipeline, parsers: Parsers, concurrency: int, workers: int, filename: str) -> None:
        self._pipeline, self._parsers, self._state = pipeline, parsers, pipeline.state
        self._suffix = Path(filename).suffix
        self._requests, self._workers = asyncio.Semaphore(concurrency), asyncio.Semaphore(workers)
        # A source that both sides write is scored once, so that noise cannot tell them apart.
        self._results: dict[tuple[int, str], asyncio.Task[Evaluation]] = {}
        self.done = 0
        self.found: dict[str, Any] | None = None

    async def of_all(self, questions: Sequence[Question], policy: Policy) -> list[list[Program | Outcome]]:
        """One side's children of each parent."""
        async with task_group() as tasks:
            groups = [tasks.create_task(self._group(question, policy, tasks)) for question in questions]
        return [group.result() for group in groups]

    async def _group(self, question: Question, policy: Policy, tasks: asyncio.TaskGroup) -> list[Program | Outcome]:
        operator, proposal = question
        children: list[Child] = []
        async with self._requests:
            while remaining := CHILDREN - len(children):
                children += await operator.next_batch(proposal, remaining, policy)
        scoring = [tasks.create_task(self._score(proposal, masked_child(child), tasks)) for child in children]
        return [await task for task in scoring]

    async def _score(self, proposal: Proposal, child: Child, tasks: asyncio.TaskGroup) -> Program | Outcome:
        store, parent = self._state.store, proposal.parents[0]
        source, fingerprint, result = await self._parsers.parse(child)
        if source is not None and fingerprint is not None:
            if (original := self._state.deduplicator.first_with(fingerprint)) is not None:
                result = result_of(store, original)
            elif (key := (parent.id, fingerprint)) in self._results:
                result = await self._results[key]
            else:
                self._results[key] = tasks.create_task(self._evaluate(source, parent))
                result = await self._results[key]
        self.done += 1
        assert result
        # No program of the run may share its id, or it would pass for the proved best.
        attempt = Attempt(sys.maxsize, proposal, child.completion, source, None, result)
        return attempt.program(store.direction) or result.outcome

    async def _evaluate(self, source: str, parent: Program) -> Evaluation:
        async with self._workers:
            result = await self._pipeline.evaluate(source, [parent])
        store, best = self._state.store, self._state.best
        to_beat = self.found["score"] if self.found else (best or parent).score
        if result.score is not None and store.direction.fitness(result.score) > store.direction.fitness(to_beat):
            stem = f"{CHECK}/{hashlib.sha256(source.encode()).hexdigest()[:12]}"
            solution = {f"{stem}.solution.json": result.solution} if result.solution else {}
            write_files(store.folder, {stem + self._suffix: masked(source), **solution})
            self.found = {"file": stem + self._suffix, "score": result.score}
        return result
