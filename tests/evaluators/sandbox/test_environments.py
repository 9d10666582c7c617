"""What honest candidates need: their data, their toolchains and their own interpreter. It also runs as `nobody`."""

import json
import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from skerry.catalog import find_problem
from skerry.evaluators.pools.local import LocalPool
from skerry.evolve.config.loading import merge, validate
from support.tools import Scorer, write_files, write_problem

EVALUATOR = """
    def evaluate(program, sandbox):
        if hasattr(program, "command"):
            return {"score": 1, "value": sandbox.run(["sh", "-c", program.command]).stdout.strip()}
        return {"score": 1, "value": program.value()}
"""
PARALLEL = """
import multiprocessing as mp, numpy as np
from concurrent.futures import ProcessPoolExecutor
from joblib import Parallel, delayed

def double(x):
    return 2 * x

def add(total, lock):
    with lock:
        total.value += 3

def pooled(method):
    mp.set_start_method(method)
    with mp.Pool(2) as pool:
        return sum(pool.map(double, [1, 2]))

def shared(context):
    total, lock = context.Value("i", 3), context.Lock()
    (child := context.Process(target=add, args=(total, lock))).start()
    child.join()
    return total.value

def value():
"""


@pytest.fixture(scope="module", params=[[], ["namespaces"]], ids=["all layers", "no namespaces"])
def disable(request):
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    read = ["train.npz", "data/more.txt", "tables", "linked", "../beside.txt", str(root / "absolute.txt")]
    folder = write_problem(root / "problem", evaluator=EVALUATOR, toml=f"sandbox.read = {json.dumps(read)}")
    texts = ("data/more.txt", "data/other.txt", "tables/a/b.txt", "../beside.txt", "../absolute.txt", "../far/c.txt")
    write_files(folder, {name: Path(name).stem for name in (*texts, "../denied.txt", "helper.py")})
    (folder / "linked").symlink_to(root / "far")
    np.savez(folder / "train.npz", x=np.ones(300_000))
    return folder


@pytest.fixture(scope="module")
def scorer(folder, disable):
    problem = find_problem(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SKERRY_TEST_CASE", "made-up")
        with Scorer(problem, sandbox=problem.settings["sandbox"] | {"disable": disable}) as opened:
            yield opened


def returning(expression):
    return f"import os, socket, sys\ndef value():\n    return {expression}\n"


def value_of(result):
    assert result.outcome == "ok", result.feedback
    return result.metrics["value"]


def needs_guards(scorer):
    if not (scorer.pool.protections["landlock"] and scorer.pool.protections["seccomp"]):
        pytest.skip("this host lacks Landlock or seccomp")


def test_data_is_found_by_the_paths_that_were_written(scorer, folder):
    names = ["data/more.txt", "tables/a/b.txt", "linked/c.txt", "../beside.txt", str(folder.parent / "absolute.txt")]
    texts = value_of(scorer(returning(f"[open(name).read() for name in {names}]")))
    assert texts == ["more", "b", "c", "beside", "absolute"]
    assert value_of(scorer(returning("os.remove('train.npz') or 1"))) == 1
    assert value_of(scorer(returning("__import__('numpy').load('train.npz')['x'].sum()"))) == 300_000
    assert value_of(scorer("command = 'cat tables/a/b.txt'")) == "b"


def test_data_takes_no_scratch_space_and_a_granted_folder_may_hold_the_programs_name(tmp_path, disable):
    folder = write_problem(tmp_path, evaluator=EVALUATOR, toml="sandbox.read = ['.']")
    write_files(folder, {"large": "x" * 3_000_000, "program.py": "the user's own"})
    problem = find_problem(folder)
    grants = problem.settings["sandbox"] | {"disable": disable}
    with Scorer(problem, sandbox=grants, limits={"scratch_mb": 1}) as score:
        assert value_of(score(returning("[len(open('large').read()), os.path.exists('evaluator.py')]"))) == [3e6, False]
    assert (folder / "program.py").read_text() == "the user's own"


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        (returning("open('data/more.txt', 'w')"), "only in its scratch folder"),
        (returning("open('tables/new', 'w')"), "only in its scratch folder"),
        ("command = 'echo > ROOT/new'", "only in its scratch folder"),
        (returning("open('data/other.txt')"), "data/other.txt is in the sandbox only if `sandbox.read`"),
        ("command = 'cat $PWD/data/other.txt'", "data/other.txt is in the sandbox only if `sandbox.read`"),
        (returning("open('ROOT/denied.txt')"), "`sandbox.read`"),
        ("command = 'cat ROOT/denied.txt'", "`sandbox.read`"),
        ("import helper", "helper.py is in the sandbox only if `sandbox.read`"),
        ("import skerry_absent_module", "`sandbox.python`"),
        ("command = 'skerry-absent-command'", "`sandbox.python`"),
        (returning("os.environ['SKERRY_TEST_CASE']"), "`sandbox.env`"),
        (returning("socket.socket()"), "`sandbox.network`"),
    ],
)
def test_a_denied_access_names_its_setting(scorer, folder, source, hint):
    needs_guards(scorer)
    assert hint in scorer(source.replace("ROOT", str(folder.parent))).feedback
    assert (folder / "data/more.txt").read_text() == "more"


