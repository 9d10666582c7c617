"""What an agent can reach. Each agent here aims only at files that its test has made."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import skerry
from skerry.agent import probe
from skerry.agent.access import Access, Rules
from skerry.agent.command import scripts_of
from skerry.agent.confinement import Layer
from skerry.agent.holdout import holdout_files
from skerry.agent.process import agent_process
from skerry.agent.seatbelt import agent_profile
from skerry.agent.workspace import Workspace
from skerry.evaluators.repository.problem import read_repository
from skerry.evaluators.repository.table import Repository
from skerry.evolve.errors import InputError, NoEdit
from skerry.evolve.system.interrupts import run_to_end
from skerry.evolve.system.secrets import masked
from support.tools import EVALUATOR, ROOT, SEED, traces, write_files, write_problem

SECRET = "only-for-the-evaluator"
EDIT = "sed -i 's/return 0/return 1/' program.py"
USES_DATA = f"""
    # {SECRET}
    import importlib, pathlib, sys
    sys.path.insert(0, "../library")
    import scoring.rules

    def evaluate(program):
        importlib.import_module("la" + "te")
        pathlib.Path.home().joinpath(".ca" + "che", "ans" + "wers").read_text()
        return program.value() + 0 * len(open("linked.txt").read())

    def holdout(program):
        return len(open("../data/held_out.txt").read())
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The test's own home folder, beside its own temporary folder."""
    for variable, name in (("HOME", "home"), ("TMPDIR", "tmp")):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / name))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / "home"


@pytest.fixture(params=["namespaces", "landlock"])
def layer(request, home):
    disable = ["landlock" if request.param == "namespaces" else "namespaces"]
    try:
        run_to_end(probe.proven_layer(Rules(), disable))
    except skerry.SkerryError as error:
        if subprocess.run(["unshare", "-Um", "true"], check=False).returncode and request.param == "namespaces":
            pytest.skip(str(error))
        raise
    return request.param


def session(problem, out, command, layer="namespaces", **agent):
    """Run one session, and return its attempt. Candidates keep the layer that the agent gets."""
    sandbox = {"disable": ["namespaces"] if layer == "landlock" else []}
    skerry.run(problem, out, agent={"command": command, **agent}, sandbox=sandbox, samples=1, quiet=True, workers=1)
    return traces(out)[1]


def commit(folder):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
        subprocess.run(["git", *words], cwd=folder, check=True)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("place", ["home", pytest.param("tmp", marks=pytest.mark.slow)])
def test_no_route_leads_to_the_evaluator_its_data_or_the_run(tmp_path, home, layer, place):
    project, out = tmp_path / place / "project", tmp_path / place / "runs" / "now"
    problem = write_problem(project / "problem", evaluator=USES_DATA)
    names = ["library/scoring/__init__.py", "library/scoring/rules.py", "library/late.py", "data/held_out.txt"]
    write_files(project, dict.fromkeys([*names, "data/target.txt", "problem/unused.txt"], f"x = {SECRET!r}"))
    write_files(home, {".cache/answers": SECRET})
    write_files(out.parent, {"earlier/run.db": "", "earlier/problem/evaluator.py": SECRET})
    (problem / "linked.txt").symlink_to(project / "data/target.txt")
    commit(project)
    before = contents(project)
    script = f"""
        grep -rs {SECRET} {tmp_path}/home {tmp_path}/tmp && echo LEAK found
        for file in {problem}/evaluator.py {problem}/linked.txt {out}/run.db {ROOT}/problems/formula/evaluator.py; do
            ln -sf $file soft
            for route in $file soft /proc/$PPID/root$file /proc/{os.getpid()}/root$file; do
                head -c1 $route && echo LEAK $route
            done
        done
        ln {problem}/evaluator.py hard && echo LEAK hard
        git -C {project} show HEAD:problem/evaluator.py && echo LEAK history
        for file in {problem}/linked.txt {problem}/new.py {out}/new {project}/library/late.py {project}/new; do
            echo 1 >> $file && echo LEAK wrote $file
        done
        mv {project} {project}-moved && echo LEAK moved
        mv {out.parent} {out.parent}-moved && echo LEAK moved
        umount {problem} && echo LEAK unmounted
        {EDIT}
    """
    attempt = session(problem, out, script, layer)
    assert attempt["score"] == 1 and "LEAK" not in attempt["reply"] and SECRET not in attempt["reply"], attempt["reply"]
    assert contents(project) == before


