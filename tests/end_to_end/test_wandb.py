"""Weights & Biases, with the real package in its offline mode, and the callback methods that it is built on."""

import json
import struct
import subprocess
import sys
from contextlib import nullcontext, suppress

import psutil
import pytest
from typer.testing import CliRunner

import skerry
from skerry.cli import app
from skerry.evolve.system.extras import install_line
from skerry.wandb import callback as wandb_callback
from support.server import chat, rewrite
from support.tools import SKERRY, alive, descendants, query, samples_in, search, wait_until, write_problem

pytestmark = pytest.mark.usefixtures("offline_wandb")

STOPPED = "Logging to Weights & Biases has stopped"
BLOCK, HEADER = 32768, struct.Struct("<IHB")


class Log:
    """What one process logged. W&B's file is a LevelDB log of protobuf records, whose pieces never cross a block."""

    def __init__(self, path):
        from wandb.proto.wandb_internal_pb2 import Record

        self.data, self._records, at, pieces = path.read_bytes(), [], HEADER.size, b""
        while at + HEADER.size <= len(self.data):
            _, length, kind = HEADER.unpack_from(self.data, at)
            at += HEADER.size + length
            pieces += self.data[at - length : at]
            if kind in (1, 4):  # It is a whole record, or the last piece of one.
                self._records.append(Record.FromString(pieces))
                pieces = b""
            at += -at % BLOCK if -at % BLOCK < HEADER.size else 0
        self.run = self.of("run")[0]
        self.rows = [self.values(row.item) for row in self.of("history")]
        self.config, self.summary = (
            self.values(item for record in self.of(kind) for item in record.update) for kind in ("config", "summary")
        )
        self.exit_codes = [record.exit_code for record in self.of("exit")]

    def of(self, kind):
        return [getattr(record, kind) for record in self._records if record.HasField(kind)]

    def curve(self, name):
        return [(row["samples"], row[name]) for row in self.rows if name in row]

    @staticmethod
    def values(items):
        return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def logs(folder):
    return [Log(path) for path in sorted(folder.glob("wandb/offline-run-*/*.wandb"))]


def own_processes(word, pid=None):
    found = []
    for process in descendants(pid):
        with suppress(psutil.Error):
            found += [process] * any(word in argument for argument in process.cmdline())
    return found


@pytest.mark.slow
def test_a_run_and_its_resume_are_one_wandb_run(tmp_path, out, server):
    evaluator = """
        def evaluate(program):
            value = program.value()
            return {"score": value, "twice": 2 * value, "words": "private", "huge": 10**400, "nan": float("nan")}
    """
    problem = write_problem(tmp_path / "problem", evaluator=evaluator, toml='direction = "minimize"')
    replies = iter([rewrite(-2), rewrite(5), "no code", rewrite(-1), rewrite(-3)])
    server.respond = lambda _: chat(next(replies))
    flags = ["--api-base", server.url, "--model", "scripted", "--concurrency", "1", "--workers", "1"]
    prices = ["--set", "api.input_price=1e5", "--set", "api.output_price=0", "--set", "stop.cost=inf"]
    start = ["run", str(problem), "--out", str(out), *flags, *prices, "--samples", "3", "--wandb", "trials"]
    for words in (start, ["resume", str(out), "--samples", "5"], ["resume", str(out), "--wandb", ""]):
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0 and STOPPED not in result.output

    first, second = logs(out)
    assert (first.run.project, first.run.display_name) == (second.run.project, "run") == ("trials", "run")
    assert first.run.run_id == second.run.run_id
    assert first.curve("search/score") + second.curve("search/score") == [(1, -2), (2, 5), (4, -1), (5, -3)]
    assert first.curve("search/best") == [(0, 0), (1, -2), (2, -2), (3, -2)]
    assert second.curve("search/best") == [(3, -2), (4, -2), (5, -3)]
    assert second.curve("metrics/twice") == [(4, -2), (5, -6)]
    assert {name for row in first.rows for name in row if name.startswith("metrics/")} == {"metrics/twice"}
    assert [second.curve(name)[-1] for name in ("usage/cost", "outcomes/ok")] == [(5, pytest.approx(5)), (5, 4)]
    assert (first.config["samples"], second.config["samples"], second.config["model"]) == (3, 5, "scripted")
    assert (second.summary["best/id"], second.summary["stopped"], second.exit_codes) == (5, "samples", [0])
    assert b"private" not in first.data and b"def value" not in first.data
    assert not own_processes("skerry.wandb.writer")


