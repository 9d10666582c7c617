"""The top of the page, the view state in its address, and its layout."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect

import skerry
from support.browser import PHONE, card, curves, middle, rows, show, titles
from support.server import rewrite
from support.tools import ROOT, write_files
from support.written_run import written_run

pytestmark = pytest.mark.browser
ON_A_PHONE = pytest.mark.parametrize("page", [{"viewport": PHONE, "has_touch": True, "is_mobile": True}], indirect=True)


def downloaded(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button, exact=True).click()
    return started.value


@pytest.fixture
def climb(out):
    with written_run(out, seed_score=10.0) as run:
        for step in range(1, 31):
            run.add(10.0 + step)
        run.add(error="ValueError: too steep")
    return out


def test_the_winner_comes_first_and_can_be_taken_away(climb, page):
    show(page, climb)
    source, best = skerry.Run.open(climb).best()[0].source, card(page, "The best program")
    assert titles(page)[0] == "The best program: attempt 30"
    assert "It scores 40, which is 30 (300%) higher than the seed's 10." in best.inner_text()
    assert best.locator(".removed").all_inner_texts() == ["-    return 0"]
    expect(best.locator(".added")).to_be_in_viewport()

    page.get_by_role("button", name="Copy").click()
    page.wait_for_selector("[data-said=Copied]")
    assert page.evaluate("navigator.clipboard.readText()") == source
    file = downloaded(page, "Download")
    assert (file.suggested_filename, file.path().read_text()) == ("program.py", source)

    page.click(".figure[data-key=Best] a")
    expect(page.locator("aside h2")).to_have_text("Attempt 30")
    steps = card(page, "How the winner came about").locator("li > .row > a").all_inner_texts()
    assert (steps[0], steps[-1], len(steps)) == ("#30", "seed", 31)
    assert [id for id, _ in curves(card(page, "Lineage by island"))["the winner's line"]] == list(range(1, 31))


def test_each_step_of_a_descent_with_long_lines_shows_and_marks_what_it_changed(out, page):
    terms = [f"{number}*x{number}" for number in range(400)]
    with written_run(out) as run:
        for step in range(1, 21):
            terms[19 * step] = f"new{step}*x{19 * step}"
            run.add(float(step), comment=" + ".join(terms))
    show(page, out)
    for step in range(2, 21):
        item = page.locator(f".steps li[data-key='{step}']")
        assert item.locator(".removed mark").all_inner_texts() == [f"{step - 1}.0", f"{step - 1}", f"{19 * step}"]
        assert item.locator(".added mark").all_inner_texts() == [f"{step}.0", f"{step}", f"new{step}"]
        assert len(item.inner_text()) < 800


def test_a_timed_gain_has_its_interval(out, page):
    with written_run(out, seed_score=1.0) as run:
        run.add(2.5, metrics={"speedup": 2.5, "speedup_interval": [2.25, 2.75], "confidence": 0.99})
    show(page, out)
    assert "2.500 times the seed's speed (99% interval 2.250 to 2.750)" in page.inner_text(".verdict")


def test_a_repository_gets_a_patch_that_applies(tmp_path, out, page):
    repo = write_files(tmp_path / "repo", {"lib.py": "def value():\n    return 1\n"})
    (repo / "bench.py").write_text("import lib\nprint('got', lib.value())\n")
    commands = 'test = "true"\nbenchmark = "python bench.py"\nmetric = "got (.*)"'
    write_files(
        tmp_path / "problem", {"problem.toml": f'[repository]\npath = "../repo"\nedit = "lib.py:value"\n{commands}'}
    )
    skerry.run(tmp_path / "problem", out, model=lambda _: rewrite(7), samples=1, quiet=True, workers=1)
    show(page, out)
    subprocess.run(["git", "apply", downloaded(page, "Download patch").path()], cwd=repo, check=True)
    assert (repo / "lib.py").read_text() == "def value():\n    return 7\n"
    assert downloaded(page, "Download").path().read_text() == "def value():\n    return 7\n"


def test_a_run_without_a_gain_says_so_and_has_no_empty_section(out, page):
    with written_run(out) as run:
        run.add(-1.0)
    show(page, out)
    assert page.inner_text(".verdict") == "No attempt has beaten the seed, which scores 0."
    assert titles(page) == ["The best program: seed", "Best so far", "Gains against cost"]


def test_the_address_holds_the_view_and_back_closes_the_panel(climb, tmp_path, page):
    show(page, shutil.copytree(climb, tmp_path / "other"), climb)
    page.select_option("#run", "run")
    page.fill("#query", "child 7")
    page.click("#matches > a")
    page.get_by_role("tab", name="Diff").click()
    address = page.url
    assert address.endswith("#run=run&q=child+7&attempt=7&tab=diff")

    def check(one):
        expect(one.locator("aside h2")).to_have_text("Attempt 7")
        expect(one.locator("aside [aria-selected=true]")).to_have_text("Diff")
        expect(one.locator("#matches > a")).to_have_count(1)
        assert (one.input_value("#run"), one.input_value("#query")) == ("run", "child 7")

    page.reload()
    check(page)
    page.go_back()
    expect(page.locator("aside")).to_be_hidden()
    assert page.url.endswith("#run=run&q=child+7")

    linked = page.context.new_page()
    linked.goto(address)
    check(linked)
    linked.keyboard.press("Escape")
    expect(linked.locator("aside")).to_be_hidden()
    linked.goto(address.replace("attempt=7", "attempt=99"))
    expect(linked.locator("aside")).to_contain_text("The run has no attempt 99.")


@ON_A_PHONE
def test_a_swipe_over_a_chart_scrolls_the_page_and_a_tap_opens_a_point(climb, page):
    show(page, climb)
    chart = card(page, "Best so far").locator(".chart")
    (x, y), ranges = middle(chart), "chart => [chart.layout.xaxis.range, chart.layout.yaxis.range]"
    before, top = chart.evaluate(ranges), page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for step in range(11):
        points = [{"x": x + 3 * step, "y": y - 12 * step}]
        touch.send("Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points})
    page.wait_for_function(f"() => scrollY > {top + 50}")
    page.wait_for_timeout(300)  # A finger that rests before it lifts does not fling the page.
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert chart.evaluate(ranges) == before
    page.touchscreen.tap(*middle(chart.locator(".point").nth(15)))
    expect(page.locator("aside h2")).to_have_text("Attempt 15")


@pytest.mark.parametrize("width", [1280, 375])
def test_no_figure_is_broken_and_no_name_is_cut_off(out, page, width):
    model = "an-organisation/a-model-with-a-very-long-name-32B-Instruct-2507-FP8"
    with written_run(out, direction="minimize", seed_score=0.1234567) as run:
        run.add(0.04249282, model=model)
    page.set_viewport_size({"width": width, "height": 800})
    show(page, out)
    assert page.inner_text(".figure[data-key=Best] b") == "0.04249282"
    assert set(page.eval_on_selector_all(".figure b", "all => all.map(one => one.getClientRects().length)")) == {1}
    assert rows(card(page, "Gains against cost"))[1][0] == model
    overflowing = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.innerText)"
    assert page.eval_on_selector_all("html, .figure, .card, td, th", overflowing) == []


@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(245, 247, 249)"), ("dark", "rgb(14, 20, 26)")])
def test_learning_and_the_drawing_fit_a_narrow_screen(out, scheme, background, page):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(PHONE)
    show(page, shutil.copytree(ROOT / "tests" / "stored" / "format-1", out))
    assert "Share of new behaviour" in page.inner_text("main")
    assert page.evaluate("document.querySelector('.drawing').naturalWidth") > 0
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
