import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from importlib.util import find_spec
from random import Random

import pytest

import skerry
from skerry import Problem, SkerryError
from skerry.evolve.errors import InputError
from skerry.evolve.store import migrations, reader
from support.server import Climber, Server, chat, rewrite
from support.tools import (
    ROOT,
    SEED,
    SKERRY,
    alive,
    cli,
    cli_json,
    descendants,
    query,
    samples_in,
    search,
    traces,
    wait_until,
    write_files,
)  # fmt: skip

REPLIES = "SELECT id, reply, reply_ids FROM attempts ORDER BY id"


def run_until(moment, signal_file, *arguments, **settings):
    """In a child process. At the named moment it tells the test, and stands still to be killed."""
    from skerry.evolve.store.writer import Store
    from skerry.rl.backends.local import trainer

    def stand_still(*_):
        signal_file.touch()
        time.sleep(60)

    places = {"training": (trainer.torch.nn.utils, "clip_grad_norm_"), "writing": (trainer, "publish_folder")}
    if place := (places | {"written": (Store, "add_update")}).get(moment):
        setattr(*place, stand_still)
    skerry.run(*arguments, **settings)


@pytest.mark.slow
def test_twenty_kills_lose_nothing(problem, out, tiny_model, tmp_path):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["skerry.api", "scipy.optimize", "skerry.rl.setup.trainable", "support.tiny_model", "pytest"]
    )
    settings = {"model": tiny_model, "samples": 1500, "quiet": True, "workers": 2, "sampling": {"group_size": 16}}
    rng, stored, reached = Random(0), [], tmp_path / "reached"
    for moment in rng.sample(["training", "writing", "written"] * 2 + ["any"] * 14, 20):
        child = processes.Process(target=run_until, args=(moment, reached, problem, out), kwargs=settings)
        child.start()
        if moment == "any":
            target = samples_in(out) + 1
            wait_until(lambda target=target: samples_in(out) >= target)
            time.sleep(rng.uniform(0, 0.1))
        else:
            wait_until(reached.exists)
            reached.unlink()
        process_tree = descendants(child.pid)
        child.kill()
        child.join()
        assert process_tree
        wait_until(lambda process_tree=process_tree: not alive(process_tree), 20)
        assert query(out, "PRAGMA integrity_check") == [("ok",)]
        assert query(out, REPLIES)[: len(stored)] == stored
        stored = query(out, REPLIES)

    total = len(stored) + 96  # This leaves room for an update, even if every earlier one was killed.
    status = skerry.run(problem, out, **settings | {"samples": total}).status()
    assert query(out, REPLIES)[: len(stored)] == stored
    assert (status["samples"], sum(status["outcomes"].values()), status["pending"]) == (total, total, 0)
    assert [trace["id"] for trace in traces(out)] == list(range(total + 1))
    assert query(out, "PRAGMA foreign_key_check") == []
    assert query(out, "SELECT count(*) FROM updates") == [(status["policy_version"],)]
    assert max(path.name for path in (out / "adapters").iterdir()) == f"{status['policy_version']:06d}"


@pytest.fixture
def live_run(problem, out, server):
    """A run that has stored a reply whose evaluation does not end."""
    replies = iter([rewrite(1), rewrite("__import__('time').sleep(20) or 2")])
    server.respond = lambda _: chat(next(replies, "no"))
    words = ["run", problem, "--out", out, "--api-base", server.url, "--samples", 4, "--concurrency", 1, "--workers", 1]
    with subprocess.Popen([*SKERRY, *map(str, words)], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: samples_in(out) == 2)
        yield process, words
        process.kill()


def test_a_live_run_can_be_read_and_not_joined(live_run, out):
    status = cli_json("status", out)
    assert (status["running"], status["pending"], status["best"]["score"]) == (True, 1, 1)
    assert "return 1" in skerry.Run.open(out).export(top=1)[0].read_text()
    assert "Another process" in cli(*live_run[1], status=1).stderr


