import runpy

import pytest

from skerry.catalog import find_problem
from support.tools import ROOT, Scorer

SUITE = runpy.run_path(str(ROOT / "benchmarks/learning/suite.py"))


def test_the_halves_are_apart_and_one_family_is_only_tested():
    tuning, test = ({name.split("-")[0] for name in SUITE[half]} for half in ("TUNING", "TEST"))
    assert not set(SUITE["TUNING"]) & set(SUITE["TEST"])
    assert test - tuning


@pytest.mark.parametrize("name", [*SUITE["TUNING"], *SUITE["TEST"]])
def test_a_reference_program_beats_the_seed_in_the_search_and_on_the_holdout(name, tmp_path):
    problem = find_problem(SUITE["write_problem"](name, tmp_path / name))
    seed, reference = problem.seeds[0], (tmp_path / name / "reference.py").read_text()
    with Scorer(problem) as score:
        searched = [score(source).score for source in (seed, reference)]
        held_out = [score.runner.run(score.pool.holdout(source)).score for source in (seed, reference)]
        words = score(seed.replace("return ", "return 'text' or "))
    assert searched[1] == pytest.approx(problem.best_known, abs=1e-6)
    assert searched[1] < 0.9 * searched[0]
    assert held_out[1] < 0.9 * held_out[0]
    assert held_out[0] != searched[0]
    assert words.outcome == "invalid"
