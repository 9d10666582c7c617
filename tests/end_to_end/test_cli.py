import asyncio
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import skerry
from skerry.compare.statistics import paired
from skerry.evolve.config.loading import read_config
from skerry.evolve.errors import InputError
from support.server import chat, rewrite
from support.tools import EVALUATOR, SEED, SKERRY, cli, cli_json, search, write_files, write_problem


def test_from_init_to_export(tmp_path, server):
    server.respond = lambda _: chat("```python\ndef approximate(x):\n    return 1 + x**2 / 2\n```")
    here = {"cwd": tmp_path}
    cli("init", "my problem", **here)
    assert "already has" in cli("init", "my problem", status=2, **here).stderr
    seed = cli_json("eval", "my problem", **here)
    assert set(seed) == {"outcome", "score", "metrics", "feedback"}

    done = cli("run", "my problem", "--api-base", server.url, "--samples", 3, **here)
    assert "return 1 + x**2 / 2" in done.stdout
    assert "3/3 samples" in done.stderr
    run = tmp_path / "runs" / "my problem"
    status = cli_json("status", run)
    assert status["outcomes"] == {"ok": 1, "duplicate": 2}
    assert status["best"]["score"] < seed["score"]

    write_files(tmp_path / "best", {"mine.py": "kept"})
    for top in (2, 1):
        cli("export", run, "--top", top, "--to", "best", "--traces", "traces.jsonl", **here)
    assert sorted(os.listdir(tmp_path / "best")) == ["manifest.json", "mine.py", "rank-1.py"]
    (entry,) = json.loads((tmp_path / "best" / "manifest.json").read_text())["programs"]
    assert cli_json("eval", "my problem", "best/rank-1.py", "--holdout", **here)["score"] == entry["holdout"]
    assert [step["id"] for step in entry["lineage"]] == [0, status["best"]["id"]]
    first, *samples = map(json.loads, (tmp_path / "traces.jsonl").read_text().splitlines())
    assert (first["parents"], len(samples)) == ([], 3)
    assert {
        "id",
        "island",
        "parents",
        "operator",
        "prompt",
        "reply",
        "source",
        "outcome",
        "score",
        "policy_version",
    } <= set(first)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run formla", "Did you mean formula?"),
        ("run formula --set islands.cuont=3", "Did you mean islands.count?"),
        ("run formula --set retries=3", "Did you mean judge.retries or api.retries or teacher.retries?"),
        ("run formula --strategy shinkaa", "Did you mean shinka?"),
        ("run formula --samples -1", "samples"),
        ("run formula --config none.toml", "Cannot read none.toml"),
        ("run formula --api-base localhost", "must start with http"),
        ("eval formula none.py", "Cannot read none.py"),
        ("eval .", "has no evaluator.py"),
        ("status .", "not a run folder"),
        ("report .", "not a run folder"),
        ("compare formula --out c --arm frozn", "Did you mean frozen?"),
    ],
)
def test_bad_input_is_named_with_status_2_and_leaves_nothing(tmp_path, words, message):
    done = cli(*words.split(), status=2, cwd=tmp_path)
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert (done.stdout, os.listdir(tmp_path)) == ("", [])


def test_json_is_alone_on_stdout_and_a_failure_is_status_1(tmp_path):
    problem = write_problem(
        tmp_path, seed="print('noise')\ndef value(): 1 / 0", evaluator="print('loading')\n" + EVALUATOR
    )
    result = cli_json("eval", problem, status=1)
    assert (result["outcome"], result["score"]) == ("error", None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, out, server, encoding):
    texts = {
        "seed.py": SEED.replace("    return 0", "\tπ = 3\n\treturn π"),
        "evaluator.py": EVALUATOR,
        "problem.toml": 'description =\t"Find π."\n',
    }
    (problem := tmp_path / "my π").mkdir()
    for name, text in texts.items():
        (problem / name).write_text(text, encoding=encoding, newline="\r\n")
    server.respond = lambda _: chat("<<<<<<< SEARCH\n    π = 3\n=======\n    π = 4\n>>>>>>> REPLACE")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    cli("run", problem, "--out", out, "--api-base", server.url, "--samples", 1, env=plain)
    assert "Find π." in server.requests[0].prompt
    assert cli_json("eval", problem, out / "export" / "rank-1.py", env=plain)["score"] == 4


