"""Programs, hints and rejections from other processes. They wait as files, since a run has only one writer."""

import os
import time
from pathlib import Path
from typing import Literal, NamedTuple

from skerry.evolve.errors import SkerryError
from skerry.evolve.store.schema import INBOX
from skerry.evolve.system.secrets import masked

Kind = Literal["program", "hint", "rejection"]


class Message(NamedTuple):
    """A program, a hint or a rejection. Its file is to be removed once the store has taken it."""

    kind: str
    text: str
    path: Path


def post(folder: Path, kind: Kind, text: str) -> Path:
    """Leave a message for the run in this folder, and give its file. An empty hint withdraws the earlier ones."""
    path = folder / INBOX / f"{time.time_ns()}-{os.getpid()}.{kind}"
    try:
        path.parent.mkdir(exist_ok=True)
        path.with_suffix(".draft").write_bytes(masked(text).encode())
        path.with_suffix(".draft").replace(path)
    except OSError as error:
        raise SkerryError(f"Cannot write to {path.parent}: {error.strerror}.") from None
    return path


def messages(folder: Path, *kinds: Kind) -> list[Message]:
    """The messages of these kinds that wait, the oldest first."""
    paths = sorted(path for path in (folder / INBOX).glob("*") if path.suffix[1:] in kinds)
    return [Message(path.suffix[1:], path.read_bytes().decode(errors="replace"), path) for path in paths]
