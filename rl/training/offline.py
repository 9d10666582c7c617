"""An adapter from stored runs: the model learns to write the children that were discoveries.

Another model made them, perhaps as diffs. So each is retold as the prompt and reply of the model that learns.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random

from skerry.evolve.code.fences import fenced
from skerry.evolve.code.syntax import language_of
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.operators.completion.functions import FENCE, Function, functions_of
from skerry.evolve.problem import Problem
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.store.reader import Reader, reading
from skerry.evolve.types import Program, Prompt
from skerry.rl.models import hardware, hub, lora
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.checkpoints import CONFIG, OPTIMISER, find_adapter
from skerry.rl.training.algorithms import cosine, shuffled_batches
from skerry.rl.training.batches import Example, Group, Step
from skerry.rl.training.rewards import Known
from skerry.rl.training.trainer import Trainer

_EXAMPLES_PER_STEP = 4
_LEADING_RANK = 0.9


def train_offline(
    runs: Sequence[Path], target: Path, settings: Settings, epochs: int, say: Callable[[str], None]
) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        what = "already holds an adapter" if (target / CONFIG).exists() else "is not an empty folder"
        raise InputError(f"{target} {what}. Choose another --to.")
    found = []
    for folder in runs:
        with reading(folder) as run:
            problem = _problem_of(run)
            found += [(problem, parent, child) for parent, child in discoveries(run)]
    if not found:
        raise InputError("These runs hold no program that improved on its parent, so there is nothing to learn.")

    device = hardware.choose_device(settings.sampling.device)
    name = settings.model or hardware.default_model(device)
    groups = _groups(found, ChatTemplate(name, settings), settings)
    say(f"Training {name} on {sum(len(group.examples) for group in groups)} of {len(found)} discoveries.")
    network = hub.load_network(name, device, hardware.choose_dtype(settings.sampling.dtype, device))
    start = find_adapter(settings.adapter) if settings.adapter else None
    trainer = Trainer(
        lora.attach(network, rank=settings.rl.lora_rank, seed=settings.seed, start=start), settings.rl, 1.0
    )
    rng = Random(settings.seed)
    for epoch in range(epochs):
        batches = shuffled_batches(groups, _EXAMPLES_PER_STEP, 1, rng)
        first, total = epoch * len(batches), epochs * len(batches)
        steps = [Step("imitation", batch, cosine(index, total)) for index, batch in enumerate(batches, first)]
        say(f"Epoch {epoch + 1} of {epochs}: loss {trainer.train(steps)['loss']:.4f}")
    trainer.save(target)
    (target / OPTIMISER).unlink()  # it belongs to another objective than a run's


def discoveries(run: Reader) -> Iterator[tuple[Program, Program]]:
    """Parents, with children whose behaviour was new and beat them or joined the leaders."""
    known = Known()
    for child in run.programs():
        parent = next(filter(None, map(run.program, run.parents(child.id))), None)
        if (
            parent
            and known.is_new(child)
            and (child.fitness > parent.fitness or known.rank(child.fitness) >= _LEADING_RANK)
        ):
            yield parent, child
        known.add(child)


def _problem_of(run: Reader) -> Problem:
    """Enough of it to write prompts."""
    record, seed = run.meta("problem"), run.value("SELECT source FROM attempts WHERE id = 0")
    return Problem(seed, run.folder, **{key: record[key] for key in ("description", "direction", "filename")})


def _groups(
    found: Sequence[tuple[Problem, Program, Program]], template: ChatTemplate, settings: Settings
) -> list[Group]:
    replies: dict[tuple[int, ...], list[Example]] = {}
    prompts = {id(problem): Prompts(problem, settings.prompt.templates) for problem, _, _ in found}
    for problem, parent, child in found:
        if template.completing and functions_of(parent.source):
            retold, ending = list(_as_completions(prompts[id(problem)], parent, child)), []
        else:
            text = fenced(child.source, language_of(problem.filename))
            retold, ending = [(prompts[id(problem)].render("rewrite", [parent]), text)], [template.end_id]
        for prompt, text in retold:
            ids, reply = template.encode(prompt), template.tokens_of(text) + ending
            if len(ids) + len(reply) <= template.context_tokens:
                replies.setdefault(tuple(ids), []).append(Example(reply))
    if not replies:
        raise InputError("No discovery of these runs fits the model's prompts and context window.")
    return [Group(prompt, examples) for prompt, examples in replies.items()]


def _as_completions(prompts: Prompts, parent: Program, child: Program) -> Iterator[tuple[Prompt, str]]:
    after = {function.signature: function for function in functions_of(child.source)}
    for before in functions_of(parent.source):
        if (changed := after.get(before.signature)) and changed.body != before.body:
            prefill, reply = as_continuation(before, changed)
            yield prompts.render("complete", [parent], function=before, prefill=prefill), reply


def as_continuation(before: Function, after: Function) -> tuple[str, str]:
    """A prefill and its reply: a sum's one new term after the others, or else all that follows what both share."""
    added = [term for term in after.terms if term not in before.terms]
    if len(added) == 1 and after.body[: after.result] == before.body[: before.result]:
        (term,) = added
        return after.open_sum([other for other in after.terms if other != term], term[0]), f"{term[1:]}\n"
    whole = FENCE + after.signature + after.body
    prefills = [*map(before.prefill, reversed((0, *before.cuts))), FENCE + before.signature]
    prefill = next(text for text in prefills if whole.startswith(text))
    return prefill, whole.removeprefix(prefill)
