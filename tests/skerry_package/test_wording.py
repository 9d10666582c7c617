"""What the progress line, `status` and `show` say of a run."""

from collections import Counter

from typer.testing import CliRunner

import skerry
from skerry.cli import app
from skerry.cli.status import describe_status
from skerry.display import Display
from skerry.evolve.search.progress import Progress
from skerry.evolve.types import Outcome
from skerry.evolve.usage import Usage
from support.written_run import written_run


def test_a_duplicate_is_no_failure_and_a_cost_has_its_unit(capsys):
    outcomes, usage = Counter({Outcome.DUPLICATE: 9}), {"model": Usage(cost=0.5)}
    progress = Progress(20, None, outcomes=outcomes, usage=usage, cap=10, latest_failures={"error": "KeyError: 3"})
    with Display() as display:
        display.show(progress)
        outcomes[Outcome.ERROR] = 1
    first, last = capsys.readouterr().err.splitlines()
    assert "spent $0.50 of $10" in first and "failure" not in first
    assert "commonest failure: error (KeyError: 3)" in last


def test_status_counts_one_thing_in_the_singular_and_gives_costs_in_dollars(out):
    with written_run(out) as run:
        run.add(1.0)
        run.store.set_usage("scripted", Usage(calls=1, input_tokens=1, cost=0.25))
    roles = {"teacher": {"samples": 1, "gains": 1, "cost": 0.25}, "student": {"samples": 1200, "gains": 0}}
    teaching = roles | {"recent_teacher_share": 0.5, "saved": {"samples": 3, "cost": 0.75}}
    epoch = {"number": 1, "final": False, "objective": "scorer", "oracle_calls": 1}
    text = describe_status(skerry.Run.open(out).status() | {"teaching": teaching, "epoch": epoch})
    for part in ("1 sample, 1 gain;", "1,200 samples, 0 gains", "1 call\n", "1 token in", "cost $0.25", "of $0.75"):
        assert part in text


def test_show_says_which_part_of_a_reply_was_the_prefill(out):
    with written_run(out) as run:
        run.add(1.0, prefill="Try")
    shown = CliRunner().invoke(app, ["show", str(out), "1", "--reply"])
    assert shown.stdout.startswith("Try this.") and "prefill, to begin its reply with:\nTry\n" in shown.stderr
