"""The tables of run.db, as the steps that bring a file of any format up to date."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from skerry.evolve.store.texts import Texts
from skerry.evolve.store.transactions import atomic

OLD_DIGEST = "format 2"
_EPOCH_KEYS = {
    "lessons": ("worked", "failed"),
    "repair": ("waiting",),
    "selector": ("window", "children", "draws", "is_rated"),
}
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


def _to_format_1(db: sqlite3.Connection) -> None:
    for statement in _FORMAT_1:
        db.execute(statement)


_RESULT = """outcome TEXT, score REAL, fitness REAL, signature TEXT, metrics TEXT, feedback TEXT, solution TEXT,
    seconds REAL, cases TEXT"""


def _to_format_2(db: sqlite3.Connection) -> None:
    """Attempts name their operator, parent, cost, owner and cases. Long texts, rescorings and a journal are new."""
    columns = "made_by TEXT, parent INTEGER, cost REAL, model_seconds REAL, owner TEXT, cases TEXT, cpu_seconds REAL"
    for column in columns.split(", "):
        db.execute(f"ALTER TABLE attempts ADD COLUMN {column}")
    db.execute(
        """UPDATE attempts SET owner = CASE outcome WHEN 'evaluator_error' THEN 'evaluator' END, (made_by, parent) =
            (SELECT operator, json_extract(parents, '$[0]') FROM proposals WHERE number = proposal)"""
    )
    db.execute("CREATE INDEX by_parent ON attempts (parent)")
    tallied = "fitness, parent, input_tokens, output_tokens, cost, seconds, model_seconds"
    db.execute(f"CREATE INDEX by_operator ON attempts (made_by, {tallied})")
    db.execute("ALTER TABLE usage ADD COLUMN reserved REAL NOT NULL DEFAULT 0")
    db.execute("CREATE TABLE texts (key BLOB NOT NULL UNIQUE, base BLOB REFERENCES texts (key), data BLOB NOT NULL)")
    db.execute(
        "CREATE TABLE journal (id INTEGER PRIMARY KEY, topic TEXT NOT NULL, attempt INTEGER, body TEXT NOT NULL)"
    )
    db.execute("CREATE INDEX by_topic ON journal (topic, attempt)")
    db.execute(f"CREATE TABLE rescored (attempt INTEGER PRIMARY KEY REFERENCES attempts, {_RESULT})")
    db.execute(
        f"""CREATE TABLE superseded (attempt INTEGER REFERENCES attempts, rescoring INTEGER, source TEXT, {_RESULT},
            epoch INTEGER, PRIMARY KEY (attempt, rescoring))"""
    )


def _to_format_3(db: sqlite3.Connection) -> None:
    """Usage has cached tokens, the problem's identity is a value of its own, and no hash depends on Python's version.

    Only the problem's files can give the new hashes. So the old ones wait here for `skerry.engine.migrations`.
    """
    db.execute("UPDATE attempts SET cpu_seconds = elapsed WHERE cpu_seconds IS NULL")  # Format 1 had only wall time.
    _small_tables_to_format_3(db)


def _small_tables_to_format_3(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE usage ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0")
    rows = record_in_format_3(dict(db.execute("SELECT * FROM meta").fetchall()))
    db.execute("DELETE FROM meta")
    db.executemany("INSERT INTO meta VALUES (?, ?)", rows.items())


def record_in_format_3(rows: Mapping[str, str]) -> dict[str, str]:
    """The rows of `meta`, from those of format 1 or 2."""
    values = {key: json.loads(text) for key, text in rows.items()}
    if problem := values.get("problem"):
        values["identity"] = {"digest": {}, OLD_DIGEST: problem["digest"]}
    if rescoring := values.get("rescoring"):
        values["rescoring"] = {"digest": {}, OLD_DIGEST: rescoring}
    if advisors := values.pop("advisors", None):
        values["method_states"] = _method_states(advisors)
    if settings := values.get("settings"):
        given = values["given"] = values.get("given") or _given_in_format_1(settings)
        for layer in filter(None, (settings, given["settings"], given["by_problem"])):
            if isinstance(rl := layer.get("rl"), dict) and "rehearsal" in rl:
                rl.setdefault("imitation", rl.pop("rehearsal"))
    return {key: json.dumps(value) for key, value in values.items()}


def _method_states(advisors: dict[str, Any]) -> dict[str, Any]:
    """Each advisor had one state, of which a new epoch dropped some keys."""
    epoch = advisors.pop("epoch", 0)
    if "selector" in advisors:
        advisors["selector"]["is_rated"] = True
    states = {}
    for name, state in advisors.items():
        epoch_state = {key: state.pop(key) for key in _EPOCH_KEYS.get(name, ()) if key in state}
        states[name] = {"state": state, "epoch_state": epoch_state, "epoch": epoch, "rejections": 0}
    return states


def _given_in_format_1(settings: Mapping[str, Any]) -> dict[str, Any]:
    """It did not store what was given, so all that the strategy does not explain counts as given."""
    from skerry.evolve.config.loading import differences  # The settings are slow to import.
    from skerry.evolve.config.strategies import STRATEGIES

    return {"settings": differences(settings, STRATEGIES.get(settings["strategy"], {})), "by_problem": None}


# Step n takes a file from format n to n + 1. A released step never changes: add another.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_to_format_1, _to_format_2, _to_format_3]


def migrate(connection: sqlite3.Connection, *, compress: bool = True) -> None:
    """Take the steps that the file lacks, all in one transaction, so that an interruption leaves it as it was.

    Without `compress`, the slow work that only a writer needs is left out.
    """
    (current,) = connection.execute("PRAGMA user_version").fetchone()
    if current == len(MIGRATIONS):
        return
    renew, compress = compress and current < 3, compress and current == 1
    with atomic(connection):
        for step in MIGRATIONS[current:]:
            step(connection)
        if renew:
            _renew_fingerprints(connection)
        if compress:
            _compress_texts(connection)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    if compress:
        with suppress(sqlite3.OperationalError):  # Without room for a copy, the file keeps its free pages for later.
            connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")


def migrated_view(connection: sqlite3.Connection, version: int) -> sqlite3.Connection:
    """A connection that reads an older file as if it were up to date, and leaves it as it is."""
    # In a run that began in format 1, the first attempts have no CPU time.
    sql = """SELECT 1 FROM (SELECT elapsed, cpu_seconds FROM attempts ORDER BY id LIMIT 1000)
        WHERE elapsed NOT NULL AND cpu_seconds IS NULL"""
    if MIGRATIONS[version:] == [_to_format_3] and not connection.execute(sql).fetchone():
        # A temporary table hides the file's table of the same name, so the attempts need no copy.
        connection.execute("CREATE TEMP TABLE usage AS SELECT * FROM main.usage")
        connection.execute("CREATE TEMP TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
        connection.execute("INSERT INTO temp.meta SELECT * FROM main.meta")
        _small_tables_to_format_3(connection)
        return connection
    copy = sqlite3.connect("")
    connection.backup(copy)
    connection.close()
    migrate(copy, compress=False)
    return copy


def _renew_fingerprints(connection: sqlite3.Connection) -> None:
    """Those of code came from `ast.dump` or from a scanner. Those of a source's exact text still hold."""
    from skerry.evolve.code.syntax import fingerprint  # The parsers are slow to import, and a reader needs none.

    texts, name = Texts(connection), "SELECT json_extract(value, '$.filename') FROM meta WHERE key = 'problem'"
    (filename,) = connection.execute(name).fetchone() or [None]
    sql = "SELECT id, fingerprint FROM attempts WHERE fingerprint NOT NULL"
    if not filename:
        return
    for id, old in connection.execute(sql).fetchall():
        source = texts.unpack(*connection.execute("SELECT source FROM attempts WHERE id = ?", [id]).fetchone()) or ""
        with suppress(SyntaxError):  # A newer Python accepted it.
            if old != hashlib.blake2b(source.encode(errors="replace"), digest_size=12).hexdigest():
                renewed = fingerprint(source, filename)
                connection.execute("UPDATE attempts SET fingerprint = ? WHERE id = ?", [renewed, id])


def _compress_texts(connection: sqlite3.Connection) -> None:
    """Parents come before their children, so that each text can be compressed against its parent's source."""
    texts = Texts(connection)

    def row(sql: str, *values: object) -> Any:
        return connection.execute(sql, values).fetchone()

    for id, parent, proposal in connection.execute("SELECT id, parent, proposal FROM attempts ORDER BY id").fetchall():
        (like,) = row("SELECT source FROM attempts WHERE id = ?", parent) or [None]
        source, reply, solution = row("SELECT source, reply, solution FROM attempts WHERE id = ?", id)
        source = texts.pack(source, like, is_program=True)
        packed = source, texts.pack(reply, source or like), texts.pack(solution)
        row("UPDATE attempts SET source = ?, reply = ?, solution = ? WHERE id = ?", *packed, id)
        if prompt := row("SELECT unpacked(system), unpacked(prompt) FROM proposals WHERE number = ?", proposal):
            packed_prompt = (texts.pack(text, like) for text in prompt)
            row("UPDATE proposals SET system = ?, prompt = ? WHERE number = ?", *packed_prompt, proposal)
