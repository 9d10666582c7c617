"""Reading a run, live or finished."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from skerry.evolve.errors import InputError
from skerry.evolve.store import rows
from skerry.evolve.store.migrations import migrated_view, record_in_format_3
from skerry.evolve.store.record import RunRecord
from skerry.evolve.store.schema import ADAPTERS, DATABASE, VERSION, adapter_name
from skerry.evolve.store.texts import Texts
from skerry.evolve.types import Attempt, Outcome, Program, Update
from skerry.evolve.usage import Usage

_PROMPTS_SHARED = 256  # The attempts of a group lie close together, and their traces hold one copy of its prompt.
_JOINED = "attempts LEFT JOIN proposals ON number = proposal"
_PARENT = "json_extract(parents, '$[0]')"
_PROGRAMS = f"""SELECT id, unpacked(source), score, fitness, signature, island, metrics, feedback, {_PARENT} AS parent,
    unpacked(cases) FROM {_JOINED}"""


def schema_version(connection: sqlite3.Connection, folder: Path) -> int:
    """The file's format. A newer one than this release knows is refused."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise InputError(f"{folder} was written by a newer Skerry (format {version}). Upgrade Skerry to open it.")
    return version


@contextmanager
def reading(folder: Path) -> Iterator["Reader"]:
    """A view of the run as it is at this moment."""
    path = folder.resolve() / DATABASE
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {DATABASE}.")
    try:
        connection = _connect(path)
        try:
            connection.execute("BEGIN")
            version = schema_version(connection, folder)
            if 0 < version < VERSION:
                connection = migrated_view(connection, version)
            if version == 0 or not Reader(connection, folder).record.has_problem:
                raise InputError(f"The run in {folder} has stored nothing yet.")
            yield Reader(connection, folder)
        finally:
            connection.close()
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def stored_record(folder: Path) -> RunRecord:
    """A run's record as it is at this moment, with nothing else migrated. It is empty if the folder holds no run."""
    try:
        with closing(_connect(folder.resolve() / DATABASE)) as connection:
            version, values = schema_version(connection, folder), dict(connection.execute("SELECT * FROM meta"))
    except sqlite3.DatabaseError:
        return RunRecord(lambda key: None)
    if version < VERSION:
        values = record_in_format_3(values)
    return RunRecord(values.get)


def stored_version(folder: Path) -> int:
    """The format of a run's file as it lies on disk."""
    with closing(_connect(folder.resolve() / DATABASE)) as connection:
        return schema_version(connection, folder)


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)
    try:
        connection.execute("PRAGMA user_version")
    except sqlite3.OperationalError:
        connection.close()
        if path.with_name(f"{DATABASE}-wal").exists():
            raise
        # In a read-only folder SQLite cannot make its WAL index, and a closed run needs none.
        return sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)
    return connection