def test_paths_are_relative_to_the_config_file_and_templates_are_replaced(problem, out, server, tmp_path):
    config = write_files(
        tmp_path / "conf", {"run.toml": '[prompt]\ntemplates = "mine"', "mine/system.txt": "Aim $better."}
    )
    assert read_config(config / "run.toml")["prompt"]["templates"] == str(config / "mine")
    search(problem, out, server, samples=1, config=config / "run.toml")
    assert server.requests[0].body["messages"][0]["content"] == "Aim higher."
    write_files(config, {"mine/system.txt": "Aim $beter."})
    with pytest.raises(InputError, match="Did you mean better"):
        search(problem, out, server, config=config / "run.toml")


def test_a_terminal_gets_a_live_display_and_no_control_codes_from_the_model(problem, out, server):
    server.respond = lambda _: chat(rewrite("1  # \x1b]0;title\x07 [red]"))
    ours, theirs = pty.openpty()
    words = ["run", problem, "--out", out, "--api-base", server.url, "--samples", "2"]
    with subprocess.Popen(
        [*SKERRY, *words], stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        screen = b""
        with open(ours, "rb", 0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                screen += chunk
    assert process.returncode == 0
    assert b"\x1b[?25l" in screen  # the cursor is hidden while the panel redraws
    assert b"2/2 samples" in screen
    assert rb"\x1b]0;title\x07 [red]" in screen


def test_the_api_works_inside_a_notebooks_event_loop(out, server):
    async def cell():
        return search(skerry.Problem(SEED, lambda program: {"score": program.value(), "ms": 2}), out, server, samples=4)

    frame = asyncio.run(cell()).dataframe()
    assert (list(frame["id"]), set(frame["metrics.ms"])) == ([0, 1, 2, 3, 4], {2})


def test_status_and_hosted_runs_import_nothing_heavy(problem, out, server):
    def imported(*words):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *SKERRY[1:], *words], capture_output=True, text=True, check=True
        )
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    heavy = {"sqlite3", "torch", "pandas", "numpy"}
    running = imported("run", problem, "--out", out, "--api-base", server.url, "--samples", "1")
    assert running & heavy == {"sqlite3", "numpy"}
    for words in (["status", out], ["show", out], ["hint", out, "Be bold."], ["add", out, problem / "seed.py"]):
        assert imported(*words) & heavy == {"sqlite3"}, words


@pytest.mark.slow
def test_doctor():
    findings = cli_json("doctor")
    assert set(findings["protections"]) == {"limits", "landlock", "seccomp", "namespaces"}
    assert findings["device"] in ("cpu", "cuda", "mps")


@pytest.mark.slow
def test_compare_fans_out_finds_a_real_difference_and_resumes(problem, out, server):
    words = ["compare", problem, "--out", out, "--api-base", server.url, "--samples", 60, "--seeds", 4, "--jobs", 2]
    summary = cli_json(*words)
    (difference,) = (row for row in summary["differences"] if row["measure"] == "best")
    assert (difference["arm"], difference["against"], difference["wins"]) == ("frozen", "best-of-n", 4)
    assert {run["samples"] for run in summary["runs"]} == {60}
    assert "frozen against best-of-n" in cli(*words).stdout
    assert len(server.requests) == 8 * 60
    assert "other settings" in cli(*words, "--set", "islands.count=2", status=2).stderr


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([1, 1.2, 0.9, 1.1], "better"),
        ([-1, -1, -1], "worse"),
        ([1, -1, 2, 0], "within noise"),
        ([0.1, 0.1, 9], "within noise"),
        ([5, 5], "within noise"),
    ],
)
def test_a_difference_is_called_only_beyond_noise(gains, verdict):
    assert paired(gains)["verdict"] == verdict
