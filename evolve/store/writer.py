"""Writing a run. Each method is one transaction."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.store import rows
from skerry.evolve.store.epochs import ENDED
from skerry.evolve.store.lock import locked
from skerry.evolve.store.migrations import migrate
from skerry.evolve.store.operators import operator_tallies
from skerry.evolve.store.reader import Reader, schema_version, stored_record
from skerry.evolve.store.record import Epoch, ProblemRecord
from skerry.evolve.store.schema import ADAPTERS, DATABASE, EXPORT
from skerry.evolve.store.texts import Packed
from skerry.evolve.store.transactions import atomic
from skerry.evolve.system.secrets import masked, masked_json
from skerry.evolve.types import Attempt, Completion, Direction, Evaluation, Migration, Update
from skerry.evolve.usage import Usage

_RESULT = "outcome, score, fitness, signature, metrics, feedback, solution, seconds, cases"
_AT_THE_START = {"elapsed": 0.0, "cpu_seconds": 0.0}


@contextmanager
def writing(folder: Path, direction: Direction) -> Iterator["Store"]:
    """The run's store, in the current format, with the folder locked against other writers."""
    _refuse_leftovers(folder)
    with locked(folder), ExitStack() as stack:
        with _explaining_errors(folder):
            connection = stack.enter_context(closing(sqlite3.connect(folder / DATABASE, timeout=30)))
            schema_version(connection, folder)
            # A commit survives the process at once, and a power cut after the next checkpoint.
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            migrate(connection)
            store = Store(connection, folder, direction)
        yield store


def _refuse_leftovers(folder: Path) -> None:
    """A new run would overwrite the adapters and the export of the one whose database is gone."""
    leftovers = [name for name in (ADAPTERS, EXPORT) if any((folder / name).glob("*"))]
    if leftovers and not stored_record(folder).has_problem:
        raise InputError(
            f"{folder} holds an earlier run's {' and '.join(leftovers)}, but its {DATABASE} is missing, empty or "
            "damaged. Nothing was changed. Restore that file, or choose another --out."
        )


