"""Follows the README and the three walk-throughs, with small budgets, and checks what they promise."""

import json
import runpy
import subprocess
from itertools import count, pairwise

import pytest
from typer.testing import CliRunner

import skerry
from skerry.cli import app
from support.apis import reply
from support.manual import commands_of
from support.tools import ROOT

pytestmark = pytest.mark.slow

HOSTED = ROOT / "docs" / "start-hosted.md"
INSTALLING = {"python3", "source", "pip", "make"}
FAST = 'dict.fromkeys(re.findall(r"[a-z]+", text.lower()))'


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a page's commands, each with the flags that `more(words)` adds, and returns what Skerry's printed."""
    monkeypatch.chdir(tmp_path)

    def follow(page, more):
        printed = []
        for program, *words in commands_of(page, tmp_path):
            if program == "skerry":
                result = CliRunner().invoke(app, [*words, *map(str, more(words))], catch_exceptions=False)
                assert result.exit_code == 0, (words, result.output)
                printed.append(result.output)
            elif program == "export":
                monkeypatch.setenv(*words[0].split("="))
            elif program not in INSTALLING:
                subprocess.run([program, *words], check=True, capture_output=True)
        return printed

    return follow


@pytest.fixture
def provider(server):
    """Its first reply is fast and wrong, its second is fast and right, and the rest repeat that."""
    replies = {
        number: f"```python\ndef vocabulary(text):\n    return {function}({FAST})\n```"
        for number, function in enumerate(["sorted", "list"])
    }
    calls = count()
    server.models = [{"id": "gpt-6.1-terra"}]
    server.respond = lambda request: reply(request, replies.get(next(calls), replies[1]), usage=(1000, 500, 0, 0))
    return server


def status(folder):
    return skerry.Run.open(folder).status()


def test_a_hosted_model_gives_a_patch_within_the_cap(follow, provider, tmp_path):
    def more(words):
        return ["--api-base", provider.url, "--workers", 1] if "--model" in words else []

    printed = follow(HOSTED, more)
    ended = status("runs/mylib")
    assert "text.py:vocabulary" in printed[0] and "projected cost" in printed[0]
    assert len(provider.requests) == ended["samples"] == 30
    assert {request.key for request in provider.requests} == {"your-key"}
    assert "The regular expression may be" in provider.requests[-1].prompt
    assert 0 < ended["cost"] < 1 and ended["best"]["score"] > 1
    assert (ended["outcomes"]["ok"], ended["outcomes"]["invalid"]) == (1, 1)
    assert f"list({FAST})" in (tmp_path / "mylib" / "text.py").read_text()
    assert runpy.run_path("mylib/text.py")["vocabulary"]("b a B") == ["b", "a"]


def test_the_readme_works_on_the_same_repository(follow, provider, tmp_path, tiny_model):
    def more(words):
        if "--model" in words:
            return ["--api-base", provider.url, "--samples", 3]
        return ["--model", tiny_model, "--samples", 4] if words[0] == "run" else []

    list(commands_of(HOSTED, tmp_path))
    follow(ROOT / "README.md", more)
    assert f"+    return list({FAST})" in (tmp_path / "runs/mylib/export/rank-1.patch").read_text()
    assert status("runs/binpack")["samples"] == 4


def test_a_laptop_gets_better_programs_with_no_key(follow, tmp_path, tiny_model):
    def more(words):
        # An operator is drawn for each group, so small groups let each kind have a turn.
        model = [] if "none" in words else ["--model", tiny_model, "--set", "sampling.group_size=2"]
        return [*model, "--samples", 64, "--concurrency", 1] if words[0] == "run" else []

    printed = follow(ROOT / "docs" / "start-laptop.md", more)
    for ended in map(status, ["runs/no-model", "runs/demo", "runs/mine"]):
        assert ended["best"]["holdout"] < ended["seed"]["holdout"]
    assert {"continue", "constants", "expression"} <= set(status("runs/demo")["operators"])
    assert float(printed[-1].split()[-1]) == status("runs/mine")["best"]["holdout"]
    assert "no-model" in (tmp_path / "report.html").read_text()


def test_a_researcher_trains_an_adapter_and_reuses_it(follow, tmp_path, tiny_model):
    def more(words):
        # The page's budgets are divided, so that a resume still has more to do.
        budget = [["--samples", int(value) // 256] for flag, value in pairwise(words) if flag == "--samples"]
        # The tiny model never packs differently, and only this reward tells its valid replies from its errors.
        settings = ["sampling.max_tokens=16", "edits.constants=0", "edits.expression=0", "rl.reward=ladder"]
        model = ["--model", tiny_model, *(f"--set={setting}" for setting in settings)] * ("--config" in words)
        return [*model, *next(iter(budget), []), *["--seeds", 1] * (words[0] == "compare")]

    printed = follow(ROOT / "docs" / "training.md", more)
    assert "fits" in printed[0] and "model's time" in printed[1]
    assert status("runs/learning")["samples"] == 16 and status("runs/learning")["policy_version"] > 0
    assert json.loads((tmp_path / "lora" / "adapter_config.json").read_text())["peft_type"] == "LORA"
    assert status("runs/transfer")["samples"] == 8
    assert "frozen" in printed[-1] and "rl" in printed[-1].split()
