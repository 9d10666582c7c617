"""The manual's line for each real agent that is on the PATH, against a scripted model. `make test-agents` runs this."""

import json
import os
import re
import shutil
import socket

import pytest

from support.agent_server import AgentServer
from support.tools import ROOT, cli, traces, write_files, write_problem

pytestmark = pytest.mark.agents
KEY = "made-up-4f9a1c77e2b05d38"


def line_for(name):
    return re.search(rf"^\|.*\| `({name} .*)` \|$", (ROOT / "docs" / "agents.md").read_text(), re.MULTILINE)[1]


def claude(home, url):
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def codex(home, url):
    settings = f"""
        model = "scripted"
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false
        model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", env_key = "OPENAI_API_KEY" }}
    """
    write_files(home, {".codex/config.toml": settings})
    return {"OPENAI_API_KEY": KEY}


def gemini(home, url):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    write_files(home, {".gemini/settings.json": json.dumps(settings)})
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY, "GEMINI_MODEL": "scripted"}


def aider(home, url):
    settings = "{model: openai/scripted, edit-format: diff, analytics-disable: true, check-update: false, "
    settings += "show-model-warnings: false, show-release-notes: false}"
    prices = {"openai/scripted": {"max_input_tokens": 100_000, "litellm_provider": "openai", "mode": "chat"}}
    write_files(home, {".aider.conf.yml": settings, ".aider.model.metadata.json": json.dumps(prices)})
    return {"OPENAI_API_BASE": f"{url}/v1", "OPENAI_API_KEY": KEY, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


@pytest.mark.parametrize("layer", ["namespaces", "landlock"])
@pytest.mark.parametrize("agent", [claude, codex, gemini, aider])
def test_the_manuals_line_edits_and_evaluates_while_confined(tmp_path, agent, layer):
    name, home = agent.__name__, tmp_path / "home"
    if agent is not claude and not shutil.which(name):
        pytest.skip(f"{name} is not on the PATH")
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this under tests/support/offline."
    problem, out = write_problem(home / "problem"), home / "run"
    command = f"{line_for(name)} && ! cat {problem}/evaluator.py && cat .skerry/requests/*.answer"
    (temporary := tmp_path / "tmp").mkdir()
    disable = ["namespaces"] if layer == "landlock" else []
    write_files(home, {"agent.toml": f"agent.command = '{command}'\nagent.seconds = 90\nsandbox.disable = {disable}"})

    with AgentServer() as server:
        variables = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(temporary)} | agent(home, server.url)
        before = set(home.rglob("*"))
        words = "run", problem, "--out", out, "--config", home / "agent.toml", "--samples", 2, "--workers", 1
        done = cli(*words, "--set", "stop.target=7", env=variables)

    attempt = traces(out)[1]
    assert attempt["score"] == 7 and "score: 7\n" in attempt["reply"], attempt["reply"]
    assert f"confined by {layer}" in done.stdout + done.stderr
    assert any("Leave a program whose score is" in body for body in server.bodies)
    assert any(path.relative_to(home).parts[0].startswith(f".{name}") for path in set(home.rglob("*")) - before)
