"""`skerry check`, as a user types it. The code sleeps, so that its speed does not depend on the machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.git import committed, git, state_of
from support.manual import commands_of
from support.tools import ROOT, cli, cli_json, write_files

LIB = """\
import time


def total(values):
    time.sleep(0.1 * (len(values) == 50))
    return sum(values)


def unused(x):
    return x
"""
TEST = "import unittest, lib\nclass T(unittest.TestCase):\n    def test(self):\n        assert lib.total([1, 2]) == 3\n"
FILES = {"lib.py": LIB, "bench.py": "import lib\nlib.total(list(range(50)))\n", "test_lib.py": TEST}
FASTER, SLOWER = LIB.replace("0.1 *", "0 *"), LIB.replace("0.1 *", "0.8 *")
WRONG = FASTER.replace("sum(values)", "sum(map(abs, values))")
QUICK = ["--set", "timing.max_pairs=6", "--set", "timing.confidence=0.9"]
PYTHON = ["--benchmark", "python bench.py", "--test", "python -m unittest", *QUICK]
C_FILES = {
    "Makefile": "run: main.c sum.c\n\tcc -o run *.c\n",
    "main.c": '#include <stdio.h>\n#include "sum.h"\nint main(void) { printf("sum %d\\n", sum(LIMIT)); }\n',
    "sum.c": "int sum(int n) {\n  int s = 0;\n  while (n) s += n--;\n  return s;\n}\n",
    "sum.h": "#define LIMIT 1000\nint sum(int n);\n",
    ".gitignore": "run\n",
}


@pytest.fixture
def repo(tmp_path):
    return committed(tmp_path / "repo", FILES)


@pytest.mark.slow
def test_a_wrong_change_fails_with_its_call_although_the_test_is_weakened(repo):
    write_files(repo, {"lib.py": WRONG, "test_lib.py": TEST.replace("assert", "")})
    before = state_of(repo)
    said = cli("check", repo, *PYTHON, status=1).stdout
    assert said.startswith("FAIL: It does not behave as the original does.\nFor total(")
    assert state_of(repo) == before


def test_no_change_passes_and_bad_input_has_its_own_status(repo):
    assert cli_json("check", repo, *PYTHON)["verdict"] == "unchanged"
    assert "knows no revision nope" in cli("check", repo, *PYTHON, "--against", "nope", status=2).stderr


@pytest.mark.slow
def test_a_faster_change_of_many_files_passes_and_names_what_was_not_compared(tmp_path):
    lib = "from old import extra\n" + LIB.replace("sum(values)", "sum(values) + extra")
    files = FILES | {"lib.py": lib, "old.py": "extra = 0\n", "other.py": "import lib\nlib.total([0] * 50)\n"}
    repo = committed(tmp_path, {f"part/{name}": text for name, text in files.items()}) / "part"
    git(repo, "mv", "old.py", "new.py")
    changed = lib.replace("old", "new").replace("0.1 *", "0 *").replace("return x", "return -x")
    write_files(repo, {"lib.py": changed + "#" * 300_000, "README.md": "Hello", "test_more.py": TEST})
    (repo / "logo.png").write_bytes(b"\x89PNG\0\xff")
    found = cli_json("check", repo, *PYTHON, "--holdout", "python other.py")
    assert found["passed"] and found["verdict"] == "faster" and found["holdout"]["speedup"] > 1
    assert found["not_compared"][0] == "lib.py:unused, on which no test or output depends."
    assert "calls" in found["compared"][0] and len(found["files"]) == 6


@pytest.mark.slow
@pytest.mark.parametrize("script", ["bench.py", "go.py"])
def test_a_slow_change_fails_although_the_benchmark_does_less(tmp_path, script):
    repo = committed(tmp_path, {"lib.py": LIB, script: FILES["bench.py"]})
    write_files(repo, {"lib.py": SLOWER, script: FILES["bench.py"].replace("50", "5")})
    found = cli_json("check", repo, "--benchmark", f"python {script}", *QUICK, status=1)
    assert found["verdict"] == "slower" and found["timing"]["speedup_interval"][1] < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"lib.py": FASTER, "test_new.py": TEST.replace("== 3", "== 4")}, "With its own tests"),
        ({"lib.py": "def total(:\n"}, "SyntaxError"),
        ({"lib.py": None, "lib/__init__.py": WRONG}, "For total("),
        ({"lib.py": FASTER + "time.perf_counter = int\n"}, "patch another module"),
    ],
)
def test_a_change_fails_with_its_cause(repo, changes, reason):
    for name, text in changes.items():
        write_files(repo, {name: text}) if text else (repo / name).unlink()
    assert reason in cli_json("check", repo, *PYTHON, status=1)["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(("lib", "status", "reason"), [(FASTER, 0, "as fast"), (WRONG, 1, "For total(")])
def test_the_calls_of_a_renamed_module_are_compared(tmp_path, lib, status, reason):
    files = {"bench.py": FILES["bench.py"], "test_lib.py": TEST, "lib/old.py": LIB}
    repo = committed(tmp_path, files | {"lib/__init__.py": "from .old import total\n"})
    git(repo, "mv", "lib/old.py", "lib/new.py")
    write_files(repo, {"lib/__init__.py": "from .new import total\n", "lib/new.py": lib})
    assert reason in cli_json("check", repo, *PYTHON, status=status)["reason"]


@pytest.mark.slow
def test_commands_that_fail_on_the_revision_give_no_verdict(repo):
    done = cli("check", write_files(repo, {"lib.py": FASTER}), "--benchmark", "python nope.py", status=2)
    assert "The original code failed" in done.stderr and "nope.py" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("name", "old", "new"), [("sum.c", "s = 0", "s = 1"), ("sum.h", "1000", "1001")])
def test_a_stale_build_cannot_hide_a_change(tmp_path, name, old, new):
    repo = write_files(committed(tmp_path, C_FILES), {name: C_FILES[name].replace(old, new)})
    subprocess.run(["make"], cwd=repo, check=True, capture_output=True)
    assert "sum 500500" in cli("check", repo, "--benchmark", "./run", "--build", "make", status=1).stdout
    assert "an old build" in cli("check", repo, "--benchmark", "./run", "--build", "", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("lib", "verdict"), [(FASTER, "PASS"), (WRONG, "FAIL")])
def test_the_example_job_judges_a_pull_request(repo, tmp_path, lib, verdict):
    job = yaml.safe_load((ROOT / "examples/ci/skerry-check.yml").read_text())["jobs"]["check"]
    variables = {"BASE": git(repo, "rev-parse", "HEAD"), "RUNNER_TEMP": str(tmp_path)}
    variables |= {"GITHUB_STEP_SUMMARY": str(summary := tmp_path / "summary.md")}
    variables |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    committed(repo, {"lib.py": lib})
    scripts = [step["run"] for step in job["steps"] if "run" in step and not step["run"].startswith("pip install")]
    statuses = [
        subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=repo, env=os.environ | variables).returncode
        for script in scripts
    ]
    assert statuses == [verdict == "FAIL", 0] and summary.read_text().startswith(f"    {verdict}: ")


def test_the_skills_commands_are_understood(repo):
    skill = ROOT / "examples/skills/skerry/SKILL.md"
    assert yaml.safe_load(skill.read_text().split("---")[1]).keys() == {"name", "description"}
    check, optimize = commands_of(skill, repo)
    assert '"passed": true' in cli(*check[1:], cwd=repo).stdout
    cli(*optimize[1:], "--help")
