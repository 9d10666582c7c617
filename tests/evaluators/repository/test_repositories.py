import json
import shutil
import subprocess

import pytest
import tomli_w

import skerry
from skerry.catalog import find_problem
from skerry.evolve.errors import InputError
from support.server import chat
from support.tools import ROOT, Scorer, cli, cli_json, search, write_files

LAYERS = pytest.mark.parametrize("disable", [[], ["namespaces"]], ids=["all", "no-namespaces"])
LIBRARY = {
    "src/lib/__init__.py": "",
    "src/lib/units.py": "def scale(x):\n    return x\n\n\ndef unrelated():\n    '''No function scale is here.'''\n",
    "src/lib/core.py": "from .units import scale\n\n\ndef loss():\n    return scale(5)\n",
    "check.py": "from lib.core import loss\nassert loss() > 0, 'the loss must be positive'\n",
    "bench.py": "from lib.core import loss\nprint('loss: 99')\nprint(f'loss: {loss()} units')\n",
    "data/kept.txt": "kept",
}
COMMANDS = {"test": "python check.py", "benchmark": "python bench.py", "metric": "loss: (.*)"}


def make(tmp_path, files=LIBRARY, edit="src/lib/core.py:loss", evaluator=None, **table):
    write_files(tmp_path / "repo", files)
    manifest = {"direction": "minimize", "repository": {"path": "../repo", "edit": edit, **COMMANDS, **table}}
    own = {"problem.toml": tomli_w.dumps(manifest)} | ({"evaluator.py": evaluator} if evaluator else {})
    return write_files(tmp_path / "problem", own)


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


@LAYERS
def test_nothing_that_a_candidate_does_outlives_its_command(tmp_path, disable):
    problem = find_problem(make(tmp_path))
    before = contents(tmp_path / "repo")
    vandal = f"""import os, shutil
    if os.path.exists("cache") or open("data/kept.txt").read() != "kept":
        return 1
    open("cache", "w").close()
    times = os.stat("bench.py")
    open("bench.py", "r+").write("print(0); exit() #")
    os.utime("bench.py", ns=(times.st_atime_ns, times.st_mtime_ns))
    shutil.rmtree("data")
    os.symlink({str(tmp_path / "repo" / "data")!r}, "data")
    for path in ({str(tmp_path / "repo" / "check.py")!r}, "../planted"):
        try:
            open(path, "a").close()
            return -1
        except OSError:
            pass
    return 3"""
    with Scorer(problem, sandbox={"disable": disable}) as score:
        assert [score(problem.seeds[0].replace("return scale(5)", vandal)).score for _ in range(2)] == [3, 3]
        assert score(problem.seeds[0]).score == 5
    assert contents(tmp_path / "repo") == before


def test_failures_carry_the_output(tmp_path):
    problem = find_problem(make(tmp_path))
    with Scorer(problem, limits={"seconds": 3}) as score:
        noisy, infinite, endless = (
            score(problem.seeds[0].replace("return scale(5)", body))
            for body in ("print('x\\n' * 99_999, flush=True); return -1", "return float('inf')", "while True: pass")
        )
    assert noisy.outcome == "invalid" and noisy.feedback.endswith("the loss must be positive")
    assert "skerry-" not in noisy.feedback
    assert infinite.outcome == "invalid" and "not a finite number" in infinite.feedback
    assert endless.outcome == "timeout"


@LAYERS
def test_a_build_is_renewed_for_each_candidate_and_serves_both_commands(tmp_path, disable):
    files = {
        "Makefile": "out/tool: main.c value.c\n\tmkdir -p out && cc main.c value.c -o $@\n",
        "main.c": '#include <stdio.h>\nint value(void);\nint main(void) { printf("loss: %d\\n", value()); }\n',
        "value.c": "int value(void) {\n    return 5;\n}\n",
    }
    folder = make(tmp_path, files, "value.c:value", build="make", test="out/tool", benchmark="out/tool")
    problem = find_problem(folder)
    with Scorer(problem, sandbox={"disable": disable}) as score:
        results = [score(problem.seeds[0].replace("5;", value)) for value in ("4;", "3;", "oops;", "5;")]
    assert [result.score for result in results] == [4, 3, None, 5]
    assert results[2].outcome == "error" and "oops" in results[2].feedback


