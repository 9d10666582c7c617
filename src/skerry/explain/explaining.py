"""Explaining a stored run. It only reads the run's database, so the run may be live or of an older format."""

import json
import math
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from skerry.engine import identity
from skerry.engine.job import make_job
from skerry.engine.stored_problem import problem_of
from skerry.evaluators.pools.base import Pool
from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.registry import kind_of
from skerry.evaluators.sandbox import scratch
from skerry.evaluators.scoring.factory import PoolEvaluatorFactory
from skerry.evolve.changes.ablation import Ablation
from skerry.evolve.changes.cached_evaluator import MIN_EVALUATIONS, CachedEvaluator, Measurement
from skerry.evolve.changes.splitting import Changes
from skerry.evolve.code.blocks import split_files
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.scoring_settings import Judge
from skerry.evolve.errors import InputError, SkerryError, listed
from skerry.evolve.methods.epochs.oracle import best_to_export
from skerry.evolve.methods.epochs.suite import Suite
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.judge import open_judge
from skerry.evolve.protocols import Evaluator
from skerry.evolve.search.failures import RetryingEvaluator
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.ledger import Ledger
from skerry.evolve.store.reader import reading
from skerry.evolve.store.summaries import source_of, why_nothing_scored
from skerry.evolve.system.files import write_files
from skerry.evolve.types import Evaluation
from skerry.evolve.usage import total_usage
from skerry.explain import account
from skerry.explain.layout import FOLDER, RESULT, SMALLER

_OF_THE_ACCOUNT = ("model", "api_base", "api", "default_key")


