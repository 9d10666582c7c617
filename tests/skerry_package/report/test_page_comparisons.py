"""The page of several runs."""

import re

import pytest
from playwright.sync_api import expect

from skerry import SkerryError
from skerry.compare.summary import summarise
from skerry.compare.text import describe
from support.browser import HOSTILE, PHONE, card, command, curves, rows, show, titles, visit, wait_for_samples, watched
from support.tools import search, write_files
from support.written_run import write_plan, written_run

pytestmark = pytest.mark.browser


def finished(folder, last, scores, **problem):
    with written_run(folder, **problem) as run:
        run.add_until(last, scores)
    return folder


def words(text):
    return re.findall(r"[\w.+-]+", text)


def test_a_comparison_opens_on_what_the_command_prints(problem, out, server, page):
    printed = command("compare", problem, "--out", out, "--api-base", server.url, "--samples", 8, "--seeds", 2)
    show(page, out)
    assert titles(page) == ["The result", "problem", "Runs"]
    assert words(card(page, "The result").inner_text()) == ["The", "result", *words(printed)]
    expect(page.locator(".figure")).to_have_count(0)
    page.get_by_role("link", name="frozen, seed-1").click()
    wait_for_samples(page, 8)
    page.go_back()
    expect(card(page, "The result")).to_be_visible()


def test_a_pooled_comparison_has_its_verdict_its_curves_and_a_chart_for_each_problem(out, page):
    write_plan(out, ["frozen", "rl"], range(3), problems=["up", "down"])
    for name, direction, sign in (("up", "maximize", 1), ("down", "minimize", -100)):
        for arm, level in (("frozen", 1), ("rl", 8)):
            for seed in range(3):
                scores = {4: float(sign * (level + seed))}
                finished(out / name / arm / f"seed-{seed}", 8, scores, problem=name, direction=direction)
    show(page, out)
    result = card(page, "The result")
    assert words(result.inner_text())[2:] == words(describe(summarise(out)))
    assert result.locator(".tag.good").first.inner_text() == "better"
    pooled = curves(card(page, "All problems, over samples"))
    assert (pooled["rl"][0], pooled["rl"][-1], pooled["frozen"][-1]) == (
        (0, 0),
        (1, pytest.approx(0.9)),
        (1, pytest.approx(0.2)),
    )
    assert curves(card(page, "down"))["rl (median of 3)"] == [(0, 0), (4, -900), (8, -900)]
    assert len({row[0] for row in rows(card(page, "Runs").last)}) == 12


@pytest.mark.parametrize("page", [{"viewport": PHONE}], indirect=True)
@pytest.mark.parametrize("problems", [[], ["first-problem", "second-problem"]], ids=["single", "pooled"])
def test_a_phone_shows_the_verdicts_and_the_best_scores(out, page, problems):
    write_plan(out, ["frozen", "reinforced"], range(3), problems)
    for problem in problems or [""]:
        for arm, level in (("frozen", 1.2345678), ("reinforced", 8.7654321)):
            for seed in range(3):
                finished(out / problem / arm / f"seed-{seed}", 4, {2: level + seed}, problem=problem or "toy")
    show(page, out)
    expect(card(page, "The result").locator(".tag.good").first).to_be_in_viewport(ratio=1)
    assert "8.765432" in card(page, "Runs").last.inner_text()
    cut_off = "all => all.filter(one => one.getBoundingClientRect().right > innerWidth).map(one => one.innerText)"
    assert page.eval_on_selector_all("td", cut_off) == []


@pytest.mark.parametrize("names", [["one"], ["one", "two"]])
def test_an_address_that_names_no_run_says_so(tmp_path, page, names):
    path = command("report", *(finished(tmp_path / name, 2, {1: 1.0}) for name in names)).strip()
    visit(page, f"file://{path}#run=nope")
    expect(page.get_by_role("alert")).to_contain_text("no run named “nope”")
    visit(page, f"file://{path}#run=one")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_curves_step_at_each_true_gain(tmp_path, page):
    short = finished(tmp_path / "short", 512, {5: 1.0, 300: 3.0})
    long = finished(tmp_path / "long", 6000, {2: 2.0, 93: 2.5, 5999: 4.0})
    show(page, short, long)
    assert curves(card(page, "toy")) == {
        "short": [(0, 0), (5, 1), (300, 3), (512, 3)],
        "long": [(0, 0), (2, 2), (93, 2.5), (5999, 4), (6000, 4)],
    }
    assert page.evaluate("document.querySelector('.chart').data.map(trace => trace.line.shape)") == ["hv", "hv"]


def test_unlike_problems_get_a_chart_each_and_names_stay_text(tmp_path, page):
    marked = finished(tmp_path / "<b>bold", 3, {1: -5e6}, problem=HOSTILE, direction="minimize")
    show(page, finished(tmp_path / "one", 3, {1: 0.5}), marked, finished(tmp_path / "two", 3, {2: 0.7}))
    assert titles(page) == ["toy", HOSTILE, "Runs"]
    assert list(curves(card(page, "toy"))) == ["one", "two"]
    assert "Lower is better" in card(page, HOSTILE).inner_text()
    assert card(page, HOSTILE).locator(".legendtext").all_text_contents() == ["<b>bold"]


def test_a_new_seed_disturbs_neither_the_chart_nor_the_chosen_run(out, page):
    write_plan(out, ["frozen", "rl"], range(3))
    with watched(page, out):
        expect(card(page, "The result")).to_contain_text("nothing to compare")
        for arm in ("frozen", "rl"):
            for seed in range(2):
                finished(out / arm / f"seed-{seed}", 10, {3: 1.0 + 2 * seed})
        expect(page.locator(".legendtext")).to_have_text(["frozen (median of 2)", "rl (median of 2)"])
        expect(card(page, "The result")).to_contain_text("within noise")

        picked = page.context.new_page()
        picked.goto(page.url)
        picked.select_option("#run", "rl, seed-0")
        with written_run(out / "frozen" / "seed-2"):
            expect(picked.locator("#run option")).to_have_count(6)
            expect(card(page, "Runs")).to_contain_text("running")
            assert curves(card(page, "toy"))["frozen (median of 2)"] == [(0, 0), (3, 2), (10, 2)]
            assert picked.input_value("#run") == "rl, seed-0"
            picked.click(".figure[data-key=Best] a")
            expect(picked.locator("aside")).to_contain_text("score 1")
        picked.close()


def test_empty_and_failed_runs_render(problem, tmp_path, server, page):
    search(problem, tmp_path / "empty", server, samples=0)
    with pytest.raises(SkerryError):
        search(write_files(problem, {"seed.py": "oops"}), tmp_path / "failed", server)
    show(page, tmp_path / "empty", tmp_path / "failed")
    page.select_option("#run", label="empty")
    wait_for_samples(page, 0)
    page.select_option("#run", label="failed")
    page.wait_for_selector("text=has stored nothing yet")
