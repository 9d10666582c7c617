"""What every `ProblemKind` does, and every `Evaluator` with a problem of that kind."""

import asyncio

import pytest

from skerry.catalog import find_problem
from skerry.engine.identity import Identity
from skerry.evaluators.kinds import Feature
from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.registry import kind_of
from skerry.evaluators.scoring.choice import evaluator_for
from skerry.evolve.config.loading import validate
from skerry.evolve.search.failures import RetryingEvaluator
from skerry.evolve.search.progress import Observer
from skerry.evolve.types import Outcome, Owner
from support.foreign import PLAIN
from support.repositories import write_repository
from support.tools import SEED, write_files, write_problem

REPOSITORY = {"lib.py": "def value():\n    return 0\n", "bench.py": "import lib\nprint('value', lib.value())\n"}
KINDS = {
    "native": lambda folder: (write_problem(folder), folder / "evaluator.py"),
    "foreign": lambda folder: (write_files(folder, PLAIN), folder / "evaluator.py"),
    "repository": lambda folder: (
        write_repository(folder, REPOSITORY, top={"direction": "maximize"}, metric=r"value (\d+)"),
        folder / "repo/bench.py",
    ),
}


@pytest.fixture(params=KINDS)
def files(request, tmp_path):
    """The problem's folder, and a file that decides its scores."""
    return KINDS[request.param](tmp_path / "home")


def changed(problem, value):
    assert "return 0" in SEED and "return 0" in problem.seeds[0]
    return problem.seeds[0].replace("return 0", f"return {value}")


def test_its_workers_score_a_program_and_blame_it_for_its_own_failure(files):
    problem = find_problem(files[0])
    settings = validate(problem.defaults({}))

    async def results():
        async with LocalPool(problem, settings) as pool:
            plain = evaluator_for(problem, settings, pool)
            evaluators = [pool, plain, RetryingEvaluator(plain, Observer(), problem.seeds[0])]
            return [
                [await one.evaluate(changed(problem, value)) for value in ("0", "1 / 0", "7")] for one in evaluators
            ]

    for seed, failed, better in asyncio.run(results()):
        assert (seed.score, better.score) == (0, 7) and seed.signature != better.signature
        assert (failed.score, failed.owner) == (None, Owner.CANDIDATE) and failed.outcome is not Outcome.OK
        assert "ZeroDivisionError" in failed.feedback


def test_its_identity_changes_with_what_decides_a_score_and_not_otherwise(files, out):
    def identity():
        return Identity(find_problem(folder), validate({}), out).summary()

    folder, deciding = files
    assert (before := identity()) == identity()
    deciding.write_text(deciding.read_text() + "\nLIMIT = 2\n")
    assert identity() != before


def test_it_has_a_patch_exactly_if_it_says_so(files):
    kind = kind_of(problem := find_problem(files[0]))
    assert ("+    return 7" in kind.patch(changed(problem, 7))) == (Feature.PATCH in kind.supports)
    assert not kind.patch(problem.seeds[0])