class Explainer:
    """Measures the changes of a run's best program. `given` overrides the run's settings."""

    def __init__(self, folder: Path, given: Mapping[str, Any], say: Callable[[str], None]) -> None:
        with reading(folder) as run:
            if not (best := best_to_export(run, 1)):
                raise SkerryError(why_nothing_scored(run).replace("export", "explain", 1))
            self._winner, self._start = best[0], run.start(best[0].id)
            self._seed_id, self._epoch = run.lineage(best[0].id)[0]["id"], run.record.epoch
            self._seed, usage = source_of(run, self._seed_id) or "", run.usage(reserved=True)
            self._opponents = [source_of(run, id) or "" for id in self._epoch.state.get("opponents", ())]
        self._folder, self._problem, self._say = folder, problem_of(folder), say
        # The model that writes the account must not become the evaluator's judge.
        scoring = {key: value for key, value in given.items() if key not in _OF_THE_ACCOUNT}
        self._settings, self._writer = (
            make_job(self._problem, folder, None, layer, rescore=False).settings for layer in (scoring, given)
        )
        self._notes: list[str] = []
        with reading(folder) as run:
            changed = identity.changes(self._problem, self._settings, run)
        if changed:
            message = f"The problem changed since the run in {folder} began: {listed(changed)}."
            # Every figure is measured afresh, so only what decides the comparison itself must be as it was.
            if {"seed", "direction"}.intersection(changed):
                raise InputError(f"{message}\nUndo the change, or run `skerry resume {folder} --rescore` first.")
            self._notes.append(f"{message} These are the scores that it gives now.")
        if given.get("model", NO_MODEL) != NO_MODEL and not self._writer.server:
            raise InputError(
                "The written account needs a model on a server. Give it a prefix such as `openai:`, or --api-base."
            )
        ledger = Ledger(folder)
        ledger.enter_run(total_usage(usage.values()).cost)
        self._costs = CostTracker({}, lambda *_: None, self._settings.stop.cap, ledger, f"explain-{time.time_ns()}")
        self._files: dict[str, str] = {}

    async def explain(self, evaluations: int) -> dict[str, Any]:
        """Measure, save the result with the smaller program, and then add the account if there is a model for it."""
        if evaluations < MIN_EVALUATIONS:
            raise InputError(f"--evaluations must be at least {MIN_EVALUATIONS}.")
        async with LocalPool(self._problem, self._settings, hidden=[self._folder]) as pool, AsyncExitStack() as stack:
            if "llm" in pool.functions:
                pool.judge = await open_judge(self._settings, None, self._costs, stack, say=self._say)
            explanation = await self._measure(pool, evaluations)
        self._save(explanation)
        if explanation["changes"] and self._writer.server and self._writer.model != NO_MODEL:
            try:
                explanation["account"] = await self._account(explanation)
            except SkerryError as error:
                self._notes.append(f"There is no written account: {error}")
            self._save(explanation)
        return explanation

    def _evaluator(self, pool: Pool) -> Evaluator:
        """What ranks the export: the evaluator, with the latest epoch's opponents or tests, and never a scorer."""
        evaluators, epoch = PoolEvaluatorFactory(self._problem, self._settings, pool), self._epoch
        when = "the final evaluation" if epoch.final else f"epoch {epoch.number}"
        if epoch.objective == "tests":
            self._notes.append(f"These scores include the tests of {when}, which a model wrote.")
            return Suite(evaluators, self._problem.goal, self._settings.epochs.test_weight, **epoch.state)
        if not evaluators.takes_opponents:
            return evaluators.evaluator()
        field = f"the opponents of {when}" if self._opponents else "the seeds"
        self._notes.append(f"These scores are against {field}.")
        return evaluators.evaluator(self._opponents)

    def _cached(self, pool: Pool, evaluations: int) -> CachedEvaluator:
        retrying = RetryingEvaluator(self._evaluator(pool), Observer(), None)

        async def evaluate(source: str) -> Evaluation:
            if evaluator.used % (1 if self._problem.is_timed else 20) == 0:
                self._say(f"Evaluation {evaluator.used} of at most {evaluations}.")
            return await retrying.on_a_sound_machine(source, self._start)

        def key(source: str) -> str:
            with suppress(SyntaxError):
                return fingerprint(source, self._problem.filename, verbatim="source" in pool.functions)
            return source

        evaluator = CachedEvaluator(evaluate, key, self._problem, self._settings)
        return evaluator

    async def _measure(self, pool: Pool, evaluations: int) -> dict[str, Any]:
        evaluator, problem = self._cached(pool, evaluations), self._problem
        winner = await evaluator.calibrate(self._winner.source, self._winner.score)
        if winner.score is None:
            raise SkerryError(f"Attempt {self._winner.id} no longer scores ({winner.outcome}): {winner.feedback}")
        seed = await evaluator.measure(self._seed)
        gain = evaluator.loss(seed, winner)
        # The last evaluations are kept for the smaller program and two holdouts, and half of the rest for pruning.
        limit = evaluations - evaluator.tries - 2
        most_changes = (limit - evaluator.used) // evaluator.tries // 2
        changes = Changes(self._seed, self._winner.source, problem.filename, most_changes)
        ablation = Ablation(changes, evaluator, winner, limit)
        await ablation.run()
        if not ablation.is_complete:
            self._notes.append("The evaluations ran out, so more may be dead weight. --evaluations gives more.")
        explanation = {
            "direction": problem.direction,
            "is_speedup": problem.is_timed and problem.direction == "maximize",
            "seed": _entry(self._seed, seed, id=self._seed_id),
            "winner": _entry(self._winner.source, winner, id=self._winner.id, stored_score=self._winner.score),
            "gain": gain if math.isfinite(gain) else None,
            "changes": [ablation.describe(number, gain) for number in changes.numbers],
            "smaller": await self._smaller(changes.without(ablation.reverted), evaluator, winner),
        }
        holdouts = await self._add_holdouts(pool, explanation, changes.without(ablation.reverted))
        return explanation | {"evaluations": evaluator.used + holdouts, "account": None, "notes": self._notes}

    async def _smaller(self, source: str, evaluator: CachedEvaluator, winner: Measurement) -> dict[str, Any] | None:
        """The measurement that chose it may have been a lucky one, so it is offered only after a fresh one."""
        if source == self._winner.source:
            return None
        if evaluator.loss(measured := await evaluator.measure(source, again=True), winner) > 0:
            self._notes.append("Without its dead weight the program did worse when scored again, so trust no verdict.")
            return None
        files, patch = split_files(source, self._problem.filename), None
        name = SMALLER + Path(self._problem.filename).suffix if len(files) == 1 else SMALLER
        self._files = {name: source} if len(files) == 1 else {f"{name}/{path}": text for path, text in files.items()}
        if self._start:
            self._files[f"{SMALLER}.start.json"] = f"{self._start}\n"
        if diff := kind_of(self._problem).patch(source):
            self._files[f"{SMALLER}.patch"], patch = diff, f"{FOLDER}/{SMALLER}.patch"
        return _entry(source, measured, file=f"{FOLDER}/{name}", patch=patch)

    async def _add_holdouts(self, pool: Pool, explanation: dict[str, Any], smaller: str) -> int:
        """What is dead weight on the search's cases may matter on others. Returns the number of evaluations."""
        if not explanation["smaller"] or "holdout" not in pool.functions:
            return 0
        for name, source in (("winner", self._winner.source), ("smaller", smaller)):
            explanation[name]["holdout"] = (await pool.holdout(source, start=self._start)).score
        return 2

    async def _account(self, explanation: Mapping[str, Any]) -> dict[str, Any]:
        settings = self._writer.model_copy(update={"judge": Judge()})
        self._say(f"Asking {settings.server} for a written account. `--model none` leaves it out.")
        async with AsyncExitStack() as stack:
            ask = await open_judge(settings, None, self._costs, stack, say=self._say)
            (reply,) = await ask([account.request_for(explanation, self._problem.description, self._winner.source)])
        # The last sentence of a reply that was cut off may end in the middle of a figure.
        written = reply.text.rpartition(". ")[0] if reply.truncated else reply.text
        text, dropped = account.checked(written, explanation, self._seed + self._winner.source)
        if dropped:
            self._notes.append(f"Sentences dropped from the account, for figures that were not measured: {dropped}.")
        elif not text:
            self._notes.append(f"The model wrote no account. {reply.provider_fault}".strip())
        return {"model": settings.model or "the server's model", "text": text, "dropped": dropped}

    def _save(self, explanation: dict[str, Any]) -> None:
        explanation["cost"] = self._costs.spent
        folder = self._folder / FOLDER
        try:
            for earlier in (*folder.glob(SMALLER), *folder.glob(f"{SMALLER}.*")):
                scratch.remove(str(earlier))
            write_files(folder, self._files | {RESULT: f"{json.dumps(explanation, indent=2)}\n"})
        except OSError as error:
            raise SkerryError(f"Cannot write to {folder}: {error.strerror}.") from None


def _entry(source: str, measured: Measurement, **more: Any) -> dict[str, Any]:
    return {**more, **measured._asdict(), "lines": source.count("\n")}
