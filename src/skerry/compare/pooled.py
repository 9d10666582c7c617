"""The figures of a comparison over several problems, after Agarwal et al. (2021)."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from skerry.compare.normalising import CPU, SAMPLES, Measured, NormalisedRuns
from skerry.compare.statistics import pooled_mean, probability_of_improvement, stratified

_STEPS = 32
_MAX_ARMS_PAIRED = 4
# Samples are shares of the budget. CPU time is in units of the first arm's median run on the same problem.
_SAMPLE_SHARES, _CPU_MULTIPLES = np.linspace(0, 1, _STEPS + 1), np.linspace(0, 4, _STEPS + 1)


def pairs_of(arms: Sequence[str]) -> list[tuple[str, str]]:
    """A few arms are compared in all pairs, the baseline first. Of many, each is compared with the first."""
    return list(combinations(arms, 2)) if len(arms) <= _MAX_ARMS_PAIRED else [(arms[0], other) for other in arms[1:]]


def normalised_problems(runs: Sequence[Measured], arms: Sequence[str]) -> dict[str, NormalisedRuns]:
    """The problems on which every arm has a finished run."""
    names = dict.fromkeys(run["problem"] for run in runs)
    problems = {name: NormalisedRuns([run for run in runs if run["problem"] == name]) for name in names}
    return {name: problem for name, problem in problems.items() if all(map(problem.of, arms))}


def pool(runs: Sequence[Measured], arms: Sequence[str]) -> dict[str, Any]:
    """Each arm's interquartile means and curves, the differences between arms, and the medians on each problem."""
    named = normalised_problems(runs, arms)
    problems = list(named.values())
    return {
        "problems": [
            {"problem": name, "direction": problem.runs[0]["direction"], "start": problem.median(arms[0], "start")}
            | {"best": {arm: problem.median(arm, "best") for arm in arms}}
            for name, problem in named.items()
        ],
        "arms": [_figures(problems, arm, arms[0]) for arm in arms if problems],
        "differences": [row for base, arm in pairs_of(arms) if problems for row in differences(problems, arm, base)],
        "runs": list(runs),
    }


def differences(problems: Sequence[NormalisedRuns], arm: str, base: str) -> list[dict[str, Any]]:
    """How an arm compares with a baseline: in the end, on the holdout, and when the quicker of the two had ended."""

    def at_equal_cpu_time(problem: NormalisedRuns, one: str) -> np.ndarray:
        seconds = min(problem.median(name, "cpu_seconds") or 0 for name in (arm, base))
        return np.asarray(problem.within(one, CPU, [seconds])[0])

    measures: dict[str, tuple[Sequence[NormalisedRuns], Callable[[NormalisedRuns, str], np.ndarray]]] = {
        "best": (problems, lambda problem, one: problem.final(one, "best")),
        "holdout": (_with_holdouts(problems), lambda problem, one: problem.final(one, "holdout")),
        "best_at_equal_cpu_time": (problems, at_equal_cpu_time),
    }
    return [
        {"arm": arm, "against": base, "measure": name}
        | contrast(*([scores(problem, one) for problem in pooled] for one in (arm, base)))
        for name, (pooled, scores) in measures.items()
        if pooled
    ]


def contrast(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> dict[str, Any]:
    """The gain in the interquartile mean and the probability of improvement. A verdict needs both to be clear."""
    count, strata = len(ours), [*ours, *theirs]
    gain = stratified(strata, lambda *drawn: pooled_mean(*drawn[:count]) - pooled_mean(*drawn[count:]))
    chance = stratified(strata, lambda *drawn: probability_of_improvement(drawn[:count], drawn[count:]))
    verdict = "within noise"
    if gain["low"] is None:
        verdict = "too few seeds"
    elif gain["low"] > 0 and chance["low"] > 0.5:
        verdict = "better"
    elif gain["high"] < 0 and chance["high"] < 0.5:
        verdict = "worse"
    return {"gain": gain, "probability": chance, "verdict": verdict}


def _with_holdouts(problems: Sequence[NormalisedRuns]) -> list[NormalisedRuns]:
    return [problem for problem in problems if problem.has_holdout]


def _figures(problems: Sequence[NormalisedRuns], arm: str, first: str) -> dict[str, Any]:
    def curve(clock: int, steps: np.ndarray, unit: str) -> dict[str, Any]:
        reached = [one.within(arm, clock, list(steps * (one.median(first, unit) or 0))) for one in problems]
        return {"at": steps.tolist(), **stratified(reached, pooled_mean, resamples=500)}

    held_out = [problem.final(arm, "holdout") for problem in _with_holdouts(problems)]
    runs = [run for problem in problems for run in problem.of(arm)]
    return {
        "arm": arm,
        "runs": len(runs),
        "best": stratified([problem.final(arm, "best") for problem in problems], pooled_mean),
        "holdout": stratified(held_out, pooled_mean) if held_out else None,
        "cpu_seconds": float(np.mean([run["cpu_seconds"] for run in runs])),
        "over_samples": curve(SAMPLES, _SAMPLE_SHARES, "budget"),
        "over_cpu_time": curve(CPU, _CPU_MULTIPLES, "cpu_seconds"),
    }