@contextmanager
def _explaining_errors(folder: Path) -> Iterator[None]:
    """This wraps only the store's own work, since a user's callback may have a database too."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise SkerryError(
            f"Cannot write to {folder / DATABASE}: {error}. Everything stored so far is safe. "
            "Free some disk space, then repeat the command to resume."
        ) from None
    except sqlite3.DatabaseError as error:
        raise SkerryError(f"Cannot use {folder / DATABASE}: {error}.") from None


class Store(Reader):
    """A run that this process is writing."""

    def __init__(self, connection: sqlite3.Connection, folder: Path, direction: Direction) -> None:
        super().__init__(connection, folder)
        self.direction, self.record.write = direction, self._write_field
        self._earlier, self._earlier_cpu = self.seconds(), self.cpu_seconds()
        with self.transaction():  # What was in flight when an earlier process died may have been billed.
            self._connection.execute("UPDATE usage SET cost = cost + reserved, reserved = 0 WHERE reserved")
        self._started, self._started_cpu, self._is_searching = time.monotonic(), time.process_time(), False

    def query(self, sql: str, *values: Any) -> sqlite3.Cursor:
        with _explaining_errors(self.folder):
            return super().query(sql, *values)

    def start_clock(self) -> None:
        """Count search time from now, so that loading a model is not part of it. A later epoch changes nothing."""
        if not self._is_searching:
            self._started, self._started_cpu, self._is_searching = time.monotonic(), time.process_time(), True

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """Leave the block's time out of the search's."""
        began, began_cpu = time.monotonic(), time.process_time()
        try:
            yield
        finally:
            self._started += time.monotonic() - began
            self._started_cpu += time.process_time() - began_cpu

    @property
    def elapsed(self) -> float:
        """Seconds of search, summed over resumes."""
        return time.monotonic() - self._started + self._earlier

    def begin(self, problem: ProblemRecord, seeds: Sequence[tuple[str, str, Evaluation]]) -> None:
        """Record the problem and its seeds, as (source, fingerprint, result), in place of any earlier ones."""
        with self.transaction():
            self._connection.execute("DELETE FROM holdouts")
            self._connection.execute("DELETE FROM moves")
            # Seeds count down from 0, which leaves the ids from 1 to the samples.
            for index, (source, fingerprint, result) in enumerate(seeds):
                row = {"id": -index, "source": self._texts.pack(source), "fingerprint": fingerprint}
                self._insert("attempts", row | self._result_row(result) | _AT_THE_START, "OR REPLACE")
            self._connection.execute(
                "UPDATE attempts SET outcome = 'duplicate', score = NULL, fitness = NULL WHERE id <= ?", [-len(seeds)]
            )
            self.record.problem = problem
            if (epoch := self.record.epoch).number:  # These scores are the evaluator's own, against the seeds.
                fixed = epoch._replace(number=epoch.number + 1, objective=Epoch().objective, state={}, final=False)
                self.record.epoch = fixed

    def add_attempts(self, attempts: Sequence[Attempt]) -> None:
        """Store attempts of one proposal, with the results of those that need no evaluation."""
        proposal, tokens, pack = attempts[0].proposal, attempts[0].completion.tokens, self._texts.pack
        like = self.value("SELECT source FROM attempts WHERE id = ?", proposal.parents[0].id if proposal.parents else 0)
        with self.transaction():
            row = rows.proposal_row(proposal, tokens.prompt if tokens else None)
            self._insert("proposals", row | {name: pack(row[name], like) for name in ("system", "prompt")}, "OR IGNORE")
            for attempt in attempts:
                source = pack(attempt.source, like, is_program=True)
                row = rows.reply_row(attempt) | {"source": source, "reply": pack(attempt.reply, source or like)}
                self._insert("attempts", row | (self._result_row(attempt.evaluation) if attempt.evaluation else {}))

    def add_result(self, id: int, result: Evaluation) -> None:
        """Store the evaluation of an attempt that was waiting for one."""
        with self.transaction():
            row = self._result_row(result)
            assignments = ", ".join(f"{column} = ?" for column in row)
            self._connection.execute(f"UPDATE attempts SET {assignments} WHERE id = ?", [*row.values(), id])

    def set_reply(self, id: int, reply: Completion) -> None:
        """Store the reply of an attempt that was handed in before the reply had ended."""
        with self.transaction():
            sql = "UPDATE attempts SET reply = ?, cost = ?, model_seconds = ? WHERE id = ?"
            self._connection.execute(sql, [self._texts.pack(masked(reply.text)), reply.cost, reply.seconds, id])

    def begin_rescoring(self, identity: Mapping[str, Any], *, goes_on: bool) -> list[int]:
        """The ids that still need a new result. If an unfinished rescoring `goes_on`, its results are kept."""
        with self.transaction():
            if not goes_on:
                self._connection.execute("DELETE FROM rescored")
            self.record.rescoring = identity
        sql = """SELECT id FROM attempts
            WHERE id > 0 AND fingerprint NOT NULL AND outcome NOT IN ('duplicate', 'rejected')
            AND (id > ? OR fitness NOT NULL) AND id NOT IN (SELECT attempt FROM rescored) ORDER BY id"""
        return [id for (id,) in self.query(sql, self.record.epoch.after)]

    def fingerprinted(self) -> list[int]:
        """The ids of the attempts that have a program, apart from the seeds."""
        return [id for (id,) in self.query("SELECT id FROM attempts WHERE id > 0 AND fingerprint NOT NULL")]

    def add_rescored(self, id: int, result: Evaluation) -> None:
        """Store a new result beside the old one, which still stands."""
        with self.transaction():
            row = self._result_row(result)
            self._insert("rescored", {"attempt": id} | {name: row[name] for name in _RESULT.split(", ")})

    def finish_rescoring(
        self,
        problem: ProblemRecord,
        seeds: Sequence[tuple[str, str, Evaluation]],
        sources: Iterable[tuple[int, str, str]],
    ) -> None:
        """Let all the new results stand at once, and keep the old ones in `superseded`.

        `sources` has the id, source and fingerprint of each program whose frozen text has changed.
        """
        number = self._next_rescoring()
        with self.transaction():
            self._connection.execute(
                "DELETE FROM rescored WHERE attempt IN (SELECT id FROM attempts WHERE outcome = 'rejected')"
            )
            self._connection.execute(
                f"""INSERT INTO superseded (attempt, rescoring, source, {_RESULT})
                    SELECT id, ?, CASE WHEN id <= 0 THEN source END, {_RESULT} FROM attempts
                    WHERE id <= 0 OR id IN (SELECT attempt FROM rescored)""",
                [number],
            )
            like = self._texts.pack(seeds[0][0]) if seeds else None
            for id, source, fingerprint in sources:
                self._replace_source(id, number, self._texts.pack(source, like, is_program=True), fingerprint)
            self._connection.execute(
                f"""UPDATE attempts SET owner = NULL, ({_RESULT}) = (SELECT {_RESULT} FROM rescored WHERE attempt = id)
                    WHERE id IN (SELECT attempt FROM rescored)"""
            )
            self._connection.execute("DELETE FROM rescored")
            self.record.rescoring = None
            self.record.drawing = None
            self.begin(problem, seeds)

    def begin_epoch(self, epoch: Epoch, results: Mapping[int, Evaluation]) -> None:
        """Move every standing score to `superseded`, and let only these results stand."""
        ended, best, last = self.record.epoch, self.best(1), self.value("SELECT max(id) FROM attempts") or 0
        epoch = epoch._replace(after=last, samples=self.samples(), tallies=operator_tallies(self))
        with self.transaction():
            if best and last > ended.after:
                summary = {"first": ended.after + 1, "last": last, "best": best[0].id, "score": best[0].score}
                self.add_entry(ENDED, {"number": ended.number, **summary})
            self._connection.execute(
                f"""INSERT INTO superseded (attempt, rescoring, epoch, {_RESULT})
                    SELECT id, ?, ?, {_RESULT} FROM attempts WHERE fitness NOT NULL""",
                [self._next_rescoring(), ended.number],
            )
            self._connection.execute(
                "UPDATE attempts SET score = NULL, fitness = NULL, metrics = '{}', cases = NULL WHERE fitness NOT NULL"
            )
            for id, result in results.items():
                row = self._result_row(result)
                values = [row[name] for name in _RESULT.split(", ")]
                self._connection.execute(
                    f"UPDATE attempts SET ({_RESULT}) = ({', '.join('?' * len(values))}) WHERE id = ?", [*values, id]
                )
            self.record.epoch = epoch
            self.record.drawing = None

    def add_entry(self, topic: str, body: Any, attempt: int | None = None) -> None:
        """Append JSON data to the journal, in which a search method keeps what it needs to resume."""
        text = masked_json(json.dumps(body))
        with self.transaction():
            self._insert("journal", {"topic": topic, "attempt": attempt, "body": self._texts.pack(text)})

    def add_moves(self, attempt: int, moves: Sequence[Migration]) -> None:
        """Store the migrations that an attempt's admission set off."""
        with self.transaction():
            for move in moves:
                self._insert("moves", {"attempt": attempt, **asdict(move)})

    def add_update(self, update: Update, samples: int) -> None:
        """Store a policy version, with the number of samples drawn before it."""
        row = asdict(update) | {"samples": samples, "elapsed": self.elapsed, "stats": json.dumps(update.stats)}
        with self.transaction():
            self._insert("updates", row)

    def set_usage(self, model: str, usage: Usage, reserved: float = 0) -> None:
        """Store a model's totals, and the most that its requests in flight can cost."""
        with self.transaction():
            self._insert("usage", {"model": model, **usage._asdict(), "reserved": reserved}, "OR REPLACE")

    def add_holdout(self, id: int, result: Evaluation) -> None:
        """Store a program's holdout score."""
        with self.transaction():
            self._insert("holdouts", {"attempt": id, "outcome": result.outcome, "score": result.score}, "OR REPLACE")

    def _write_field(self, key: str, text: str) -> None:
        with self.transaction():
            self._insert("meta", {"key": key, "value": text}, "OR REPLACE")

    def _replace_source(self, id: int, rescoring: int, source: Packed, fingerprint: str) -> None:
        """An attempt that still waits has no result to supersede, and its reply tells what it was."""
        self._connection.execute(
            f"""INSERT OR REPLACE INTO superseded (attempt, rescoring, source, {_RESULT})
                SELECT id, ?, source, {_RESULT} FROM attempts WHERE id = ? AND outcome NOT NULL""",
            [rescoring, id],
        )
        sql = "UPDATE attempts SET source = ?, fingerprint = ? WHERE id = ?"
        self._connection.execute(sql, [source, fingerprint, id])

    def _next_rescoring(self) -> int:
        return 1 + int(self.value("SELECT max(rescoring) FROM superseded") or 0)

    def _result_row(self, result: Evaluation) -> dict[str, Any]:
        # The sandbox works in other processes, so an evaluation counts for the time that it took.
        self._earlier_cpu += result.seconds * self._is_searching
        row = rows.result_row(result, self.direction, self.elapsed)
        row["cpu_seconds"] = self._earlier_cpu + time.process_time() - self._started_cpu
        return row | {name: self._texts.pack(row[name]) for name in ("solution", "cases")}

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Store all that the block writes, or none of it."""
        with _explaining_errors(self.folder), atomic(self._connection):
            yield

    def _insert(self, table: str, row: Mapping[str, Any], conflict: str = "") -> None:
        columns, marks = ", ".join(row), ", ".join("?" * len(row))
        self._connection.execute(f"INSERT {conflict} INTO {table} ({columns}) VALUES ({marks})", [*row.values()])
