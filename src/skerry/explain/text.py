"""An explanation in words, for the terminal and for the model that writes the account."""

import textwrap
from collections.abc import Mapping
from typing import Any

from skerry.terminal import number

_MAX_DIFF_LINES, _MAX_LINE_CHARACTERS = 12, 160
_VERDICTS = {
    "gain": "carries gain",
    "needed": "is needed for the program to score",
    "redundant": "has no effect alone, but is needed once the dead weight is gone",
    "harmful": "does harm",
    "no effect": "has no effect",
    "dead weight": "is dead weight",
}


def describe_measurements(explanation: Mapping[str, Any]) -> str:
    """The scores of the seed and the winner, each change with the weightiest first, and the smaller program."""
    seed, winner, changes = explanation["seed"], explanation["winner"], explanation["changes"]
    better = "Higher" if explanation["direction"] == "maximize" else "Lower"
    head = f"Attempt {winner['id']} {_scores(winner)}. It comes from attempt {seed['id']}, which {_scores(seed)}."
    head += f" {better} is better." + (" The two are the same within noise." if explanation["gain"] == 0 else "")
    if not changes:
        return f"Attempt {winner['id']} {_scores(winner)}. The search began with it, so there is no change to explain."
    order = list(_VERDICTS)
    ranked = sorted(changes, key=lambda one: (order.index(one["verdict"]), -(one["without"]["loss"] or 0)))
    return "\n\n".join([head, *map(_change, ranked), _smaller(explanation)])


def describe(explanation: Mapping[str, Any]) -> str:
    """All that `skerry explain` prints."""
    account = explanation["account"] or {}
    written = account.get("text") and f"The account of {account['model']}:\n{account['text']}"
    parts = [describe_measurements(explanation), written, "\n".join(explanation["notes"])]
    return "\n\n".join(filter(None, parts))


def _change(change: Mapping[str, Any]) -> str:
    text = f"Change {change['number']} ({change['file']}, line {change['line']}) {_VERDICTS[change['verdict']]}."
    text += f" Without it, the program {_effect(change['without'])}."
    if together := change["together"]:
        others = f"{'changes' if len(together['with']) > 1 else 'change'} {', '.join(map(str, together['with']))}"
        text += f" Without it and {others}, it {_effect(together)}."
    lines = [line[:_MAX_LINE_CHARACTERS] for line in change["diff"].splitlines()]
    if len(lines) > _MAX_DIFF_LINES:
        lines[_MAX_DIFF_LINES:] = ["... (--json has all)"]
    return "\n".join([text, textwrap.indent("\n".join(lines), "    ")])


def _effect(effect: Mapping[str, Any]) -> str:
    if not effect["loss"]:
        return _scores(effect)
    share = f", or {100 * effect['share']:.3g}% of the gain" if (effect["share"] or 0) > 0 else ""
    return f"{_scores(effect)}, which is {abs(effect['loss']):.4g} {'worse' if effect['loss'] > 0 else 'better'}{share}"


def _scores(measured: Mapping[str, Any]) -> str:
    if measured["score"] is None:
        reason = measured["feedback"].strip().rpartition("\n")[2][:_MAX_LINE_CHARACTERS]
        return f"fails ({measured['outcome']}: {reason})" if reason else f"fails ({measured['outcome']})"
    score = f"{measured['score']:.4g} +/- {measured['margin']:.2g}" if measured["margin"] else number(measured["score"])
    return f"scores {score}" + (f" (holdout {number(measured['holdout'])})" if "holdout" in measured else "")


def _smaller(explanation: Mapping[str, Any]) -> str:
    if not (smaller := explanation["smaller"]):
        return "No smaller program was found."
    kept = [change["kept"] for change in explanation["changes"]]
    lines, before = smaller["lines"], explanation["winner"]["lines"]
    size = f" It has {lines} lines in place of {before}." if lines != before else ""
    return f"The smaller program keeps {sum(kept)} of the {len(kept)} changes, and {_scores(smaller)}.{size}"
