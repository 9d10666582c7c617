"""Runs each page's examples and commands in order, with a tiny model and small budgets."""

import inspect
import re
import runpy
import subprocess
import sys
import tomllib
from operator import attrgetter

import docstring_parser
import pytest
from typer.testing import CliRunner

import skerry
from skerry.cli import app
from support.manual import commands_of
from support.server import chat
from support.tools import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# test_walkthroughs.py follows the others.
TOPICS = [page for page in PAGES if not page.name.startswith(("README", "start-", "training"))]


def made_small(words, model, server):
    if "--dry-run" in words:
        return words
    if "--api-base" in words:
        return [*words, "--api-base", server.url, "--samples", "2"]
    if "none" in words or words[0] == "resume":
        return [*words, "--samples", "8"]
    sampling = ["--model", model, "--samples", "32" if "runs/first" in words else "4", "--set", "sampling.group_size=4"]
    if words[0] == "train":  # a tiny model may discover nothing, so add a run that does
        server.respond = lambda _: chat("```python\ndef acceleration(x, v, t):\n    return -x - v\n```")
        skerry.run("formula", "served", api_base=server.url, samples=1, quiet=True)
        return [*words, "served", "--model", model]
    extra = {"run": sampling, "compare": [*sampling, "--seeds", "1", "--jobs", "1"]}
    return [*words, *extra.get(words[0], [])]


@pytest.mark.parametrize(
    "page",
    [page for page in TOPICS if re.search("```sh\n(skerry|python)", page.read_text())],
    ids=lambda page: page.name,
)
@pytest.mark.slow
@pytest.mark.usefixtures("offline_wandb")
def test_commands_run(page, tmp_path, monkeypatch, tiny_model, server):
    monkeypatch.chdir(tmp_path)
    for program, *words in commands_of(page, tmp_path):
        if program == "python":
            subprocess.run([sys.executable, *words], check=True)
        elif program == "skerry":
            result = CliRunner().invoke(app, made_small(words, tiny_model, server), catch_exceptions=False)
            assert result.exit_code == 0, (words, result.output)


@pytest.mark.parametrize("name", ["settings", "api"])
def test_a_generated_page_is_current(name):
    made = runpy.run_path(str(ROOT / "docs" / f"make_{name}.py"))["page"]()
    assert made == (ROOT / "docs" / f"{name}.md").read_text(), f"Run python docs/make_{name}.py"


@pytest.mark.parametrize("name", skerry.__all__)
def test_the_reference_loses_no_line_of_a_docstring(name):
    def words(text):
        return " ".join(re.findall(r"[a-z]+", text))

    section = (ROOT / "docs" / "api.md").read_text().split(f"\n## {name}\n")[1].split("\n## ")[0]
    lines = getattr(skerry, name).__doc__.replace("# doctest: +SKIP", "").splitlines()
    assert [line for line in lines if not line.endswith(":") and words(line) not in words(section)] == []


@pytest.mark.parametrize("method", ["Run.open", "Run.best", "Run.export", "Search.tell", "Search.add", "Search.best"])
def test_a_method_describes_each_of_its_arguments(method):
    function = attrgetter(method)(skerry)
    described = [argument.arg_name for argument in docstring_parser.parse(function.__doc__).params]
    assert described == [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / path).exists()
        if anchor:
            text = re.sub(r"[][,?]", "", (page.parent / path).read_text().lower())
            assert f"# {anchor.replace('-', ' ')}\n" in text


def test_every_example_has_a_stop_rule():
    examples = {path: tomllib.loads(path.read_text()) for path in (ROOT / "examples").rglob("*.toml")}
    assert examples and [path for path, settings in examples.items() if not settings.get("stop")] == []