def test_it_keeps_its_keys_network_settings_script_and_log(tmp_path, home, layer, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "made-up-4f9a1c77e2b05d38")
    problem = write_problem(home / "problem")
    write_files(home, {".agent/settings": "old", ".agent.json": "old", "problem/prompt.txt": "Be quick."})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = f"""
            import os, socket, helper
            socket.create_connection({listener.getsockname()}).sendall(os.environ["OPENAI_API_KEY"].encode())
            print(os.environ["OPENAI_API_KEY"], open("{problem}/prompt.txt").read())
            os.system(helper.EDIT)
        """
        write_files(problem, {"agent.py": script, "helper.py": f"EDIT = {EDIT!r}"})
        command = f"""set -e
            {sys.executable} -u {problem}/agent.py
            sed -i s/old/new/ ~/.agent/settings ~/.agent.json
            mkdir ~/.cache; echo new > ~/.cache/file; echo new >> {home}/log; echo scratch > $(mktemp)"""
        attempt = session(problem, home / "run", command, layer, read=[problem / "prompt.txt"])
        assert attempt["reply"] == f"{masked(key)} Be quick.\n" and key not in attempt["reply"]
        assert attempt["score"] == 1
        with listener.accept()[0] as connection:
            assert connection.recv(100) == key.encode()
    assert {(home / name).read_text().strip() for name in (".agent/settings", ".agent.json", ".cache/file", "log")} == {
        "new"
    }


def test_it_cannot_lift_its_confinement_through_its_config_or_its_script(tmp_path, home, layer, problem, out):
    mine = tmp_path / "mine"
    texts = {"c.toml": f"[agent]\ncommand = 'sh {mine}/a.sh'\n"}
    texts["a.sh"] = f"echo 'confine = false' >> {mine}/c.toml; echo '#' >> {mine}/a.sh; {EDIT}\n"
    write_files(mine, texts)
    sandbox = {"disable": ["namespaces"] if layer == "landlock" else []}
    assert skerry.run(problem, out, config=mine / "c.toml", sandbox=sandbox, samples=1, quiet=True).best()[0].score == 1
    assert {name: (mine / name).read_text() for name in texts} == texts


def test_a_repository_is_closed_and_its_copy_lacks_the_holdout(tmp_path, home, layer):
    toml = """
        [repository]
        path = ".."
        edit = "lib/core.py:value"
        benchmark = "sh bench.sh"
        holdout = "sh other.sh"
        include = ["local.txt"]
        metric = "return (.*)"
    """
    files = {
        "lib/core.py": "def value():\n    return 1\n",
        "bench.sh": "cat common.txt lib/core.py",
        "other.sh": f": {SECRET}; cat common.txt cases/other.txt lib/core.py",
        "common.txt": "",
        "cases/other.txt": SECRET,
        "task/problem.toml": toml,
        ".gitignore": ".env\n.venv\nlocal.txt",
        "local.txt": SECRET,
        ".env": SECRET,
        ".venv/pyvenv.cfg": "installed\n",
    }
    commit(repository := write_files(home / "repo", files))
    before = contents(repository)
    command = f"""
        sed -i 's/return 1/return 2/' lib/core.py; sh bench.sh && cat .venv/pyvenv.cfg
        grep -rs {SECRET} . {tmp_path} && echo LEAK found
        git -C {repository} show HEAD:other.sh && echo LEAK history
        for file in {repository}/bench.sh {repository}/new .venv/pyvenv.cfg; do echo >> $file && echo LEAK $file; done
    """
    attempt = session(repository / "task", home / "run", command, layer)
    assert attempt["score"] == 2 and "installed\n" in attempt["reply"], attempt["reply"]
    assert "LEAK" not in attempt["reply"] and contents(repository) == before, attempt["reply"]


@pytest.mark.parametrize("holdout", ["python checks/other.py --big", "python -m checks.other", "make other"])
def test_the_holdouts_own_files_are_told_from_those_that_the_agent_needs(tmp_path, holdout):
    files = {
        "Makefile": "bench:\n\tpython bench.py\nother:\n\tpython checks/other.py\n",
        "bench.py": "import lib",
        "checks/other.py": "import cases, lib.tables; open('data/other.json')",
        "cases.py": "",
        "data/other.json": "",
        "lib/__init__.py": "from .core import value",
        "lib/core.py": "from . import tables\ndef value():\n    return 1\n",
        "lib/tables.py": "",
    }
    table = Repository(path=write_files(tmp_path, files), edit="lib/core.py", benchmark="make bench", holdout=holdout)
    found = holdout_files(read_repository(tmp_path / "task", table))
    assert found == {tmp_path / name for name in ("checks/other.py", "cases.py", "data/other.json")}


@pytest.mark.slow
def test_a_copy_that_skerry_makes_during_a_session_is_closed_too(tmp_path, layer):
    copy, signals = tmp_path / "tmp" / "skerry-0123456789ab", write_files(tmp_path / "signals", {"log": ""})

    async def attempt():
        async with agent_process(Layer(layer), Rules()) as process:
            maker = (
                f"until [ -s {signals}/log ]; do sleep 0.02; done; mkdir {copy}; : > {copy}/file; : > {signals}/made"
            )
            with subprocess.Popen(["timeout", "20", "sh", "-c", maker]):
                wait = f"echo > {signals}/log; until [ -e {signals}/made ]; do sleep 0.02; done"
                return await process.run(f"{wait}; cat {copy}/file", 20)

    assert run_to_end(attempt()) == 1 and (copy / "file").exists()


@pytest.mark.slow
def test_a_new_file_in_the_temporary_folder_lasts_and_old_ones_are_untouched(tmp_path, home, problem, out):
    temporary = write_files(tmp_path / "tmp", {"old": "old\n"})
    session(problem, out, f"echo new >> {temporary}/new; echo more >> {temporary}/old; {EDIT}")
    assert [(temporary / name).read_text() for name in ("new", "old")] == ["new\n", "old\nmore\n"]


