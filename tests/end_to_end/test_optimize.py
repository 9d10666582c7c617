"""`skerry optimize`, from a slow command to a patch and its summary."""

import shlex
import shutil
import subprocess
import tomllib

import pytest

from support.hosted import script
from support.server import chat
from support.tools import cli, cli_json, write_files

PYTHON = {
    "words.py": "def distinct(words):\n    seen = []\n    for word in words:\n        if word not in seen:\n"
    "            seen.append(word)\n    return seen\n\n\ndef cold():\n    return 1\n",
    "test_words.py": "from words import distinct\n\n\ndef test_it():\n    assert distinct([2, 1, 2]) == [2, 1]\n",
    "bench.py": "from words import distinct\n\nprint(len(distinct(list(range(7000)))))\n",
}
QUICK = "def distinct(words):\n    try:\n        return list(dict.fromkeys(words))\n    except TypeError:\n"
QUICK += "        return [word for at, word in enumerate(words) if word not in words[:at]]\n"
RUST = {
    "Cargo.toml": '[package]\nname = "sums"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "pub fn total(n: u64) -> u64 {\n    (0..n).map(std::hint::black_box).sum()\n}\n\n"
    "#[test]\nfn small() {\n    assert_eq!(total(4), 6);\n}\n",
    "src/main.rs": 'fn main() {\n    println!("{}", sums::total(100_000_000));\n}\n',
}
CLOSED_FORM = "pub fn total(n: u64) -> u64 {\n    n * n.saturating_sub(1) / 2\n}\n"


def repository(folder, files):
    subprocess.run(["git", "init", "-q", write_files(folder, files)], check=True)
    subprocess.run(["git", "-C", folder, "add", "."], check=True)
    return folder


@pytest.mark.slow
def test_one_command_gives_a_patch_and_its_summary_and_resumes_when_repeated(tmp_path, server):
    root = repository(tmp_path / "mylib", PYTHON)
    script(server, chat(f"```python\n{QUICK}```"))
    words = ["optimize", ".", "--benchmark", "python bench.py", "--api-base", server.url, "--samples"]
    first = cli(*words, 1, cwd=root)
    assert "Tests: `python -m pytest" in first.stderr and "words.py:distinct" in first.stderr
    manifest = tomllib.loads((root / "runs/mylib/problem/problem.toml").read_text())
    assert (manifest["repository"]["edit"], manifest["stop"]) == (["words.py:distinct"], {"cost": 2})
    again = cli(*words, 2, cwd=root)
    assert "Profiling the benchmark" not in again.stderr and len(server.requests) == 2
    status = cli_json("status", "runs/mylib", cwd=root)
    assert status["problem"] == "mylib" and status["best"]["score"] > 2
    assert "distinct" in (root / "runs/mylib/export/summary.md").read_text()
    untracked = subprocess.run(["git", "status", "--short"], cwd=root, capture_output=True, text=True).stdout
    assert "??" not in untracked
    (line,) = (line for line in again.stdout.splitlines() if line.startswith("apply "))
    subprocess.run(shlex.split(line)[1:], cwd=root, check=True)
    assert "fromkeys" in (root / "words.py").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
def test_compiling_is_not_timed(tmp_path, server):
    root = repository(tmp_path / "sums", RUST)
    script(server, chat(f"```rust\n{CLOSED_FORM}```"))
    words = ["optimize", root, "--benchmark", "cargo run --release", "--edit", "src/lib.rs:total", "--samples", 1]
    assert "Build: `cargo build --release" in cli(*words, "--api-base", server.url, cwd=tmp_path).stderr
    assert cli_json("status", tmp_path / "runs/sums")["best"]["score"] > 1.5


@pytest.mark.slow
def test_a_dry_run_needs_no_model_and_writes_nothing(tmp_path):
    root = repository(tmp_path / "mylib", PYTHON | {".gitignore": "bench.py\n"})
    done = cli("optimize", root, "--benchmark", "python bench.py", "--dry-run", "--test", "", cwd=tmp_path)
    assert "words.py:distinct" in done.stderr and "def distinct" in done.stdout
    assert "Git ignores bench.py" in done.stderr and "range(7000)" not in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["mylib"]


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "Name a strong model"), (["--model", "anthropic:claude-sonnet-5-5"], "ANTHROPIC_API_KEY is not set")],
)
def test_a_model_that_cannot_be_used_is_refused_before_profiling(tmp_path, words, message):
    said = cli("optimize", tmp_path, "--benchmark", "true", *words, status=2, cwd=tmp_path).stderr
    assert message in said and "Profiling" not in said


def test_the_run_of_another_problem_is_left_alone(problem, out, server, tmp_path):
    cli("run", problem, "--out", out, "--api-base", server.url, "--samples", 0)
    assert "another problem" in cli("optimize", tmp_path, "--benchmark", "true", "--out", out, status=2).stderr
