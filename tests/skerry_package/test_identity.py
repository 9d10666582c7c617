import logging
import runpy
import shutil
import sys
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path

import numpy as np
import pytest

import skerry
from skerry import Problem
from skerry.catalog import find_problem
from skerry.engine import identity, migrations
from skerry.evaluators.hashing import object_hash
from skerry.evolve.code.syntax import fingerprint
from skerry.evolve.config.loading import validate
from skerry.evolve.store.reader import reading
from support.server import rewrite
from support.tools import SEED, write_files, write_problem

SETTINGS = validate({})


def scaled(program, k):
    return k * program.value()


@dataclass
class Scaled:
    k: int

    def __call__(self, program):
        return self.k * program.value()


@dataclass(slots=True)
class Slotted:
    k: int

    def score(self, program):
        logging.getLogger().debug("scoring")
        return self.k * program.value()


def with_keyword_default(k):
    return lambda program, *, k=k: scaled(program, k)


def with_inner_partial(k):
    inner = partial(scaled, k=k)
    return wraps(scaled)(lambda program: inner(program))


def start(problem, out, **settings):
    skerry.run(problem, out, model=lambda _: rewrite(1), samples=1, workers=1, quiet=True, **settings)


def changes(problem, out):
    problem = find_problem(problem)
    with reading(out) as run:
        return identity.changes(problem, validate(problem.settings), run)


@pytest.mark.parametrize(
    "make",
    [
        lambda k: partial(scaled, k=k),
        lambda k: partial(scaled, k=Path(f"{k}.csv")),
        lambda k: partial(scaled, k={"inner": Scaled(k)}),
        lambda k: partial(scaled, k=[min, max][k - 1]),
        lambda k: partial(scaled, k=np.array([k, None])),
        Scaled,
        lambda k: Slotted(k).score,
        with_keyword_default,
        with_inner_partial,
    ],
)
def test_what_is_bound_to_an_evaluator_is_part_of_it(make):
    assert object_hash(make(1), {}) == object_hash(make(1), {}) != object_hash(make(2), {})


def test_a_function_is_known_by_its_syntax(tmp_path):
    def hash_of(name, text):
        return object_hash(runpy.run_path(str(write_files(tmp_path, {name: text}) / name))["f"], {})

    first = hash_of("a.py", "f = lambda a, b: a - b")
    assert hash_of("b.py", "# A remark.\nf, samples = (lambda a,b: a-b), 10") == first
    assert hash_of("c.py", "f = lambda a, b: b - a") != first
    assert object_hash(eval("lambda a, b: a - b"), {}) != object_hash(eval("lambda a, b: b - a"), {})


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="Format 2 hashed bytecode, and these are those of 3.11.")
def test_a_released_hash_of_a_function_still_matches():
    stored = {"evaluator": "9834a14ab9bcaa0f6a8da710"}
    assert not migrations.changes(Problem(SEED, partial(scaled, k=1)), SETTINGS, stored)
    assert migrations.changes(Problem(SEED, Scaled(1)), SETTINGS, stored)


@pytest.mark.parametrize("stored", ["ad25e542066fec0f218c8568", "57c6e02a00a10193488d5a83", "4e87820fd0a1f36df8f4c08a"])
def test_a_released_hash_of_a_file_matches_whichever_python_made_it(tmp_path, stored):
    evaluator = 'def evaluate(program):\n    """Score it."""\n    return 1  # always\n'
    for text, changed in ((evaluator, []), (evaluator.replace("1", "2"), ["evaluator"])):
        problem = find_problem(write_problem(tmp_path, evaluator=text))
        assert migrations.changes(problem, SETTINGS, {"evaluator": stored}) == changed


def test_hashes_are_the_same_under_every_python():
    assert object_hash([Scaled(1), Slotted(2).score, with_inner_partial(3)], {}) == "e057c76fb3e5558b3adae8d6"
    text = """
@cached
class A(B, c=1):
    async def f(self, x=None, *, y):
        match x:
            case None | False | {"a": [0, *_]}:
                return f"{x!r:>{y}}é{{" "b" f"{y=:3}{x:}", u"", [z for z in y[1:] if z], {**x, 0: 0.0}
from . import d
"""
    assert fingerprint(text, "program.py") == "68a7d41ad45ec63fb57e781a"


def test_a_problem_made_in_python_notices_its_data(tmp_path, out):
    (data := tmp_path / "data.txt").write_text("1")
    problem = Problem(SEED, lambda program: len(data.read_text() + Path("/proc/stat").read_text()))
    start(problem, out)
    assert not changes(problem, out)
    data.write_text("2")
    assert changes(problem, out) == [f"outside file {data}"]


def test_outside_files_are_followed_when_a_project_moves(tmp_path, out):
    write_files(tmp_path, {"old/near.txt": "1", "far.txt": "2"})
    far = str(tmp_path / "far.txt")
    evaluator = f"def evaluate(program):\n    return int(open('../near.txt').read() + open({far!r}).read())"
    start(write_problem(tmp_path / "old" / "p", evaluator=evaluator), out)
    (tmp_path / "deeper").mkdir()
    moved = shutil.move(tmp_path / "old", tmp_path / "deeper" / "new")
    assert not changes(moved / "p", out)
    write_files(tmp_path, {"deeper/new/near.txt": "3", "far.txt": "4"})
    assert len(changes(moved / "p", out)) == 2


@pytest.mark.parametrize("grant", ["tables", "tables/a.txt", ".", "../shared"])
def test_granted_files_are_part_of_the_problem(tmp_path, out, grant):
    files = {"p/tables/a.txt": "1", "shared/b.txt": "1"}
    start(write_problem(write_files(tmp_path / "old", files) / "p", toml=f'[sandbox]\nread = ["{grant}"]'), out)
    copy = write_files(shutil.copytree(tmp_path / "old", tmp_path / "copy"), {"p/runs/first/run.db": ""})
    assert not changes(copy / "p", out)
    assert len(changes(write_files(copy, dict.fromkeys(files, "2")) / "p", out)) == 1 + (grant == "../shared")


def test_files_of_python_and_packages_are_left_out(out):
    skerry.run("binpack", out, model="none", samples=1, workers=1, quiet=True)
    with reading(out) as run:
        assert not [name for name in run.record.identity["data"] if "outside" in name]


def test_the_checks_matter_only_to_a_timed_problem(out):
    def digest(caching, **fields):
        settings = validate({"checks": {"caching": caching}})
        return identity.Identity(Problem(SEED, Scaled(1), **fields), settings, out).digest

    assert digest(True) == digest(False)
    assert digest(True, benchmark=Scaled(1)) != digest(False, benchmark=Scaled(1))
