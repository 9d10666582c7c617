"""The figures of a comparison over several problems."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu, trim_mean

from skerry.compare.pooled import contrast, pool
from skerry.compare.statistics import interquartile_mean, probability_of_improvement
from skerry.compare.text import describe


def finished(problem, arm, seed, gain, *, scale=1, start=5, cpu=10, at=50):
    """A run that gains this much at one attempt. A negative scale makes the problem one to minimize."""
    best = start + scale * gain
    return {
        **{"problem": problem, "arm": arm, "seed": seed, "direction": "maximize" if scale > 0 else "minimize"},
        **{"budget": 100, "cpu_seconds": cpu, "start": start, "start_holdout": start, "best": best, "holdout": best},
        "records": [[0, 0, start], [at, cpu * at / 100, best]],
    }


def two_arms(**second_problem):
    return [
        finished(problem, arm, seed, gain + seed, **options)
        for problem, options in (("one", {}), ("two", second_problem))
        for arm, gain in (("base", 1), ("other", 7))
        for seed in range(4)
    ]


def difference(summary, measure):
    return next(row for row in summary["differences"] if row["measure"] == measure)


def test_the_statistics_agree_with_scipys():
    ours, theirs = np.random.default_rng(0).integers(0, 6, (2, 3, 9)).astype(float)
    assert interquartile_mean(ours) == pytest.approx(trim_mean(ours, 0.25, axis=-1))
    wins = mannwhitneyu(ours, theirs, axis=-1).statistic / 81
    assert probability_of_improvement(list(ours), list(theirs)) == pytest.approx(wins.mean())


def test_the_scale_offset_and_direction_of_a_problem_do_not_matter():
    plain, unlike = (pool(two_arms(**options), ["base", "other"]) for options in ({}, {"scale": -1024, "start": 3e6}))
    assert [arm["best"]["value"] for arm in plain["arms"]] == pytest.approx([0.25, 0.85])
    assert (plain["arms"], plain["differences"]) == (unlike["arms"], unlike["differences"])
    assert difference(plain, "best")["verdict"] == "better"
    assert difference(pool(two_arms(), ["other", "base"]), "best")["verdict"] == "worse"


def test_an_arm_that_wins_by_samples_can_lose_by_cpu_time():
    arms = {"base": {"gain": 1, "cpu": 10}, "slow": {"gain": 2, "cpu": 30}}
    runs = [finished(name, arm, seed, **its) for name in "ab" for arm, its in arms.items() for seed in range(3)]
    summary = pool(runs, list(arms))
    verdicts = [difference(summary, measure)["verdict"] for measure in ("best", "best_at_equal_cpu_time")]
    assert verdicts == ["better", "worse"]
    for curve, step in (("over_samples", 0.5), ("over_cpu_time", 1.5)):
        points = summary["arms"][1][curve]
        assert points["value"] == [float(at >= step) for at in points["at"]]


def test_equal_arms_are_seldom_called_different():
    rng = np.random.default_rng(0)
    levels = rng.uniform(size=(6, 1))
    verdicts = [contrast(*map(list, levels + rng.normal(0, 0.2, (2, 6, 5))))["verdict"] for _ in range(150)]
    assert verdicts.count("within noise") > 0.9 * len(verdicts)


def test_two_seeds_give_no_interval_and_no_verdict():
    summary = pool([run for run in two_arms() if run["seed"] < 2], ["base", "other"])
    assert {(row["gain"]["low"], row["verdict"]) for row in summary["differences"]} == {(None, "too few seeds")}
    assert "[" not in describe(summary)


def test_a_run_without_a_score_counts_against_its_arm():
    runs = two_arms()
    for run in runs:
        if run["arm"] == "other" and run["seed"]:
            run |= {"best": None, "holdout": None, "records": []}
    assert difference(pool(runs, ["base", "other"]), "best")["gain"]["value"] < 0


def test_a_problem_on_which_nothing_gains_is_a_tie():
    runs = [finished(name, arm, seed, 0) for name in "ab" for arm in ("base", "other") for seed in range(3)]
    best = difference(pool(runs, ["base", "other"]), "best")
    assert (best["gain"]["value"], best["probability"]["value"], best["verdict"]) == (0, 0.5, "within noise")
