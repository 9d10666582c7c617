"""The operators that a run's settings ask for, and each one's share of the samples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from skerry.evolve.config.plugins import load_plugin, name_of
from skerry.evolve.config.presets import NO_MODEL_PRESET, PRESETS
from skerry.evolve.config.settings import Prompting, Settings
from skerry.evolve.errors import InputError
from skerry.evolve.methods.lattice.operator import BlocksOperator
from skerry.evolve.methods.plans.operator import PlanOperator
from skerry.evolve.methods.research.operator import ResearchOperator
from skerry.evolve.methods.teacher.operator import in_roles
from skerry.evolve.operators.chat import ChatOperator, to_chat_demonstration
from skerry.evolve.operators.completion.demonstrations import to_completion_demonstrations
from skerry.evolve.operators.completion.operator import CompletionOperator
from skerry.evolve.operators.completion.prefills import TriedPrefills
from skerry.evolve.operators.constants.operator import ConstantsOperator
from skerry.evolve.operators.expression.operator import ExpressionOperator
from skerry.evolve.operators.function import FunctionOperator
from skerry.evolve.operators.mixture import ModelMixture
from skerry.evolve.operators.parts import OperatorParts
from skerry.evolve.operators.prompted import CROSSOVER, DIFF, REWRITE, PromptBuilder, PromptedOperator, Task
from skerry.evolve.problem import Problem
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Model, Operator, ToDemonstration


def tasks_of(settings: Prompting) -> dict[Task, float]:
    """What the models may be asked, with the weights. This loads the user's own instructions."""
    weights = {DIFF: settings.diff, REWRITE: settings.rewrite, CROSSOVER: settings.crossover}
    for path, weight in settings.operators.items():
        weights[Task(name_of(path), "instruct", 1, load_plugin(path))] = weight
    return {task: weight for task, weight in weights.items() if weight}


def model_operators(
    tasks: Mapping[Task, float], models: Sequence[Model], builder: PromptBuilder, prefills: Iterable[str]
) -> dict[ModelMixture, float]:
    """An operator for each task, with weights that add up to 1. `prefills` are the latest that were tried."""
    tried = TriedPrefills(prefills)

    def operator(task: Task, model: Model) -> PromptedOperator:
        if model.completing:
            return CompletionOperator(task, model, builder, tried)
        return ChatOperator(task, model, builder)

    return {
        ModelMixture(models, {model.name: operator(task, model) for model in models}): weight / sum(tasks.values())
        for task, weight in tasks.items()
        if models
    }


def with_steps(parts: OperatorParts, prompted: Mapping[ModelMixture, float]) -> dict[Operator, float]:
    """The prompted operators, and those of several steps that code through them. The weights still add up to 1."""
    shares = {PlanOperator: parts.settings.plans.share, ResearchOperator: parts.settings.research.share}
    if (left := 1 - sum(shares.values())) < -1e-9:
        raise InputError("plans.share and research.share are shares of the models' samples, and add up to more than 1.")
    # A plan or an idea is about one program, and is its own instruction.
    coders = {one: weight for one, weight in prompted.items() if one.name in (DIFF.name, REWRITE.name)} or prompted
    operators: dict[Operator, float] = {one: left * weight for one, weight in prompted.items() if left > 1e-9}
    return operators | {make(parts, coders): share for make, share in shares.items() if share and coders}


def operators_with_shares(parts: OperatorParts) -> dict[str, tuple[Operator, float]]:
    """The operators whose share of the samples is a setting, by the name of that setting."""
    problem, edits = parts.problem, parts.settings.edits
    return {
        "edits.constants": (ConstantsOperator(problem.filename, problem.goal), edits.constants),
        "edits.expression": (ExpressionOperator(problem.filename, problem.goal), edits.expression),
        "edits.blocks": (BlocksOperator(), edits.blocks),
    }


def share_samples(
    parts: OperatorParts,
    prompted: Mapping[ModelMixture, float],
    functions: Sequence[Callable[..., Any]],
    agent: Operator | None = None,
    teachers: Mapping[Operator, float] | None = None,
) -> dict[Operator, float]:
    """What the set shares leave goes in equal parts to the models together, to the agent and to each function."""
    fixed, problem = operators_with_shares(parts), parts.problem
    others = with_steps(parts, prompted)
    if others and parts.settings.teacher.is_set:
        others = in_roles(others, teachers or _teaching_edits(fixed))
    if agent and (share := parts.settings.agent.share) is not None:
        fixed["agent.share"] = agent, share
    elif agent:
        others[agent] = 1.0
    shares = dict(fixed.values())
    others |= {FunctionOperator(function, problem.filename): 1.0 for function in functions}
    left = 1 - sum(shares.values())
    if others and left < -1e-9:
        named = " and ".join(f"{key} ({share:g})" for key, (_, share) in fixed.items() if share)
        raise InputError(f"{named} are shares of the samples, and add up to more than 1.")
    shares |= {operator: left * weight / sum(others.values()) for operator, weight in others.items()}
    if not (shares := {operator: share for operator, share in shares.items() if share > 1e-15}):
        raise InputError(
            "No operator has a share. With a model, set prompt.diff, prompt.rewrite or prompt.crossover above 0. "
            "Without one, set edits.constants or edits.expression."
        )
    _number_namesakes(shares)
    return shares


def _teaching_edits(fixed: dict[str, tuple[Operator, float]]) -> dict[Operator, float]:
    """Take the operators that need no model out of the fixed shares. Those shares become their weights."""
    usual = PRESETS[NO_MODEL_PRESET]["edits"]
    taken = dict(fixed.pop(f"edits.{name}") for name in usual)
    return taken if any(taken.values()) else {operator: usual[operator.name] for operator in taken}


def demonstrator(problem: Problem, settings: Settings) -> ToDemonstration:
    """How a child is put as a reply of the main model, in the mode that the settings give it."""
    builder = PromptBuilder(Prompts(problem, settings), settings.prompt, problem.filename)
    return partial(to_completion_demonstrations if settings.completing else to_chat_demonstration, builder)


def _number_namesakes(operators: Iterable[Operator]) -> None:
    """Credit goes by name, so two lambdas must not share one."""
    seen: list[str] = []
    for operator in operators:
        seen.append(operator.name)
        if (count := seen.count(operator.name)) > 1:
            operator.name += f"-{count}"