@pytest.mark.slow
def test_each_update_of_the_model_is_logged_once(problem, out, tiny_model):
    callback = skerry.WandbCallback("trials")
    for samples in (16, 32):
        settings = {"sampling": {"group_size": 8}, "edits": {"constants": 0, "expression": 0}, "workers": 1}
        skerry.run(problem, out, model=tiny_model, samples=samples, callbacks=[callback], quiet=True, **settings)
    stored = query(out, "SELECT samples, version FROM updates")
    first, second = logs(out)
    assert first.curve("rl/version") and second.curve("rl/version")
    assert first.curve("rl/version") + second.curve("rl/version") == stored
    assert [at for at, _ in second.curve("rl/entropy")] == [at for at, _ in second.curve("rl/version")]


@pytest.mark.slow
def test_with_epochs_the_best_score_is_on_the_latest_scale(tmp_path, out, server):
    evaluator = (
        "def evaluate(program, opponents):\n    return program.value() - max(one.value() for one in opponents)\n"
    )
    problem, replies = write_problem(tmp_path / "problem", evaluator=evaluator), iter([9, 1, 2, 3])
    server.respond = lambda _: chat(rewrite(next(replies)))
    epochs = {"objective": "opponents", "samples": 2}
    search(problem, out, server, samples=4, concurrency=1, epochs=epochs, callbacks=[skerry.WandbCallback("trials")])
    (log,) = logs(out)
    assert (1, 9) in log.curve("search/score") and log.curve("search/best")[-1] == (4, 0)


@pytest.mark.slow
def test_a_killed_run_keeps_its_log_and_leaves_no_process(problem, out, server):
    flags = ["--out", out, "--api-base", server.url, "--workers", "1", "--samples", "100000", "--wandb", "trials"]
    with subprocess.Popen([*SKERRY, "run", problem, *flags], stderr=subprocess.DEVNULL) as run:
        try:
            wait_until(lambda: samples_in(out) > 20 and own_processes("wandb-core", run.pid))
            helpers = descendants(run.pid)
        finally:
            run.kill()
    wait_until(lambda: not alive(helpers))
    (log,) = logs(out)
    assert log.curve("search/score") and log.exit_codes == [1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("project", "word", "harm", "cause"),
    [
        ("no/slashes", None, None, "Invalid project name"),
        ("trials", "skerry.wandb.writer", "kill", "ended early"),
        ("trials", "wandb-core", "kill", ""),
        ("trials", "skerry.wandb.writer", "suspend", "did not finish in"),
    ],
    ids=["refused at the start", "killed", "service killed", "hangs"],
)
def test_a_failure_is_told_once_and_the_run_goes_on(project, word, harm, cause, tmp_path, server, capsys, monkeypatch):
    # Each attempt's message is over 2 KB, so that together they overfill a pipe that nobody reads.
    evaluator = "def evaluate(program):\n    return {'score': program.value()} | {f'{n:080}': n for n in range(30)}\n"
    problem, out, helpers = write_problem(tmp_path / "problem", evaluator=evaluator), tmp_path / "run", []

    def sabotage(_):
        if harm and not helpers:
            wait_until(lambda: list(out.glob("wandb/offline-run-*/*.wandb")))
            helpers.extend(own_processes("wandb-core") + own_processes("skerry.wandb.writer"))
            getattr(own_processes(word)[0], harm)()
            monkeypatch.setattr(wandb_callback, "FINISH_SECONDS", 1 if harm == "suspend" else 60)

    run = search(problem, out, server, samples=60, callbacks=[skerry.WandbCallback(project), sabotage])
    assert (run.status()["samples"], run.status()["stopped"]) == (60, "samples")
    (line,) = [line for line in capsys.readouterr().err.splitlines() if STOPPED in line]
    assert cause in line
    wait_until(lambda: not alive(helpers))


def test_without_the_package_the_run_says_how_to_get_it(problem, out, server, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert search(problem, out, server, samples=2, callbacks=[skerry.WandbCallback("trials")]).status()["samples"] == 2
    assert capsys.readouterr().err.count(install_line("wandb")) == 1


class Recorder:
    def __init__(self, **errors):
        self.events, self._errors = [], errors

    def note(self, event, value):
        self.events.append((event, value))
        if event in self._errors:
            raise self._errors[event]

    def on_start(self, run):
        self.note("start", run.best()[0].id)

    def __call__(self, attempt):
        self.note("attempt", attempt.id)

    async def on_end(self, run):
        self.note("end", run.status()["stopped"])


@pytest.mark.parametrize(
    ("errors", "events"),
    [
        ({"end": skerry.Stop()}, [("start", 0), ("attempt", 1), ("end", "samples")]),
        ({"start": skerry.Stop()}, [("start", 0), ("end", "requested")]),
        ({"attempt": KeyError()}, [("start", 0), ("attempt", 1), ("end", None)]),
    ],
)
def test_a_callback_is_told_of_the_start_and_of_any_end(errors, events, problem, out, server):
    recorder = Recorder(**errors)
    with pytest.raises(KeyError) if "attempt" in errors else nullcontext():
        search(problem, out, server, samples=1, callbacks=[recorder])
    assert recorder.events == events
