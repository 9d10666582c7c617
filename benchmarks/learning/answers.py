"""What the study's finished runs say: about the search's results, about each problem, and about the policy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from results import Row

from skerry.compare.arms import MODEL_FREE
from skerry.compare.normalising import SAMPLES, NormalisedRuns
from skerry.compare.pooled import contrast, differences
from skerry.compare.statistics import pooled_mean, stratified
from skerry.compare.text import interval
from skerry.evolve.policy_check import signed_rank_test
from skerry.terminal import table

FROZEN, LEARNING = "frozen", "learning"
ARMS = (FROZEN, LEARNING, MODEL_FREE)
_STEP = 16

Problems = Sequence[NormalisedRuns]


def describe_answers(named: Mapping[str, NormalisedRuns]) -> str:
    """The tables of the study."""
    problems = list(named.values())
    samples = budget(problems, LEARNING)
    tables = [
        _scores(problems, samples),
        _contrasts(problems, samples),
        _by_problem(named, samples),
        _outcomes(problems),
    ]
    factors = [_describe_factor(problems, target) for target in dict.fromkeys((samples, budget(problems, FROZEN)))]
    if checks := [run["check"] for problem in problems for run in problem.of(LEARNING) if "check" in run]:
        tables.append(_children(checks))
        factors.append(_describe_checks(checks))
    return "\n\n".join([*(table(list(rows)) for rows in tables), "\n".join(factors)])


def budget(problems: Problems, arm: str) -> int:
    """The samples of an arm's runs."""
    return max(run["budget"] for problem in problems for run in problem.of(arm))


def curve(problems: Problems, arm: str) -> dict[str, Any]:
    """An arm's interquartile mean and its interval, `at` each number of samples."""
    steps = list(range(0, budget(problems, arm) + 1, _STEP))
    return {"at": steps, **stratified([one.within(arm, SAMPLES, steps) for one in problems], pooled_mean, 500)}


def _after(problems: Problems, arm: str, samples: int) -> list[np.ndarray]:
    return [problem.within(arm, SAMPLES, [samples])[0] for problem in problems]


def _scores(problems: Problems, samples: int) -> Iterator[list[str]]:
    shown = (samples // 4, samples // 2, samples, 2 * samples)
    yield ["best score after", *(f"{count:,}" for count in shown), "holdout at the end", "CPU seconds a run"]
    for arm in ARMS:
        scores = [_after(problems, arm, count) if count <= budget(problems, arm) else None for count in shown]
        scores.append([problem.final(arm, "holdout") for problem in problems])
        seconds = np.mean([run["cpu_seconds"] for problem in problems for run in problem.of(arm)])
        yield [arm, *(interval(one and stratified(one, pooled_mean), ".2f") for one in scores), f"{seconds:.0f}"]


def _contrasts(problems: Problems, samples: int) -> Iterator[list[str]]:
    pairs = [(samples, FROZEN, samples), (samples // 2, FROZEN, samples), (samples, FROZEN, budget(problems, FROZEN))]
    rows = {
        f"{ours:,} samples against {theirs:,} of {arm}": contrast(
            _after(problems, LEARNING, ours), _after(problems, arm, theirs)
        )
        for ours, arm, theirs in [*pairs, (samples, MODEL_FREE, samples)]
    }
    rows["against frozen at equal CPU time"] = differences(problems, LEARNING, FROZEN)[-1]
    yield ["learning", "gain", "probability of improvement", "verdict"]
    for name, row in rows.items():
        yield [name, interval(row["gain"], "+.2f"), interval(row["probability"], ".2f"), row["verdict"]]


def _by_problem(named: Mapping[str, NormalisedRuns], samples: int) -> Iterator[list[str]]:
    yield [f"median after {samples:,}", *ARMS, "every learning run against every frozen one"]
    for name, problem in named.items():
        scores = {arm: _after([problem], arm, samples)[0] for arm in ARMS}
        ours, theirs = scores[LEARNING], scores[FROZEN]
        verdict = "better" if ours.min() > theirs.max() else "worse" if ours.max() < theirs.min() else "mixed"
        yield [name, *(f"{np.median(scores[arm]):.2f}" for arm in ARMS), verdict]


def _outcomes(problems: Problems) -> Iterator[list[str]]:
    shown = ("ok", "duplicate", "truncated", "error")
    yield ["share of samples", *shown]
    for arm in (FROZEN, LEARNING):
        runs: list[Row] = [dict(run) for problem in problems for run in problem.of(arm)]
        total = sum(run["samples"] for run in runs)
        yield [arm, *(f"{sum(run['outcomes'].get(name, 0) for run in runs) / total:.0%}" for name in shown)]


def _children(checks: Sequence[Row]) -> Iterator[list[str]]:
    yield ["children of unseen parents", "real gains", "copies or negligible", "worse", "failed"]
    for side in ("trained", "base"):
        shares = [np.mean([check[side][kind] for check in checks]) for kind in ("gains", "repeats", "worse", "failed")]
        yield [side, *(f"{share:.1%}" for share in shares)]


def _describe_checks(checks: Sequence[Row]) -> str:
    """The parents of one run share an adapter, so the test counts runs and not parents."""
    wins, losses, ties = (sum(check[key] for check in checks) for key in ("wins", "losses", "ties"))
    verdict, p = signed_rank_test([check["wins"] - check["losses"] for check in checks])
    return (
        f"By its best of 16 children, the trained model won on {wins} parents, lost on {losses} and tied on {ties}: "
        f"{verdict} (p = {p:.2g} over {len(checks)} runs)."
    )


def _describe_factor(problems: Problems, samples: int) -> str:
    target, learning = float(pooled_mean(*_after(problems, FROZEN, samples))), curve(problems, LEARNING)
    reached = [at for at, value in zip(learning["at"], learning["value"], strict=True) if value >= target]
    how = f"after {reached[0]:,}, which is {reached[0] / samples:.2f} of them" if reached else "at no point of its runs"
    return f"What frozen reaches in {samples:,} samples, learning reaches {how}."
