"""Folders in the formats of OpenEvolve, ShinkaEvolve, SkyDiscover and ThetaEvolve."""

import os
from pathlib import Path

import pytest

from skerry.catalog import find_problem, notices_of
from skerry.evolve.errors import InputError
from skerry.stored_problem import problem_of, problem_to_run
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
RUNS_IT = "import runpy\ndef evaluate(path):\n    return runpy.run_path(path)['value']()\n"
SCORES_IT = "import runpy\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['value']()}\n"
PLAIN = {"initial_program.py": SEED, "evaluator.py": SCORES_IT}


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


def seed_score(folder, **named):
    problem = find_problem(folder, {role: Path(name) for role, name in named.items()})
    with Scorer(problem) as score:
        result = score(problem.seeds[0])
    assert result.outcome == "ok", result.feedback
    return result.score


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
    assert "it: CASE, SIZE. " in notices_of(problem, {})[-1]
    assert notices_of(problem, granted) == problem.notices
    assignment = notices_of(problem, {})[-1].split('"')[1]
    assert cli_json("eval", tmp_path, "--set", assignment)["score"] == 7


def test_a_configuration_of_another_name_is_used_if_alone_and_else_listed(tmp_path):
    write_files(tmp_path, PLAIN | {"config_phase_1.yaml": "prompt: {system_message: One.}", "environment.yml": "a: b"})
    assert find_problem(tmp_path).description == "One."
    write_files(tmp_path, {"configs/two.yml": "# Two\rprompt: {system_message: Two.}\rllm:\r  api_key: sk-written"})
    problem = find_problem(tmp_path)
    assert (problem.description, tmp_path / "configs/two.yml" in problem.secrets) == ("", True)
    assert "--config takes one of: config_phase_1.yaml, configs/two.yml." in problem.notices[-1]
    assert find_problem(tmp_path, {"config": Path("configs/two.yml")}).description == "Two."


@pytest.mark.parametrize(
    ("program", "evaluator"),
    [
        ("init_program.py", "evaluator.py"),
        ("initial_program.py", "evaluator/evaluator.py"),
        ("initial_program.py", "evaluator_phase_1.py"),
        ("initial_program.py", "evaluate.py"),
    ],
)
def test_other_names_are_found(tmp_path, program, evaluator):
    assert seed_score(write_files(tmp_path, {program: returning(5), evaluator: SCORES_IT})) == 5


@pytest.mark.parametrize(
    ("files", "named", "message"),
    [
        (["initial_program.py", "evaluator_1.py", "evaluator_2.py"], {}, "evaluator_1.py, evaluator_2.py. Choose one"),
        (["initial_program.py", "judge.py"], {}, "--evaluator FILE"),
        (["start.py", "evaluator/evaluator.py"], {}, "--program FILE"),
        (["initial_program.py", "evaluator.py"], {"config": Path("lost.yaml")}, "--config names lost.yaml"),
        (["seed.py", "evaluator.py"], {"program": Path("seed.py")}, "own format"),
        (["problem.toml", "initial_program.py", "evaluator.py"], {}, "problem.toml"),
    ],
)
def test_a_folder_that_leaves_a_doubt_is_refused_with_the_remedy(tmp_path, files, named, message):
    with pytest.raises(InputError, match=message):
        find_problem(write_files(tmp_path, dict.fromkeys(files, "")), named)


def test_named_files_are_remembered_by_the_run(tmp_path, out, server):
    files = {"theirs/start.py": SEED, "theirs/judge/score.py": "from rules import evaluate"}
    write_files(tmp_path, files | {"theirs/judge/rules.py": SCORES_IT, "my.yaml": "prompt: {system_message: Up.}"})
    command = ("run", "theirs", "--out", out, "--api-base", server.url, "--model", "scripted", "--workers", 1)
    flags = ("--program", "start.py", "--evaluator", "theirs/judge/score.py", "--config", "my.yaml")
    assert "Up." in cli(*command, *flags, "--dry-run", cwd=tmp_path).stdout
    cli(*command, *flags, "--samples", 1, cwd=tmp_path)
    cli("resume", out, "--samples", 2)
    again = problem_to_run(str(tmp_path / "theirs"), out, {})
    best, *_ = search(again, out, server, samples=3).export(tmp_path / "best")
    assert ["Up." in request.prompt for request in server.requests] == [True] * 3
    assert cli_json("eval", "theirs", best, *flags, cwd=tmp_path)["outcome"] == "ok"
    write_files(tmp_path, {"theirs/judge/rules.py": SCORES_IT.replace("()}", "() + 1}")})
    with pytest.raises(InputError, match=r"changed.*judge/rules\.py"):
        search(problem_of(out), out, server, samples=4)


def test_an_evaluator_outside_the_folder_works_in_its_own(tmp_path):
    files = {"task/initial_program.py": returning("int(open('data').read())"), "common/judge.py": SCORES_IT}
    write_files(tmp_path, files | {"common/data": "6"})
    assert seed_score(tmp_path / "task", evaluator="../common/judge.py") == 6


