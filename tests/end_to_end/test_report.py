import http.client
import json
import re
import shutil
import subprocess
from contextlib import closing, contextmanager
from itertools import count

import pytest

from skerry import Problem, SkerryError
from skerry.report import page as report_page
from support.server import Climber, chat, rewrite
from support.tools import ROOT, SEED, SKERRY, cli, search, traces, write_files

HOSTILE = "</script><img src=x onerror=window.injected=1><!--"
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture
def hostile_run(out, server):
    def evaluate(program):
        return {"score": (value := program.value()), "cost": abs(value), HOSTILE: HOSTILE, "feedback": HOSTILE}

    calls, climber = count(), Climber()
    replies = {0: rewrite(f"5  # {HOSTILE}"), 1: rewrite(f"int({HOSTILE!r})")}
    server.respond = lambda request: chat(text) if (text := replies.get(next(calls))) else climber(request)
    problem = Problem(SEED, evaluate, description=HOSTILE, objectives={"score": "maximize", "cost": "minimize"})
    search(
        problem,
        out,
        server,
        samples=40,
        concurrency=1,
        model=HOSTILE,
        islands={"niches": "grid", "migration_interval": 3},
    )
    return out


@contextmanager
def watching(folder):
    with subprocess.Popen([*SKERRY, "watch", folder], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.kill()


def test_a_thinned_page_keeps_the_records_and_says_what_it_left_out(hostile_run, monkeypatch):
    monkeypatch.setattr(report_page, "_MAX_BYTES", 8000)
    data = report_page.page_data([hostile_run])
    (overview,) = data["runs"]
    assert overview["thinned"] == [f"{len(overview['attempts'])} of 41 attempts"]
    records = []
    for trace in traces(hostile_run):
        if trace["score"] is not None and (not records or trace["score"] > records[-1][1]):
            records.append((trace["id"], trace["score"]))
    assert overview["records"] == records
    assert records[-1][0] in {attempt["id"] for attempt in overview["attempts"]}
    assert "<img src=x" not in report_page.page_html(data)


def test_watch_is_read_only_and_answers_only_to_its_own_name(hostile_run):
    def ask(method, path, **headers):
        with closing(http.client.HTTPConnection(address)) as connection:
            connection.request(method, path, headers=headers)
            return (answer := connection.getresponse()).status, answer.read()

    with watching(hostile_run) as address:
        assert json.loads(ask("GET", "/attempt/0/1")[1])["score"] == 5
        refused = [ask("POST", "/data"), ask("GET", "/run.db"), ask("GET", "/data", Host="elsewhere.invalid")]
    assert [status for status, _ in refused] == [501, 404, 403]


def test_curves_go_to_tensorboard(out, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli("report", shutil.copytree(ROOT / "tests" / "stored" / "format-1", out), "--tensorboard", tmp_path / "events")
    events = EventAccumulator(str(tmp_path / "events" / "run")).Reload()
    assert [event.step for event in events.Tensors("rl/entropy")] == [16, 32]


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on the PATH"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=QUIET_BROWSER) as browser,
    ):
        opened, complaints = browser.new_page(), []
        opened.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        opened.on("pageerror", lambda error: complaints.append(error))
        opened.on(
            "request",
            lambda request: (
                re.match(r"file:|data:|http://127\.0\.0\.1:", request.url) or complaints.append(request.url)
            ),
        )
        yield opened
        assert not opened.evaluate("window.injected")
        assert complaints == []


def show(page, *folders):
    page.goto(f"file://{cli('report', *folders).stdout.strip()}")
    page.wait_for_selector("body[data-ready]")


@pytest.mark.browser
def test_clicks_and_searches_open_attempts_as_text(hostile_run, page):
    show(page, hostile_run)
    assert {"Best so far", "Lineage by island", "MAP-Elites grid", "Pareto front"} <= set(
        page.locator("h2").all_inner_texts()
    )
    box = page.locator(".chart .point").nth(1).bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2, steps=3)
    page.wait_for_selector(".hovertext")
    page.mouse.click(box["x"] + 2, box["y"] + 2)
    page.wait_for_selector("aside h2:text-is('Attempt 1')")
    for tab in ("Code", "Diff", "Prompt", "Reply", "Feedback", "Metrics"):
        page.get_by_role("tab", name=tab).click()
        assert HOSTILE in page.inner_text("aside pre")
    page.keyboard.press("Escape")
    page.locator("#query").press_sequentially("ValueError")
    page.keyboard.press("Enter")
    page.wait_for_selector("aside h2:text-is('Attempt 2')")


@pytest.mark.browser
@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(245, 247, 249)"), ("dark", "rgb(14, 20, 26)")])
def test_learning_and_the_drawing_fit_a_narrow_screen(out, scheme, background, page):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 375, "height": 700})
    show(page, shutil.copytree(ROOT / "tests" / "stored" / "format-1", out))
    assert "Share of new behaviour" in page.inner_text("main")
    assert page.evaluate("document.querySelector('.drawing').naturalWidth") > 0
    assert page.evaluate("[getComputedStyle(document.body).backgroundColor, document.documentElement.scrollWidth]") == [
        background,
        375,
    ]


@pytest.fixture
def assorted_runs(problem, tmp_path, server):
    cli("compare", problem, "--out", tmp_path / "arms", "--api-base", server.url, "--samples", 8, "--seeds", 2)
    search(problem, tmp_path / "empty", server, samples=0)
    with pytest.raises(SkerryError):
        search(write_files(problem, {"seed.py": "oops"}), tmp_path / "failed", server)
    return [tmp_path / name for name in ("arms", "empty", "failed")]


@pytest.mark.browser
def test_comparisons_and_empty_and_failed_runs_render(assorted_runs, page):
    show(page, *assorted_runs)
    assert page.locator(".legendtext").all_text_contents()[:2] == ["best-of-n (2 runs)", "frozen (2 runs)"]
    page.select_option("#run", label="empty")
    page.wait_for_selector(".figure:has-text('Samples0')")
    page.select_option("#run", label="failed")
    page.wait_for_selector("text=has stored nothing yet")


@pytest.mark.browser
def test_the_live_page_follows_the_run(problem, out, server, page):
    words = ["run", problem, "--out", out, "--api-base", server.url, "--samples"]
    cli(*words, 3)
    with watching(out) as address:
        page.goto(f"http://{address}/")
        page.wait_for_selector(".figure:has-text('Samples3')")
        cli(*words, 7)
        page.wait_for_selector(".figure:has-text('Samples7')")
        page.goto("about:blank")
