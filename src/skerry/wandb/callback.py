"""`skerry.WandbCallback`: logging a run to Weights & Biases."""

import asyncio
import json
import sys
import uuid
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from pathlib import Path
from typing import Any

from skerry.evolve.system import extras
from skerry.evolve.types import Attempt
from skerry.results import Run
from skerry.terminal import warn

RECORD = "wandb.json"
FINISH_SECONDS = 60


class WandbCallback:
    """A callback that logs a run's scores, spending, training curves and settings to Weights & Biases (W&B).

    It needs the `wandb` extra. W&B works in a process of its own, so the search never waits for it. If W&B fails, the
    cause is printed once and the run goes on. A resumed run continues the same W&B run.

    Args:
        project: The W&B project. W&B's own variables, such as `WANDB_ENTITY` and `WANDB_MODE`, choose the rest.

    Example:
        >>> skerry.run("formula", model="none", callbacks=[skerry.WandbCallback("my-project")])  # doctest: +SKIP
    """

    def __init__(self, project: str) -> None:
        self._project = project
        self._writer: Process | None = None
        self._has_failed = False

    async def on_start(self, run: Run) -> None:
        """Start the process that talks to W&B."""
        self._writer, self._has_failed = None, False
        if not extras.is_installed("wandb"):
            return warn(extras.describe_missing("wandb", "Logging to Weights & Biases", "The run goes on without it."))
        record = {"project": self._project, "id": remembered(run.folder).get("id") or uuid.uuid4().hex[:16]}
        command = [sys.executable, "-P", "-m", "skerry.wandb.writer", str(run.folder)]
        try:
            (run.folder / RECORD).write_text(json.dumps(record), encoding="utf-8")
            # In a session of its own it outlives Ctrl-C, and so can still finish the W&B run.
            self._writer = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
            )
        except OSError as error:
            return self._fail(str(error))
        self._listening = asyncio.create_task(self._listen(self._writer))
        return self._send(record | {"status": run.status(), "finish_seconds": FINISH_SECONDS})

    def __call__(self, attempt: Attempt) -> None:
        numbers = {name: value for name, value in attempt.metrics.items() if _is_chartable(value)}
        self._send({"sampled": attempt.proposal.sampled, "score": attempt.score, "metrics": numbers})

    async def on_end(self, run: Run) -> None:
        """Give W&B a minute to take what is left, and end its process."""
        if not (writer := self._writer) or not writer.stdin:
            return
        writer.stdin.close()
        try:
            await asyncio.wait_for(self._listening, FINISH_SECONDS)
        except TimeoutError:
            self._fail(f"it did not finish in {FINISH_SECONDS} seconds. What it had taken is in {run.folder / 'wandb'}")
        finally:
            with suppress(ProcessLookupError):
                writer.kill()
            await writer.wait()

    def _send(self, message: dict[str, Any]) -> None:
        """This never blocks: asyncio keeps what the pipe has no room for."""
        if self._writer and (pipe := self._writer.stdin) and not pipe.is_closing() and not self._has_failed:
            pipe.write(f"{json.dumps(message)}\n".encode())

    async def _listen(self, writer: Process) -> None:
        assert writer.stdout
        async for line in writer.stdout:
            match json.loads(line):
                case ["started", where]:
                    warn(f"Logging to Weights & Biases: {where}")
                case ["failed", cause]:
                    return self._fail(cause)
                case _:
                    return None
        return self._fail("its process ended early")

    def _fail(self, cause: str) -> None:
        if not self._has_failed:
            self._has_failed = True
            warn(f"Logging to Weights & Biases has stopped, which does not affect the run: {cause.rstrip('.')}.")


def remembered(folder: Path) -> dict[str, str]:
    """The `project` and the `id` of the W&B run to which this folder has logged, if it has."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / RECORD).read_bytes()))
    return {}


def _is_chartable(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max
