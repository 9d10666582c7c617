"""Choosing what to ask a model next: a mutation, a crossover, a repair, or an operator of the user's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from skerry.evolve.advisors.base import Advisor, Brief
from skerry.evolve.config.plugins import load_plugin
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.operators.completion.prefills import Prefill, TriedPrefills, draw_prefill
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.protocols import Model, Population, Selection
from skerry.evolve.search.bandits import Bandits, Choices
from skerry.evolve.types import Program, Prompt, Proposal

_SELECTION_TRIES, _UNTRIED_DRAWS = 8, 12
# A small model can neither write a diff nor merge two texts, but it can go on from one.
_CONTINUING = ("diff", "crossover")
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
        prefills: Iterable[str] = (),
    ) -> None:
        self._settings, self._prompts, self._population = settings, prompts, population
        self._models, self._seed, self._advisors = {model.name: model for model in models}, seed, advisors
        self._custom = {path: load_plugin(path) for path in settings.prompt.operators}
        self._weights = settings.prompt.model_dump(include={"diff", "rewrite", "crossover"}) | settings.prompt.operators
        if not any(self._weights.values()):
            raise InputError("One of prompt.diff, prompt.rewrite and prompt.crossover must be above 0.")
        self.bandits = Bandits(settings.adapt, seed.fitness)
        self._tried = TriedPrefills(prefills)

    def propose(self, number: int) -> Proposal:
        rng = Random(f"{self._settings.seed}/{number}")
        choices = Choices(rng, self.bandits.by_topic)
        shares = {name: model.weight / model.group_size for name, model in self._models.items()}
        model, wanted = self._models[choices.pick("model", shares)], choices.pick("operator", self._weights)
        for selection, opening in self._selections(choices, model, wanted):
            for brief in self._brief(selection, choices).shrinking():
                operator, prompt = self._prompt(rng, model, wanted, brief, opening)
                if model.policy.fits(prompt):
                    self._tried.add(prompt.prefill)
                    broken = brief.broken.source if brief.broken else None
                    parents, seed = tuple(brief.parents), rng.getrandbits(31)
                    return Proposal(
                        number, brief.island, operator, parents, prompt, seed, model.name, choices.made, broken
                    )
        raise InputError(
            "The seed and a reply do not fit the model's context window. "
            "Shorten the seed, lower sampling.max_tokens, or choose a model with a longer window."
        )

    def _selections(self, choices: Choices, model: Model, wanted: str) -> Iterator[tuple[Selection, Prefill | None]]:
        """Other parents are tried while the chosen one is too long, and last of all the seed."""
        examples = self._settings.prompt.examples
        examples = int(not model.completing) if examples is None else examples

        def opening_of(parent: Program) -> Prefill | None:
            continuing = model.completing and wanted in _CONTINUING
            return draw_prefill(parent.source, choices.rng, continuing=True) if continuing else None

        for _ in range(_SELECTION_TRIES):
            for _ in range(_UNTRIED_DRAWS):
                selection = self._population.select(choices, 2 if wanted == "crossover" else 1, examples)
                if not (opening := opening_of(selection.parents[0])) or opening.prefill not in self._tried:
                    break
            yield selection, opening
        yield Selection(selection.island, [self._seed], []), opening_of(self._seed)

    def _brief(self, selection: Selection, choices: Choices) -> Brief:
        brief = Brief(*selection)
        if variants := self._settings.prompt.variants:
            brief = replace(brief, notes=(choices.rng.choice(variants),))
        for advisor in self._advisors:
            brief = advisor.advise(brief, choices)
        return brief

    def _prompt(
        self, rng: Random, model: Model, wanted: str, brief: Brief, opening: Prefill | None
    ) -> tuple[str, Prompt]:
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
        if model.completing and template not in _CONTINUING:
            opening = draw_prefill(shown[0].source, rng, continuing=False)
        if not opening:
            return operator, render(template)

        if operator == "diff":
            operator = "continue" if opening.continues else "rewrite"
        template = "complete" if template in ("diff", "rewrite") else f"complete_{template}"
        return operator, render(template, function=opening.function, prefill=opening.prefill)
