"""A comparison's summary as tables for a terminal."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from skerry.terminal import table

MEASURES = {
    "best": "best",
    "holdout": "holdout",
    "best_at_equal_time": "best at equal time",
    "best_at_equal_cpu_time": "best at equal CPU time",
}
_SHOWN_SHARES, _SHOWN_MULTIPLES = (0.125, 0.25, 0.5, 0.75, 1), (0.25, 0.5, 1, 2, 4)
Block = str | list[list[str]]  # a paragraph, or the rows of a table


def describe(summary: Mapping[str, Any]) -> str:
    """Format the result of `summarise`."""
    return "\n\n".join(block if isinstance(block, str) else table(block) for block in blocks(summary))


def blocks(summary: Mapping[str, Any]) -> list[Block]:
    """Give the paragraphs and tables of a summary, which the report shows too."""
    if not summary["arms"]:
        return ["There is nothing to compare until every arm has a finished run."]
    return _pooled(summary) if "problems" in summary else _single(summary)


def interval(estimate: Mapping[str, Any] | None, style: str = ".4g") -> str:
    """Format a value with its interval, if it has one."""
    if not estimate:
        return "-"
    ends = "" if estimate["low"] is None else f" [{estimate['low']:{style}}, {estimate['high']:{style}}]"
    return f"{estimate['value']:{style}}{ends}"


def _single(summary: Mapping[str, Any]) -> list[Block]:
    measures = [name for name in MEASURES if name in summary["arms"][0]]
    arms = [
        [arm["arm"], *(interval(arm[name]) for name in measures), f"{arm['behaviours']:g}", f"{arm['seconds']:.0f}"]
        for arm in summary["arms"]
    ]
    differences = [
        [*_pair(row), f"{row['wins']}-{row['ties']}-{row['losses']}", interval(row["gain"]), row["verdict"]]
        for row in summary["differences"]
    ]
    unscored = Counter(run["arm"] for run in summary["runs"] if run["best"] is None)
    return [
        f"Medians over seeds, with 95% bootstrap intervals. The problem is to {summary['direction']}.",
        [["arm", *(MEASURES[name] for name in measures), "behaviours", "seconds"], *arms],
        *_table_if_any(["paired by seed", "measure", "won-tied-lost", "mean gain", "verdict"], differences),
        *(
            f"Nothing scored in {count} of the runs of {arm}. Its scores and pairs leave them out, which flatters it."
            for arm, count in unscored.items()
        ),
    ]


def _pooled(summary: Mapping[str, Any]) -> list[Block]:
    arms, names = summary["arms"], [arm["arm"] for arm in summary["arms"]]
    means = [
        [
            arm["arm"],
            str(arm["runs"]),
            interval(arm["best"], ".2f"),
            interval(arm["holdout"], ".2f"),
            f"{arm['cpu_seconds']:.1f}",
        ]
        for arm in arms
    ]
    differences = [
        [*_pair(row), interval(row["gain"], "+.2f"), interval(row["probability"], ".2f"), row["verdict"]]
        for row in summary["differences"]
    ]
    medians = [
        [
            row["problem"],
            row["direction"],
            *("-" if one is None else f"{one:.4g}" for one in (row["start"], *row["best"].values())),
        ]
        for row in summary["problems"]
    ]
    has_intervals = any(arm["best"]["low"] is not None for arm in arms)
    intervals = ", with 95% stratified bootstrap intervals" if has_intervals else ". Intervals need 3 seeds"
    return [
        f"Interquartile means over {len(medians)} problems{intervals}.\n"
        "On each problem the seed program scores 0, and the best run of any arm scores 1.",
        [["arm", "runs", "best", "holdout", "CPU seconds a run"], *means],
        *_table_if_any(["arms", "measure", "gain", "probability of improvement", "verdict"], differences),
        _curves(arms, "over_samples", "share of the samples", _SHOWN_SHARES),
        _curves(arms, "over_cpu_time", f"CPU time, where {names[0]} takes 1", _SHOWN_MULTIPLES),
        [["median best score", "direction", "seed", *names], *medians],
    ]


def _curves(arms: Sequence[Mapping[str, Any]], curve: str, title: str, shown: Sequence[float]) -> Block:
    points = {arm["arm"]: dict(zip(arm[curve]["at"], arm[curve]["value"], strict=True)) for arm in arms}
    rows = [[arm, *(f"{values[at]:.2f}" for at in shown)] for arm, values in points.items()]
    return [[title, *(f"{at:g}" for at in shown)], *rows]


def _pair(row: Mapping[str, Any]) -> list[str]:
    return [f"{row['arm']} against {row['against']}", MEASURES[row["measure"]]]


def _table_if_any(header: list[str], rows: list[list[str]]) -> list[Block]:
    return [[header, *rows]] if rows else []
