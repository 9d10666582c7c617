"""Opening attempts, searching them, and reading their errors."""

import shutil
from contextlib import contextmanager
from statistics import fmean

import pytest
from playwright.sync_api import expect

import skerry
from skerry.evolve.types import Outcome
from support.browser import HOSTILE, card, click_in_chart, middle, rows, show, watched
from support.written_run import written_run

pytestmark = pytest.mark.browser


@contextmanager
def saved(page, folder):
    yield show(page, folder)


SAVED_AND_LIVE = pytest.mark.parametrize("opened", [saved, watched])


def test_all_that_a_long_report_links_to_is_in_it(long_run, page):
    show(page, long_run)
    card(page, "Errors").get_by_role("link", name="KeyError").click()
    expect(page.locator("aside pre")).to_contain_text("Traceback")
    for _ in range(5):
        parent = page.locator("aside .row a")
        name = parent.inner_text()
        parent.click()
        expect(page.locator("aside h2")).to_have_text(f"Attempt {name[1:]}")
        expect(page.locator("aside pre")).to_contain_text(f"child {name[1:]} ")

    held = page.evaluate("""async () => {
        const links = [...document.querySelectorAll("main a[href*=attempt]")];
        const traces = [...document.querySelectorAll(".chart")].flatMap(chart => chart.data);
        const points = traces.flatMap(trace => trace.customdata ?? []);
        const ids = [...links.map(link => Number(link.hash.match(/attempt=(-?\\d+)/)[1])), ...points];
        const all = await unpackedAttempts(data.runs[0]);
        return {
            linked: ids.length,
            withoutCode: ids.filter(id => !all.get(id)?.source),
            lostParents: [...all.values()].flatMap(one => one.parents).filter(id => !all.has(id)),
            brief: [...all.values()].find(one => one.isBrief).id,
        };
    }""")
    assert held["linked"] > 1000 and held["withoutCode"] == held["lostParents"] == []
    page.fill("#query", str(held["brief"]))
    page.keyboard.press("Enter")
    expect(page.locator("aside")).to_contain_text("skerry watch shows this one in full")


@SAVED_AND_LIVE
def test_6000_attempts_show_their_prompts_and_replies(long_run, page, opened):
    best = skerry.Run.open(long_run).best()[0]
    with opened(page, long_run):
        assert page.inner_text(".figure[data-key=Samples] b") == "6,000"
        assert [row[0] for row in rows(card(page, "Errors"))] == ["600", "501", "4", "4", "4"]
        page.click(".figure[data-key=Best] a")
        for tab, text in {"Prompt": f"# child {best.parent} ", "Reply": f"Try this.\n{best.source}"}.items():
            page.locator("aside").get_by_role("tab", name=tab).click()
            expect(page.locator(f"aside [data-key={tab.lower()}]")).to_contain_text(text)
        page.keyboard.press("Escape")
        page.fill("#query", "try THIS")
        expect(page.locator("#matches > a").first).to_contain_text("in its reply")
        assert len(page.content()) < 12_000_000


def test_a_report_of_two_runs_keeps_failures_before_ordinary_attempts(long_run, tmp_path, page):
    show(page, shutil.copytree(long_run, tmp_path / "other"), long_run)
    page.select_option("#run", "run")
    attempts = page.evaluate("""async () => [...(await unpackedAttempts(data.runs[1])).values()]
        .map(one => ({ kind: one.kind, hasCode: Boolean(one.source) }))""")

    def share_with_code(*kinds):
        return fmean(one["hasCode"] for one in attempts if one["kind"] in kinds)

    assert share_with_code("error: OSError", "error: TypeError", "error: MemoryError") == 1
    assert share_with_code("error: KeyError") > 3 * share_with_code(None) > 0
    page.fill("#query", "OSError")
    page.keyboard.press("Enter")
    page.locator("aside").get_by_role("tab", name="Code").click()
    expect(page.locator("aside pre")).to_contain_text("return None")


def check_the_search_for_501_errors(page):
    page.fill("#query", "division by ZERO")
    matches = page.locator("#matches > a")
    expect(matches).to_have_count(501)
    expect(page.locator("#matches .title b")).to_have_text("501 matches")
    assert "ZeroDivisionError: division by zero" in matches.last.inner_text()
    assert matches.last.locator("mark").inner_text() == "division by zero"

    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("aside h2")).to_have_text(f"Attempt {matches.nth(1).locator('b').inner_text()[1:]}")
    expect(page.locator("aside pre")).to_contain_text("division by zero")
    page.keyboard.press("Escape")
    expect(page.locator("aside")).to_be_hidden()
    expect(matches.nth(1)).to_be_focused()
    expect(matches).to_have_count(501)

    page.keyboard.press("Enter")
    expect(page.locator("aside")).to_be_visible()
    matches.nth(4).click()
    expect(page.locator("aside h2")).to_have_text(f"Attempt {matches.nth(4).locator('b').inner_text()[1:]}")
    page.keyboard.press("Escape")
    expect(matches.nth(4)).to_be_focused()
    expect(page.locator("aside")).to_be_hidden()


def test_a_saved_page_finds_every_error_and_says_what_it_searched(long_run, page):
    show(page, long_run)
    check_the_search_for_501_errors(page)
    assert "the errors of all 6,001 attempts, and for the code" in page.inner_text("#matches .note")


