"""Long texts are stored once and compressed, and an older file is either migrated whole or not at all."""

import os
import shutil
import sqlite3
from contextlib import closing
from random import Random

import pytest

import skerry
from skerry.evolve.store import migrations
from skerry.evolve.store.texts import Texts
from skerry.evolve.store.writer import writing
from skerry.evolve.types import Direction
from support.tools import ROOT, cli, descendants, query, traces, write_problem


def long_program(rng):
    helpers = "".join(f"def step_{rng.getrandbits(60)}():\n    return 'é{rng.random()}'\n\n" for _ in range(150))
    return f"{helpers}def value():\n    return 0\n"


def test_small_edits_to_a_long_program_take_little_room_and_come_back_whole(tmp_path, out):
    rng, told = Random(0), []
    with skerry.Search(write_problem(tmp_path / "p", seed=long_program(rng)), out) as search:
        for number in range(1, 41):
            request = search.ask()
            source = request.parents[0].source.rpartition("return")[0] + f"return {number}\n"
            reply = f"```python\n{long_program(rng) if number == 20 else source}```"
            told.append((request.messages[-1]["content"], reply, search.tell(request, reply).source))
    assert [(trace["prompt"], trace["reply"], trace["source"]) for trace in traces(out)[1:]] == told
    assert (out / "run.db").stat().st_size < sum(len(text) for texts in told for text in texts) / 6
    assert (
        query(out, "SELECT 1 FROM texts JOIN texts AS below ON below.key = texts.base WHERE below.base NOT NULL") == []
    )


def test_a_killed_parser_is_replaced(tmp_path, out):
    with skerry.Search(write_problem(tmp_path / "p", seed=(seed := long_program(Random(0)))), out) as search:
        search.add(seed.replace("return 0", "return 1"))
        (parser,) = (one for one in descendants() if "skerry.evolve.search.parser" in one.cmdline())
        parser.kill()
        assert [search.add(seed.replace("return 0", f"return {n}")).score for n in (2, 3)] == [2, 3]
        assert [one for one in descendants() if "skerry.evolve.search.parser" in one.cmdline()]


@pytest.fixture
def old_run(out):
    """A run of format 1 whose texts are long."""
    shutil.copytree(ROOT / "tests" / "stored" / "hosted-format-1", out)
    filler = long_program(Random(0))
    with closing(sqlite3.connect(out / "run.db")) as database, database:
        database.execute("UPDATE attempts SET source = ? || source, reply = reply || ?", [filler, filler * 3])
        database.execute("UPDATE proposals SET prompt = ? || prompt", [filler])
    return out


def test_migration_shrinks_the_file_and_changes_no_attempt(old_run):
    before, size = traces(old_run), (old_run / "run.db").stat().st_size
    with writing(old_run, Direction.MAXIMIZE):
        pass
    assert traces(old_run) == before
    assert (old_run / "run.db").stat().st_size < size / 3


def test_a_migration_that_is_killed_leaves_the_old_file_whole(old_run, monkeypatch):
    def dump():
        with closing(sqlite3.connect(old_run / "run.db")) as database:
            return database.execute("PRAGMA user_version").fetchone(), list(database.iterdump())

    before, calls, pack = dump(), iter(range(99)), Texts.pack
    monkeypatch.setattr(migrations.Texts, "pack", lambda *a, **k: os._exit(9) if next(calls) == 20 else pack(*a, **k))
    if (child := os.fork()) == 0:
        try:
            with writing(old_run, Direction.MAXIMIZE):
                pass
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert dump() == before


def test_reading_an_old_run_changes_nothing_in_its_database(old_run):
    before = (old_run / "run.db").read_bytes()
    assert "return" in cli("show", old_run, "--reply").stdout
    assert (old_run / "run.db").read_bytes() == before


def test_a_dataframe_holds_one_copy_of_a_long_prompt(out):
    with skerry.Search(skerry.Problem("x = 1\n", lambda program: 0, description="Go on. " * 1000), out) as search:
        request = search.ask()
        for reply in ("one", "two"):
            search.tell(request, reply)
    _, first, second = skerry.Run.open(out).dataframe()["prompt"]
    assert first == request.messages[-1]["content"] and first is second
