"""Runs each page's examples in order, with a tiny model, and compares what they print with what the page shows."""

import inspect
import re
import runpy
import tomllib
from operator import attrgetter

import docstring_parser
import pytest

import skerry
from support.manual import BLOCK, follow_page, missing_line
from support.tools import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# test_walkthroughs.py follows the others.
TOPICS = [page for page in PAGES if page.stem not in ("README", "optimize", "training")]


@pytest.mark.parametrize("page", [page for page in TOPICS if "```sh\n" in page.read_text()], ids=lambda page: page.name)
@pytest.mark.slow
@pytest.mark.usefixtures("offline_wandb")
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch, tiny_model, server):
    def more(words):
        if words[0] != "run" or "none" in words or "--dry-run" in words:
            return []
        if "--api-base" in words:
            return ["--api-base", server.url, "--samples", 2]
        return ["--model", tiny_model, "--samples", 4, "--set", "sampling.group_size=4"]

    monkeypatch.chdir(tmp_path)
    follow_page(page, more, monkeypatch)


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        ("outcome ok\n\n...\nscore    -9...", None),
        ("score -98", "score -98"),
        ("score -98.5\noutcome ok", "outcome ok"),
        ("outcome .k", "outcome .k"),
    ],
)
def test_shown_lines_must_be_printed_whole_and_in_order(shown, missing):
    assert missing_line(shown, "outcome  ok\ncount  2\nscore  -98.5\n") == missing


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


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_pages_that_other_files_name_exist():
    folders = ["benchmarks", "evaluators", "evolve", "examples", "islands", "problems", "rl", "src"]
    files = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    texts = [path.read_text() for path in files if path.suffix in (".py", ".toml", ".md", ".yml")]
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w-]+\.md", text)}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text().split("## Manual")[1])
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))


def test_every_example_has_a_stop_rule():
    examples = {path: tomllib.loads(path.read_text()) for path in (ROOT / "examples").rglob("*.toml")}
    assert examples and [path for path, settings in examples.items() if not settings.get("stop")] == []
