"""What a run's work took and gave, what held it up, and how the user steered it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from skerry.evolve.store import inbox
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.reporting import HINT, WAIT, AttemptRow, gains_by_model, holds_run_up

_MAX_WAITS, _MAX_LISTED = 20, 100


def operators_of(rows: Sequence[AttemptRow], status: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Give each operator's figures as `status` has them, with how its attempts ended."""
    outcomes = _outcomes_by("operator", rows)
    return [{"name": name, **tally, "outcomes": outcomes[name]} for name, tally in status["operators"].items()]


def models_of(run: Reader, rows: Sequence[AttemptRow], status: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Give each model's gains and its whole bill, which includes questions and judging as well as attempts."""
    outcomes, gains, models = _outcomes_by("model", rows), gains_by_model(run), []
    for name in dict.fromkeys(filter(None, [*outcomes, *status["usage"]])):
        if name in status["operators"] and name not in outcomes:  # An agent is billed as if it were a model.
            continue
        usage = Counter(status["usage"].get(name, {}))
        bill = {"tokens": usage["input_tokens"] + usage["output_tokens"], "cost": usage["cost"]}
        tally = {"attempts": sum(outcomes[name].values()), "gains": gains[name], "seconds": usage["seconds"]}
        models.append({"name": name, **tally, **bill, "outcomes": outcomes[name]})
    return models


def waits_of(run: Reader) -> dict[str, Any] | None:
    """Total the run's waits, and list the longest. One that has not ended, or that a kill cut short, has no length."""
    # Older runs stored their own work too. A wait's entry at its end replaces the one at its start.
    entries = (wait for wait in run.entries(WAIT) if holds_run_up(wait["topic"]))
    waits = list({(wait["topic"], wait["began"]): wait for wait in entries}.values())
    if not waits:
        return None
    longest = sorted(waits, key=lambda wait: (wait["seconds"] is None, wait["seconds"] or 0))[-_MAX_WAITS:]
    return {
        "count": len(waits),
        "seconds": sum(wait["seconds"] or 0 for wait in waits),
        "longest": sorted(longest, key=lambda wait: wait["began"]),
    }


def steering_of(run: Reader, rows: Sequence[AttemptRow]) -> dict[str, Any]:
    """List the user's latest hints and programs, and count those that the run has not taken yet."""
    in_force, given = run.record.hints, {hint["text"]: hint["samples"] for hint in run.entries(HINT)}
    hints = [
        {"text": text, "samples": samples, "in_force": text in in_force}
        for text, samples in (dict.fromkeys(in_force) | given).items()
        if text
    ]
    added = [{"id": row.id, "outcome": row.outcome, "score": row.score} for row in rows if row.operator == "added"]
    try:
        waiting = len(inbox.messages(run.folder, "hint", "program"))
    except FileNotFoundError:  # The run took a message while it was being read.
        waiting = 0
    hints.sort(key=lambda hint: hint["samples"] or 0)
    return {"hints": hints[-_MAX_LISTED:], "added": added[-_MAX_LISTED:], "added_count": len(added), "waiting": waiting}


def _outcomes_by(field: str, rows: Sequence[AttemptRow]) -> defaultdict[str, dict[str, int]]:
    outcomes: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (name, outcome), count in Counter(map(attrgetter(field, "outcome"), rows)).items():
        outcomes[name][outcome] = count
    return outcomes
