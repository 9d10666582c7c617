"""The `Trainer` for weights on this machine."""

import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.learning.batches import Step
from skerry.rl.learning.trainer import Stats


@dataclass(frozen=True)
class LocalTrainer:
    """`call` applies a function to the TorchTrainer where that lives: on the model's thread, or in other processes."""

    call: Callable[[Callable[[TorchTrainer], Any]], Awaitable[Any]]

    async def train(self, steps: Sequence[Step], progress: Callable[[float], None]) -> Stats:
        await self.call(partial(TorchTrainer.begin, steps=steps))
        while not isinstance(result := await self.call(TorchTrainer.advance), dict):
            progress(result)
        return result

    async def save(self, folder: Path) -> None:
        await self.call(partial(TorchTrainer.save, folder=folder))

    async def restore(self, folder: Path | None) -> str:
        return str(await self.call(partial(TorchTrainer.restore, folder=folder)))

    async def discard(self, folder: Path) -> None:
        shutil.rmtree(folder)
