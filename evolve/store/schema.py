"""The tables of run.db, and the steps that bring an older file up to date."""

DATABASE = "run.db"
ADAPTERS = "adapters"

# Step n takes a file from version n to n + 1. A released step never changes: add another.
MIGRATIONS: list[list[str]] = [
    [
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
]
VERSION = len(MIGRATIONS)


def adapter_name(version: int) -> str:
    return f"{version:06d}"
