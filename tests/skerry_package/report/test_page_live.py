"""The page under `skerry watch`, while the test adds to a live run."""

import pytest
from playwright.sync_api import expect

from skerry.evolve.types import Update
from support.browser import card, command, curves, middle, visit, wait_for_samples, watched, watching
from support.written_run import written_run

pytestmark = pytest.mark.browser


@pytest.fixture
def live(out):
    with written_run(out) as run:
        for score in range(1, 21):
            run.add(float(score))
        yield run


def gain(page, run):
    wait_for_samples(page, run.add(run.best.score + 1))


def test_the_page_follows_a_real_run(problem, out, server, page):
    words = ["run", problem, "--out", out, "--api-base", server.url, "--samples"]
    command(*words, 3)
    with watched(page, out):
        wait_for_samples(page, 3)
        command(*words, 7)
        wait_for_samples(page, 7)
        expect(page.locator("h1 ~ .tag").last).to_have_text("finished")


def test_an_update_keeps_zoom_scroll_focus_and_the_open_attempt(live, out, page):
    with watched(page, out):
        chart, steps = card(page, "Best so far").locator(".chart"), page.locator(".steps")
        ranges = "chart => [chart.layout.xaxis.range, chart.layout.yaxis.range]"
        whole, (x, y) = chart.evaluate(ranges), middle(chart)
        page.mouse.move(x - 100, y - 60)
        page.mouse.down()
        page.mouse.move(x + 100, y + 20, steps=4)
        page.mouse.up()
        page.wait_for_function("() => document.querySelector('.chart').layout.xaxis.range[0] > 1")
        step = steps.get_by_role("link", name="#10", exact=True)
        step.click()
        page.get_by_role("tab", name="Prompt").click()
        step.focus()

        def view():
            return chart.evaluate(ranges), page.url, page.inner_text("aside")

        before, height = view(), step.bounding_box()["y"]
        assert before[0] != whole and steps.evaluate("list => list.scrollTop") > 0
        gain(page, live)
        assert view() == before
        assert step.bounding_box()["y"] == pytest.approx(height, abs=2)  # A browser scrolls by whole pixels.
        assert curves(card(page, "Best so far"))["best so far"][-1] == (21, 21)
        expect(step).to_be_focused()


def test_updates_go_on_under_the_pointer_a_selection_and_an_open_search(live, out, page):
    with watched(page, out):
        page.mouse.move(*middle(page.locator(".chart .point").nth(10)), steps=3)
        page.wait_for_selector(".hovertext")
        gain(page, live)
        page.locator("h1").dblclick(position={"x": 5, "y": 15})
        gain(page, live)
        assert page.evaluate("String(getSelection())").strip() == "toy"
        page.locator(".steps").click(position={"x": 300, "y": 5})
        gain(page, live)
        page.locator("#query").press_sequentially("child")
        gain(page, live)
        expect(page.locator("#query")).to_be_focused()
        assert page.input_value("#query") == "child"


def test_the_page_says_since_when_it_is_stale_and_recovers(live, out, page):
    state, freshness = page.locator("h1 ~ .tag").last, page.locator("#freshness")
    with watching(out) as address:
        visit(page, f"http://{address}/")
        expect(state).to_have_text("running")
    expect(freshness).to_contain_text("Stale since")
    expect(state).to_contain_text("was running at")
    page.click(".figure[data-key=Best] a")
    expect(page.locator("aside")).to_contain_text("skerry watch does not answer")
    with watching(out, "--port", address.partition(":")[2]):
        gain(page, live)
        expect(state).to_have_text("running")
        expect(page.locator("aside pre")).to_contain_text("child 20")
        page.goto("about:blank")


def test_learning_charts_and_rollbacks_arrive_live(live, out, page):
    with watched(page, out):
        learning = card(page, "Learning")
        expect(learning).to_have_count(0)
        live.store.add_update(Update(1, {"reward": 0.25, "entropy": 1.0}), samples=8)
        expect(learning.locator(".chart .main-svg .point")).to_have_count(2)
        live.store.add_update(Update(2, {"reward": 0.5, "entropy": 0.1}), samples=16)
        live.store.add_update(Update(3, {}, rolled_back_to=1, note="The entropy collapsed."), samples=20)
        expect(learning).to_contain_text("Version 3, at 20 samples: The entropy collapsed.")
        expect(learning.locator(".shapelayer path")).to_have_count(2)
        assert curves(learning)[None] == [(8, 0.25), (16, 0.5), (20, None)]