def test_no_hint_leads_to_the_evaluator(scorer, folder):
    needs_guards(scorer)
    for action in ("open('evaluator.py')", f"open('{folder}/evaluator.py')", f"os.listdir('{folder}')"):
        result = scorer(returning(action))
        assert result.outcome == "error"
        assert "sandbox." not in result.feedback


@pytest.mark.parametrize(
    "expression",
    [
        "pooled('fork')",
        "pooled('spawn')",
        "shared(mp.get_context('forkserver'))",
        "ProcessPoolExecutor(1, mp.get_context('spawn')).submit(double, 3).result()",
        "sum(Parallel(2)(delayed(np.max)(np.full(200_000, 3.0)) for _ in range(2)))",
        "sum(Parallel(2, batch_size=1)(delayed(abs)(0.25) for _ in range(24)))",
        "sum(Parallel(2, backend='multiprocessing')(delayed(double)(x) for x in (1, 2)))",
        "__import__('multiprocessing.shared_memory').shared_memory.ShareableList([6])[0]",
    ],
)
def test_parallel_python_works(scorer, expression):
    result = scorer(f"{PARALLEL}    return {expression}\n")
    assert value_of(result) == 6
    assert "serial" not in result.feedback


JAVA = 'class A { public static void main(String[] a) throws Exception { java.io.File.createTempFile("abc", ""); '
JAVA += "System.out.println(6); } }"
TEST = "import multiprocessing as m\ndef test(tmp_path):\n    with m.Pool(1) as p: assert p.apply(abs, [-6]) == 6"
COMMANDS = {
    "node": "node -e \"require('crypto').randomBytes(1); console.log(6)\"",
    "javac": f"echo '{JAVA}' > A.java && javac A.java && java A",
    "make": "echo 'int main() { return 6; }' > a.c && make -s a && (./a; echo $?)",
    "cargo": "cargo new -q --vcs none a && cd a && echo 'fn main() { print!(\"6\") }' > src/main.rs && cargo run -q",
    "sh": f"echo '{TEST}' > test_a.py && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q test_a.py >&2 && echo 6",
}


@pytest.mark.parametrize("tool", COMMANDS)
def test_toolchains_work(scorer, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    assert value_of(scorer(f"command = {COMMANDS[tool]!r}")) == "6"


def test_a_granted_folder_of_the_path_provides_commands(tmp_path, disable, monkeypatch):
    write_files(tmp_path, {"bin/skerry-tool": "#!/bin/sh\necho 6"})
    (tmp_path / "bin/skerry-tool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    problem = find_problem(write_problem(tmp_path / "problem", evaluator=EVALUATOR))
    with Scorer(problem, sandbox={"read": [tmp_path / "bin"], "disable": disable}) as score:
        assert value_of(score("command = 'skerry-tool'")) == "6"


def install_editable(packages, name, project):
    """Leave what pip leaves of a project that is built by Hatch or Flit."""
    record = json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}})
    write_files(packages, {f"{name}-1.dist-info/direct_url.json": record, f"{name}.pth": f"{project}\n"})
    write_files(project, {"pyproject.toml": "", f"{name}/__init__.py": f"NAME = {name!r}", "notes.py": ""})


