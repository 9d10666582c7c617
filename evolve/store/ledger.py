"""What each process has spent under one cap: a run and its explanations, or all the runs of a comparison."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.store.schema import COMPARISON, LEDGER


class Account(NamedTuple):
    """One spender's dollars. Its reserve counts as spent once its process has gone."""

    spent: float
    reserved: float = 0
    pid: int = 0
    started: float = 0

    @classmethod
    def of_this_process(cls, spent: float, reserved: float) -> "Account":
        return cls(spent, reserved, os.getpid(), _start_of(os.getpid())) if reserved else cls(spent)

    @property
    def is_in_flight(self) -> bool:
        """Whether some of the reserve may yet be given back."""
        return bool(self.reserved) and _start_of(self.pid) == self.started


@dataclass
class Books:
    """The accounts by spender, and for each model the highest ratio of a bill to its listed price."""

    accounts: dict[str, Account] = field(default_factory=dict)
    markups: dict[str, float] = field(default_factory=dict)


class Ledger:
    """The books of a run, which are those of its comparison if it is in one. Without a run they stay in memory."""

    def __init__(self, run: Path | None = None) -> None:
        self._books, self._path, self.run = Books(), None, "."
        if run:
            home = _comparison_of(run := run.resolve()) or run
            self._path, self.run = home / LEDGER, run.relative_to(home).as_posix()

    def read(self) -> Books:
        """The books as they are now. This creates nothing."""
        if self._path and self._path.exists():
            try:
                stored = json.loads(self._path.read_bytes())
                return Books({name: Account(*one) for name, one in stored["accounts"].items()}, stored["markups"])
            except (OSError, ValueError, LookupError, TypeError, AttributeError):
                raise InputError(f"{self._path} is damaged. Delete it, and only what runs spent will count.") from None
        return Books() if self._path else self._books

    @contextmanager
    def editing(self) -> Iterator[Books]:
        """Keep other processes out until the block ends, and then store its changes."""
        if not self._path:
            yield self._books
            return
        from filelock import FileLock  # It is slow to import, and `skerry status` only reads.

        try:
            with FileLock(self._path.with_suffix(".lock")).acquire(poll_interval=0.002):
                yield (books := self.read())
                (draft := self._path.with_suffix(".draft")).write_text(json.dumps(asdict(books)))
                draft.replace(self._path)
        except OSError as error:
            raise SkerryError(f"Cannot write to {self._path}: {error.strerror}.") from None

    def enter_run(self, spent: float) -> None:
        """Give the run an account if it has none, as when it was copied out of its comparison."""
        if spent and self.run not in self.read().accounts:
            with self.editing() as books:
                books.accounts.setdefault(self.run, Account(spent))

    def spent_explaining(self) -> float:
        """What `skerry explain` has spent on this run."""
        accounts = self.read().accounts.items()
        return sum(one.spent + one.reserved for name, one in accounts if name.startswith(f"{self.run}/"))


def _comparison_of(run: Path) -> Path | None:
    """A comparison keeps a run in ARM/seed-N, or in PROBLEM/ARM/seed-N if it is pooled."""
    homes = run.parents[1:3] if run.name.startswith("seed-") else ()
    return next((home for home in reversed(homes) if (home / COMPARISON).is_file()), None)


def _start_of(pid: int) -> float:
    """A process's start tells it from a later one with the same id. It is -1 if there is no such process."""
    import psutil

    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return process.create_time()
    return -1
