"""Writing a run. Each method is one transaction."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from skerry.evolve.errors import SkerryError
from skerry.evolve.store import rows
from skerry.evolve.store.lock import locked
from skerry.evolve.store.reader import Reader, schema_version
from skerry.evolve.store.schema import DATABASE, MIGRATIONS
from skerry.evolve.types import Attempt, Direction, Evaluation, Move, Update, Usage


@contextmanager
def writing(folder: Path, direction: Direction) -> Iterator["Store"]:
    with locked(folder):
        connection = sqlite3.connect(folder / DATABASE, timeout=30)
        try:
            schema_version(connection, folder)
            # A commit survives the process at once, and a power cut after the next checkpoint.
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            migrate(connection)
            yield Store(connection, folder, direction)
        except sqlite3.OperationalError as error:
            raise SkerryError(
                f"Cannot write to {folder / DATABASE}: {error}. Everything stored so far is safe. "
                "Free some disk space, then repeat the command to resume."
            ) from None
        except sqlite3.DatabaseError as error:
            raise SkerryError(f"Cannot use {folder / DATABASE}: {error}.") from None
        finally:
            connection.close()


def migrate(connection: sqlite3.Connection) -> None:
    db = Database(connection, execute_plugins=False)
    (current,) = db.execute("PRAGMA user_version").fetchone()
    for version, statements in enumerate(MIGRATIONS[current:], current + 1):
        with db.atomic():
            for statement in (*statements, f"PRAGMA user_version = {version}"):
                db.execute(statement)


class Store(Reader):
    def __init__(self, connection: sqlite3.Connection, folder: Path, direction: Direction) -> None:
        super().__init__(connection, folder)
        self.direction = direction
        self._db = Database(connection, execute_plugins=False)
        self._earlier = self.seconds()
        self.start_clock()

    def start_clock(self) -> None:
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        """Seconds of search, summed over resumes."""
        return time.monotonic() - self._started + self._earlier

    def set_meta(self, **values: Any) -> None:
        with self._db.atomic():
            for key, value in values.items():
                self._insert("meta", {"key": key, "value": json.dumps(value, default=str)}, "OR REPLACE")

    def begin(self, problem: Mapping[str, Any], seeds: Sequence[tuple[str, str, Evaluation]]) -> None:
        """Record the problem and its seeds, as (source, fingerprint, result).

        Whatever was scored before waits to be scored again.
        """
        with self._db.atomic():
            self._db.execute("DELETE FROM holdouts")
            self._db.execute("DELETE FROM moves")
            self._db.execute(
                "UPDATE attempts SET outcome = NULL, score = NULL, fitness = NULL WHERE fingerprint IS NOT NULL"
            )
            # Seeds count down from 0, which leaves the ids from 1 to the samples.
            for index, (source, fingerprint, result) in enumerate(seeds):
                row = {"id": -index, "source": source, "fingerprint": fingerprint}
                self._insert("attempts", row | rows.result_row(result, self.direction, 0.0), "OR REPLACE")
            self._db.execute("UPDATE attempts SET outcome = 'duplicate' WHERE id <= ?", [-len(seeds)])
            self.set_meta(problem=problem)

    def add_replies(self, attempts: Sequence[Attempt]) -> None:
        """Store replies to one proposal, with the results of those that need no evaluation."""
        tokens = attempts[0].completion.tokens
        with self._db.atomic():
            self._insert(
                "proposals", rows.proposal_row(attempts[0].proposal, tokens.prompt if tokens else None), "OR IGNORE"
            )
            for attempt in attempts:
                row = rows.reply_row(attempt)
                if attempt.evaluation:
                    row |= rows.result_row(attempt.evaluation, self.direction, self.elapsed)
                self._insert("attempts", row)

    def add_result(self, id: int, result: Evaluation) -> None:
        row = rows.result_row(result, self.direction, self.elapsed)
        assignments = ", ".join(f"{column} = ?" for column in row)
        with self._db.atomic():
            self._connection.execute(f"UPDATE attempts SET {assignments} WHERE id = ?", [*row.values(), id])

    def add_moves(self, attempt: int, moves: Sequence[Move]) -> None:
        with self._db.atomic():
            for move in moves:
                self._insert("moves", {"attempt": attempt, **asdict(move)})

    def add_update(self, update: Update, samples: int) -> None:
        row = asdict(update) | {"samples": samples, "elapsed": self.elapsed, "stats": json.dumps(update.stats)}
        with self._db.atomic():
            self._insert("updates", row)

    def set_usage(self, model: str, usage: Usage) -> None:
        with self._db.atomic():
            self._insert("usage", {"model": model, **usage._asdict()}, "OR REPLACE")

    def add_holdout(self, id: int, result: Evaluation) -> None:
        with self._db.atomic():
            self._insert("holdouts", {"attempt": id, "outcome": result.outcome, "score": result.score}, "OR REPLACE")

    def _insert(self, table: str, row: Mapping[str, Any], conflict: str = "") -> None:
        # Table.insert inspects the schema on every call, which costs more than the insert.
        columns, marks = ", ".join(row), ", ".join("?" * len(row))
        self._connection.execute(f"INSERT {conflict} INTO {table} ({columns}) VALUES ({marks})", [*row.values()])
