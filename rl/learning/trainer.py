"""What the learner needs of a back end: one part that trains a LoRA, and one that samples from it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from skerry.rl.learning.batches import Step

Stats = dict[str, float]


class Trainer(Protocol):
    """Owns a LoRA and its optimiser. A checkpoint is a folder, which holds their state or says where that is."""

    async def train(self, steps: Sequence[Step], progress: Callable[[float], None]) -> Stats:
        """Take the steps, report the share that is done, and return their mean statistics.

        A step whose loss is not finite ends them, and a checkpoint must then be restored.
        """

    async def save(self, folder: Path) -> None:
        """Write a checkpoint, so that the folder is either whole or absent."""

    async def restore(self, folder: Path | None) -> str:
        """Go back to a checkpoint, or without one to a LoRA that changes nothing. Returns any warning."""

    async def discard(self, folder: Path) -> None:
        """Remove a checkpoint."""


class Trainable(Protocol):
    """A sampler whose adapter can be replaced while the run goes on."""

    def versions_in_use(self) -> Collection[int]:
        """The versions whose checkpoints a request in flight may still need."""

    def updating_to(self, version: int, folder: Path) -> AbstractAsyncContextManager[None]:
        """Make room for training. When the block ends, sample from the checkpoint that it wrote."""