@pytest.mark.slow
def test_ctrl_c_stops_the_run_and_says_how_to_resume(live_run, out):
    process, words = live_run
    process_tree = descendants(process.pid)
    process.send_signal(signal.SIGINT)
    _, said = process.communicate()
    assert process.returncode == 130
    assert f"To resume:\n  skerry run {words[1]} --out" in said
    assert "Traceback" not in said
    wait_until(lambda: not alive(process_tree), 10)
    assert cli_json("status", out)["pending"] == 1  # so it did not wait for the evaluation
    cli(*words, "--set", "limits.seconds=0.5")
    assert cli_json("status", out)["outcomes"] == {"ok": 1, "no_edit": 2, "timeout": 1}


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_keeps_the_store(problem, out, server):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    words = ["run", problem, "--out", out, "--api-base", server.url, "--samples", 100]
    said = cli(*words, status=1, preexec_fn=small_disk).stderr
    assert "Free some disk space" in said
    assert "Traceback" not in said
    assert 0 < samples_in(out) < 100
    cli(*words)
    assert sum(cli_json("status", out)["outcomes"].values()) == 100


@pytest.mark.slow
def test_one_request_at_a_time_makes_runs_identical(problem, tmp_path):
    def trace_of(name, seed):
        with Server() as server:
            search(problem, tmp_path / name, server, samples=40, concurrency=1, workers=3, seed=seed)
        return [trace | {"seconds": 0, "elapsed": 0} for trace in traces(tmp_path / name)]

    assert trace_of("a", 1) == trace_of("b", 1) != trace_of("c", 2)


def test_a_slow_reply_holds_up_only_its_own_slot(problem, out, server):
    calls, others_done, climber = itertools.count(1), threading.Event(), Climber()

    def respond(request):
        if (call := next(calls)) == 1:
            return climber(request) if others_done.wait(60) else chat("stalled")
        if call == 30:
            others_done.set()
        return climber(request)

    server.respond = respond
    assert search(problem, out, server, samples=30, concurrency=2).status()["outcomes"] == {"ok": 30}


def test_a_changed_evaluator_is_refused_and_can_be_rescored(problem, out, server):
    search(problem, out, server, samples=10)
    before = [trace["score"] for trace in traces(out)]
    write_files(problem, {"evaluator.py": "# A remark.\r\ndef evaluate(program):\r\n    return program.value()\r\n"})
    search(problem, out, server, samples=10)
    write_files(problem, {"evaluator.py": "def evaluate(program):\n    return -program.value()\n"})
    with pytest.raises(InputError, match=r"changed .*: evaluator.\nAdd --rescore"):
        search(problem, out, server, samples=10)
    search(problem, out, server, samples=10, rescore=True)
    assert [-trace["score"] for trace in traces(out)] == before
    assert len(server.requests) == 10
    write_files(problem, {"seed.py": SEED.replace("0", "1")})
    with pytest.raises(InputError, match="seed"):
        search(problem, out, server)


def test_a_function_evaluator_is_known_by_its_code_and_data(out, server):
    def scaled(factor):
        return Problem(SEED, lambda program: factor * program.value())

    for samples in (1, 2):
        search(scaled(2), out, server, samples=samples)
    with pytest.raises(InputError, match="evaluator"):
        search(scaled(3), out, server)


@pytest.mark.parametrize(("stop", "reason"), [({"plateau": 5}, "plateau"), ({"minutes": 1e-3}, "time")])
def test_stop_rules(problem, out, server, stop, reason):
    server.respond = lambda _: time.sleep(0.02) or chat("no")
    status = search(problem, out, server, concurrency=1, stop=stop).status()
    assert status["stopped"] == reason
    assert status["samples"] <= 5


@pytest.fixture(params=sorted(path.name for path in (ROOT / "tests" / "stored").glob("format-*")))
def stored_run(request, out):
    return shutil.copytree(ROOT / "tests" / "stored" / request.param, out)


