"""The tables of run.db, as the steps that bring a file of any format up to date."""

import sqlite3
from collections.abc import Callable

from sqlite_utils import Database

_FORMAT_1 = [
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE proposals (
        number INTEGER PRIMARY KEY,
        island INTEGER NOT NULL,
        operator TEXT NOT NULL,
        parents TEXT NOT NULL,
        seed INTEGER NOT NULL,
        model TEXT NOT NULL,
        choices TEXT NOT NULL,
        system TEXT NOT NULL,
        prompt TEXT NOT NULL,
        prefill TEXT NOT NULL,
        prompt_ids BLOB
    )""",
    """CREATE TABLE attempts (
        id INTEGER PRIMARY KEY,
        proposal INTEGER REFERENCES proposals,
        sampled INTEGER NOT NULL DEFAULT 0,
        outcome TEXT,
        score REAL,
        fitness REAL,
        signature TEXT,
        fingerprint TEXT,
        policy_version INTEGER NOT NULL DEFAULT 0,
        input_tokens INTEGER NOT NULL DEFAULT 0,
        output_tokens INTEGER NOT NULL DEFAULT 0,
        seconds REAL,
        elapsed REAL,
        metrics TEXT,
        feedback TEXT,
        source TEXT,
        reply TEXT,
        reply_ids BLOB,
        logprobs BLOB,
        solution TEXT
    )""",
    # These two answer `status` without reading the wide rows.
    "CREATE INDEX by_outcome ON attempts (outcome, sampled)",
    "CREATE INDEX by_fitness ON attempts (fitness DESC, id) WHERE fitness IS NOT NULL",
    """CREATE TABLE moves (
        attempt INTEGER NOT NULL REFERENCES attempts,
        kind TEXT NOT NULL,
        program INTEGER NOT NULL REFERENCES attempts,
        origin INTEGER NOT NULL,
        destination INTEGER NOT NULL
    )""",
    """CREATE TABLE updates (
        version INTEGER PRIMARY KEY,
        samples INTEGER NOT NULL,
        elapsed REAL NOT NULL,
        stats TEXT NOT NULL,
        rolled_back_to INTEGER,
        note TEXT NOT NULL
    )""",
    """CREATE TABLE usage (
        model TEXT PRIMARY KEY,
        calls INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        cost REAL NOT NULL,
        seconds REAL NOT NULL
    )""",
    """CREATE TABLE holdouts (
        attempt INTEGER PRIMARY KEY REFERENCES attempts,
        outcome TEXT NOT NULL,
        score REAL
    )""",
]


def _to_format_1(db: Database) -> None:
    for statement in _FORMAT_1:
        db.execute(statement)


def _to_format_2(db: Database) -> None:
    """Each attempt names its operator and its parent, and holds its cost."""
    attempts = db.table("attempts")
    for name, kind in {"made_by": str, "parent": int, "cost": float, "model_seconds": float}.items():
        attempts.add_column(name, kind)
    db.execute(
        """UPDATE attempts SET (made_by, parent) =
            (SELECT operator, json_extract(parents, '$[0]') FROM proposals WHERE number = proposal)"""
    )
    db.execute("ALTER TABLE usage ADD COLUMN reserved REAL NOT NULL DEFAULT 0")
    attempts.create_index(["parent"], "by_parent")
    tallied = ["fitness", "parent", "input_tokens", "output_tokens", "cost", "seconds", "model_seconds"]
    attempts.create_index(["made_by", *tallied], "by_operator")


# Step n takes a file from format n to n + 1. A released step never changes: add another.
MIGRATIONS: list[Callable[[Database], None]] = [_to_format_1, _to_format_2]


def migrate(connection: sqlite3.Connection) -> None:
    """Take the steps that the file lacks. Each is one transaction."""
    db = Database(connection, execute_plugins=False)
    (current,) = db.execute("PRAGMA user_version").fetchone()
    for version, step in enumerate(MIGRATIONS[current:], current + 1):
        with db.atomic():
            step(db)
            db.execute(f"PRAGMA user_version = {version}")
