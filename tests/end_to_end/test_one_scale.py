"""The scores of two problems never mix, and nothing harmless stops a run."""

import itertools
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
import tomli_w

import skerry
from skerry import SkerryError
from skerry.catalog import find_problem
from skerry.engine.data_files import DataFiles
from skerry.evaluators.worker.file_log import Use
from skerry.evolve.config.loading import validate
from skerry.evolve.errors import InputError
from skerry.evolve.store.writer import writing
from skerry.evolve.types import Direction, Evaluation, Outcome
from support.server import chat, rewrite
from support.tools import SEED, cli, query, search, traces, write_files, write_problem

READERS = {
    "open": "int(open('scale.txt').read())",
    "for one child": "(int(open('scale' + '.txt').read()) if program.value() else 1)",
    "subprocess": "int(subprocess.check_output('cat sca*', shell=True))",
    "outside, by a script": "int(subprocess.check_output(['sh', 'read.sh']))",
    "outside, by sqlite": "sqlite3.connect(HERE.parent / 'far' / f'{1}.db').execute('SELECT * FROM t').fetchone()[0]",
    "outside, by C": "(C.fgetc(C.fopen(bytes(HERE.parent / 'far' / 'factor.txt'), b'r')) - ord('0'))",
    "a new case": "sum(int(path.read_text()) for path in HERE.glob('cases/*'))",
}
CHANGES = {"outside, by a script": "factor.txt", "outside, by C": "factor.txt", "outside, by sqlite": "1.db"}


def evaluator_with(line):
    imports = "import ctypes, pathlib, sqlite3, subprocess\nHERE = pathlib.Path(__file__).parent\n"
    imports += "C = ctypes.CDLL(None)\nC.fopen.restype, C.fgetc.argtypes = ctypes.c_void_p, [ctypes.c_void_p]\n"
    return f"{imports}def evaluate(program):\n    {line}\n"


def counting(then=lambda: None, at=0):
    """A model whose nth reply returns n, and which calls `then` before one of them."""
    numbers = itertools.count(1)

    def model(_):
        if (number := next(numbers)) == at:
            then()
        return rewrite(number)

    return model


def run(problem, out, model, samples, **settings):
    return skerry.run(problem, out, model=model, samples=samples, quiet=True, **{"concurrency": 1, **settings})


def scores(out):
    return [trace["score"] for trace in traces(out)]


