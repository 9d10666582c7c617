"""The result key `cases`, from the evaluator to the prompt and the export."""

import asyncio
import json

import numpy as np
import pytest

import skerry
from skerry import Invalid, Problem
from skerry.evaluators.scores import evaluation_of
from skerry.evaluators.scoring.noise import mean_over
from skerry.evolve.cases import MAX_CASES
from support.server import rewrite
from support.tools import SEED, traces


def test_without_a_score_the_mean_of_the_cases_is_the_score():
    result = evaluation_of({"cases": {"a": True, 2: np.bool_(False), "c": np.array([3.5]), "d": np.int8(1)}}, {})
    assert (result.score, result.cases, result.metrics) == (1.375, {"a": 1, "2": 0, "c": 3.5, "d": 1}, {})
    assert evaluation_of({"cases": {"a": 1}, "ms": 7}, {"ms": "minimize"}).score == 7
    assert evaluation_of({"cases": {"a": 1}, "ms": 7}, {"score": "maximize", "ms": "minimize"}).score == 1


@pytest.mark.parametrize("failed", [None, float("nan"), -float("inf"), 10**400], ids=lambda value: str(value)[:8])
def test_a_failed_case_has_no_score_and_so_allows_no_mean(failed):
    assert evaluation_of({"score": 1, "cases": {"a": 1, "b": failed}}, {}).cases == {"a": 1, "b": None}
    with pytest.raises(Invalid, match="'b' has no finite score"):
        evaluation_of({"cases": {"a": 1, "b": failed}}, {})


@pytest.mark.parametrize("value", [12, "all", [1, 2], {}, None, {"a": "passed"}, {"a": 1, "b": {"ms": 2}}])
def test_anything_but_a_table_of_numbers_stays_a_metric(value):
    result = evaluation_of({"score": 1, "cases": value}, {})
    assert (result.metrics, result.cases) == ({"cases": value}, {})
    assert result.signature == evaluation_of(1, {}).signature


def test_programs_that_pass_other_cases_behave_differently():
    tables = [{"a": 1, "b": 0}, {"b": 0, "a": 1}, {"a": 0, "b": 1}]
    one, reordered, other = (evaluation_of({"cases": table}, {}).signature for table in tables)
    assert one == reordered != other


def test_cases_have_limits_of_their_own():
    result = evaluation_of({"cases": {f"{'long ' * 30}{n}": n for n in range(MAX_CASES + 3)}, "ms": 2}, {})
    assert (len(result.cases), result.metrics) == (MAX_CASES, {"ms": 2, "cases_dropped": 3})
    assert result.score == (MAX_CASES + 2) / 2
    assert max(map(len, result.cases)) < 150


def test_repeats_average_each_case():
    class Noisy:
        async def evaluate(self, source, start, seed):
            return evaluation_of({"score": 0, "cases": {"a": seed, "flaky": seed or None, f"only {seed}": 4}}, {})

    cases = asyncio.run(mean_over(range(2), Noisy(), "", None)).cases
    assert cases == {"a": 0.5, "flaky": None, "only 0": 4, "only 1": 4}


def evaluate(program, parameters):
    errors = {f"case {n}": 1 for n in range(1000)} | {"north": 10, "south": 6}
    return {"cases": errors | (program.value() or {}) | parameters}


def test_cases_reach_prompts_selection_and_exports_through_a_resume_and_a_rescoring(out):
    problem = Problem(SEED, evaluate, direction="minimize")
    settings = {"strategy": "gepa", "workers": 1, "advice": {"repairs": 1}, "islands": {"population": 1}}
    with skerry.Search(problem, out, **settings) as search:
        request = search.ask()
        assert "Its weakest cases:\n- north: 10\n- south: 6\n\n" in request.messages[-1]["content"]
        specialist = search.tell(request, rewrite({"north": 2, "south": 90}))
        assert (specialist.cases["north"], len(specialist.cases)) == (2, 1002)
        assert search.tell(request, rewrite("1 / 0")).outcome == "error"

    with skerry.Search(problem, out, rescore=True, parameters={"new": 1}) as search:
        search.ask()  # This is the repair.
        prompts = {one.parents[0].id: one.messages[-1]["content"] for one in (search.ask() for _ in range(20))}
    assert "- north: 10 (another program reached 2)" in prompts[0]
    assert "- south: 90 (another program reached 6)" in prompts[specialist.id]
    exported = json.loads((out / "export" / "manifest.json").read_text())["programs"][1]["cases"]
    assert exported == traces(out)[1]["cases"] == skerry.Run(out).best(2)[1].cases == {**specialist.cases, "new": 1}