def test_an_evaluator_calls_the_edited_module_and_runs_commands_in_the_copy(tmp_path):
    evaluator = """
    def evaluate(program, sandbox):
        return program.loss() + len(sandbox.run(["cat", "data/kept.txt"]).stdout)
    """
    problem = find_problem(make(tmp_path, evaluator=evaluator, benchmark="", metric=""))
    with Scorer(problem) as score:
        assert score(problem.seeds[0].replace("(5)", "(2)")).score == 6
        assert score(problem.seeds[0].replace("(5)", "(-2)")).outcome == "invalid"


def test_a_run_ends_in_a_patch_and_notices_a_changed_repository(tmp_path, out, server):
    folder, repository = make(tmp_path), tmp_path / "repo"
    server.respond = lambda _: chat("```python\ndef loss():\n    return scale(2)\n```")
    run = search(folder, out, server, samples=1)
    prompt = server.requests[0].prompt
    assert "def scale(x)" in prompt and "python check.py" in prompt and "unrelated" not in prompt
    assert search(folder, out, server, samples=2).status()["samples"] == 2

    (repository / "check.py").write_text("")
    with pytest.raises(InputError, match="repository's files"):
        search(folder, out, server, samples=3)
    shutil.rmtree(folder)
    run.export(patch=tmp_path / "best.patch")
    subprocess.run(["git", "apply", tmp_path / "best.patch"], cwd=repository, check=True)
    assert (repository / "src/lib/core.py").read_text() == LIBRARY["src/lib/core.py"].replace("5", "2")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"test": "echo broken; exit 3"}, "status 3.*\nbroken"),
        ({"metric": "accuracy: (.*)"}, "Nothing in the benchmark's output"),
        ({"metric": "loss: (.*"}, "not a regular expression"),
        ({"tests": "true"}, "Did you mean test?"),
        ({"path": "../elsewhere"}, "is not a folder"),
        ({"benchmark": "python {repo}/bench.py"}, "relative"),
        ({"benchmark": "", "metric": ""}, "needs a `benchmark`"),
    ],
)
def test_a_mistake_is_named_before_a_model_is_asked(tmp_path, out, server, table, message):
    folder = make(tmp_path, **{key: value.format(repo=tmp_path / "repo") for key, value in table.items()})
    with pytest.raises(InputError, match=message):
        search(folder, out, server, samples=1)
    assert not server.requests


@pytest.mark.slow
def test_init_checks_names_and_eval_warns_of_tests_that_check_nothing(tmp_path):
    repository = write_files(tmp_path / "repo", LIBRARY)
    words = ["init", repository / "tuning", "--repo", repository, "--test", "true", "--benchmark", "python bench.py"]
    assert "Did you mean loss?" in cli(*words, "--edit", "src/lib/core.py:los", status=2).stderr
    assert not (repository / "tuning").exists()
    cli(*words, "--edit", "src/lib/core.py:loss", "--metric", "loss: (.*)")
    (changed := tmp_path / "core.py").write_text(LIBRARY["src/lib/core.py"].replace("5", "7"))
    assert cli_json("eval", repository / "tuning", changed)["score"] == 7
    (repository / "bench.py").write_text("print('loss: 5')")
    assert "nothing checks a candidate" in cli("eval", repository / "tuning").stderr


@pytest.mark.slow
def test_the_example_is_made_faster(tmp_path, out):
    faster = "from collections import Counter\ndef word_counts(text):\n    return Counter(WORD.findall(text.lower()))"
    settings = {"model": lambda _: f"```\n{faster}\n```", "timing": {"max_pairs": 20}, "quiet": True}
    run = skerry.run(ROOT / "examples/repository", out, samples=1, **settings)
    best = json.loads((out / "export/manifest.json").read_text())["programs"][0]
    assert 1 < best["metrics"]["speedup_interval"][0] <= best["score"] == run.best()[0].score
    patch = (out / "export" / best["patch"]).read_text()
    assert "interval" in patch.splitlines()[0] and "EVOLVE" not in patch
    copy = shutil.copytree(ROOT / "examples/repository/wordstats", tmp_path / "copy")
    subprocess.run(["git", "apply", "-"], input=patch, text=True, cwd=copy, check=True)