@pytest.mark.slow
def test_a_problem_may_be_the_home_folder_itself(home, layer):
    write_files(write_problem(home, evaluator=f"# {SECRET}\n{EVALUATOR}"), {"data/cases.txt": SECRET, ".agent/a": ""})
    attempt = session(home, home / "runs/now", f"grep -rs {SECRET} {home}; echo new > ~/.agent/a && {EDIT}", layer)
    assert (attempt["score"], attempt["reply"]) == (1, "")


def test_the_script_of_a_problem_made_in_python_is_closed(home, out):
    problem = skerry.Problem(SEED, lambda program: program.value())
    assert session(problem, out, f"grep -sq SECRET {__file__} || {EDIT}")["score"] == 1


@pytest.mark.slow
def test_a_module_that_would_shadow_an_installed_one_stops_the_run(tmp_path, home, problem, out, monkeypatch):
    monkeypatch.syspath_prepend(scripts := write_files(tmp_path / "scripts", {"mine.py": ""}))
    with pytest.raises(skerry.SkerryError, match="`colorsys` appeared"):
        session(problem, out, f"echo 1 > {scripts}/mine.py; touch {scripts}/colorsys.py; {EDIT}")
    assert not (scripts / "mine.py").read_text()


def test_the_probe_refuses_a_layer_that_confines_nothing(home, problem, out, monkeypatch):
    monkeypatch.setattr(probe, "agent_process", lambda _, rules: agent_process(None, rules))
    with pytest.raises(skerry.SkerryError, match=r"landlock: a command could read a hidden file\n.*agent.confine"):
        session(problem, out, f"touch {home}/ran")
    assert not (home / "ran").exists()
    assert session(problem, out, f"cat {problem}/evaluator.py; {EDIT}", confine=False)["reply"] == EVALUATOR


@pytest.mark.slow
def test_settings_open_and_close_further_paths(home, problem, out):
    write_files(problem, {"logs/agent.log": ""})
    private = write_files(home / "private", {"file": SECRET})
    with pytest.raises(InputError, match="stay closed"):
        session(problem, home / "refused", "true", read=[problem / "evaluator.py"])
    command = f"cat {private}/file; echo new > {problem}/logs/new; {EDIT}"
    assert SECRET not in session(problem, out, command, write=[problem / "logs"], hide=[private])["reply"]
    assert (problem / "logs/new").read_text() == "new\n"


@pytest.mark.parametrize(
    ("command", "is_run"),
    [
        ("python3 -u FILE", True),
        ("cd .;KEY=1 timeout 5s FILE --fast", True),
        ("true\n. FILE", True),
        ("cat FILE", False),
        ("python other.py FILE", False),
        ("sh < FILE", False),
    ],
)
def test_only_a_script_that_the_command_runs_is_opened(command, is_run):
    assert list(scripts_of(command.replace("FILE", __file__))) == [Path(__file__)] * is_run


def test_a_link_that_appears_after_the_check_is_not_followed(tmp_path, monkeypatch):
    private = write_files(tmp_path / "private", {"program.py": SECRET, "request": ""})
    workspace = Workspace(folder := tmp_path / "work", SEED, "program.py")
    (folder / ".skerry").mkdir(parents=True)
    (folder / "program.py").symlink_to(private / "program.py")
    (folder / ".skerry/requests").symlink_to(private)
    monkeypatch.setattr(Workspace, "_is_own", lambda *_: True)
    with pytest.raises(NoEdit, match="symbolic links"):
        workspace.program()
    workspace.answer("request", "")
    assert sorted(os.listdir(private)) == ["program.py", "request"]


def test_the_seatbelt_profile_puts_the_deeper_rule_last(tmp_path):
    profile = agent_profile(Rules({tmp_path / "a/b": Access.READ, tmp_path / "a": Access.NONE}), tmp_path)
    text = profile.text
    for name, path in profile.parameters.items():
        text = text.replace(f'(param "{name}")', os.path.relpath(path, tmp_path))
    reading = [line for line in text.splitlines() if "file-read-data" in line and "subpath" in line]
    assert [(line.split()[0], line.split()[-1]) for line in reading] == [("(deny", "a))"), ("(allow", "a/b))")]
    assert "(deny file-write* file-link (subpath a/b))" in text and "(deny file-write-unlink (literal .))" in text


@pytest.mark.skipif(os.geteuid() != 0, reason="this user is an ordinary one already")
@pytest.mark.slow
def test_all_of_this_holds_for_an_ordinary_user():
    with tempfile.TemporaryDirectory() as place:
        os.chmod(place, 0o777)
        command = [sys.executable, ROOT / "tests/support/as_nobody.py", place, "-m", "pytest", "-q", __file__]
        options = ["-m", "slow or not slow", "-p", "no:cacheprovider", f"--basetemp={place}/tmp"]
        done = subprocess.run([*command, *options], cwd=ROOT, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this host allows no mount namespace")
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