def set_scale(root, reader, scale):
    name = CHANGES.get(reader, f"{scale}.txt" if reader == "a new case" else "scale.txt")
    if name == "1.db":
        with closing(sqlite3.connect(root / "far" / name, isolation_level=None)) as database:
            database.executescript(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {scale}")
    else:
        folder = "far" if reader in CHANGES else "p/cases" if reader == "a new case" else "p"
        write_files(root / folder, {name: str(scale)})
    return name


@pytest.mark.parametrize("reader", READERS)
def test_a_change_of_data_stops_a_live_run_and_is_refused_until_it_is_rescored(tmp_path, out, reader):
    problem = write_problem(tmp_path / "p", evaluator=evaluator_with(f"return program.value() * {READERS[reader]}"))
    write_files(tmp_path, {"p/read.sh": "cat ../far/factor.txt", "far/other.txt": ""})
    name = set_scale(tmp_path, reader, 1).replace("1.txt", "5.txt")
    model, callbacks = counting(), [lambda attempt: attempt.id == 2 and set_scale(tmp_path, reader, 5)]
    with pytest.raises(SkerryError, match=rf"(?s)changed while the run went on: [^,]*{name}\..*--rescore"):
        run(problem, out, model, 4, callbacks=callbacks)
    assert [score for score in scores(out) if score is not None] in ([0, 1, 2], [0, 1, 2, 3])
    with pytest.raises(InputError, match=rf"(?s){name}.*--rescore"):
        run(problem, out, model, 4)
    run(problem, out, model, 4, rescore=True)
    scale = 6 if reader == "a new case" else 5
    assert scores(out) == [scale * number for number in range(5)]


def test_a_new_case_is_a_change_even_if_the_evaluator_sees_it_first(tmp_path, out):
    problem = write_problem(tmp_path / "p", evaluator=evaluator_with(f"return {READERS['a new case']}"))
    data = DataFiles(find_problem(write_files(problem, {"cases/a.txt": "1"})), validate({}), out)
    data.survey()
    data.note([(Use.READ, write_files(problem, {"cases/b.txt": "1"}) / "cases" / "b.txt")])
    assert data.changes() == ["file cases/b.txt"]


def test_the_data_of_the_holdout_counts(tmp_path, out):
    holdout = "def holdout(program):\n    return int(open(f'../{7}.txt').read())\n"
    problem = write_problem(tmp_path / "p", evaluator=evaluator_with("return program.value()") + holdout)
    write_files(tmp_path, {"7.txt": "1"})
    run(problem, out, counting(), 1)
    write_files(tmp_path, {"7.txt": "2"})
    with pytest.raises(InputError, match=r"7\.txt"):
        run(problem, out, counting(), 2)


def test_the_data_of_another_engines_folder_counts(tmp_path, out):
    evaluator = "import numpy\ndef evaluate(path):\n    return {'combined_score': float(numpy.loadtxt('a' + '.csv'))}"
    files = {"initial_program.py": SEED, "evaluator.py": evaluator, "config.yaml": "max_iterations: 5", "a.csv": "1"}
    run(problem := write_files(tmp_path / "p", files), out, model := counting(), 1)
    run(write_files(problem, {"config.yaml": "max_iterations: 6"}), out, model, 2)
    with pytest.raises(InputError, match=r"began: file a\.csv\."):
        run(write_files(problem, {"a.csv": "2"}), out, model, 3)
    with pytest.raises(SkerryError, match=r"went on: file evaluator\.py\."):
        model = counting(lambda: write_files(problem, {"evaluator.py": evaluator + " # x\nx = 1"}), at=1)
        run(problem, tmp_path / "second", model, 1)


@pytest.mark.parametrize("workers", [1, 2])
def test_nothing_harmless_stops_a_run_or_a_resume(tmp_path, workers):
    evaluator = """
    import json, os, sqlite3, subprocess, time
    def evaluate(program):
        value = program.value()
        subprocess.run(f"echo {value} >> seen.txt; echo {value} > work/{value}.txt", shell=True)
        if value > 1:
            subprocess.run("echo high >> high.log", shell=True)
            with open("high.txt", "a") as file:
                file.write("x")
            with sqlite3.connect("cache.db") as cache:
                cache.execute(f"CREATE TABLE IF NOT EXISTS t{value} (x)")
            time.sleep(0.05 * (value % 2))
        return value * int(open("scale.txt").read())
    """
    problem = write_problem(tmp_path / "p", evaluator=evaluator)
    papers = ["README.md", "notes.txt", "run.log", "best.patch", ".evaluator.py.swp", "scale.txt~", "plot.py"]
    write_files(
        problem, dict.fromkeys([*papers, "high.txt", "high.log", "cache.db", "work/old.txt"], "") | {"scale.txt": "2"}
    )
    edits = itertools.count()

    def meddle():
        number = next(edits)
        write_files(problem, dict.fromkeys([*papers, f"mine-{number}.json", "saved/rank-1.py"], str(number)))
        write_files(problem, {"problem.toml": f"[limits]\nseconds = {20 + number}"})
        write_files(problem, {"evaluator.py": f"{evaluator}# Remark {number}."})
        os.utime(problem / "scale.txt")

    out, model = problem / "tries" / "first", counting(meddle, at=2)
    out.mkdir(parents=True)
    run(problem, out, model, 6, workers=workers, concurrency=workers)
    meddle()
    assert run(problem, out, model, 8).best()[0].score == 16


def test_the_runs_own_model_is_its_judge(tmp_path, out, server):
    problem = write_problem(tmp_path / "p", evaluator="def evaluate(program, llm):\n    return float(llm('Grade'))")
    grades = {"scripted": "9", "stronger": "3"}
    server.respond = lambda asked: chat(grades[asked.body["model"]] if asked.prompt.endswith("Grade") else rewrite(1))
    search(problem, out, server, samples=1, model=None)
    search(problem, out, server, samples=2)
    with pytest.raises(InputError, match=r"began: judge\."):
        search(problem, out, server, samples=3, model="stronger")
    search(problem, out, server, samples=3, model="stronger", judge={"name": "scripted"})
    search(problem, out, server, samples=3, model="stronger", judge={"name": "stronger"}, rescore=True)
    assert scores(out)[:2] == [3, 3]


def test_a_rescoring_leaves_a_rejected_attempt_rejected(problem, out):
    run(problem, out, counting(), 2)
    with writing(out, Direction.MAXIMIZE) as store:
        assert store.begin_rescoring({}, goes_on=False) == [1, 2]
        store.add_rescored(2, Evaluation(Outcome.OK, 2))
        store.query("UPDATE attempts SET outcome = 'rejected', score = NULL, fitness = NULL WHERE id > 0")
        assert store.begin_rescoring({}, goes_on=True) == []
        store.finish_rescoring(store.record.problem, [(SEED, "seed", Evaluation(Outcome.OK, 0))], [])
        assert [outcome for (outcome,) in store.query("SELECT outcome FROM attempts WHERE id > 0")] == ["rejected"] * 2


def test_a_rescoring_gives_every_program_the_new_frozen_text(tmp_path, out):
    evaluator = "def evaluate(program):\n    return min(program.value(), program.limit())"
    seed = "def limit():\n    return 1000\n" + SEED
    problem = write_problem(tmp_path / "p", seed=seed, evaluator=evaluator)
    run(problem, out, counting(), 4)
    with closing(sqlite3.connect(out / "run.db", isolation_level=None)) as database:
        database.execute("UPDATE attempts SET outcome = NULL, score = NULL, fitness = NULL WHERE id = 4")
    write_files(problem, {"seed.py": seed.replace("1000", "2")})
    run(problem, out, lambda _: rewrite(3), 5, rescore=True)
    assert scores(out) == [0, 1, 2, 2, 2, None]
    assert traces(out)[5]["outcome"] == "duplicate"
    assert not any("1000" in trace["source"] for trace in traces(out))
    assert ["1000" in source for (source,) in query(out, "SELECT source FROM superseded")] == [True] * 4


@pytest.fixture
def repository(tmp_path):
    core = "BASE = 10\n\n\ndef value():\n    return 0\n\n\ndef other():\n    return BASE\n"
    bench = "import core\nprint('gain:', core.value() * int(open('data/n.txt').read()) + core.other())\n"
    root = write_files(tmp_path / "repo", {"core.py": core, ".gitignore": "data/\nbuild/\n*.o\n", "README.md": ""})
    subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)
    table = {"path": "../repo", "edit": "core.py:value", "benchmark": "python bench.py", "metric": "gain: (.*)"}
    table["include"] = "data"
    write_files(tmp_path / "p", {"problem.toml": tomli_w.dumps({"direction": "maximize", "repository": table})})
    return write_files(root, {"bench.py": bench, "data/n.txt": "1", "build/x.txt": "", "x.o": "", "run.log": ""})


