"""The agent operator, with small shell scripts as agents."""

import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

import skerry
from skerry.agent.notes import Notes
from skerry.agent.workspace import Workspace
from skerry.cli import app
from skerry.engine.job import make_job
from skerry.evolve.errors import InputError, NoEdit
from skerry.evolve.store.writer import writing
from skerry.evolve.types import Direction
from support.tools import SEED, SKERRY, alive, cli, search, traces, wait_until, write_files, write_problem

PUT = 'put() { sed -i "s/return .*/return $1/" program.py; }; now=$(sed -n "s/.*return //p" program.py); '
# The sleepers end by themselves, should the watchdog fail.
SPAWN = "(trap '' TERM; setsid sleep 60 & echo $! >> {0}); echo $$ >> {0}; "


def run(problem, out, command, samples, *, agent=(), **settings):
    agent = {"command": PUT + command, **dict(agent)}
    return skerry.run(problem, out, agent=agent, samples=samples, quiet=True, workers=1, **settings)


def living(pids):
    found = []
    for pid in pids.read_text().split():
        with suppress(psutil.Error):
            found.append(psutil.Process(int(pid)))
    return alive(found)


def test_evaluations_are_limited_stored_and_counted_and_each_has_the_transcript(problem, out):
    write_files(problem, {"holdout.txt": "secret"})
    command = "find . -type f; cat TASK.md; .skerry/evaluate; for n in 7 7 oops 9; do put $n; .skerry/evaluate; done"
    status = run(problem, out, f"{command}; put 3; echo bye >&2", 3, agent={"evaluations": 2}).status()

    assert [(one["operator"], one["outcome"], one["score"]) for one in traces(out)[1:]] == [
        ("agent", "ok", 7),
        ("agent", "error", None),
        ("agent", "ok", 3),
    ]
    assert (status["samples"], status["model"], status["best"]["id"]) == (3, "none", 1)
    reply = CliRunner().invoke(app, ["show", str(out), "1", "--reply"]).output
    assert traces(out)[1]["prompt"] in reply and reply.endswith("still scored.\nbye\n")
    assert [reply.count(text) for text in ("score: 0\n", "score: 7\n", "NameError", "score: 9")] == [1, 2, 1, 0]
    assert {line for line in reply.splitlines() if line.startswith("./")} == {
        "./TASK.md",
        "./program.py",
        "./.skerry/evaluate",
        "./.skerry/attempts/0.md",
    }


def test_coral_passes_notes_on_across_a_resume_and_interrupts_an_agent_that_is_stuck(problem, out):
    first = "echo 40 > .skerry/notes/answer; for n in 1 2 3 4 5 6 7 8 9 10; do put -$n; .skerry/evaluate; done"
    command = f"if [ -e .skerry/notes/answer ]; then put $(cat .skerry/notes/answer); else {first}; fi"
    stop = {"plateau": 10}
    assert run(problem, out, command, 40, strategy="coral", stop=stop).status()["samples"] == 10
    reply = traces(out)[1]["reply"]
    assert [reply.count(text) for text in ("Before you go on", "different one", "Now consolidate")] == [10, 2, 1]
    assert run(problem, out, command, 11, stop={"plateau": 99}).best()[0].score == 40


def test_notes_of_sessions_that_overlap_are_all_kept(tmp_path):
    with writing(tmp_path, Direction.MAXIMIZE) as store:
        notes = Notes(store)
        notes.merge({}, start := {"log": "a", "old": "x", "tools": "t"})
        notes.merge(start, {"log": "ab", "tools/run.sh": "r"})
        notes.merge(start, start | {"log": "ac"})
        assert Notes(store).texts == notes.texts == {"log": "ab\nc", "tools/run.sh": "r"}


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("sed -i 's/return 0/return 5/; s/LIMIT = 1/LIMIT = 9/' program.py", "return 5"),
        ("sed -i 's/return 0/return math.e/; 1i import math' program.py", "import math"),
        ("printf 'def value():\\r\\n    return 6\\r\\n' > program.py", "return 6\n"),
        ("mv program.py other.py; ln -s other.py program.py", NoEdit("is a link")),
        ("rm program.py", NoEdit("deleted")),
        ("rm program.py; mkfifo program.py", NoEdit("regular file")),
        ("truncate -s 50M program.py", NoEdit("^program.py is larger")),
        ("printf '\\377' >> program.py", NoEdit("UTF-8")),
    ],
)
def test_only_the_editable_parts_are_taken(tmp_path, command, result):
    workspace = Workspace(tmp_path, f"LIMIT = 1\n{SEED}", "program.py")
    workspace.fill(None, {})
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    if isinstance(result, NoEdit):
        with pytest.raises(NoEdit, match=str(result)):
            workspace.program()
    else:
        frozen, _, editable = workspace.program().partition("# EVOLVE-BLOCK-START")
        assert frozen == "LIMIT = 1\n" and result in editable


def test_a_repository_is_copied_without_its_problem_and_is_never_written_to(tmp_path, out):
    toml = """[repository]
path = ".."
edit = "lib/core.py:value"
benchmark = "sh bench.sh"
metric = "return (.*)"
"""
    files = {"lib/core.py": "def value():\n    return 1\n", "bench.sh": "cat lib/core.py", "task/problem.toml": toml}
    repository = write_files(tmp_path / "repo", files)
    command = "ls; sed -i 's/return 1/return 2/' lib/core.py; sh bench.sh; echo 'echo return 99' > bench.sh"
    assert run(repository / "task", out, command, 1).best()[0].score == 2
    assert {"bench.sh", "lib", "task"} & set(traces(out)[1]["reply"].split()) == {"bench.sh", "lib"}
    assert all((repository / name).read_text() == text for name, text in files.items())