class Reader:
    """The queries that both a live run and its readers use."""

    def __init__(self, connection: sqlite3.Connection, folder: Path) -> None:
        self.folder = folder
        self._connection, self._texts = connection, Texts(connection)
        self.record = RunRecord(partial(self.value, "SELECT value FROM meta WHERE key = ?"))

    def query(self, sql: str, *values: Any) -> sqlite3.Cursor:
        """Rows whose columns can be read by name."""
        cursor = self._connection.cursor()
        cursor.row_factory = sqlite3.Row
        return cursor.execute(sql, values)

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.query(sql, *values).fetchone()
        return row[0] if row else None

    def unpack(self, key: bytes) -> str:
        """The long text for which a column holds this key."""
        return self._texts.unpack(key) or ""

    def entries(self, topic: str, attempt: int | None = None) -> list[Any]:
        """The journal's entries on a topic, or those of them that are about one attempt, the oldest first."""
        about, values = ("", [topic]) if attempt is None else ("AND attempt = ?", [topic, attempt])
        sql = f"SELECT unpacked(body) FROM journal WHERE topic = ? {about} ORDER BY id"
        return [json.loads(body) for (body,) in self.query(sql, *values)]

    def outcomes(self) -> dict[str, int]:
        """How many samples ended in each way."""
        counts = dict(self.query("SELECT outcome, sum(sampled) FROM attempts GROUP BY outcome"))
        return {outcome.value: counts[outcome] for outcome in Outcome if counts.get(outcome)}

    def samples(self) -> int:
        """How many attempts count toward the budget, evaluated or not."""
        return int(self.value("SELECT total(sampled) FROM attempts INDEXED BY by_outcome"))

    def policy_version(self) -> int:
        """The newest adapter version, which is 0 before any update."""
        return int(self.value("SELECT max(version) FROM updates") or 0)

    def updates(self) -> list[Update]:
        """Every adapter version, the oldest first."""
        found = self.query("SELECT version, stats, rolled_back_to, note FROM updates ORDER BY version")
        return [Update(version, json.loads(stats), *rest) for version, stats, *rest in found]

    def usage(self, *, reserved: bool = False) -> dict[str, Usage]:
        """The totals of each model. With `reserved`, requests in flight count as the most that they can cost."""
        sql = """SELECT model, calls, input_tokens, output_tokens, cost + ? * reserved, seconds, cached_tokens
            FROM usage ORDER BY model"""
        return {model: Usage(*totals) for model, *totals in self.query(sql, reserved)}

    def holdout(self, id: int) -> float | None:
        """A program's holdout score, if it has one."""
        score: float | None = self.value("SELECT score FROM holdouts WHERE attempt = ?", id)
        return score

    def holdouts(self) -> dict[int, float | None]:
        """The holdout score of each program that was given the holdout, or None where it failed."""
        return dict(self.query("SELECT attempt, score FROM holdouts"))

    def pending(self) -> list[int]:
        """The ids of the attempts that wait for an evaluation."""
        return [id for (id,) in self.query("SELECT id FROM attempts WHERE outcome IS NULL ORDER BY id")]

    def seed(self) -> Program | None:
        """The first seed, unless the problem has none."""
        return self.program(0)

    def adapter(self) -> Path | None:
        """The newest adapter. Version 0 has a folder only if the run began from an adapter."""
        path = self.folder / ADAPTERS / adapter_name(self.policy_version())
        return path if path.is_dir() else None

    def best(self, count: int) -> list[Program]:
        """The fittest programs. Of equals, the earlier comes first."""
        sql = f"{_PROGRAMS} WHERE fitness IS NOT NULL ORDER BY fitness DESC, id LIMIT ?"
        return [rows.program_of(row) for row in self.query(sql, count)]

    def program(self, id: int) -> Program | None:
        """The program of an attempt, if it scored."""
        row = self.query(f"{_PROGRAMS} WHERE id = ? AND fitness IS NOT NULL", id).fetchone()
        return rows.program_of(row) if row else None

    def programs(self, *, by_id: bool = True) -> Iterator[Program]:
        """Every program, in the order of its id or of the end of its evaluation."""
        in_id_order = map(rows.program_of, self.query(f"{_PROGRAMS} WHERE +fitness IS NOT NULL ORDER BY id"))
        if by_id:
            yield from in_id_order
            return
        # The two orders nearly agree, so few programs wait here, and no source goes through SQLite's sorter.
        early: dict[int, Program] = {}
        for (id,) in self._connection.execute(
            "SELECT id FROM attempts WHERE +fitness IS NOT NULL ORDER BY elapsed, id"
        ):
            while id not in early:
                program = next(in_id_order)
                early[program.id] = program
            yield early.pop(id)

    def solution(self, id: int) -> str | None:
        """A program's construction, as JSON."""
        solution: str | None = self.value("SELECT unpacked(solution) FROM attempts WHERE id = ?", id)
        return solution

    def start(self, id: int) -> str | None:
        """The construction that an attempt started from: its parent's, as it was before any later rescoring."""
        parent = self.value("SELECT parent FROM attempts WHERE id = ?", id)
        if (rescoring := self.value("SELECT min(rescoring) FROM superseded WHERE attempt = ?", id)) is None:
            return self.solution(parent)
        sql = "SELECT unpacked(solution) FROM superseded WHERE attempt = ? AND rescoring = ?"
        start: str | None = self.value(sql, parent, rescoring)
        return start

    def earlier_scores(self, id: int) -> dict[str, float]:
        """The scores that a program had in earlier epochs, by the epoch's number. They cannot be compared."""
        sql = "SELECT epoch, score FROM superseded WHERE attempt = ? AND epoch > 0 ORDER BY epoch"
        return {str(epoch): score for epoch, score in self.query(sql, id)}

    def has_attempts(self) -> bool:
        """Whether the run holds anything but its seeds."""
        return bool(self.value("SELECT max(id) > 0 FROM attempts"))

    def parents(self, id: int) -> list[int]:
        """The ids of an attempt's parents."""
        return list(json.loads(self.value(f"SELECT parents FROM {_JOINED} WHERE id = ?", id) or "[]"))

    def lineage(self, id: int) -> list[dict[str, Any]]:
        """The line of first parents, from a seed or a first program to this attempt."""
        sql = f"SELECT id, parents, operator, island, score, policy_version FROM {_JOINED} WHERE id = ?"
        line: list[dict[str, Any]] = []
        ids = [id]
        while ids:
            row = self.query(sql, ids[0]).fetchone()
            ids = json.loads(row["parents"] or "[]")
            line.append(dict(row) | {"parents": ids, "operator": row["operator"] or "seed"})
        return line[::-1]

    def seconds(self) -> float:
        """Time spent searching."""
        return self._latest("elapsed")

    def cpu_seconds(self) -> float:
        """The search's CPU time in this process, which holds any local model, and the time of its evaluations."""
        return self._latest("cpu_seconds")

    def _latest(self, clock: str) -> float:
        """Only the newest rows are read: one of them finished last, or nearly so."""
        return float(
            self.value(f"SELECT max({clock}) FROM (SELECT {clock} FROM attempts ORDER BY id DESC LIMIT 500)") or 0
        )

    def attempt(self, id: int) -> Attempt:
        """A stored attempt that is not a seed."""
        row = self.query(f"SELECT * FROM {_JOINED} WHERE id = ?", id).fetchone()
        row = dict(row) | {name: self._texts.unpack(row[name]) for name in rows.TEXT_COLUMNS}
        return rows.attempt_of(row, list(filter(None, map(self.program, json.loads(row["parents"])))))

    def traces(self) -> Iterator[dict[str, Any]]:
        """Every attempt as plain data, the seeds first."""
        sql = f"""SELECT id, island, parents, operator, system, prompt,
            unpacked(reply) AS reply, unpacked(source) AS source, outcome, score, metrics, unpacked(cases) AS cases,
            feedback, policy_version, model, proposal, signature, input_tokens, output_tokens, seconds, elapsed
            FROM {_JOINED} ORDER BY id"""
        has_epochs = self.record.epoch.number > 0
        shared = lru_cache(_PROMPTS_SHARED)(self._texts.unpack)
        for row in self.query(sql):
            yield dict(row) | {
                "system": shared(row["system"]),
                "prompt": shared(row["prompt"]),
                **({"earlier_scores": self.earlier_scores(row["id"])} if has_epochs else {}),
                "parents": json.loads(row["parents"] or "[]"),
                "operator": row["operator"] or "seed",
                "metrics": json.loads(row["metrics"] or "{}"),
                "cases": json.loads(row["cases"] or "{}"),
            }
