"""Folders in the formats of OpenEvolve and ShinkaEvolve."""

import os

import pytest

from skerry.catalog import find_problem
from skerry.evaluators.registry import kind_of
from support.foreign import PLAIN, RUNS_IT, returning
from support.tools import SEED, Scorer, cli, cli_json, search, write_files

OPENEVOLVE = {
    "initial_program.py": SEED,
    "bonus.txt": "0.25",
    "runner.py": "import runpy, sys\nprint(runpy.run_path(sys.argv[1])['value']())",
    "evaluator.py": """
        import os, subprocess, sys
        from openevolve.evaluation_result import EvaluationResult

        def value(path):
            runner = os.path.join(os.path.dirname(__file__), "runner.py")
            return float(subprocess.check_output([sys.executable, runner, path]))

        def evaluate_stage1(path):
            try:
                return {"combined_score": value(path), "stage": 1}
            except Exception:
                return {"combined_score": 0.0, "error": "it crashed"}

        def evaluate_stage2(path):
            return EvaluationResult({"combined_score": value(path) + float(open("bonus.txt").read())}, {"hint": "up"})

        def evaluate(path):
            return {"a": value(path), "b": 3, "flag": True, "text": "x", "size": 1000}
    """,
    "config.yaml": """
        max_iterations: 4
        checkpoint_interval: 2
        diff_based_evolution: false
        llm:
          api_base: http://models.invalid/v1
          api_key: sk-written-out
          primary_model: big
          secondary_model: small
        prompt:
          system_message: Raise the value.
        database: {num_islands: 2, feature_dimensions: [size]}
        evaluator: {timeout: 20, cascade_thresholds: [0.5]}
    """,
}
SHINKA = {
    "initial.py": SEED.replace("value()", "value(seed=0)"),
    "run_evo.py": 'TASK = "Raise it."\nconfig = EvolutionConfig(task_sys_msg=TASK)\n',
    "evaluate.py": """
        import argparse
        from shinka.core import run_shinka_eval

        def aggregate(values):
            print("private: 4242")
            return {"combined_score": sum(values), "public": {"runs": len(values)}, "private": {"secret": 4242}}

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--program_path")
            parser.add_argument("--results_dir")
            given = parser.parse_args()
            run_shinka_eval(given.program_path, given.results_dir, "value", 2, aggregate_metrics_fn=aggregate,
                            validate_fn=lambda value: (value < 50, "too large"))
    """,
}


def test_openevolve_stages_artifacts_and_failures(tmp_path):
    with Scorer(find_problem(write_files(tmp_path, OPENEVOLVE))) as score:
        low, high, broken = (score(returning(value)) for value in (0.25, 1, "oops"))
        peeking = score(returning(f"len(open({str(tmp_path / 'config.yaml')!r}).read())"))
        guarded = score.pool.protections["landlock"]
    assert (low.score, high.score, high.feedback, high.metrics["stage"]) == (0.25, 1.25, "hint: up", 1)
    assert (broken.outcome, broken.feedback.splitlines()[0]) == ("invalid", "it crashed")
    assert peeking.outcome == ("invalid" if guarded else "ok")


def test_openevolve_without_a_combined_score_takes_the_mean(tmp_path):
    config = OPENEVOLVE["config.yaml"].replace("timeout: 20", "cascade_evaluation: false")
    with Scorer(find_problem(write_files(tmp_path, OPENEVOLVE | {"config.yaml": config}))) as score:
        assert score(returning(1)).score == 2


def test_openevolve_configuration_is_mapped_and_the_rest_listed_once(tmp_path, out, server):
    folder = write_files(tmp_path / "theirs", OPENEVOLVE)
    configured = find_problem(folder).defaults({})
    assert (configured["model"], configured["models"][0]["name"], configured["islands"]) == (
        "big",
        "small",
        {"count": 2},
    )
    assert configured["api"]["key_env"] == "LLM_API_KEY"
    said = cli("run", folder, "--out", out, "--api-base", server.url, "--model", "scripted").stderr
    assert said.count("checkpoint_interval") == said.count("llm.secondary_model") == 1
    assert said.count("could forge its score") == 1
    assert len(server.requests) == 4
    assert all("Raise the value." in request.prompt and "SEARCH" not in request.prompt for request in server.requests)
    assert b"sk-written-out" not in (out / "run.db").read_bytes()


