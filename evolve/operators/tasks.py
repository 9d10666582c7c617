"""The operators that ask a model: one for each task that has a weight."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from skerry.evolve.config.plugins import load_plugin, name_of
from skerry.evolve.config.settings import Prompting, Settings
from skerry.evolve.operators.chat import ChatOperator, to_chat_demonstration
from skerry.evolve.operators.completion.demonstrations import to_completion_demonstrations
from skerry.evolve.operators.completion.operator import CompletionOperator
from skerry.evolve.operators.completion.prefills import TriedPrefills
from skerry.evolve.operators.mixture import ModelMixture
from skerry.evolve.operators.prompted import CROSSOVER, DIFF, REWRITE, PromptBuilder, PromptedOperator, Task
from skerry.evolve.problem import Problem
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Model, ToDemonstration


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


def demonstrator(problem: Problem, settings: Settings) -> ToDemonstration:
    """How a child is put as a reply of the main model, in the mode that the settings give it."""
    builder = PromptBuilder(Prompts(problem, settings), settings.prompt, problem.filename)
    return partial(to_completion_demonstrations if settings.completing else to_chat_demonstration, builder)
