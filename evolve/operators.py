"""Choosing what to ask a model next: mutation by diff, mutation by rewrite, or crossover."""

from collections.abc import Iterator, Sequence
from random import Random

from skerry.evolve.errors import InputError
from skerry.evolve.prompts import Prompts
from skerry.evolve.protocols import Model, Population
from skerry.evolve.replies.completion import functions_of
from skerry.evolve.settings import Settings
from skerry.evolve.types import Program, Prompt, Proposal

_SELECTION_TRIES = 8


class Proposer:
    def __init__(
        self,
        settings: Settings,
        prompts: Prompts,
        population: Population,
        models: Sequence[Model],
        seed: Program,
    ) -> None:
        self._settings, self._prompts, self._population = settings, prompts, population
        self._models, self._seed = models, seed
        self._weights = settings.prompt.model_dump(include={"diff", "rewrite", "crossover"})
        if not any(self._weights.values()):
            raise InputError("One of prompt.diff, prompt.rewrite and prompt.crossover must be above 0.")

    def propose(self, number: int) -> Proposal:
        rng = Random(f"{self._settings.seed}/{number}")
        (wanted,) = rng.choices(list(self._weights), list(self._weights.values()))
        (model,) = rng.choices(self._models, [model.weight / model.group_size for model in self._models])
        parent_count = 2 if wanted == "crossover" else 1
        shown = self._settings.prompt.examples
        shown = (0 if model.completing else 1) if shown is None else shown
        for island, programs in self._selections(rng, parent_count + shown):
            for parents, examples, feedback in _shrinking(programs[:parent_count], programs[parent_count:]):
                operator, prompt = self._prompt(rng, model, wanted, parents, examples, feedback=feedback)
                if model.policy.fits(prompt):
                    return Proposal(
                        number, island, operator, tuple(parents), prompt, rng.getrandbits(31), model.name
                    )
        raise InputError(
            "The seed and a reply do not fit the model's context window. "
            "Shorten the seed, lower sampling.max_tokens, or choose a model with a longer window."
        )

    def _selections(self, rng: Random, count: int) -> Iterator[tuple[int, list[Program]]]:
        """Other parents are tried while the chosen one is too long, and last of all the seed."""
        for _ in range(_SELECTION_TRIES):
            island, programs = self._population.select(rng, count)
            yield island, programs
        yield island, [self._seed]

    def _prompt(
        self,
        rng: Random,
        model: Model,
        wanted: str,
        parents: Sequence[Program],
        examples: Sequence[Program],
        *,
        feedback: bool,
    ) -> tuple[str, Prompt]:
        crossing = len(parents) == 2
        if model.completing and (functions := functions_of(parents[0].source)):
            function, cut = rng.choice(functions), 0
            if wanted != "rewrite" and function.cuts:
                # A small model can neither write a diff nor merge two texts, but it can go on from one.
                cut = rng.choice([function.cuts[-1], rng.choice(function.cuts)])
            operator = "crossover" if crossing else "continue" if cut else "rewrite"
            template = "complete_crossover" if crossing else "complete"
            return operator, self._prompts.render(
                template,
                parents,
                examples,
                function=function.name,
                prefill=function.prefill(cut),
                feedback=feedback,
            )
        operator = "rewrite" if wanted == "crossover" and not crossing else wanted
        return operator, self._prompts.render(operator, parents, examples, feedback=feedback)


def _shrinking(
    parents: list[Program], examples: list[Program]
) -> Iterator[tuple[list[Program], list[Program], bool]]:
    """Ever shorter contents for a prompt. Examples go first, then the mate, then the feedback."""
    for kept in range(len(examples), -1, -1):
        yield parents, examples[:kept], True
    yield parents[:1], [], True
    yield parents[:1], [], False