def test_a_live_page_searches_everything(long_run, page):
    with watched(page, long_run):
        check_the_search_for_501_errors(page)
        assert page.inner_text("#matches .note") == "6,001 attempts were searched, counting seeds."
        page.fill("#query", "# child 5")
        expect(page.locator("#matches .title b")).to_have_text("1,111 matches")
        page.get_by_role("button", name="Show more").click()
        expect(page.locator("#matches > a")).to_have_count(1111)
        page.fill("#query", "kind:error: KeyError")
        expect(page.locator("#matches .title b")).to_have_text("600 matches")


def test_errors_are_grouped_by_kind_and_add_up(out, page):
    with written_run(out) as run:
        for number in range(14):
            run.add(error=f"NameError: name '{'v' * (number + 1)}' is not defined")
        for number in range(26):
            run.add(error=f"{'ABCDEFGHIJKLM'[number % 13]}Error: {number}")
        run.add(1.0)
    show(page, out)
    errors = card(page, "Errors")
    assert rows(errors)[0][:2] == ["14", "error: NameError"]
    assert sum(int(row[0]) for row in rows(errors)) == 40 and "40 of 41 attempts failed" in errors.inner_text()
    errors.get_by_role("link", name="14", exact=True).click()
    expect(page.locator("#matches > a")).to_have_count(14)
    page.keyboard.press("ArrowDown")
    expect(page.locator("#matches > a").first).to_be_focused()

    for key in ("/", "Escape", "/", "3", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("aside [aria-selected=true]")).to_have_text("Feedback")
    expect(page.locator("aside pre")).to_contain_text("name 'vvv' is not defined")


@SAVED_AND_LIVE
def test_whatever_the_page_calls_an_error_or_an_attempt_is_found(out, page, opened):
    with written_run(out) as run:
        for number in range(3):
            run.add(outcome=Outcome.INVALID, feedback=f"Circles {number} and  9 overlap in 'x{number}'.")
            run.add(error="NameError: no")
        for number in range(30):
            run.add(error=f"Kind{number}Error: no")
    with opened(page, out):
        listed = rows(card(page, "Errors"))
        for count, kind, message in (*listed[:2], listed[-1]):
            page.fill("#query", kind)
            expect(page.locator("#matches .title b")).to_have_text(f"{count} matches")
            page.fill("#query", message)
            expect(page.locator("#matches mark").last).to_have_text(message)
        assert listed[-1][1] == "error: rarer kinds"
        for query, title in {"attempt 12": "Attempt 12", "Attempt #7": "Attempt 7", "seed": "Seed"}.items():
            page.fill("#query", query)
            page.keyboard.press("Enter")
            expect(page.locator("aside h2")).to_have_text(title)
            expect(page.locator("#matches .title b")).to_contain_text("Found")
            page.keyboard.press("Escape")
            expect(page.locator("aside")).to_be_hidden()
        page.fill("#query", "attempt 37")
        expect(page.locator("#matches .title b")).to_have_text("0 matches")


def test_arrow_keys_scroll_an_open_attempt_beside_a_list_of_matches(out, page):
    with written_run(out) as run:
        for score in (1.0, 2.0):
            run.add(score, comment="\n# more" * 200)
    show(page, out)
    page.fill("#query", "child")
    page.keyboard.press("Enter")
    expect(page.locator("aside")).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(page.locator("aside")).to_be_focused()
    page.wait_for_function("() => document.querySelector('aside').scrollTop > 0")
    box = page.locator("#query").bounding_box()
    assert box["x"] + box["width"] < page.locator("aside").bounding_box()["x"]


def test_a_prefill_is_set_apart_from_what_the_model_wrote(out, page):
    with written_run(out) as run:
        run.add(1.0, prefill="Try")
        run.add(2.0, prefill="def value(): return 1 +")
    show(page, out)
    for id, texts in {1: ["Try", "this."], 2: ["def value(): return 1 +", "Try this."]}.items():
        page.evaluate(f"go({{ attempt: {id}, tab: 'reply' }})")
        assert [text.strip().split("\n")[0] for text in page.locator("aside pre").all_inner_texts()] == texts
        assert page.inner_text("aside .prefill") == texts[0]
    assert "afresh" in page.locator("aside h3").last.inner_text()


def test_text_from_models_and_evaluators_stays_text(hostile_run, page):
    show(page, hostile_run)
    assert page.inner_text(".description") == HOSTILE
    for title in ("Scores by case", "Gains against cost", "Errors"):
        assert HOSTILE in card(page, title).inner_text()
    click_in_chart(page, *middle(page.locator(".chart .point").nth(1)))
    expect(page.locator("aside h2")).to_have_text("Attempt 1")
    for tab in ("Code", "Diff", "Prompt", "Reply", "Feedback", "Metrics", "Cases"):
        page.locator("aside").get_by_role("tab", name=tab).click()
        expect(page.locator(f"aside [data-key={tab.lower()}]")).to_contain_text(HOSTILE)
    page.keyboard.press("Escape")
    page.fill("#query", HOSTILE)
    expect(page.locator("#matches mark").first).to_have_text(HOSTILE)
