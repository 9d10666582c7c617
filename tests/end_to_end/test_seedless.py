"""A problem that starts from a description alone."""

import json
from itertools import count

import pytest
from typer.testing import CliRunner

import skerry
from skerry import Problem, SkerryError
from skerry.cli import app
from skerry.evolve.code.first_program import first_program
from skerry.evolve.errors import NoEdit
from skerry.report.page import page_data
from support.server import chat
from support.tools import traces, write_files

EVALUATOR = """from pathlib import Path
def evaluate(program):
    return program.value() - int(Path(__file__).with_name("offset").read_text())
def holdout(program):
    return program.value()
"""


@pytest.fixture
def problem(tmp_path):
    files = {"evaluator.py": EVALUATOR, "offset": "100", "problem.toml": "description = 'Be large.'\nworkers = 1"}
    return write_files(tmp_path / "problem", files)


def code(value, name="value"):
    return f"def {name}():\n    return {value}\n"


def reply(value, name="value"):
    return f"```python\n{code(value, name)}```"


def learner():
    """A model that knows the function's name only from a failure, or from a parent."""
    numbers = count(1)
    return lambda messages: reply(next(numbers), "value" if "value" in messages[-1]["content"] else "guess")


def command(*words, status=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def refusal(*words):
    result = CliRunner().invoke(app, list(map(str, words)))
    assert isinstance(result.exception, SkerryError), result.output
    return str(result.exception)


@pytest.mark.parametrize("strategy", ["islands", "best-of-n", "thetaevolve", "shinka", "adaptive"])
def test_failures_teach_the_model_and_the_first_score_takes_the_seeds_place(strategy, problem, out):
    advice = {"lessons_interval": 1, "prompts_interval": 1, "stagnation": 1, "tuning": 1}
    settings = {"advice": advice, "edits": {"constants": 0.1, "expression": 0.1}} if strategy == "adaptive" else {}
    run = skerry.run(problem, out, model=learner(), samples=12, strategy=strategy, quiet=True, **settings)
    failed, first, *rest = traces(out)
    assert (failed["id"], failed["operator"], failed["outcome"], failed["parents"]) == (1, "write", "error", [])
    assert (first["operator"], first["outcome"], first["parents"]) == ("write", "ok", [])
    assert "does not define `value`" in first["prompt"]
    assert failed["source"] in first["prompt"]
    assert all(trace["parents"] for trace in rest)
    status = run.status()
    assert (status["samples"], status["seed"]["score"], status["operators"]["write"]["records"]) == (12, None, 1)
    assert status["best"]["score"] == status["best"]["holdout"] - 100 < 0
    exported = json.loads((out / "export" / "manifest.json").read_text())["programs"]
    assert {program["lineage"][0]["id"] for program in exported} == {2}


def test_a_run_in_which_nothing_scores_says_so_everywhere_and_can_be_resumed(problem, out, server, tmp_path):
    assert "No program has scored yet" in command("run", problem, "--dry-run", "--api-base", server.url, "--out", out)
    server.respond = lambda _: chat(reply(1, "guess"))
    words = ["--api-base", server.url, "--samples", 2, "--concurrency", 1]
    output = command("run", problem, "--out", out, *words, "--set", "stop.target=-1e300", status=1)
    assert "No program has scored" in output
    assert "does not define `value`" in output
    run = skerry.Run(out)
    assert (run.best(), run.status()["best"]["score"], run.status()["stopped"]) == ([], None, "samples")
    assert "duplicate" in command("show", out)
    assert "No program has scored" in refusal("export", out, "--traces", tmp_path / "traces.jsonl")
    assert not (out / "export").exists()
    assert page_data([out])["runs"][0]["records"] == []

    server.respond = lambda _: chat(reply(7))
    command("resume", out, "--samples", 3)
    assert "does not define `value`" in server.requests[-1].prompt
    assert page_data([out])["runs"][0]["records"] == [(3, -93)]


def test_without_a_model_a_program_must_be_added(problem, out, tmp_path):
    assert "no seed" in refusal("eval", problem)
    assert "skerry add" in refusal("run", problem, "--out", out, "--model", "none")
    assert (len(skerry.Run(out).dataframe()), page_data([out])["runs"][0]["last"]) == (0, 0)
    assert "no attempt" in refusal("show", out)
    command("add", out, write_files(tmp_path, {"mine.py": code(2.5)}) / "mine.py")
    command("resume", out, "--samples", 6)
    assert skerry.Run(out).best()[0].score > -97.5


def test_rescoring_can_take_every_score_away_and_give_it_back(problem, out):
    skerry.run(problem, out, model=learner(), samples=3, quiet=True)
    (problem / "offset").write_text("10")
    with pytest.raises(SkerryError, match="file offset"):
        skerry.Search(problem, out)
    (problem / "evaluator.py").write_text(EVALUATOR.replace("value", "other"))
    with skerry.Search(problem, out, rescore=True) as search:
        assert (search.best(), search.ask().parents) == ([], [])
    (problem / "evaluator.py").write_text(EVALUATOR)
    with skerry.Search(problem, out, rescore=True) as search:
        assert search.best()[0].score == -7


def test_the_evaluators_failure_on_a_first_program_is_shown_and_can_be_repaired(out):
    problem = Problem(None, lambda program: program.value() + 1, description="Be large.")
    with skerry.Search(problem, out, workers=1, advice={"repairs": 1}) as search:
        early = search.ask()
        assert search.tell(early, reply("'one'")).outcome == "invalid"
        repair = search.ask()
        assert "TypeError" in repair.messages[-1]["content"]
        mended = search.tell(repair, "<<<<<<< SEARCH\n    return 'one'\n=======\n    return 1\n>>>>>>> REPLACE")
        assert (mended.operator, mended.score, mended.parents) == ("repair", 2, ())
        assert search.ask().parents[0].id == mended.id
        assert (search.tell(early, reply(5)).score, search.add(code(8)).score) == (6, 9)


def test_a_broken_evaluator_stops_the_run_soon_and_loses_no_reply(problem, out):
    (problem / "offset").unlink()
    model = learner()
    with pytest.raises(SkerryError, match=r"(?s)scored no program.*FileNotFoundError.*--rescore"):
        skerry.run(problem, out, model=model, samples=500, quiet=True)
    samples = skerry.Run(out).status()["samples"]
    assert samples < 20
    (problem / "offset").write_text("0")
    run = skerry.run(problem, out, model=model, samples=samples, quiet=True, rescore=True)
    assert run.status()["outcomes"] == {"ok": samples - 1, "error": 1}


def test_a_comparison_names_the_runs_without_a_score(problem, out, server):
    server.respond = lambda request: chat(reply(3) if "zebra" in request.prompt else "No.")
    arms = ["--arm", "frozen", "--arm", "told prompt.variants=['zebra']"]
    output = command("compare", problem, "--out", out, *arms, "--seeds", 1, "--samples", 1, "--api-base", server.url)
    assert "Nothing scored in 1 of the runs of frozen" in output
    (curve,) = page_data([out])["curves"]
    assert [(arm["arm"], arm["steps"]) for arm in curve["arms"]] == [("told", [(1, -97)])]


def test_rl_learns_from_first_programs(problem, out, tiny_model):
    parents = []

    def paid(outcome, child, parent, new):
        parents.append(parent)
        return len(parents)

    sampling = {"group_size": 4, "max_tokens": 8}
    run = skerry.run(problem, out, model=tiny_model, samples=4, sampling=sampling, rl={"reward": paid}, quiet=True)
    assert (parents, run.status()["policy_version"]) == ([None] * 4, 1)


@pytest.mark.parametrize(
    "text",
    [
        code(1),
        f"<think>{reply(2)}</think>{reply(1)}",
        f"{reply(222)}\nThat was wrong. Better:\n{reply(1)}",
        f"{reply(1)}\nUse it so:\n```python\nprint(value(), value(), value())\n```\nIt prints:\n```\n1 1 1\n```",
        f"```python\n# EVOLVE-BLOCK-START\n{code(1)}# EVOLVE-BLOCK-END\n```",
    ],
)
def test_the_first_program_is_told_from_what_surrounds_it(text):
    assert first_program(text, main="program.py") == code(1)


@pytest.mark.parametrize("text", ["", "Sorry", "```python\n```", "<<<<<<< SEARCH\na\n=======\nb\n>>>>>>> REPLACE"])
def test_a_reply_without_a_program_is_no_edit(text):
    with pytest.raises(NoEdit):
        first_program(text, main="program.py")


@pytest.mark.parametrize(("main", "text"), [("program.c", "int main() { return 0; }\n"), ("program.txt", "Be kind.\n")])
def test_a_first_program_may_be_in_any_language(main, text):
    assert first_program(f"Here it is.\n```\n{text}```", main=main) == text
