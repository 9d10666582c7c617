"""Finding the files of another engine's folder, and the layouts of SkyDiscover and ThetaEvolve."""

from pathlib import Path

import pytest

from skerry.catalog import find_problem
from skerry.engine.stored_problem import problem_of, problem_to_run
from skerry.evaluators.pools.bundle import Bundle
from skerry.evaluators.registry import kind_of
from skerry.evolve.errors import InputError
from support.foreign import PLAIN, SCORES_IT, returning, seed_score
from support.tools import SEED, Scorer, cli, cli_json, search, write_files


def test_a_configuration_of_another_name_is_used_if_alone_and_else_listed(tmp_path):
    write_files(tmp_path, PLAIN | {"config_phase_1.yaml": "prompt: {system_message: One.}", "environment.yml": "a: b"})
    assert find_problem(tmp_path).description == "One."
    write_files(tmp_path, {"configs/two.yml": "# Two\rprompt: {system_message: Two.}\rllm:\r  api_key: sk-written"})
    problem = find_problem(tmp_path)
    assert (problem.description, tmp_path / "configs/two.yml" in kind_of(problem).secrets) == ("", True)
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


@pytest.mark.slow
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
    assert kind_of(problem).notices({"model": "none"})[-1].endswith(": llm.models, llm.timeout.")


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
    assert seed_score(problem.folder) == seed_score(Bundle.pack(problem).unpack(tmp_path / "node")) == 2e-6
    assert problem.settings["prompt"]["variants"] == ["Place 26 and beat 2.6.", "Keep {this}."]
    assert problem.unused == ["prompt.system_message_list[].weight", "evaluator.copy_files[lost.txt]"]
