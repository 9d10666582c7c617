"""What a run would ask first, and what it would cost. No model is asked, and nothing is stored."""

import math
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from skerry.engine.job import Job, make_job
from skerry.engine.models import settings_of_main_model
from skerry.engine.registry import with_steps
from skerry.engine.session import open_run
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.model_settings import Api
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.absent import AbsentPolicy
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.operators.steps.base import SteppedOperator
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import Model
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.reader import reading, stored_meta
from skerry.evolve.system.files import PathName
from skerry.evolve.system.interrupts import run_to_end
from skerry.evolve.types import Prompt
from skerry.terminal import table

_CHARACTERS_PER_TOKEN = 3.5
_SHORT_REPLY_TOKENS, _LONG_REPLY_TOKENS = 400, 4096


def describe_dry_run(problem: Problem | PathName, out: PathName | None, keywords: Mapping[str, Any]) -> str:
    """The first prompt of a run with these settings, followed by its size and the projected cost."""
    job = make_job(problem, out, None, keywords, rescore=False)
    if job.settings.model == NO_MODEL and job.settings.agent.command:
        return f"This run starts the agent up to {_samples_left(job):,} times. Skerry cannot see what that costs."
    if job.settings.model == NO_MODEL:
        return "This run asks no model, so it has no prompt and costs nothing."
    job = replace(job, settings=settings_of_main_model(job))
    with tempfile.TemporaryDirectory(prefix="skerry-") as folder:
        question, prompt, questions = run_to_end(_first_prompts(replace(job, folder=Path(folder), dry_run=True)))
    text, settings, edits = _shown(prompt), job.settings, job.settings.edits
    tokens = _tokens(text)
    samples = round(_samples_left(job) * max(0, 1 - edits.constants - edits.expression))
    asked = math.ceil(samples / (settings.sampling.group_size or 1) * questions)
    # Later prompts also show another program and earlier tries, and a reply may reason at length.
    code = _tokens(prompt.reply_format.code)
    longest = settings.sampling.max_tokens or code + _LONG_REPLY_TOKENS
    sizes = (tokens, min(_SHORT_REPLY_TOKENS, longest)), (tokens + 2 * code + 1000, longest)
    rows = [["prompt", f"about {tokens:,} tokens"], ["replies", f"{samples:,}"]]
    rows += [["questions", f"up to about {asked:,}, which are not samples"]] * bool(asked)
    if question:
        text = f"{_shown(question)}\n\nThe plan or idea from that answer is then added to this prompt:\n\n{text}"
    return f"{text}\n\n{table([*rows, *_cost_rows(settings, samples, asked, *sizes)])}"


async def _first_prompts(job: Job) -> tuple[Prompt | None, Prompt, float]:
    """Any question that comes before code, the first prompt for code, and the most questions for each group."""
    ensemble = Ensemble(job.settings, [Model("model", AbsentPolicy(), completing=job.settings.completing)], 1)
    async with open_run(job, Observer()) as run:
        operators = with_steps(run.operator_parts(ensemble), run.model_operators(ensemble.models))
        if not operators:
            raise InputError("There is no prompt to show. Set prompt.diff, prompt.rewrite or prompt.crossover above 0.")
        operator, proposal = run.coordinator(ensemble, operators).proposer.propose(1)
        questions = sum(one.questions * share for one, share in operators.items() if isinstance(one, SteppedOperator))
        question = operator.first_question(proposal) if isinstance(operator, SteppedOperator) else None
        return question, proposal.prompt, questions


def _shown(prompt: Prompt) -> str:
    return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in prompt.messages)


def _samples_left(job: Job) -> int:
    if not stored_meta(job.folder, "problem"):
        return job.settings.samples
    with reading(job.folder) as run:
        return max(0, job.settings.samples - run.samples())


def _cost_rows(
    settings: Settings, samples: int, questions: int, least: tuple[int, int], most: tuple[int, int]
) -> list[list[str]]:
    from skerry.evolve.models.prices import price_of

    served: list[tuple[str, str, Api, float]] = [(one.name, one.api_base, one, one.weight) for one in settings.models]
    weights, group = 1 + sum(weight for *_, weight in served), settings.sampling.group_size or 1
    if settings.api_base:
        served.insert(0, (settings.model or "the server's model", settings.api_base, settings.api, 1))
    if (teacher := settings.teacher).server:
        # The bandit moves the work, so the teacher and the students are each priced as if they did all of it.
        served.append((f"{teacher.name or 'the teacher'}, if it made every sample", teacher.server, teacher, weights))
    rows = []
    for name, url, api, weight in served:
        if price := price_of(name, url, api):
            low, high = (
                (samples / group * price.cost(given, group * produced) + questions * price.cost(given, produced))
                * weight
                / weights
                for given, produced in (least, most)
            )
            cost = f"{low:,.4g} with short replies, to {high:,.4g} with replies of {most[1]:,} tokens"
        else:
            cost = "unknown without its input_price and output_price, so a run with stop.cost is refused"
        rows.append(["projected cost", f"{name}: {cost}"])
    cap = [["cap", f"the run stops before it spends more than {settings.stop.cost:g}"]] if settings.stop.cost else []
    return [*rows, *cap] if rows else [["projected cost", "none, since the model runs on this machine"]]


def _tokens(text: str) -> int:
    return math.ceil(len(text) / _CHARACTERS_PER_TOKEN)
