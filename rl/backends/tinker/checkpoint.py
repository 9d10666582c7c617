"""A checkpoint on a Tinker server, and the file in a run's folder that names it."""

import json
from pathlib import Path
from typing import NamedTuple, Self

from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.store.adapters import REMOTE
from skerry.evolve.system.files import publish_folder, read_text
from skerry.rl.models.checkpoints import draft_of


class Checkpoint(NamedTuple):
    """`state` is the server's path of the weights with their optimiser, and `sampler` that of a copy to sample from."""

    url: str
    model: str
    state: str
    sampler: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls(**json.loads(read_text(folder / REMOTE)))
        except (ValueError, TypeError):
            raise InputError(f"{folder / REMOTE} does not name a checkpoint on a Tinker server.") from None

    @property
    def run_and_name(self) -> tuple[str, str]:
        """What both copies are known by. The SDK cannot parse the path that SkyRL gives the sampler's."""
        run, *_, name = self.state.removeprefix("tinker://").split("/")
        return run, name

    def write(self, folder: Path) -> None:
        try:
            draft = draft_of(folder)
            (draft / REMOTE).write_text(json.dumps(self._asdict(), indent=2), encoding="utf-8")
            publish_folder(draft, folder)
        except OSError as error:
            raise SkerryError(f"Cannot write {folder}: {error}. Free some disk space, then resume.") from None
