"""Choosing what to ask a model next: a mutation, a crossover, a repair, or an operator of the user's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from skerry.evolve.advisors.base import Advisor, Brief
from skerry.evolve.choices import Bandits, Choices
from skerry.evolve.errors import InputError
from skerry.evolve.functions import functions_of
from skerry.evolve.plugins import load_plugin
from skerry.evolve.prompts import Prompts
from skerry.evolve.protocols import Model, Population, Selection
from skerry.evolve.settings import Settings
from skerry.evolve.types import Program, Prompt, Proposal

_SELECTION_TRIES = 8
_REPAIR = "This program failed, as its feedback says. Mend it, and keep its idea."


class Proposer:
    def __init__(
        self,
        settings: Settings,
        prompts: Prompts,
        population: Population,
        models: Sequence[Model],
        seed: Program,
        advisors: Sequence[Advisor] = (),
    ) -> None:
        self._settings, self._prompts, self._population = settings, prompts, population
        self._models, self._seed, self._advisors = {model.name: model for model in models}, seed, advisors
        self._custom = {path: load_plugin(path) for path in settings.prompt.operators}
        self._weights = settings.prompt.model_dump(include={"diff", "rewrite", "crossover"}) | settings.prompt.operators
        if not any(self._weights.values()):
            raise InputError("One of prompt.diff, prompt.rewrite and prompt.crossover must be above 0.")
        self.bandits = Bandits(settings.adapt, seed.fitness)

    def propose(self, number: int) -> Proposal:
        rng = Random(f"{self._settings.seed}/{number}")
        choices = Choices(rng, self.bandits.by_topic)
        shares = {name: model.weight / model.group_size for name, model in self._models.items()}
        model, wanted = self._models[choices.pick("model", shares)], choices.pick("operator", self._weights)
        for selection in self._selections(choices, model, wanted):
            for brief in self._brief(selection, choices).shrinking():
                operator, prompt = self._prompt(rng, model, wanted, brief)
                if model.policy.fits(prompt):
                    broken = brief.broken.source if brief.broken else None
                    parents, seed = tuple(brief.parents), rng.getrandbits(31)
                    return Proposal(
                        number, brief.island, operator, parents, prompt, seed, model.name, choices.made, broken
                    )
        raise InputError(
            "The seed and a reply do not fit the model's context window. "
            "Shorten the seed, lower sampling.max_tokens, or choose a model with a longer window."
        )

    def _selections(self, choices: Choices, model: Model, wanted: str) -> Iterator[Selection]:
        """Other parents are tried while the chosen one is too long, and last of all the seed."""
        examples = self._settings.prompt.examples
        examples = int(not model.completing) if examples is None else examples
        for _ in range(_SELECTION_TRIES):
            yield (selection := self._population.select(choices, 2 if wanted == "crossover" else 1, examples))
        yield Selection(selection.island, [self._seed], [])

    def _brief(self, selection: Selection, choices: Choices) -> Brief:
        brief = Brief(*selection)
        if variants := self._settings.prompt.variants:
            brief = replace(brief, notes=(choices.rng.choice(variants),))
        for advisor in self._advisors:
            brief = advisor.advise(brief, choices)
        return brief

    def _prompt(self, rng: Random, model: Model, wanted: str, brief: Brief) -> tuple[str, Prompt]:
        shown = [brief.broken] if brief.broken else brief.parents
        render = partial(
            self._prompts.render,
            parents=shown,
            examples=brief.examples,
            feedback=brief.feedback,
            notes=brief.notes,
            system=brief.system,
        )
        if brief.broken:
            operator, template, render = "repair", "instruct", partial(render, instruction=_REPAIR)
        elif wanted in self._custom:
            instruction = str(self._custom[wanted](shown[0], rng))
            operator, template, render = (
                wanted.rpartition(":")[2],
                "instruct",
                partial(render, instruction=instruction),
            )
        else:
            operator = template = "rewrite" if wanted == "crossover" and len(shown) == 1 else wanted
        if not model.completing or not (functions := functions_of(shown[0].source)):
            return operator, render(template)

        function = rng.choice(functions)
        # A small model can neither write a diff nor merge two texts, but it can go on from one.
        continuing = template in ("diff", "crossover") and function.cuts
        prefill = function.continuation(rng) if continuing else function.prefill()
        if operator == "diff":
            operator = "continue" if continuing else "rewrite"
        template = "complete" if template in ("diff", "rewrite") else f"complete_{template}"
        return operator, render(template, function=function, prefill=prefill)
