"""Follows the README and the pages on optimizing and training, with small budgets, and checks what they promise."""

import json
import runpy
from itertools import count, pairwise

import pytest

import skerry
from support.apis import reply
from support.manual import commands_of, follow_page
from support.tools import ROOT

pytestmark = pytest.mark.slow

OPTIMIZE = ROOT / "docs" / "optimize.md"
FAST = 'dict.fromkeys(re.findall(r"[a-z]+", text.lower()))'


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda page, more: follow_page(page, more, monkeypatch)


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

    follow(OPTIMIZE, more)
    ended = status("runs/mylib")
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
        # An operator is drawn for each group, so small groups let each kind have a turn.
        small = ["--model", tiny_model, "--set", "sampling.group_size=2", "--samples", 64, "--concurrency", 1]
        return small if words[0] == "run" else []

    list(commands_of(OPTIMIZE, tmp_path))
    follow(ROOT / "README.md", more)
    assert f"+    return list({FAST})" in (tmp_path / "runs/mylib/export/rank-1.patch").read_text()
    ended = status("runs/mine")
    assert ended["best"]["holdout"] < ended["seed"]["holdout"]
    assert {"continue", "constants", "expression"} <= set(ended["operators"])


def test_a_researcher_trains_an_adapter_and_reuses_it(follow, tmp_path, tiny_model):
    def more(words):
        if "--config" not in words and words[0] != "resume":
            return ["--model", tiny_model] if words[0] == "train" else []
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
    assert (tmp_path / "distilled" / "adapter_config.json").exists()
    assert status("runs/transfer")["samples"] == 8
    assert "frozen" in printed[-1] and "rl" in printed[-1].split()
