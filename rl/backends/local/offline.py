"""An adapter from stored runs: the model learns to write the children that were discoveries.

Another model made them, perhaps as diffs. So each is demonstration as the prompt and reply of the model that learns.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random

from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.protocols import ToDemonstration
from skerry.evolve.store.adapters import CONFIG, OPTIMISER, find_adapter
from skerry.evolve.store.reader import Reader, reading
from skerry.evolve.types import Program
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.learning.algorithms import cosine, shuffled_batches
from skerry.rl.learning.batches import Example, Group, Step, describe_skipped
from skerry.rl.learning.ranking import SeenBehaviours
from skerry.rl.models import hardware, hub, lora
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.planning import plan_model

_EXAMPLES_PER_STEP = 4
_LEADING_RANK = 0.9


def train_offline(
    runs: Sequence[Path],
    target: Path,
    settings: Settings,
    epochs: int,
    demonstrator: Callable[[Problem, Settings], ToDemonstration],
    say: Callable[[str], None],
) -> None:
    """Train a new adapter on the discoveries of these runs, and write it to `target`."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        what = "already holds an adapter" if (target / CONFIG).exists() else "is not an empty folder"
        raise InputError(f"{target} {what}. Choose another --to.")
    found = []
    for folder in runs:
        with reading(folder) as run:
            found.append((_problem_of(run), list(discoveries(run))))
    if not (count := sum(len(pairs) for _, pairs in found)):
        raise InputError("These runs hold no program that improved on its parent, so there is nothing to learn.")

    device = hardware.choose_device(settings.sampling.device)
    plan = plan_model(settings, settings.model, device)
    name, settings = plan.model, plan.settings
    groups = _groups(
        [(demonstrator(problem, settings), pairs) for problem, pairs in found], ChatTemplate(name, settings)
    )
    say(f"Training {name} on {sum(len(group.examples) for group in groups)} of {count} discoveries.")
    network = hub.load_network(name, device, plan.work.dtype, quantized=plan.work.quantized)
    start = find_adapter(settings.adapter) if settings.adapter else None
    trainer = TorchTrainer(
        lora.attach(network, rank=settings.rl.lora_rank, seed=settings.seed, start=start), settings.rl, 1.0
    )
    rng = Random(settings.seed)
    for epoch in range(epochs):
        batches = shuffled_batches(groups, _EXAMPLES_PER_STEP, 1, rng)
        first, total = epoch * len(batches), epochs * len(batches)
        steps = [Step("imitation", batch, cosine(index, total)) for index, batch in enumerate(batches, first)]
        stats = trainer.train(steps)
        say(f"Epoch {epoch + 1} of {epochs}: loss {stats['loss']:.4f}")
        if "skipped" in stats:
            say(describe_skipped(stats["skipped"]))
    trainer.save(target)
    (target / OPTIMISER).unlink()  # it belongs to another objective than a run's


def discoveries(run: Reader) -> Iterator[tuple[Program, Program]]:
    """Parents, with children that differed from them, behaved in a new way, and beat them or joined the leaders."""
    known = SeenBehaviours()
    for child in run.programs():
        parent = next(filter(None, map(run.program, run.parents(child.id))), None)
        leads = known.count_below(child.fitness) >= _LEADING_RANK * len(known)
        is_real = (
            parent and known.is_new(child) and abs(child.fitness - parent.fitness) >= known.scale.negligible(child)
        )
        if parent and is_real and (child.fitness > parent.fitness or leads):
            yield parent, child
        known.add(child)


def _problem_of(run: Reader) -> Problem:
    """Enough of the run's problem to write prompts."""
    record, seed = run.record.problem, run.seed()
    return Problem(
        seed.source if seed else None,
        run.folder,
        description=record.description,
        direction=record.direction,
        filename=record.filename,
    )


def _groups(
    found: Sequence[tuple[ToDemonstration, Sequence[tuple[Program, Program]]]], template: ChatTemplate
) -> list[Group]:
    replies: dict[tuple[int, ...], list[Example]] = {}
    for to_demonstration, pairs in found:
        for prompt, reply in template.encode_pairs(
            demonstration for pair in pairs for demonstration in to_demonstration(*pair)
        ):
            replies.setdefault(tuple(prompt), []).append(Example(reply))
    if not replies:
        raise InputError("No discovery of these runs fits the model's prompts and context window.")
    return [Group(prompt, examples) for prompt, examples in replies.items()]
