"""A run's status as text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skerry.evolve.errors import dollars
from skerry.evolve.policy_check import SIDES
from skerry.evolve.store.lock import is_locked
from skerry.evolve.store.reader import stored_record
from skerry.evolve.usage import Usage
from skerry.terminal import duration, number, plural, table

_MAX_REJECTIONS_SHOWN = 10


def describe_status(state: dict[str, Any], further_rows: Sequence[list[str]] = ()) -> str:
    """The run's figures, and then a table of its operators if any has made an attempt."""
    tables = [[*_status_rows(state), *further_rows], _operator_rows(state["operators"])]
    return "\n\n".join(table(rows) for rows in tables if len(rows) > 1)


def starting_status(folder: Path) -> dict[str, Any] | None:
    """The status of a live run whose seed has no score yet, or None for any other folder."""
    if not is_locked(folder) or stored_record(folder).has_problem:
        return None
    return {"running": True, "starting": True, "waiting": stored_record(folder).waiting or "the seed's evaluation"}


def describe_start(state: dict[str, Any]) -> str:
    """What `starting_status` gave, as text."""
    return table([["run", "starting"], ["waiting", state["waiting"]]])


def describe_rejection(rejection: dict[str, Any]) -> str:
    """An attempt that the user rejected, with what it scored, what went with it, and the reason."""
    text = f"attempt {rejection['id']}"
    if rejection["score"] is not None:
        text += f", which scored {number(rejection['score'])}"
    if count := rejection["descendants"]:
        text += f", and {plural(count, 'descendant')}"
    return f"{text}: {rejection['why']}" if rejection["why"] else text


def _rejection_rows(rejections: Sequence[dict[str, Any]]) -> list[list[str]]:
    rows = [["rejected", describe_rejection(rejection)] for rejection in rejections[-_MAX_REJECTIONS_SHOWN:]]
    if earlier := len(rejections) - len(rows):
        rows.append(["rejected", f"and {earlier:,} earlier (--json has all)"])
    return rows


def _operator_rows(operators: dict[str, dict[str, Any]]) -> list[list[str]]:
    counts = ("attempts", "valid", "gains", "records", "tokens")
    rows = [
        [name, *(f"{tally[count]:,}" for count in counts), dollars(tally["cost"]), duration(tally["seconds"])]
        for name, tally in sorted(operators.items(), key=lambda item: -item[1]["attempts"])
    ]
    return [["operator", *counts, "cost", "time"], *rows]


def _epoch_rows(epoch: dict[str, Any] | None) -> list[list[str]]:
    if not epoch:
        return []
    name = "the final evaluation" if epoch["final"] else epoch["number"]
    objective = "oracle" if epoch["final"] and epoch["objective"] == "scorer" else epoch["objective"]
    rows = [["epoch", f"{name} ({objective}), to which the scores below belong"]]
    if epoch["oracle_calls"]:
        rows.append(["oracle", plural(epoch["oracle_calls"], "call")])
    return rows


def _teaching_rows(teaching: dict[str, Any] | None) -> list[list[str]]:
    if not teaching or teaching["recent_teacher_share"] is None:
        return []
    teacher, student = _samples_and_gains(teaching["teacher"]), _samples_and_gains(teaching["student"])
    saved = "unknown until the teacher has made a gain"
    if estimate := teaching["saved"]:
        saved = f"about {estimate['samples']:,} of the teacher's samples, at its own rate of gains"
        if teaching["teacher"]["cost"]:
            net = "saving" if estimate["cost"] >= 0 else "extra cost"
            saved += f"; a net {net} of {dollars(abs(estimate['cost']))}"
    lately = f"{teaching['recent_teacher_share']:.0%} of the latest samples"
    return [["teacher", f"{teacher}; {lately}"], ["student", student], ["saved", saved]]


def _samples_and_gains(tally: dict[str, Any]) -> str:
    return f"{plural(tally['samples'], 'sample')}, {plural(tally['gains'], 'gain')}"


def _check_rows(check: dict[str, Any] | None) -> list[list[str]]:
    if not check:
        return []
    shares = "{gains:.0%} real gains, {repeats:.0%} copies or negligible, {worse:.0%} worse, {failed:.0%} failed"
    rows = [["learned", check["text"]], *([f"  {side}", shares.format(**check[side])] for side in SIDES)]
    return [*rows, ["  found", check["advice"]]] if check["advice"] else rows


def _evidence_rows(state: dict[str, Any]) -> list[list[str]]:
    timing, verdict, rows = state["timing"], state["verdict"] or "", []
    if timing and timing not in verdict:
        rows.append(["timing", timing])
    if verdict:
        rows.append(["verdict", verdict])
    return rows


def _cost_rows(state: dict[str, Any]) -> list[list[str]]:
    rows = []
    for name, totals in state["usage"].items():
        usage = Usage(**totals)
        cached = f" ({usage.cached_share:.0%} cached)" if usage.cached_tokens or usage.cost else ""
        tokens = f"{plural(usage.input_tokens, 'token')} in{cached}, {usage.output_tokens:,} out"
        rows.append(["model", f"{name}: {tokens}, cost {dollars(usage.cost)}"])
    if state["cost"] or state["stopped"] == "cost":
        cap = f" of a cap of {dollars(state['cap'])}" if state["cap"] else ", with no cap"
        remedy = "; a higher stop.cost goes on" if state["stopped"] == "cost" else ""
        rows.append(["cost", f"{dollars(state['cost'])}{cap}{remedy}"])
    return rows


def _status_rows(state: dict[str, Any]) -> list[list[str]]:
    def scores(program: dict[str, Any]) -> str:
        holdout = "" if program["holdout"] is None else f", holdout {number(program['holdout'])}"
        return number(program["score"]) + holdout

    ended = f"finished ({state['stopped']})" if state["stopped"] else "interrupted"
    outcomes = [
        f"{name} {count}" for name, count in {**state["outcomes"], "pending": state["pending"]}.items() if count
    ]
    protections = [name if active else f"{name} (missing)" for name, active in state["protections"].items()]
    best = state["best"]["id"]
    origin = f"attempt {best}, by {state['best_operator']}" if best and best > 0 else "a seed"
    return [
        ["problem", f"{state['problem']} ({state['direction']}), {'running' if state['running'] else ended}"],
        *([name, state[name]] for name in ("error", "waiting") if state[name]),
        ["samples", f"{state['samples']} of {state['budget']} in {duration(state['seconds'])}"],
        ["outcomes", ", ".join(outcomes) or "-"],
        *_rejection_rows(state["rejections"]),
        *_cost_rows(state),
        *_teaching_rows(state["teaching"]),
        *([["policy", f"version {state['policy_version']}"]] if state["policy_version"] else []),
        *_check_rows(state["policy_check"]),
        ["sandbox", ", ".join(protections)],
        *_epoch_rows(state["epoch"]),
        ["seed", "none" if state["seed"]["score"] is None else scores(state["seed"])],
        ["best", "no program has scored" if best is None else f"{scores(state['best'])} ({origin})"],
        *_evidence_rows(state),
    ]
