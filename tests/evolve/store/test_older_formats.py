import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import skerry
from skerry.evolve.store.migrations import migrate
from skerry.evolve.store.reader import reading, stored_record

STORED = Path(__file__).parents[2] / "stored"


def contents(folder):
    with reading(folder) as run:
        tables = ("meta", "usage", "attempts")
        rows = {table: sorted(map(repr, map(dict, run.query(f"SELECT * FROM {table}")))) for table in tables}
        return rows, run.query("PRAGMA database_list").fetchone()["file"]


def changed(folder, change):
    with closing(sqlite3.connect(folder / "run.db")) as connection, connection:
        change(connection)


@pytest.mark.parametrize("began_in_format_1", [False, True])
@pytest.mark.parametrize("name", ["format-2", "data-format-2", "long-texts-format-2"])
def test_format_2_reads_as_it_will_once_migrated_and_is_copied_only_if_it_must_be(name, began_in_format_1, out):
    shutil.copytree(STORED / name, out)
    if began_in_format_1:
        changed(out, lambda db: db.execute("UPDATE attempts SET cpu_seconds = NULL WHERE id < 3"))
    before = (out / "run.db").read_bytes()
    (rows, file), status = contents(out), skerry.Run.open(out).status()
    assert file == ("" if began_in_format_1 else str(out.resolve() / "run.db"))
    assert (out / "run.db").read_bytes() == before
    changed(out, lambda db: migrate(db, compress=False))
    assert (contents(out)[0], skerry.Run.open(out).status()) == (rows, status)


def test_each_advisors_state_is_split_into_what_lasts_and_what_an_epoch_drops(out):
    shutil.copytree(STORED / "format-2", out)
    advisors = {"lessons": {"lessons": ["Be bold."], "worked": ["a"], "failed": []}, "tuning": {"tuned": 7}, "epoch": 2}
    changed(out, lambda db: db.execute("INSERT INTO meta VALUES ('advisors', ?)", [json.dumps(advisors)]))
    when = {"epoch": 2, "rejections": 0}
    expected = {
        "lessons": {"state": {"lessons": ["Be bold."]}, "epoch_state": {"worked": ["a"], "failed": []}, **when},
        "tuning": {"state": {"tuned": 7}, "epoch_state": {}, **when},
    }
    for _ in range(2):
        with reading(out) as run:
            assert run.record.method_states == stored_record(out).method_states == expected
        changed(out, migrate)
