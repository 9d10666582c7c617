"""Opening reports in a browser, and reading what they show."""

import re
import subprocess
from contextlib import contextmanager

from typer.testing import CliRunner

from skerry.cli import app
from support.tools import SKERRY

HOSTILE = "</script><img src=x onerror=window.injected=1><b>bold</b><!--"
PHONE = {"width": 375, "height": 700}


def command(*words):
    """Run a command in this process, which saves importing Skerry again."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def visit(page, address):
    page.goto(address)
    page.wait_for_selector("body[data-ready]")


def show(page, *folders):
    visit(page, f"file://{command('report', *folders).strip()}")


@contextmanager
def watching(*words):
    """Serve folders with `skerry watch`, and give its host and port."""
    with subprocess.Popen([*SKERRY, "watch", *map(str, words)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.kill()


@contextmanager
def watched(page, *folders):
    with watching(*folders) as address:
        visit(page, f"http://{address}/")
        yield
        page.goto("about:blank")


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", level=2, name=title))


def titles(page):
    return page.locator("main h2").all_inner_texts()


def rows(place):
    """The text of each cell of the tables' bodies."""
    return place.locator("tbody tr").evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText))")


def curves(place):
    """The points of each named trace of a chart, as Plotly has them."""
    drawn = place.locator(".chart").first.evaluate("chart => chart.data.map(({ name, x, y }) => [name, x, y])")
    return {name: list(zip(x, y, strict=True)) for name, x, y in drawn}


def wait_for_samples(page, samples):
    page.wait_for_selector(f".figure[data-key=Samples] b:text-is('{samples:,}')")


def middle(element):
    element.evaluate("element => element.scrollIntoView({ block: 'center' })")
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def click_in_chart(page, x, y):
    """Plotly takes a click for the point that it already hovers over."""
    page.mouse.move(x, y, steps=3)
    page.wait_for_selector(".hovertext")
    page.mouse.click(x, y)
