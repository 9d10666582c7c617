"""Training curves and the best score, as TensorBoard events."""

import re
from collections.abc import Sequence
from pathlib import Path

from skerry.evolve.store import summaries
from skerry.evolve.store.reader import reading
from skerry.report.runs import labelled_runs


def write_events(folders: Sequence[Path], target: Path) -> None:
    """Write each run's curves to a subfolder of `target`. The step of every curve is the number of samples."""
    from tensorboard.summary import Writer

    for _, label, folder in labelled_runs(folders):
        with reading(folder) as run:
            writer = Writer(str(target / re.sub(r"[^\w-]+", "_", label)))
            for id, score in summaries.records(run):
                writer.add_scalar("search/best", score, id)
            at = summaries.samples_by_version(run)
            for update in run.updates():
                for name, value in update.stats.items():
                    writer.add_scalar(f"rl/{name}", value, at[update.version])
            writer.close()
