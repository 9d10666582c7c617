import logging
import shutil
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path

import numpy as np
import pytest

from skerry import Problem
from skerry.catalog import built_in, find_problem
from skerry.engine import identity
from skerry.evolve.config.loading import validate
from support.tools import SEED, Scorer, write_files, write_problem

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


def digest_after_scoring(problem, **settings):
    with Scorer(problem, **settings) as score:
        assert score(problem.seeds[0]).outcome == "ok"
        return identity.digest(problem, validate(settings), score.runner.run(score.pool.files_read()))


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
    stored = identity.digest(Problem(SEED, make(1)), SETTINGS, [])
    assert not identity.changes(Problem(SEED, make(1)), SETTINGS, stored)
    assert identity.changes(Problem(SEED, make(2)), SETTINGS, stored)


def test_released_hashes_still_match(tmp_path):
    evaluator = 'def evaluate(program):\n    """Score it."""\n    return 1  # always\n'
    problem = find_problem(write_problem(tmp_path, evaluator=evaluator))
    assert not identity.changes(problem, SETTINGS, {"evaluator": "ad25e542066fec0f218c8568"})
    assert not identity.changes(
        Problem(SEED, partial(scaled, k=1)), SETTINGS, {"evaluator": "9834a14ab9bcaa0f6a8da710"}
    )


def test_a_problem_made_in_python_notices_its_data(tmp_path):
    (data := tmp_path / "data.txt").write_text("1")
    problem = Problem(SEED, lambda program: len(data.read_text() + Path("/proc/stat").read_text()))
    stored = digest_after_scoring(problem)
    assert [part for part in stored if "file" in part] == [f"outside file {data}"]
    assert not identity.changes(problem, SETTINGS, stored)
    data.write_text("2")
    assert identity.changes(problem, SETTINGS, stored) == [f"outside file {data}"]


def test_outside_files_are_followed_when_a_project_moves(tmp_path):
    write_files(tmp_path, {"old/near.txt": "1", "far.txt": "2"})
    far = str(tmp_path / "far.txt")
    evaluator = f"def evaluate(program):\n    return int(open('../near.txt').read() + open({far!r}).read())"
    stored = digest_after_scoring(find_problem(write_problem(tmp_path / "old" / "p", evaluator=evaluator)))
    (tmp_path / "deeper").mkdir()
    moved = shutil.move(tmp_path / "old", tmp_path / "deeper" / "new")
    assert not identity.changes(find_problem(moved / "p"), SETTINGS, stored)
    write_files(tmp_path, {"deeper/new/near.txt": "3", "far.txt": "4"})
    assert len(identity.changes(find_problem(moved / "p"), SETTINGS, stored)) == 2


@pytest.mark.parametrize("grant", ["tables", "tables/a.txt", "."])
def test_granted_files_are_part_of_the_problem(tmp_path, grant):
    def opened(folder):
        problem = find_problem(folder)
        return problem, validate(problem.settings)

    folder = write_problem(tmp_path / "p", toml=f'[sandbox]\nread = ["{grant}"]')
    stored = identity.digest(*opened(write_files(folder, {"tables/a.txt": "1"})), [])
    copy = write_files(shutil.copytree(folder, tmp_path / "copy"), {"runs/first/run.db": ""})
    assert not identity.changes(*opened(copy), stored)
    assert identity.changes(*opened(write_files(copy, {"tables/a.txt": "2"})), stored)


def test_files_of_python_and_packages_are_left_out():
    problem = built_in("binpack")
    assert not [part for part in digest_after_scoring(problem, **problem.settings) if "outside" in part]
