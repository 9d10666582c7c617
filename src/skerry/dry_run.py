"""What a run would ask first, and what it would cost. No model is asked, and nothing is stored."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from skerry.engine.job import Job, make_job
from skerry.engine.models import is_trained, settings_of_main_model
from skerry.engine.needs import require_for_model, samples_left
from skerry.engine.session import Session, open_session
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.methods.lattice.operator import BlocksOperator
from skerry.evolve.models.absent import absent_ensemble
from skerry.evolve.models.ensemble import Ensemble, settings_for_size
from skerry.evolve.operators.steps.base import SteppedOperator
from skerry.evolve.policy_check import CHILDREN, SIDES, parents_wanted
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Operator
from skerry.evolve.search.bandits import RecordedChoices
from skerry.evolve.search.progress import Observer
from skerry.evolve.search.state import State
from skerry.evolve.system.files import PathName
from skerry.evolve.system.interrupts import run_to_end
from skerry.evolve.types import Completion, Prompt
from skerry.projection import Work, cost_range, projection
from skerry.terminal import table


def describe_dry_run(
    problem: Problem | PathName, out: PathName | None, keywords: Mapping[str, Any], *, needs_model: bool = True
) -> str:
    """The first prompt of a run with these settings, followed by the work that the run will do and its cost.

    Unless it `needs_model`, settings that name none stand for a large one, and not for the default.
    """
    job = make_job(problem, out, None, keywords, rescore=False)
    is_unnamed = not (needs_model or job.settings.model or job.settings.server)
    job = replace(job, settings=settings_for_size(job.settings, None)) if is_unnamed else _with_preset(job)
    text, work = _rehearsed(job)
    rows = projection(job, work._replace(has_model=False, check_replies=0) if is_unnamed else work)
    if is_unnamed:
        rows[-1] = ["projected cost", "unknown until --model names one"]
    return f"{text}\n\n{table(rows)}"


def projected_cost(problem: Problem, out: PathName, keywords: Mapping[str, Any]) -> tuple[float, float]:
    """The dollars that a run with these settings has left to spend, with short replies and with long ones."""
    job = _with_preset(make_job(problem, out, None, keywords, rescore=False))
    return cost_range(job.settings, _rehearsed(job)[1])


def _with_preset(job: Job) -> Job:
    if job.settings.model == NO_MODEL:
        return job
    require_for_model(job.settings)
    return replace(job, settings=settings_of_main_model(job))


def _rehearsed(job: Job) -> tuple[str, Work]:
    with tempfile.TemporaryDirectory(prefix="skerry-") as folder:
        return run_to_end(_rehearse(replace(job, folder=Path(folder), dry_run=True), samples_left(job)))


async def _rehearse(job: Job, samples: int) -> tuple[str, Work]:
    settings = job.settings
    ensemble = Ensemble(settings, [], 1) if settings.model == NO_MODEL else absent_ensemble(settings, "model")
    # The projection prices a teacher by itself, and the first prompt is the same with one and without.
    untaught = replace(job, settings=settings.model_copy(update={"teacher": Settings().teacher}))
    async with open_session(untaught, Observer()) as session:
        mix = session.operator_mix(ensemble)
        coordinator = session.build(ensemble, operators := mix.models)
        idle = sum(
            share for operator, share in mix.fixed.values() if share and not _has_work(operator, coordinator.state)
        )
        by_models, by_agent = _shares(settings, idle, has_model=bool(operators))
        work = Work(samples, round(samples * by_models), round(samples * by_agent), judged=await _judged(session))
        if is_trained(settings):
            parents = parents_wanted(settings.rl.check_parents, settings.samples, is_timed=job.problem.is_timed)
            work = work._replace(check_replies=len(SIDES) * CHILDREN * parents)
        if ensemble.models and not operators:
            raise InputError("There is no prompt to show. Set prompt.diff, prompt.rewrite or prompt.crossover above 0.")
        if not operators:
            return "This run asks no model for programs, so it has no prompt.", work
        operator, proposal = coordinator.proposer.propose(1)
        text = _shown(proposal.prompt)
        if isinstance(operator, SteppedOperator) and (question := operator.first_question(proposal)):
            text = f"{_shown(question)}\n\nThe plan or idea from that answer is then added to this prompt:\n\n{text}"
        questions = sum(one.questions * share for one, share in operators.items() if isinstance(one, SteppedOperator))
        return text, work._replace(prompt=proposal.prompt, questions_per_group=questions)


def _shares(settings: Settings, idle: float, *, has_model: bool) -> tuple[float, float]:
    """The models' and the agent's parts of the samples. They share what the `idle` operators pass up."""
    edits, agent = settings.edits, settings.agent
    fixed = edits.constants + edits.expression + edits.blocks
    left = max(0, 1 - fixed - (agent.share or 0))
    shares_left = bool(agent.command) and agent.share is None
    by_agent = left / (1 + has_model) if shares_left else agent.share or 0
    by_models = left / (1 + shares_left) if has_model else 0
    whole = by_models + by_agent + fixed - idle
    return (by_models / whole, by_agent / whole) if whole > 1e-9 else (0, 0)


def _has_work(operator: Operator, state: State) -> bool:
    """Whether an operator that needs no model will find anything to change in this problem's programs."""
    if isinstance(operator, BlocksOperator):  # It has nothing to recombine until there are children.
        return operator.lattice().programs > 0
    return not state.best or operator.propose(state, RecordedChoices(Random(0), {})) is not None


async def _judged(session: Session) -> list[int]:
    """The lengths of the prompts that one evaluation sends to its judge, when every answer is made up."""
    lengths: list[int] = []

    async def judge(prompts: Sequence[str]) -> list[Completion]:
        lengths.extend(map(len, prompts))
        return [Completion("1")] * len(prompts)

    if "llm" not in session.pool.functions:
        return []
    if session.job.problem.seed is not None:
        session.pool.judge = judge
        await session.pool.evaluate(session.job.problem.seeds[0])
    return lengths or [len(session.job.problem.description)]


def _shown(prompt: Prompt) -> str:
    return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in prompt.messages)