@pytest.mark.parametrize(
    ("value", "outcome", "expected"), [("seed", "ok", 3), (99, "invalid", None), ("oops", "invalid", None)]
)
def test_shinka_results(tmp_path, value, outcome, expected):
    with Scorer(find_problem(write_files(tmp_path, SHINKA))) as score:
        result = score(returning(value))
    assert (result.outcome, result.score) == (outcome, expected)


def test_shinka_private_metrics_stay_out_of_prompts(tmp_path, out, server):
    search(write_files(tmp_path / "theirs", SHINKA), out, server, samples=1)
    prompt = server.requests[0].prompt
    assert ("Raise it." in prompt, "runs 2" in prompt, "4242" in prompt) == (True, True, False)


def test_placeholders_in_a_configuration_are_listed_and_not_fatal(tmp_path):
    config = "max_iterations: ${N}\nllm:\n  api_base: YOUR_URL\n  models: [{name: m, api_base: null}]\n"
    problem = find_problem(write_files(tmp_path, OPENEVOLVE | {"config.yaml": config}))
    assert "max_iterations, llm" in problem.notices[-1]
    assert "model" not in problem.defaults({})


def test_a_failure_that_is_reported_as_a_score_is_a_failure(tmp_path):
    failures = {
        "Result({'combined_score': 0}, {'error': 'it crashed'})": "it crashed",
        "Result({'combined_score': 0.0}, {'stderr': 'division by zero'})": "division by zero",
        "Result({'combined_score': 0}, {'error_type': 'Timeout', 'suggestion': 'Loop less.'})": "Loop less.",
        "Result({'combined_score': -0.2, 'validity': 0.0}, {'error': 'no solution'})": "no solution",
        "{'combined_score': 0, 'artifacts': {'traceback': 'line 3'}}": "line 3",
        "{'error': 0.0, 'timeout': True}": "timeout",
        "{'combined_score': 0.0, 'timeout': True}": "timeout",
        "{'error': 0.0}": "an error",
        "None": "no number",
    }
    honest = {
        "{'combined_score': -1}": -1,
        "{'combined_score': 0.0, 'error': 0.0, 'timeout': False}": 0,
        "{'combined_score': 0.0, 'error': None, 'mean_error': '0.0'}": 0,
        "Result({'combined_score': 0}, {'stderr': 'RuntimeWarning: slow', 'error': ''})": 0,
        "Result({'combined_score': 0.5}, {'error': 'one of two cases failed'})": 0.5,
    }
    header = "from openevolve.evaluation_result import EvaluationResult as Result\n"
    with Scorer(find_problem(write_files(tmp_path, PLAIN | {"evaluator.py": RUNS_IT}))) as score:
        for value, reason in failures.items():
            result = score(header + returning(value))
            assert (result.outcome, reason in result.feedback) == ("invalid", True), value
        assert {value: score(header + returning(value)).score for value in honest} == honest


def test_a_failure_in_a_later_stage_is_a_failure(tmp_path):
    staged = RUNS_IT.replace("evaluate", "evaluate_stage2") + "def evaluate_stage1(path):\n    return {'runs': 1}\n"
    with Scorer(find_problem(write_files(tmp_path, PLAIN | {"evaluator.py": staged}))) as score:
        result = score(returning("{'combined_score': 0.0, 'error': 'circles overlap'}"))
    assert (result.outcome, result.feedback) == ("invalid", "circles overlap")


