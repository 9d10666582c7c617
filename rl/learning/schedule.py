"""How often a run updates its model, and how many updates its budget allows."""

from skerry.evolve.config import defaults
from skerry.evolve.config.settings import Settings

_FEW_UPDATES = 32


def groups_per_update(settings: Settings, *, on_gpu: bool) -> int:
    """On a GPU, batches grow only as far as the run still makes enough updates."""
    if settings.rl.groups_per_update:
        return settings.rl.groups_per_update
    if settings.rl.learner == "dpo":
        return defaults.DPO_GROUPS_PER_UPDATE
    most = defaults.GPU_GROUPS_PER_UPDATE if on_gpu else defaults.CPU_GROUPS_PER_UPDATE
    return max(1, min(most, _groups(settings) // defaults.PLANNED_UPDATES))


def groups_in_flight(settings: Settings, *, on_gpu: bool) -> int:
    """The most groups to ask a server for at once. With more, updates would wait for them, and so be fewer."""
    return groups_per_update(settings, on_gpu=on_gpu) * (settings.rl.max_staleness + 1)


def planned_updates(settings: Settings, *, on_gpu: bool) -> int:
    """The most updates that the run's samples allow."""
    return _groups(settings) // groups_per_update(settings, on_gpu=on_gpu)


def describe_few_updates(settings: Settings, *, on_gpu: bool) -> str:
    """A notice for a run that is too short to learn much. For any other it is empty."""
    updates = planned_updates(settings, on_gpu=on_gpu)
    if updates >= _FEW_UPDATES or settings.rl.learner == "dpo":  # Each of dpo's updates is a whole training run.
        return ""
    remedy = "Raise --samples" + (", or lower rl.groups_per_update." if settings.rl.groups_per_update else ".")
    return (
        f"This budget allows at most {updates} {'update' if updates == 1 else 'updates'} of the model, and learning "
        f"usually takes 50 or more. {remedy}"
    )


def _groups(settings: Settings) -> int:
    """The groups of the main model, if it gets all the samples that the operators without a model leave."""
    edits = settings.edits
    share = 1 if settings.teacher.name == defaults.EDITS_TEACHER else 1 - edits.constants - edits.expression
    return max(0, round(settings.samples * (share - edits.blocks))) // settings.sampling.local_group_size
