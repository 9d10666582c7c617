"""The process in which W&B runs for a WandbCallback, so that no hang, prompt or exit hook of W&B's reaches the search.

It reads JSON lines: first the W&B run and the status at the start, and then each attempt. It reads the rest from the
run's folder. Its answers are `started`, and then `finished` or `failed`.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from skerry.evolve.store.reader import reading
from skerry.evolve.store.summaries import samples_by_version
from skerry.evolve.system.secrets import masked, masked_json
from skerry.evolve.types import Direction
from skerry.results import Run

_TOTALS_SECONDS = 10


class Charts:
    """The curves of one W&B run. Each is drawn against the number of finished samples."""

    def __init__(self, target: Any, folder: Path, status: dict[str, Any]) -> None:
        self._target, self._folder, self.status = target, folder, status
        self._samples, self._best = sum(status["outcomes"].values()), status["best"]["score"]
        self._fitness = Direction(status["direction"]).fitness
        target.define_metric("*", step_metric="samples")
        self._log(self._samples, {"search/best": self._best})

    def add_attempt(self, sampled: bool, score: float | None, metrics: dict[str, float]) -> None:
        """Log one attempt, and the best score so far."""
        self._samples += sampled
        if score is not None and (self._best is None or self._fitness(score) > self._fitness(self._best)):
            self._best = score
        # Each epoch has its own scale, on which an earlier best does not stand, so there the totals give the best.
        best = None if self.status["epoch"] else self._best
        named = {f"metrics/{name}": float(value) for name, value in metrics.items()}
        self._log(self._samples, {"search/score": score, "search/best": best, **named})

    def add_totals(self) -> None:
        """Log the spending, the counts of outcomes and gains, the settings, and any new updates of the model."""
        logged_version, status = self.status["policy_version"], Run(self._folder).status()
        self.status = status
        totals = {f"outcomes/{name}": count for name, count in status["outcomes"].items()}
        totals |= {f"gains/{name}": tally["gains"] for name, tally in status["operators"].items()}
        totals["search/best"] = status["best"]["score"] if status["epoch"] else None
        for name in ("cost", "input_tokens", "output_tokens"):
            totals[f"usage/{name}"] = sum(usage[name] for usage in status["usage"].values())
        self._log(sum(status["outcomes"].values()), totals)
        with reading(self._folder) as run:
            settings = json.loads(masked_json(json.dumps(run.record.settings)))
            self._target.config.update({"problem": status["problem"], **settings}, allow_val_change=True)
            updates = [one for one in run.updates() if logged_version < one.version <= status["policy_version"]]
            samples = samples_by_version(run) if updates else {}
        for update in updates:
            stats = {"version": update.version, **update.stats}
            self._log(samples[update.version], {f"rl/{name}": value for name, value in stats.items()})

    def _log(self, samples: int, values: dict[str, Any]) -> None:
        self._target.log({"samples": samples} | {name: value for name, value in values.items() if value is not None})


def write(folder: Path, messages: Iterator[dict[str, Any]], answer: Callable[[str, str], None]) -> None:
    """Open or resume the W&B run, log until the messages end, and finish it."""
    import wandb

    start = next(messages)
    # The limit on finishing also ends this process when a killed run no longer can.
    limit = {"finish_timeout": start["finish_seconds"], "finish_timeout_raises": True}
    settings = wandb.Settings(console="off", disable_git=True, save_code=False, **limit)
    name = os.environ.get("WANDB_NAME", folder.name)
    target = wandb.init(
        project=start["project"], id=start["id"], name=name, dir=folder, resume="allow", settings=settings
    )
    answer("started", target.url or f"offline, in {folder / 'wandb'}")
    charts, due = Charts(target, folder, start["status"]), 0.0
    for message in messages:
        if time.monotonic() >= due:
            charts.add_totals()
            due = time.monotonic() + _TOTALS_SECONDS
        charts.add_attempt(**message)
    charts.add_totals()
    result = {f"{role}/{key}": value for role in ("seed", "best") for key, value in charts.status[role].items()}
    target.summary.update(result | {"stopped": charts.status["stopped"]})
    target.finish(exit_code=0 if charts.status["stopped"] else 1)
    wandb.teardown()


def main() -> None:
    """Serve one WandbCallback."""
    # W&B starts a process of its own, which must inherit neither pipe.
    source, sink = os.fdopen(os.dup(0)), os.dup(1)
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)

    def answer(kind: str, text: str) -> None:
        with suppress(BrokenPipeError):  # What a killed run had sent is still logged.
            os.write(sink, json.dumps([kind, " ".join(masked(text).split())[:500]]).encode() + b"\n")

    try:
        write(Path(sys.argv[1]), (json.loads(line) for line in source if line.endswith("\n")), answer)
        answer("finished", "")
    except Exception as error:
        answer("failed", str(error) or type(error).__name__)


if __name__ == "__main__":
    main()
