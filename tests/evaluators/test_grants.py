import runpy
import shutil
import site
import sys
import venv
from pathlib import Path

import pytest

import skerry
from skerry import Problem, SkerryError
from skerry.catalog import find_problem
from skerry.engine.stored_problem import problem_of
from skerry.evaluators.pools.bundle import Bundle, GrantedData
from skerry.evaluators.sandbox.hints import Access, with_hint
from skerry.evolve.config.loading import validate
from support.tools import SEED, Scorer, traces, write_files, write_problem

READER = "def value():\n    return float(open('data/x.txt').read()) + 0\n"


def test_a_path_given_elsewhere_is_found_after_a_resume_from_another_folder(tmp_path, out, monkeypatch):
    def mutate(parents, rng):
        return READER.replace("+ 0", f"+ {rng.random()}")

    problem = write_problem(tmp_path / "problem", seed=READER)
    monkeypatch.chdir(write_files(tmp_path / "here", {"data/x.txt": "5"}))
    options = {"operators": [mutate], "quiet": True, "workers": 1}
    skerry.run(problem, out, samples=1, sandbox={"read": ["data/x.txt"]}, **options)
    monkeypatch.chdir(tmp_path)
    skerry.run(problem_of(out), out, samples=3, **options)
    assert [trace["outcome"] for trace in traces(out)][-3:] == ["ok"] * 3


def test_a_problem_made_in_python_finds_data_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"data/x.txt": "5"}))
    with Scorer(Problem(READER, lambda program: program.value()), sandbox={"read": [tmp_path / "data"]}) as score:
        assert score(READER).score == 5


def test_a_node_without_the_data_gets_a_copy(tmp_path):
    toml = "sandbox.read = ['data', '../y.txt']"
    write_files(write_problem(tmp_path / "home/problem", toml=toml), {"data/x.txt": "5", "../y.txt": "2"})
    problem = find_problem(tmp_path / "home/problem")
    bundle, data = Bundle.pack(problem), GrantedData.pack(problem, validate(problem.settings).sandbox)
    shutil.rmtree(tmp_path / "home")
    with Scorer(bundle.unpack(tmp_path / "node"), sandbox=data.unpack(tmp_path / "copies").model_dump()) as score:
        assert score(READER.replace("+ 0", "+ float(open('../y.txt').read())")).score == 7


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (None, "cannot be run"),
        ("#!/bin/sh\necho hello", "another program"),
        (f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 9)\n$3"', "Python 3.9"),
    ],
    ids=["missing", "not Python", "too old"],
)
def test_a_wrong_interpreter_is_refused_before_anything_runs(problem, tmp_path, script, reason):
    if script:
        (tmp_path / "python").write_text(script)
        (tmp_path / "python").chmod(0o755)
    with pytest.raises(SkerryError, match=rf"sandbox\.python must name Python 3\.10 or later.*{reason}"):
        Scorer(find_problem(problem), sandbox={"python": tmp_path / "python"}).__enter__()


def test_an_editable_install_that_defines_the_evaluator_stays_unreadable(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    write_files(Path(site.getsitepackages([str(tmp_path / "env")])[0]), {"mine.pth": str(tmp_path / "src")})
    files = {"scoring/__init__.py": "def evaluate(program):\n    return program.value()", "tools/__init__.py": ""}
    write_files(tmp_path / "src", files)
    evaluate = runpy.run_path(str(tmp_path / "src/scoring/__init__.py"))["evaluate"]
    with Scorer(Problem(SEED, evaluate), sandbox={"python": tmp_path / "env"}) as score:
        assert score(f"import tools\n{SEED}").outcome == "ok"
        assert score(f"import scoring\n{SEED}").outcome == ("error" if score.pool.protections["landlock"] else "ok")


@pytest.mark.parametrize(
    ("message", "setting"),
    [
        ("RuntimeError: Found no NVIDIA driver on your system.", "sandbox.gpu"),
        ("RuntimeError: No CUDA GPUs are available", "sandbox.gpu"),
        ("urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>", "sandbox.network"),
        ("java.net.SocketException: Operation not permitted", "sandbox.network"),
        ("sh: 1: CASE: parameter not set", "sandbox.env"),
        ("Error: ENOENT: no such file or directory, open '/scratch/my data.csv'", "sandbox.read"),
        ("java.io.FileNotFoundException: x.csv (No such file or directory)", "sandbox.read"),
        ("FileNotFoundError: x.csv not found.", "sandbox.read"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'go'", "sandbox.python"),
        ("make: go: No such file or directory", "sandbox.python"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'nowhere.csv'", None),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'run/run.db'", None),
        ("cat: run/run.db: Permission denied", None),
        ("KeyError: 'OTHER'", None),
        ("no such file: \0 '' \udc80 " + "x" * 5000, None),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_hints(tmp_path, message, setting):
    write_files(tmp_path, {"x.csv": "", "my data.csv": "", "run/run.db": ""})
    access = Access(tmp_path, Path("/scratch"), secrets=[tmp_path / "run"], withheld=["CASE"])
    hint = with_hint(message, access).removeprefix(message)
    assert f"`{setting}`" in hint if setting else not hint


def test_what_is_granted_gets_no_hint(tmp_path):
    message = "No CUDA GPUs are available\nNetwork is unreachable"
    assert with_hint(message, Access(tmp_path, tmp_path, network=True, gpu=True)) == message