def test_an_agent_writes_a_first_program_and_is_held_to_the_cost_cap(tmp_path, out):
    problem = write_problem(tmp_path / "problem", toml='description = "Define value()."')
    (problem / "seed.py").unlink()
    command = "printf 'def value():\\n    return %d\\n' $((now + 1)) > program.py; echo 1.5 > .skerry/cost"
    status = run(problem, out, command, 50, agent={"cost": 2}, stop={"cost": 4}).status()
    assert (status["stopped"], status["cost"], status["samples"], status["best"]["score"]) == ("cost", 3, 2, 2)


def test_a_command_that_always_fails_stops_the_run_and_leaves_no_process(problem, out, tmp_path):
    pids = tmp_path / "pids"
    with pytest.raises(skerry.SkerryError, match=r"status 3(.|\n)*not logged in"):
        run(problem, out, f"setsid sleep 60 & echo $! >> {pids}; put oops$$; echo not logged in; exit 3", 1000)
    assert [one["outcome"] for one in traces(out)[1:]] == ["error"] * 3
    assert not living(pids)


def test_an_agent_that_is_denied_every_edit_is_heard_and_stopped(problem, out):
    command = "agent.command=echo I may not edit program.py."
    done = cli("run", problem, "--out", out, "--set", command, "--workers", 1, status=1)
    assert done.stderr.count("I may not edit program.py.") == 2 and "3 sessions in a row" in done.stderr
    assert [one["outcome"] for one in traces(out)[1:]] == ["no_edit"] * 3


@pytest.mark.parametrize(
    ("command", "outcomes"),
    [
        ("echo '# Nothing to gain.' >> program.py; put '0  # the same'", ["duplicate"] * 3),
        pytest.param("put oops$$", ["error"] * 10, marks=pytest.mark.slow),
    ],
)
def test_other_useless_sessions_stop_the_run_too(problem, out, command, outcomes):
    with pytest.raises(skerry.SkerryError, match=f"{len(outcomes)} sessions in a row"):
        run(problem, out, command, 1000)
    assert [one["outcome"] for one in traces(out)[1:]] == outcomes


def test_a_short_run_of_failures_is_an_error_until_something_has_scored(problem, out):
    with pytest.raises(skerry.SkerryError, match=r"every session(.|\n)*no key"):
        run(problem, out, "echo no key; exit 1", 1)
    assert (traces(out)[1]["outcome"], traces(out)[1]["feedback"].splitlines()[-1]) == ("error", "no key")
    run(problem, out, "put 3", 2)
    assert run(problem, out, "exit 1", 3).best()[0].score == 3


def test_a_timeout_keeps_the_edit_and_the_ends_of_a_long_transcript(problem, out, tmp_path):
    command = SPAWN.format(pids := tmp_path / "pids") + "put 4; pwd; seq 400000; sleep 60"
    assert run(problem, out, command, 1, agent={"seconds": 1.5}).best()[0].score == 4
    folder, *_, last = (reply := traces(out)[1]["reply"]).split()
    assert last == "400000" and "bytes are left out" in reply and len(reply) < 1_100_000
    assert not living(pids) and not Path(folder).exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
@pytest.mark.slow
def test_an_interrupted_session_leaves_nothing_behind_and_loses_no_evaluation(problem, out, tmp_path, number):
    pids, folder = tmp_path / "pids", tmp_path / "folder"
    work = f"echo 8 > .skerry/notes/next; echo started; put 5; .skerry/evaluate; pwd > {folder}; sleep 60"
    (problem / "problem.toml").write_text(f"[agent]\ncommand = '''{PUT}{SPAWN.format(pids)}{work}'''")
    with subprocess.Popen([*SKERRY, "run", problem, "--out", out, "--workers", "1"]) as process:
        try:
            scratch = Path(wait_until(lambda: folder.exists() and folder.read_text().strip()))
        finally:
            process.send_signal(number)
    wait_until(lambda: not living(pids) and not scratch.exists(), 20)
    assert (traces(out)[1]["score"], traces(out)[1]["reply"].split()[0]) == (5, "started")
    assert run(problem, out, "put $((now + $(cat .skerry/notes/next)))", 2).best()[0].score == 13


def test_a_named_model_shares_the_samples(problem, out, server):
    agent = {"command": f"{PUT} put $$", "evaluations": 0}
    tallies = search(problem, out, server, agent=agent, samples=6, prompt={"rewrite": 0, "crossover": 0}).status()
    assert {name: tally["attempts"] for name, tally in tallies["operators"].items()} == {"agent": 3, "diff": 3}


def test_only_a_name_or_a_share_brings_in_a_model(problem, out):
    def settings(**given):
        return make_job(problem, out, None, {"agent": {"command": "true"}, **given}, rescore=False).settings

    assert (settings().model, settings().edits.expression) == ("none", 0)
    assert settings(strategy="funsearch").model == settings(edits={"constants": 0.5}).model == "none"
    assert settings(prompt={"diff": 1}).model is None
    with pytest.raises(InputError, match=r"Set agent\.cost"):
        settings(stop={"cost": 1})
    with pytest.raises(InputError, match=r"set agent\.command"):
        settings(strategy="coral", agent={})
