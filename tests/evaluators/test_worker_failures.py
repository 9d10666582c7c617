"""Every signal here goes to a process that the test started."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress

import psutil
import pytest

from skerry.catalog import find_problem
from skerry.evaluators.pools.local import MAX_INTERRUPTIONS
from skerry.evaluators.worker.file_log import Use
from support.tools import Scorer, wait_until, write_problem

EVALUATOR = """
    import os, pathlib, subprocess, threading, time

    held = []

    def evaluate(program):
        pathlib.Path("began").touch()
        exec(program.STEPS)
        return {"score": 1, "pid": os.getpid()}

    def verify(solution):
        time.sleep(solution)
        return 1
"""
COORDINATOR = """
import json, sys
from skerry.catalog import find_problem
from support.tools import Scorer
with Scorer(find_problem(sys.argv[1]), **json.loads(sys.argv[2])) as score:
    for line in sys.stdin:
        result = score(json.loads(line))
        print(result.outcome, result.owner, flush=True)
"""


def program(steps):
    """Make a program that tells the evaluator above which steps to take."""
    return f"import os\nfrom time import sleep\nSTEPS = {steps!r}\ndef run(code, f=None): exec(code)\n"


def running(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return found


def send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@pytest.fixture
def folder(tmp_path):
    return write_problem(tmp_path / "p", evaluator=EVALUATOR)


@pytest.fixture
def coordinator(folder, tmp_path):
    """Start a pool in a process of its own, and return it and its descendants once an evaluation has begun."""
    (tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp"), "PYTHONPATH": os.pathsep.join(sys.path)}
    started = []

    def start(steps, **settings):
        command = [sys.executable, "-c", COORDINATOR, folder, json.dumps(settings)]
        process = psutil.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        started.append(process)
        print(json.dumps(program(steps)), file=process.stdin, flush=True)
        wait_until((folder / "began").exists)
        started.extend(process.children(recursive=True))
        return process, started[1:]

    yield start
    send(started, signal.SIGCONT)
    started[0].communicate()


@pytest.mark.slow
def test_the_program_and_the_evaluator_each_have_a_clock(folder):
    with Scorer(find_problem(folder), limits={"seconds": 0.4, "evaluator_seconds": 1.2}) as score:
        assert score(program("time.sleep(0.6); program.sleep(0)")).outcome == "ok"
        assert score.runner.run(score.pool.verify("0.6")).outcome == "ok"
        for steps in ("while True: program.sleep(0.005)", "program.run('f()', lambda: time.sleep(0.8))"):
            result = score(program(steps))
            assert (result.outcome, result.owner, "limits.seconds" in result.feedback) == ("timeout", "candidate", True)
        for result in (score(program("time.sleep(60)")), score.runner.run(score.pool.verify("60"))):
            assert (result.owner, "limits.evaluator_seconds" in result.feedback) == ("evaluator", True)


@pytest.mark.parametrize(("whom", "verdict"), [("all", "machine"), ("workers", "machine"), ("coordinator", "ok")])
def test_a_suspension_is_never_a_timeout(coordinator, whom, verdict):
    process, workers = coordinator("program.sleep(0.5)", limits={"seconds": 1, "evaluator_seconds": 1})
    stopped = {"all": [process, *workers], "workers": workers, "coordinator": [process]}[whom]
    send(stopped, signal.SIGSTOP)
    time.sleep(1.3)
    send(stopped, signal.SIGCONT)
    assert verdict in process.stdout.readline().split()
    assert running(workers[:1])


@pytest.mark.parametrize(
    ("number", "everyone", "disable"),
    [(signal.SIGKILL, False, []), (signal.SIGTERM, True, []), (signal.SIGHUP, True, ["namespaces"])],
)
def test_nothing_is_left_after_a_signal(coordinator, folder, tmp_path, number, everyone, disable):
    steps = "held.append(subprocess.Popen(['sleep', '30'])); open('child', 'w'); program.sleep(20)"
    process, _ = coordinator(steps, sandbox={"disable": disable})
    wait_until((folder / "child").exists)
    tree = process.children(recursive=True)
    assert list((tmp_path / "tmp").iterdir())
    send([process, *tree * everyone], number)
    wait_until(lambda: not running(tree), 15)
    assert not list((tmp_path / "tmp").iterdir())


def test_killed_processes_are_the_machines_failure(folder):
    def kill_when_begun(choose):
        wait_until((folder / "began").exists)
        send(choose(set(psutil.Process().children()) - others), signal.SIGKILL)

    def worker(children):
        return [child for child in running(children) if "skerry.evaluators.worker" in child.cmdline()]

    def server(children):
        return [process for child in running(children) for process in child.children(recursive=True)]

    others = set(psutil.Process().children())
    with Scorer(find_problem(folder), sandbox={"disable": ["namespaces"]}) as score:
        for choose in (worker, server):
            (killer := threading.Thread(target=kill_when_begun, args=[choose])).start()
            assert score(program("program.sleep(20)")).owner == "machine"
            killer.join()
            os.kill(score(program("")).metrics["pid"], signal.SIGKILL)
            assert score(program("")).outcome == "ok"
            (folder / "began").unlink()
    assert set(psutil.Process().children()) == others


def test_a_program_cannot_blame_the_machine_for_ever(folder):
    with Scorer(find_problem(folder)) as score:
        results = [score(program("program.run('os.kill(os.getpid(), 9)')")) for _ in range(MAX_INTERRUPTIONS + 2)]
    assert [result.owner for result in results] == ["machine"] * MAX_INTERRUPTIONS + ["candidate"] * 2


def test_a_sandbox_that_cannot_be_set_up_is_always_the_machines_failure(folder, tmp_path, monkeypatch):
    with Scorer(find_problem(folder)) as score:
        assert score(program("os._exit(0)")).owner == "evaluator"
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
            assert {score(program("")).owner for _ in range(MAX_INTERRUPTIONS + 2)} == {"machine"}
        assert score(program("")).outcome == "ok"


@pytest.mark.parametrize(
    "leak",
    [
        "held.append(b'x' * 140_000_000)",
        "for _ in range(40): held.append(open(os.devnull))",
        "for _ in range(20): threading.Thread(target=time.sleep, args=[60]).start()",
    ],
    ids=["memory", "descriptors", "threads"],
)
def test_a_worker_that_leaks_is_replaced(folder, leak):
    (folder / "data").touch()
    steps = ["open('data').close()", leak, leak, ""]
    with Scorer(find_problem(folder)) as score:
        pids = [score(program(f"time.sleep(0.03)\n{step}")).metrics["pid"] for step in steps]
        assert (Use.READ, folder / "data") in score.pool.take_file_uses()
    assert pids[0] == pids[2] != pids[3]
