"""The evidence that `export --summary` writes."""

import shlex
import subprocess

import pytest
from markdown_it import MarkdownIt

import skerry
from skerry.evolve.store.verdicts import store_verdict
from skerry.evolve.store.writer import writing
from skerry.evolve.system.machine import describe_machine
from skerry.evolve.types import Direction
from support.browser import HOSTILE, command
from support.git import committed
from support.hosted import script
from support.server import chat
from support.timed_run import TIMING, write_timed_run
from support.tools import cli
from support.written_run import written_run


def summary_of(folder):
    command("export", folder, "--summary", path := folder.parent / "summary.md")
    return path.read_text()


def repeating(summary):
    return shlex.split(summary.split("```sh\n")[1].split("```")[0].replace("\\\n", ""))


def test_a_timed_run_has_its_figures_its_machine_and_a_portable_command(out):
    summary = summary_of(write_timed_run(out))
    assert summary.startswith("## 4.00x as fast as the original\n\n- `program.py` (+1, -1): `value`\n")
    for line in (
        "| Time | 1 s | 250 ms | 4.00x the speed (99% interval 3.50x to 4.50x) |",
        "| `parse` | 4 ms | 2 µs | 2000.00x the speed (99% interval 1900.00x to 2100.00x) |",
        "| Peak memory | 20.0 MB | 30.0 MB | +50% |",
        "| Holdout | - | - | 3.00x the speed (99% interval 2.50x to 3.60x) |",
        "- It matches the original on 1,200 calls and 2 lines of output.",
        "| `program.py:parse` | 90% | 20% |",
        f"Measured on `{describe_machine()}`.",
    ):
        assert line in summary.splitlines()
    benchmark = "./.venv/bin/python bench.py --in=PATH/TO/big.csv >/dev/null"
    options = ["--test", "pytest -q", "--build", "", "--holdout", "python other.py", "--include", "local.py"]
    assert repeating(summary)[1:] == [
        "check",
        ".",
        "--benchmark",
        benchmark,
        *options,
        "--set",
        "checks.tolerance=0.001",
    ]


def test_what_others_wrote_stays_text(out):
    hostile = f"{HOSTILE} | `` ` \n\n# [a](b) ```\x1b[2J"
    html = MarkdownIt().enable("table").render(summary := summary_of(write_timed_run(out, hostile)))
    assert not any(tag in html for tag in ("<img", "<b>", "<a ", "<h1", "<!--")) and "\x1b" not in summary
    assert html.count("&lt;img") == 3 and "2000.00x" in html


def test_an_older_run_claims_no_more_than_it_stored(out):
    write_timed_run(out)
    with writing(out, Direction.MAXIMIZE) as store, store.transaction():
        store.query("UPDATE attempts SET metrics = json_remove(metrics, '$.seed_seconds', '$.peak_mb', '$.benchmarks')")
        store.record.commands = None
        store.record.profiles = None
    summary = summary_of(out)
    assert "| Time | - | 250 ms |" in summary
    assert not any(claim in summary for claim in ("memory", "test command", "skerry check", "Share"))


def test_a_gain_that_has_had_no_trial_says_so(out):
    with written_run(out, seed_score=1.0) as run:
        run.add(4.0, metrics=TIMING)
    assert "has had no fresh runs" in summary_of(out)


def test_it_says_so_when_nothing_beat_the_original(out):
    with written_run(out, seed_score=1.0) as run:
        run.add(0.5)
        store_verdict(run.store, 0, "Attempt 1 led, and does not hold.", {})
    summary = summary_of(out)
    assert summary.startswith("## Nothing beat the original\n") and "does not hold" in summary and "|" not in summary


def test_a_problem_that_is_not_timed_has_its_scores(out):
    with written_run(out, direction="minimize", seed_score=5.0) as run:
        run.add(3.0, metrics={"speedup": 9.0})
    summary = summary_of(out)
    assert "| Score | 5 | 3 | -2 |" in summary and "lower is better" in summary
    assert repeating(summary) == ["skerry", "eval", "toy", "rank-1.py"]


def test_a_summary_cannot_replace_the_runs_database(out):
    with pytest.raises(skerry.SkerryError, match="belongs to the run"):
        skerry.Run.open(write_timed_run(out)).export(summary=out / "run.db")


@pytest.mark.slow
def test_the_command_in_a_real_summary_repeats_its_verdict(tmp_path, server):
    lib = "import time\n\n\ndef total(values):\n    time.sleep(0.2 * (len(values) == 50))\n    return sum(values)\n"
    # A command that ends at once has no peak memory.
    bench = "import time\nimport lib\ntime.sleep(0.08)\nprint(lib.total(list(range(50))))\n"
    repo = committed(tmp_path / "mylib", {"lib.py": lib, "bench.py": bench, "other.py": bench})
    script(server, chat("```python\ndef total(values):\n    return sum(values)\n```"))
    words = ["--benchmark", "python bench.py", "--holdout", "python other.py", "--edit", "lib.py:total", "--samples", 1]
    cli("optimize", repo, *words, "--api-base", server.url, "--set", "timing.max_pairs=8", cwd=tmp_path)
    summary = (export := tmp_path / "runs/mylib/export").joinpath("summary.md").read_text()
    assert all(part in summary for part in ("| Holdout |", "| Peak memory |", "It matches the original", "Measured on"))
    assert str(tmp_path) not in summary
    subprocess.run(["git", "apply", export / "rank-1.patch"], cwd=repo, check=True)
    assert "as fast" in cli(*repeating(summary)[1:], cwd=repo).stdout
