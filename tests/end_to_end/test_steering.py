"""Seeing and steering a run from the terminal."""

import signal
import subprocess
import time

import pytest

from support.server import chat, rewrite
from support.tools import SEED, SKERRY, alive, cli, cli_json, descendants, samples_in, search, wait_until, write_files


def test_a_dry_run_shows_the_first_prompt_and_the_cost_and_leaves_no_trace(problem, out, server):
    words = ["run", problem, "--out", out, "--api-base", server.url, "--model", "scripted", "--samples", 1000]
    shown = cli(*words, "--dry-run", "--set", "api.input_price=1000", "--set", "api.output_price=0").stdout
    assert (server.requests, out.exists()) == ([], False)
    tokens = int(shown.partition("about ")[2].split()[0])
    assert f"scripted: ${tokens:,} with short replies" in shown
    assert "free" in cli(*words, "--dry-run").stdout
    search(problem, out, server, samples=1)
    assert server.requests[0].prompt in shown


def test_show_gives_each_part_of_an_attempt_as_text(problem, out, server):
    answers = iter([rewrite(3), "\x1b[2Jno"])
    server.respond = lambda _: chat(next(answers))
    search(problem, out, server, samples=2, concurrency=1)
    assert "return 3" in cli("show", out).stdout
    assert "-    return 0\n+    return 3" in cli("show", out, "--diff").stdout
    assert server.requests[1].prompt in cli("show", out, 2, "--prompt").stdout
    assert cli("show", out, 2, "--reply").stdout == "\\x1b[2Jno\n"
    assert cli_json("show", out, 2)["outcome"] == "no_edit"
    assert "from 0 to 2" in cli("show", out, 10**30, status=2).stderr


@pytest.mark.slow
def test_add_and_hint_wait_for_a_stopped_run(problem, out, server, tmp_path):
    search(problem, out, server, samples=1)
    (tmp_path / "mine.py").write_bytes(b"\xef\xbb\xbf" + SEED.replace("0", "77").replace("\n", "\r\n").encode())
    assert "when it is resumed" in cli("add", out, tmp_path / "mine.py").stdout
    cli("hint", out, "Prefer $large numbers.")
    assert "it scores 77" in cli("resume", out).stderr
    status = search(problem, out, server, samples=2).status()
    assert (status["samples"], status["operators"]["added"]["attempts"]) == (2, 1)
    assert "Prefer $large numbers." in server.requests[1].prompt
    assert "return 77" in server.requests[1].prompt
    cli("hint", out, "--clear")
    search(problem, out, server, samples=3)
    assert "Prefer" not in server.requests[2].prompt


def test_a_program_that_cannot_be_added_is_refused_at_once(problem, out, server, tmp_path):
    search(problem, out, server, samples=1)
    write_files(tmp_path, {"long.py": "x = 1\n" * 40_000, "empty.py": ""})
    assert "longer than" in cli("add", out, tmp_path / "long.py", status=2).stderr
    assert "empty" in cli("add", out, tmp_path / "empty.py", status=2).stderr
    assert "not a run folder" in cli("hint", tmp_path, "text", status=2).stderr
    assert not (out / "inbox").exists()


@pytest.mark.slow
def test_a_live_run_is_steered_and_ends_on_sigterm_as_on_ctrl_c(problem, out, server, tmp_path):
    server.respond = lambda _: time.sleep(0.05) or chat(rewrite("oops" + "s" * len(server.requests)))
    prices = ["--set", "api.input_price=1", "--set", "api.output_price=1", "--set", "stop.cost=50"]
    words = ["run", problem, "--out", out, "--api-base", server.url, "--concurrency", 1, *prices]
    with subprocess.Popen([*SKERRY, *map(str, words)], stderr=subprocess.PIPE, text=True) as run:
        try:
            wait_until(lambda: samples_in(out))
            cli("add", out, write_files(tmp_path, {"mine.py": SEED.replace("0", "77")}) / "mine.py")
            cli("hint", out, "Think of zebras.")
            wait_until(lambda: all(text in server.requests[-1].prompt for text in ("zebras", "return 77")), 30)
            process_tree = descendants(run.pid)
        finally:
            run.send_signal(signal.SIGTERM)
        said = run.communicate()[1]
    assert (run.returncode, "To resume" in said) == (130, True)
    wait_until(lambda: not alive(process_tree), 10)
    last = [line for line in said.splitlines() if " samples" in line][-1]
    assert all(part in last for part in ("best 77", "spent $0.0", "of $50", "commonest failure: error (NameError"))