@pytest.mark.parametrize(("place", "start"), [("examples/task", "Y = 1"), (".", "Y = 1\nimport missing_client")])
def test_a_real_package_is_not_hidden_by_the_stand_in(tmp_path, place, start):
    evaluator = """
        from openevolve import Y
        from openevolve.evaluation_result import EvaluationResult
        from openevolve.helpers import x

        def evaluate(path):
            return EvaluationResult({"combined_score": x + Y})
    """
    write_files(tmp_path / place, {"openevolve/__init__.py": start, "openevolve/helpers.py": "x = 4"})
    assert seed_score(write_files(tmp_path / "examples/task", PLAIN | {"evaluator.py": evaluator})) == 5


def test_a_skydiscover_folder(tmp_path):
    evaluator = """
        from skydiscover.evaluation.evaluation_result import EvaluationResult

        def evaluate(path):
            return EvaluationResult({"combined_score": float(open("data.txt").read())})

        def evaluate_stage1(path):
            return {"combined_score": 0}
    """
    config = """
        diff_based_generation: false
        llm: {models: [{name: gemini/flash, weight: 2, top_k: 3}, {name: gpt-5}], timeout: 9}
        prompt: {system_message: task.txt}
        search: {type: adaevolve, database: {num_islands: 3, decay: 0.9}}
    """
    files = {"evaluator/evaluator.py": evaluator, "evaluator/evaluate.sh": "exit 1", "evaluator/data.txt": "8"}
    write_files(tmp_path, files | {"initial_program.py": SEED, "config.yaml": config, "task.txt": "Raise it."})
    problem = find_problem(tmp_path)
    settings = problem.defaults({})
    assert (seed_score(tmp_path), problem.description, settings["islands"]["count"]) == (8, "Raise it.", 3)
    assert (settings["model"], settings["api"]["key_env"], settings["prompt"]["diff"]) == ("flash", "GEMINI_API_KEY", 0)
    (other,) = settings["models"]
    assert (other["weight"], other["timeout_seconds"], other["api_base"] == settings["api_base"]) == (0.5, 9, False)
    assert problem.notices[-1].endswith(": search.type, search.database.decay, llm.models[].top_k.")
    assert notices_of(problem, {"model": "none"})[-1].endswith(": llm.models, llm.timeout.")


def test_a_skydiscover_script_scores_without_its_container(tmp_path):
    script = """
        import json, runpy, sys
        value = runpy.run_path(sys.argv[1])["value"]()
        print(json.dumps({"status": "success" if value else "error", "combined_score": value, "artifacts": {"a": "b"}}))
    """
    files = {"evaluator/evaluate.sh": 'set -eu\npython /benchmark/evaluator.py "$1"', "evaluator/evaluator.py": script}
    with Scorer(find_problem(write_files(tmp_path, files | {"initial_program.py": SEED}))) as score:
        good, refused, broken = (score(returning(value)) for value in (2, 0, "oops"))
    assert (good.score, good.feedback, refused.outcome, broken.outcome) == (2, "a: b", "invalid", "invalid")
    assert "NameError" in broken.feedback


def test_a_thetaevolve_folder(tmp_path):
    evaluator = """
        import os, subprocess, sys

        def evaluate(path, temp_dir=None):
            assert "leftover" not in os.listdir(temp_dir)
            return {"combined_score": float(subprocess.check_output([sys.executable, path], cwd=temp_dir))}
    """
    config = """
        variables: {core_parameters: {n: 26, target_value: 2.6}, BOUNDS: {26: 1.0e-06}}
        prompt:
          use_system_message_sampling: true
          system_message_list:
            - {message: "Place {core_parameters.n} and beat {target_value}.", weight: 0.3}
            - {message: "Keep {this}.", weight: 0.7}
        evaluator: {copy_folders: [../initial_programs/ref], copy_files: [lost.txt]}
    """
    variables = "import os, yaml\nALL = yaml.safe_load(open(os.environ['OPENEVOLVE_CONFIG_PATH']))['variables']"
    seed = "from openevolve.variables import ALL\nprint(ALL['BOUNDS'][26] * int(open('ref/best').read()))"
    write_files(tmp_path, {"openevolve/__init__.py": "", "openevolve/variables.py": variables})
    files = {"initial_programs/initial_program.py": seed, "initial_programs/ref/best": "2", "leftover": ""}
    files |= {"evaluators/evaluator_modular.py": evaluator, "configs/config_circles_XL.yaml": config}
    problem = find_problem(write_files(tmp_path / "examples/circles", files))
    assert seed_score(problem.folder) == 2e-6
    assert problem.settings["prompt"]["variants"] == ["Place 26 and beat 2.6.", "Keep {this}."]
    assert problem.unused == ["prompt.system_message_list[].weight", "evaluator.copy_files[lost.txt]"]


def test_the_settings_in_a_shinka_driver_are_used_or_listed(tmp_path):
    driver = """
        db = DatabaseConfig(num_islands=2, **strategy)
        evo = EvolutionConfig(num_generations=7, llm_models=["a"], task_sys_msg=load())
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
