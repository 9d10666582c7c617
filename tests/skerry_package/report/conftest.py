import re
import shutil
from itertools import count

import pytest

from skerry import Problem
from support.browser import HOSTILE
from support.server import Climber, chat, rewrite
from support.tools import SEED, search
from support.written_run import write_long_run

QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
PATIENCE_MILLISECONDS = 120_000
LOCAL = re.compile(r"file:|data:|blob:|http://127\.0\.0\.1:")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "these tests need Chromium on the PATH"
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET_BROWSER) as one:
        yield one


@pytest.fixture
def page(browser, request):
    """A page that must raise no error, reach no other host and run no script from a run's texts."""
    options = {"viewport": {"width": 1280, "height": 800}, **getattr(request, "param", {})}
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options) as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        opened, complaints = context.new_page(), []

        def on_message(message):
            # Some tests end the server, or take its run away, on purpose.
            if message.type == "error" and not re.search("net::ERR_|status of 503", message.text):
                complaints.append(message.text)

        opened.on("console", on_message)
        opened.on("pageerror", lambda error: complaints.append(error))
        opened.on("request", lambda sent: LOCAL.match(sent.url) or complaints.append(sent.url))
        yield opened
        assert not opened.evaluate("window.injected || document.querySelector('img[src=x]')")
        assert complaints == []


@pytest.fixture(scope="session")
def long_run(tmp_path_factory):
    return write_long_run(tmp_path_factory.mktemp("long") / "run")


@pytest.fixture
def hostile_run(out, server):
    def evaluate(program):
        value = program.value()
        return {"score": value, "cost": abs(value), HOSTILE: HOSTILE, "feedback": HOSTILE, "cases": {HOSTILE: value}}

    calls, climber = count(), Climber()
    replies = {0: rewrite(f"5  # {HOSTILE}"), 1: rewrite(f"int({HOSTILE!r})")}
    server.respond = lambda request: chat(text) if (text := replies.get(next(calls))) else climber(request)
    problem = Problem(SEED, evaluate, description=HOSTILE, objectives={"score": "maximize", "cost": "minimize"})
    islands = {"niches": "grid", "migration_interval": 3}
    search(problem, out, server, samples=40, concurrency=1, model=HOSTILE, islands=islands)
    return out
