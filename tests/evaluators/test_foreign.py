"""Folders in the formats of OpenEvolve and ShinkaEvolve."""

import pytest

from skerry.catalog import find_problem
from support.tools import SEED, Scorer, cli, search, write_files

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


def returning(value):
    return f"def value(seed=0):\n    return {value}\n"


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
    assert said.count("checkpoint_interval") == said.count("not protected from forgery") == 1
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