def test_every_stored_format_opens_whole_and_resumes(stored_run, server):
    run = skerry.Run.open(stored_run)
    frame = run.dataframe()
    assert (len(frame), run.status()["policy_version"], frame["reply"].count()) == (33, 2, 32)
    assert run.best()[0].score == frame["score"].min()
    adapter = stored_run / "lora" if find_spec("torch") else None
    assert run.export(adapter=adapter)[0].read_text() == run.best()[0].source
    cli("report", stored_run)
    status = search("formula", stored_run, server, samples=34, rescore=True).status()
    assert status["samples"] == sum(tally["attempts"] for tally in status["operators"].values()) == 34


def test_a_released_run_of_an_unchanged_problem_resumes_without_rescoring(problem, out, server):
    before = traces(shutil.copytree(ROOT / "tests" / "stored" / "hosted-format-1", out))
    server.respond = lambda _: chat(before[-1]["reply"])
    assert search(problem, out, server, samples=9).status()["outcomes"] == {"ok": 8, "duplicate": 1}
    assert traces(out)[:9] == before


def test_a_released_run_of_a_changed_problem_is_refused(problem, out, server):
    before = traces(shutil.copytree(ROOT / "tests" / "stored" / "hosted-format-1", out))
    write_files(problem, {"evaluator.py": "def evaluate(program):\n    return -program.value()\n"})
    for _ in range(2):
        with pytest.raises(InputError, match=r"changed .*: evaluator"):
            search(problem, out, server, samples=9)
    assert traces(out) == before


@pytest.mark.parametrize("name", ["data-format-2", "data-format-3"])
def test_a_run_stored_under_python_3_11_knows_its_data_and_its_duplicates(name, tmp_path, out, server):
    before = traces(shutil.copytree(ROOT / "tests" / "stored" / name, out))
    problem = shutil.copytree(out / "problem", tmp_path / "scaled")
    server.respond = lambda _: chat(before[-1]["reply"])
    with pytest.raises(InputError, match=r"changed .*: file scale.txt\."):
        search(write_files(problem, {"scale.txt": "3"}), out, server, samples=5)
    for samples in (5, 6):
        run = search(write_files(problem, {"scale.txt": "2"}), out, server, samples=samples)
        assert run.status()["outcomes"] == {"ok": 4, "duplicate": samples - 4}
    assert traces(out)[:5] == before
    with pytest.raises(InputError, match=r"changed .*: file scale.txt\."):
        search(write_files(problem, {"scale.txt": "3"}), out, server, samples=7)


def test_the_long_texts_of_a_stored_run_are_read_whole(out):
    _, *children = traces(shutil.copytree(ROOT / "tests" / "stored" / "long-texts-format-2", out))
    for number, child in zip(range(1, 5), children, strict=True):
        for text in (child["source"], child["reply"]):
            assert text.count("# Note") == 300 and f"return -x - v / {number}" in text


def test_a_later_format_migrates_an_older_run(stored_run, server, monkeypatch):
    steps = [*migrations.MIGRATIONS, lambda db: db.execute("ALTER TABLE attempts ADD COLUMN later TEXT DEFAULT 'x'")]
    monkeypatch.setattr(migrations, "MIGRATIONS", steps)
    monkeypatch.setattr(reader, "VERSION", len(steps))
    before = (stored_run / "run.db").read_bytes()
    assert query(stored_run, "SELECT DISTINCT later FROM attempts") == [("x",)]
    assert (stored_run / "run.db").read_bytes() == before
    search("formula", stored_run, server, samples=33, rescore=True)
    monkeypatch.undo()
    with pytest.raises(SkerryError, match="newer Skerry"):
        skerry.Run.open(stored_run)
    with closing(sqlite3.connect(stored_run / "run.db")) as database:
        assert database.execute("SELECT count(later) FROM attempts").fetchone() == (34,)


def test_a_damaged_store_is_named_and_left_alone(problem, out, server):
    write_files(out, {"run.db": "not a database" * 100})
    with pytest.raises(SkerryError, match=r"run\.db"):
        search(problem, out, server)
    assert os.path.getsize(out / "run.db") == 1400
