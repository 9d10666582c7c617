"""Epochs together with the methods that keep scores of their own, and with `skerry explain`."""

import asyncio
import json
import re
from itertools import count

import pytest

import skerry
from skerry.evolve.store.reader import stored_record
from skerry.explain.explaining import Explainer
from support.server import rewrite
from support.tools import traces, write_problem

# Each epoch's champion is an opponent in the next, so no two epochs share a scale.
RACE = "def evaluate(program, opponents):\n    return program.value() - max(one.value() for one in opponents)\n"
EPOCHS = {"objective": "opponents", "samples": 4, "survivors": 0}


@pytest.fixture
def race(tmp_path):
    return write_problem(tmp_path / "race", evaluator=RACE)


def run(problem, out, **settings):
    return skerry.run(problem, out, quiet=True, workers=1, **settings)


def explain(out):
    return asyncio.run(Explainer(out, {}, lambda _: None).explain(50))


def test_an_agent_is_shown_only_the_scores_of_its_own_epoch(race, out):
    command = (
        'now=$(sed -n "s/.*return //p" program.py); head -n 2 .skerry/attempts/1.md; '
        'for n in 1 2 3 4 5 6; do sed -i "s/return .*/return $((now + n))/" program.py; .skerry/evaluate; done'
    )
    result = run(race, out, agent={"command": command, "evaluations": 5}, epochs=EPOCHS, samples=8)
    first, second = (traces(out)[id]["reply"] for id in (1, 5))

    # An epoch's end cuts a session's evaluations short, and what it leaves is the champion.
    assert re.findall(r"score: (.*)", first) == ["1", "2", "3"] and "No evaluations are left" in first
    assert "earlier epoch" in second.splitlines()[0] and "earlier epoch" in traces(out)[5]["prompt"]
    assert result.status()["epoch"]["final"] and result.status()["samples"] == 8


def test_tests_without_a_model_to_write_them_are_reported(problem, out, capsys):
    skerry.run(problem, out, agent={"command": "true"}, strategy="cocoevo", samples=1, workers=1)
    assert "no model to write" in "".join(capsys.readouterr())


def test_a_scorer_that_nobody_can_write_is_refused(problem, out):
    with pytest.raises(skerry.SkerryError, match=r"epochs\.scorer"):
        run(problem, out, agent={"command": "true"}, strategy="hase", samples=1)


def test_an_answer_without_tests_is_reported_and_the_last_word_is_the_final_evaluation(problem, out, capsys):
    skerry.run(problem, out, model=lambda _: rewrite(3), strategy="cocoevo", samples=1, workers=1)
    before, _, after = capsys.readouterr().err.partition("The final evaluation")
    assert "no test is added" in before and "best 3" in before
    assert after and "best" not in after


def test_one_folder_of_documents_needs_no_list_and_is_said_to_be_unused(problem, out, capsys):
    research = {"documents": str(problem)}
    skerry.run(problem, out, model=lambda _: rewrite(3), research=research, samples=1, workers=1)
    assert "research.share" in capsys.readouterr().err


def test_evox_judges_its_strategy_within_each_epoch(race, out):
    values, questions = iter([9, *range(-1, -99, -1)]), []

    def model(messages):
        if "Write a better strategy" not in (prompt := messages[-1]["content"]):
            return rewrite(next(values))
        questions.append(prompt)
        return "```python\ndef select(programs, count):\n    return programs[0], [], ''\n```"

    run(race, out, model=model, strategy="evox", epochs=EPOCHS, samples=8)
    assert "best 9," in questions[0] and "best 0," in questions[-1]
    assert stored_record(out).method_states["selector"]["state"]["strategies"][-1]["number"] == len(questions)


@pytest.mark.parametrize("patience", [1, 9])
def test_plans_outlast_the_programs_that_an_epoch_drops(patience, race, out):
    values, questions = count(1), []

    def model(messages):
        if "The tree of plans" not in (prompt := messages[-1]["content"]):
            return rewrite(-next(values))
        questions.append(prompt)
        return json.dumps({"plan": f"Try way {len(questions)}"})

    status = run(race, out, model=model, strategy="k-search", plans={"patience": patience}, epochs=EPOCHS, samples=6)
    assert status.status()["outcomes"] == {"ok": 6}
    assert not any("too hard, as" in question for question in questions)
    assert not re.search(r"[Aa]ttempt [1-4]", traces(out)[5]["prompt"])


def test_explain_scores_against_the_final_opponents(race, out):
    values = count(1)
    best = run(race, out, model=lambda _: rewrite(next(values)), epochs=EPOCHS, samples=8).best()[0]
    explanation = explain(out)
    assert (best.score, explanation["winner"]["score"], explanation["seed"]["score"]) == (0, 0, -8)
    assert explanation["notes"] == ["These scores are against the opponents of the final evaluation."]


def test_explain_keeps_a_change_that_only_the_tests_need(tmp_path, out):
    def model(messages):
        return "assert value() == 5" if "new tests" in messages[-1]["content"] else rewrite(5)

    problem = write_problem(tmp_path / "blind", evaluator="def evaluate(program):\n    return 1\n")
    best = run(problem, out, model=model, strategy="cocoevo", samples=1).best()[0]
    explanation = explain(out)
    assert [change["verdict"] for change in explanation["changes"]] == ["gain"]
    assert explanation["winner"]["score"] == best.score > 1
