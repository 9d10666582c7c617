import pytest

from skerry.evolve.search.deduplication import Deduplicator
from skerry.evolve.search.parser import parse
from skerry.evolve.types import Completion, Proposal
from support.tools import program

FIRST = "def f():\n    x = 1\n    return x * N\n"


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ('def f():\n    """Doc."""\n\n    x=1  # one\n    return (x*N)\n', "duplicate"),
        (FIRST.replace("= 1", "= = 1"), "error"),
        ("x = 1\n" * 50_000, "no_edit"),
        (FIRST.replace("1", "2"), None),
    ],
    ids=["other comments and spacing", "bad syntax", "too long", "new"],
)
def test_only_a_new_program_that_parses_waits_for_the_sandbox(source, outcome):
    deduplicator, proposal = Deduplicator(0, {}, None), Proposal("diff", 0, (program(0, 1),))
    deduplicator.attempt_of(proposal, Completion(), parse(FIRST, "program.py"))
    assert deduplicator.attempt_of(proposal, Completion(), parse(source, "program.py")).outcome == outcome
