"""The report's evidence and profile."""

import pytest

from support.browser import HOSTILE, PHONE, card, rows, show
from support.timed_run import write_timed_run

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