@pytest.mark.parametrize("name", ["bench.py", "data/n.txt", "data/new.txt"])
def test_a_repositorys_untracked_files_count_and_its_builds_do_not(repository, tmp_path, out, name):
    leftovers = dict.fromkeys(["build/x.txt", "x.o", "y.o", "run.log", "README.md", "best.patch", "mine.json"], "1")
    run(tmp_path / "p", out, model := counting(), 1)
    write_files(repository, leftovers)
    run(tmp_path / "p", out, model, 1)
    write_files(repository, {name: "2"})
    with pytest.raises(InputError, match=rf"repository's files \({name}\)"):
        run(tmp_path / "p", out, model, 2)


@pytest.mark.slow
def test_a_repository_is_shown_and_exported_as_it_was_scored(repository, tmp_path, out):
    problem, core, patch = tmp_path / "p", repository / "core.py", tmp_path / "best.patch"
    model = counting(lambda: core.write_text(core.read_text().replace("10", "20")), at=2)
    run(problem, out, model, 2)
    assert scores(out) == [10, 11, 12]
    assert "changed since the run: repository's files (core.py)" in cli("export", out, "--patch", patch).stderr
    manifest = problem / "problem.toml"
    manifest.write_text(manifest.read_text().replace('"core.py:value"', '["core.py:value", "core.py:other"]'))
    run(problem, out, model, 2, rescore=True)
    assert scores(out) == [20, 21, 22]
    assert "BASE = 20" in (out / "export" / "rank-1.py").read_text()
    assert "changed" not in cli("export", out, "--patch", patch).stderr
    subprocess.run(["git", "apply", patch], cwd=repository, check=True)
    manifest.unlink()
    assert "changed since the run: core.py" in cli("export", out, "--patch", patch).stderr