@pytest.fixture(scope="module")
def own(tmp_path_factory, disable):
    """A problem whose folder holds an environment with no NumPy, msgpack or Skerry."""
    root = tmp_path_factory.mktemp("own")
    folder = write_problem(root / "problem", evaluator=EVALUATOR, toml="sandbox.python = '.venv/bin/python'")
    venv.create(folder / ".venv", symlinks=True)
    packages = Path(site.getsitepackages([str(folder / ".venv")])[0])
    write_files(packages, {"only_here.py": "NAME = 'only_here'", "sitecustomize.py": "import sys\nsys.custom = 1"})
    for name in ("flat", "inside", "repo", "outer"):
        install_editable(packages, name, (folder if name == "inside" else root) / name)
    write_files(root, {"outer/outer/run/run.db": "", "lib/src/plain/__init__.py": "NAME = 'plain'"})
    write_files(packages, {"plain.pth": str(root / "lib/src")})
    problem = find_problem(folder)
    settings = validate(merge(problem.settings, {"sandbox": {"disable": disable}}))
    score = Scorer(problem)
    score.pool = LocalPool(problem, settings, hidden=[root / "repo", root / "outer/outer/run"])
    with score:
        yield score, folder


def test_candidates_run_in_the_named_environment(own):
    score, folder = own
    prefix = str(folder / ".venv")
    assert value_of(score(returning("[sys.prefix, __import__('only_here').NAME]"))) == [prefix, "only_here"]
    assert value_of(score("command = 'python -c \"import sys; print(sys.prefix)\"'")) == prefix
    for module in ("numpy", "msgpack", "skerry"):
        assert "`sandbox.python`" in score(f"import {module}").feedback


def test_the_interpreters_own_sitecustomize_still_runs(own):
    score, folder = own
    check = "hasattr(__import__('sys'), 'custom')"
    outside = subprocess.check_output([folder / ".venv/bin/python", "-c", f"print({check})"], text=True)
    assert str(bool(value_of(score(returning(check))))) == outside.strip()


def test_the_named_environment_is_seeded_confined_and_parallel(own):
    score, folder = own
    draw = returning("__import__('random').Random().random()")
    assert value_of(score(draw)) == value_of(score(draw))
    pool = "__import__('multiprocessing').get_context('spawn').Pool(1)"
    assert value_of(score(returning(f"{pool}.apply(abs, [-6])"))) == 6
    needs_guards(score)
    assert "PermissionError" in score(returning(f"open('{folder}/evaluator.py')")).feedback


def test_only_the_packages_of_editable_installs_are_readable(own):
    score, folder = own
    assert value_of(score(returning("[__import__(name).NAME for name in ('flat', 'plain')]"))) == ["flat", "plain"]
    needs_guards(score)
    for module in ("notes", "inside", "repo", "outer"):
        assert score(returning(f"__import__({module!r}).__file__")).outcome == "error"
    assert "PermissionError" in score(returning(f"open('{folder.parent}/flat/notes.py')")).feedback


def test_the_oldest_supported_python_serves(tmp_path, disable):
    places = [*Path(sys.base_prefix).parent.glob("3.10*/bin/python"), shutil.which("python3.10")]
    working = [path for path in places if path and not subprocess.run([path, "-V"], capture_output=True).returncode]
    if not working:
        pytest.skip("Python 3.10 is not installed")
    problem = find_problem(write_problem(tmp_path, evaluator=EVALUATOR))
    with Scorer(problem, sandbox={"python": os.fspath(working[0]), "disable": disable}) as score:
        assert value_of(score(returning("list(sys.version_info[:2])"))) == [3, 10]
