"""The page under `skerry watch`, while the test adds to a live run."""

import shutil

import pytest
from playwright.sync_api import expect

from skerry.evolve.store.writer import writing
from skerry.evolve.types import Direction, Update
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


def zoom_in(page, x, y):
    page.mouse.move(x - 100, y - 60)
    page.mouse.down()
    page.mouse.move(x + 100, y + 20, steps=4)
    page.mouse.up()
    page.wait_for_function("() => document.querySelector('.chart').layout.xaxis.range[0] > 1")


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
        zoom_in(page, x, y)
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


def test_a_double_click_makes_a_zoomed_chart_follow_the_run_again(live, out, page):
    def wait_for(condition):
        page.wait_for_function(f"() => (({{ xaxis, yaxis }}) => {condition})(document.querySelector('.chart').layout)")

    def double_click():
        page.wait_for_timeout(600)  # Plotly counts clicks that follow sooner as one series.
        page.mouse.dblclick(x + 250, y + 60, delay=20)

    live.add(-5000.0)
    with watched(page, out):
        x, y = middle(card(page, "Best so far").locator(".chart"))
        zoom_in(page, x, y)
        double_click()
        wait_for("xaxis.range[0] < 1")
        wait_for_samples(page, live.add(500.0))
        wait_for("yaxis.range[1] > 500 && yaxis.range[0] > -5000 && xaxis.range[1] > 22")
        double_click()
        wait_for("yaxis.range[0] < -5000")
        wait_for_samples(page, live.add(9000.0))
        wait_for("yaxis.range[1] > 9000")


def test_enter_searches_afresh(live, out, page):
    with watched(page, out):
        page.fill("#query", "child 2")
        expect(page.locator("#matches > a")).to_have_count(2)
        gain(page, live)
        expect(page.locator("#matches > a")).to_have_count(2)
        page.keyboard.press("Enter")
        expect(page.locator("#matches > a")).to_have_count(3)


def test_searches_in_several_tabs_at_once_are_all_whole(long_run, page):
    with watched(page, long_run):
        # The server cannot tell these requests from those of as many tabs.
        search = "queries => Promise.all(queries.map(q => ask('search', { run: 'run', q, limit: 1 })))"
        found = page.evaluate(search, ["division by zero", "KeyError", "child", "child 5"])
    assert [(one["total"], one["searched"]) for one in found] == [(total, 6001) for total in (501, 600, 6000, 1111)]


def test_watch_waits_for_a_run_and_follows_the_one_that_replaces_it(out, page):
    freshness = page.locator("#freshness")
    with watched(page, out):
        expect(page.locator("main")).to_contain_text("There is no run in")
        expect(freshness).to_contain_text("Waiting for a run")
        with writing(out, Direction.MAXIMIZE):
            expect(page.locator("main")).to_contain_text("The run is starting")
        with written_run(out) as run:
            run.add(1.0, comment="of the first run")
        wait_for_samples(page, 1)
        page.fill("#query", "of the")
        page.keyboard.press("Enter")
        expect(page.locator("aside pre")).to_contain_text("of the first run")

        for name in ("second", "third"):
            with written_run(out.with_name(name)) as run:
                run.add(1.0, comment=f"of the {name} run")
        out.rename(out.with_name("first"))
        out.with_name("second").rename(out)
        for place in ("aside pre", "#matches > a"):
            expect(page.locator(place)).to_contain_text("of the second run")

        shutil.rmtree(out)
        expect(page.locator("main")).to_contain_text("There is no run in")
        expect(page.locator("aside")).to_be_hidden()
        assert "Stale" not in freshness.inner_text()
        out.with_name("third").rename(out)
        expect(page.locator("aside pre")).to_contain_text("of the third run")


def test_the_header_says_that_the_run_has_ended(out, page):
    with watching(out) as address:
        with written_run(out) as run:
            run.add_until(20, {5: 1.0})
            visit(page, f"http://{address}/")
            wait_for_samples(page, 20)
            card(page, "Gains against cost").scroll_into_view_if_needed()
            expect(page.locator("#freshness")).to_contain_text("Live")
        expect(page.locator("#freshness")).to_contain_text("Run finished")
        expect(page.locator("#freshness")).to_be_in_viewport()
        expect(page.locator("h1")).not_to_be_in_viewport()
        page.goto("about:blank")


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