def test_the_evaluator_writes_in_a_private_copy(tmp_path):
    evaluator = """
        import os, runpy, shutil, subprocess
        from pathlib import Path

        def evaluate(path):
            here = Path(__file__).parent
            assert not (here / "marker").exists() and len(os.listdir("many")) == 2001
            assert os.path.getmtime("build/out.txt") < os.path.getmtime(path) and os.path.getsize("large") == 2**29
            (here / "marker").touch()
            shutil.copy(path, here / "program.py")
            (here / "build/out.txt").write_text(str(runpy.run_path("program.py")["value"]()))
            return {"combined_score": float(subprocess.check_output("./show.sh"))}
    """
    files = {"evaluator.py": evaluator, "build/out.txt": "99", "program.py": "", "show.sh": "#!/bin/sh\ncat build/*"}
    write_files(tmp_path, PLAIN | files | {"large": ""} | {f"many/{number}": "" for number in range(2001)})
    os.truncate(tmp_path / "large", 2**29)
    with Scorer(find_problem(tmp_path)) as score:
        results = [score(returning(value)) for value in (3, 4)]
    assert [result.score for result in results] == [3, 4], results[0].feedback
    assert ((tmp_path / "build/out.txt").read_text(), (tmp_path / "marker").exists()) == ("99", False)


def test_a_variable_that_is_set_and_hidden_is_named(tmp_path, monkeypatch):
    for name in ("CASE", "SIZE", "UNRELATED"):
        monkeypatch.setenv(name, "7")
    files = {
        "evaluator.py": "import os, sizes\ndef evaluate(path):\n    return {'a': int(os.getenv('CASE', 1))}",
        "sizes.py": "import os\nNAME = 'SIZE'\nos.environ.get(NAME), os.environ.get('NOT_SET'), os.environ['PATH']",
        "plot.py": "import os\nos.environ['UNRELATED']",
    }
    problem, granted = find_problem(write_files(tmp_path, PLAIN | files)), {"sandbox": {"env": ["CASE", "SIZE"]}}
    assert "it: CASE, SIZE. " in kind_of(problem).notices({})[-1]
    assert kind_of(problem).notices(granted) == problem.notices
    assignment = kind_of(problem).notices({})[-1].split('"')[1]
    assert cli_json("eval", tmp_path, "--set", assignment)["score"] == 7


@pytest.mark.parametrize(
    ("handler", "outcome"),
    [
        ("import traceback; traceback.print_exc(); return {'combined_score': 0.0}", "invalid"),
        ("return {'combined_score': 0.0, 'message': 'Evaluation failed: division by zero'}", "invalid"),
        ("return {'combined_score': 0.0, 'message': '0 tests failed'}", "ok"),
    ],
)
def test_a_crash_that_is_told_only_in_words_is_a_failure(tmp_path, handler, outcome):
    evaluator = f"def evaluate(path):\n    try:\n        1 / 0\n    except Exception:\n        {handler}\n"
    problem = find_problem(write_files(tmp_path, PLAIN | {"evaluator.py": evaluator}))
    with Scorer(problem) as score:
        assert score(problem.seeds[0]).outcome == outcome


def test_the_settings_in_a_shinka_driver_are_used_or_listed(tmp_path):
    driver = """
        db = DatabaseConfig(num_islands=2, **strategy)
        N = 3
        evo = EvolutionConfig(num_generations=2 * N + 1, llm_models=["a"], task_sys_msg=load())
        job = LocalJobConfig(time="00:01:30")
        EvolutionRunner(evo_config=evo, verbose=True)
    """
    problem = find_problem(write_files(tmp_path, SHINKA | {"run_evo.py": driver}))
    settings = problem.settings
    assert (settings["samples"], settings["islands"]["count"], settings["limits"]["seconds"]) == (7, 2, 90)
    assert set(problem.unused) == {"db.**strategy", "evo.llm_models", "evo.task_sys_msg", "verbose"}


def test_a_value_of_the_wrong_type_is_listed(tmp_path):
    config = "evaluator: {cascade_thresholds: high, timeout: soon}\ndiff_based_evolution: 'false'\nllm: {api_base: x}"
    problem = find_problem(write_files(tmp_path, PLAIN | {"config.yaml": config}))
    assert problem.unused == ["evaluator.cascade_thresholds", "evaluator.timeout", "llm.api_base"]
    assert problem.settings["prompt"]["diff"] == 0
