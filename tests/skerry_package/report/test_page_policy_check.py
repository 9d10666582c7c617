import pytest
from playwright.sync_api import expect

from support.browser import card, rows, show
from support.scripted_learner import learning_run

pytestmark = pytest.mark.browser


def test_the_page_says_whether_the_model_learned(problem, out, page, monkeypatch):
    run = learning_run(monkeypatch, problem, out, lambda parent: parent + 2000, lambda _: "1 / 0")
    show(page, out)
    section = card(page, "Did my model learn?")
    expect(section).to_contain_text("Better: against the base model, version 8 won on 8, lost on 0 and tied on 0")
    expect(section).to_contain_text("skerry add . check/")
    section.get_by_text("8 parents").click()
    first = run.status()["policy_check"]["parents"][0]
    trained, base, *parents = filter(None, rows(section))
    assert (trained, base) == (["trained", "100%", "0%", "0%", "0%"], ["base", "0%", "0%", "0%", "100%"])
    assert (parents[0][0], parents[0][-1], len(parents)) == (f"#{first['id']}", "won", 8)
    section.get_by_text(f"#{first['id']}", exact=True).click()
    expect(page.locator("aside h2")).to_have_text(f"Attempt {first['id']}")
