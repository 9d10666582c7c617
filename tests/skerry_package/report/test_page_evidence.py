"""The report's evidence and profile."""

import pytest
from playwright.sync_api import expect

from support.browser import HOSTILE, PHONE, card, rows, show, titles, watched
from support.timed_run import VERDICT, write_timed_run

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("page", [{}, {"viewport": PHONE}], indirect=True, ids=["desktop", "phone"])
def test_the_evidence_is_shown_as_text_and_fits_the_screen(page, out):
    show(page, write_timed_run(out, HOSTILE))
    evidence = card(page, "Evidence")
    assert [row[:3] for row in rows(evidence)[:2]] == [["Time", "1 s", "250 ms"], [HOSTILE, "4 ms", "2 µs"]]
    assert "1,200 calls" in evidence.inner_text() and "skerry check ." in evidence.locator("pre").inner_text()
    assert rows(card(page, "Profile")) == [[f"program.py:{HOSTILE}", "90%", "20%"]]
    for place in (evidence, card(page, "Profile")):
        assert place.locator(".scrolls").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_a_repository_s_run_shows_its_verdict_its_patch_and_its_attempts(page, out):
    with watched(page, write_timed_run(out)):
        assert titles(page)[:3] == ["The best program: attempt 1", "Evidence", "Profile"]
        best = card(page, "The best program")
        assert VERDICT in best.inner_text() and best.inner_text().count("3.500 to 4.500") == 1
        best.get_by_role("tab", name="Patch").click()
        expect(best.locator(".hunk").first).to_contain_text("program.py")
        assert best.locator(".removed").all_inner_texts() == ["-    return 0"]
        assert best.locator(".removed mark").all_inner_texts() == ["0"]
        page.fill("#query", "child 1")
        page.keyboard.press("Enter")
        page.locator("aside").get_by_role("tab", name="Metrics").click()
        expect(page.locator("aside pre")).to_contain_text('"speedup": 4.0')
