import json
import math
import os
import runpy
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

from skerry import Invalid
from skerry.catalog import built_in, built_in_names
from skerry.problems.shared import binpack, exact, poker, tours
from support.tools import Scorer, cli_json

PUBLISHED = Path(os.environ.get("SKERRY_PUBLISHED_DATA", "/nonexistent"))
published = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="SKERRY_PUBLISHED_DATA names no folder")
GRID = [[(index % 6 + 0.5) / 8, (index // 6 + 0.5) / 8, 1 / 16] for index in range(26)]
DISC = [[0.5 + 0.2 * math.cos(angle), 0.25 + 0.2 * math.sin(angle)] for angle in np.arange(11) * 2 * math.pi / 11]
CUBE = [[index >> bit & 1 for bit in range(8)] for index in range(256)]
BEST_FIT = SimpleNamespace(priority=lambda item, bins: item - bins)


def module(name):
    return runpy.run_path(str(built_in(name).evaluate))


def verified(name, solution):
    parameters = [built_in(name).settings["parameters"]] if name.startswith("circles") else []
    result = module(name)["verify"](solution, *parameters)
    return result["score"] if isinstance(result, dict) else result


def test_the_c_example_compiles_and_runs():
    assert cli_json("eval", "primes-c")["score"] > 0


@pytest.mark.parametrize("name", sorted(set(built_in_names()) - {"primes-c"}))
@pytest.mark.slow
def test_every_seed_scores_and_is_verified_and_drawn(name):
    problem = built_in(name)
    with Scorer(problem) as score:
        result = score(problem.seeds[0])
        assert result.outcome == "ok", result.feedback
        if not problem.is_timed:
            assert ElementTree.fromstring(score.runner.run(score.pool.draw(result.solution))).tag.endswith("svg")
        if "verify" in score.pool.functions:
            assert score.runner.run(score.pool.verify(result.solution)).score == result.score
        elif "holdout" in score.pool.functions:
            assert score.runner.run(score.pool.holdout(problem.seeds[0])).score not in (None, result.score)
    assert problem.goal.fitness(1 if problem.is_timed else result.score) < problem.goal.fitness(problem.best_known)


@pytest.mark.parametrize(
    ("name", "solution", "value"),
    [
        ("circles-26", GRID, 26 / 16),
        ("autocorr-1", [1, 1, 1], 2),
        ("autocorr-1", [1e-300, 2e-300], 16 / 9),
        ("autocorr-2", [1e300], 2 / 3),
        ("autocorr-3", [2, -3], 36),
        ("autocorr-3-abs", [2, -3], 48),
        ("erdos-overlap", [0.5] * 4, 0.5),
        ("erdos-overlap", [0, 1, 1, 5e-13], 0.5),
        ("heilbronn-11", DISC, 0.08 * math.sin(math.pi / 11) ** 2 * math.sin(2 * math.pi / 11) / (3**0.5 / 4)),
        ("heilbronn-11", [[0, 0], [1, -1e-13], [0.5, 0], *DISC[3:]], 0),
        ("hadamard-29", 1 - 2 * np.eye(29), 27 * 2**28),
        ("hadamard-29", np.ones((29, 29)), 0),
        ("capset-8", CUBE, 256),
    ],
)
def test_known_values(name, solution, value):
    assert verified(name, solution) == approx(value, rel=1e-11)


@pytest.mark.parametrize(
    ("name", "solution", "reason"),
    [
        ("circles-26", [*GRID[:7], [*GRID[7][:2], np.nextafter(1 / 16, 1)], *GRID[8:]], "overlap"),
        ("circles-26", [[0.9, 0.9, -0.01], *GRID[1:]], "negative"),
        ("circles-26", [[0.95, 0.9, 0.06], *GRID[1:]], "outside"),
        ("circles-26", [[math.nan, math.nan, 1]] * 26, "finite"),
        ("circles-26", GRID[1:], "shape"),
        ("circles-32", {"score": 9}, "real numbers"),
        ("autocorr-1", [1, -1e-300], "negative"),
        ("autocorr-1", [1, math.inf], "finite"),
        ("autocorr-1", [1, 10**400], "finite"),
        ("heilbronn-11", [[math.inf, 0], *DISC[1:]], "outside"),
        ("autocorr-2", [], "must be 1 to"),
        ("autocorr-2", [1.0] * 250_001, "must be 1 to"),
        ("autocorr-3", [1, -1], "sum to 0"),
        ("autocorr-3", ["1", "2"], "real numbers"),
        ("erdos-overlap", [0.5, 0.5 - 1e-9], "must sum"),
        ("erdos-overlap", [1.5, -0.5], "between 0 and 1"),
        ("heilbronn-11", [[0.5, 3**0.5 / 2 + 1e-9], *DISC[1:]], "outside"),
        ("hadamard-29", np.full((29, 29), 1.0000001), "every entry"),
        ("capset-8", [*CUBE, [2] * 8], "line"),
        ("capset-8", [*CUBE, CUBE[0]], "twice"),
        ("capset-8", [[0.5] * 8], "every entry"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_wrong_is_tolerated(name, solution, reason):
    with pytest.raises(Invalid, match=reason):
        verified(name, solution)


def test_the_convolution_is_exact():
    first, second = np.random.default_rng(0).integers(-(2**60), 2**60, (2, 200))
    assert exact.convolve(first, second) == list(np.convolve(first.astype(object), second.astype(object)))


def test_bin_packing_from_a_file(tmp_path):
    (tmp_path / "items.json").write_text('[{"capacity": 10, "items": [5, 7, 3, 5]}]')
    (tmp_path / "best_fit.py").write_text("def priority(item, bins): return -bins")
    given = ("--set", "parameters.instances=items.json")
    assert cli_json("eval", "binpack", *given, cwd=tmp_path)["score"] == 50
    assert cli_json("eval", "binpack", "best_fit.py", *given, cwd=tmp_path)["score"] == 0


@pytest.mark.parametrize(
    ("rules", "uniform", "value"), [(poker.KUHN, 11 / 24, -1 / 18), (poker.LEDUC, 2.373611, -0.0856)]
)
def test_poker_has_its_known_values(rules, uniform, value):
    game = poker.game_of(rules)
    policies = [player.policy(np.zeros(player.legal.shape)) for player in game.players]
    assert game.exploitability(policies) == approx(uniform)
    assert -game.best_response(1, policies) < value < game.best_response(0, policies)


def test_discounted_cfr_gives_the_best_known_value():
    discounted = SimpleNamespace(
        update_regrets=lambda old, new, t: (old + new) * np.where(old + new > 0, t**1.5 / (t**1.5 + 1), 0.5),
        action_weights=lambda regrets, instant, t: regrets,
        average_weight=lambda t: t**2,
    )
    assert module("cfr")["evaluate"](discounted)["score"] == approx(built_in("cfr").best_known, abs=0.1)


def test_local_search_finds_the_tour_of_a_circle():
    angles = np.random.default_rng(0).permutation(30) * 2 * math.pi / 30
    distances = np.abs(np.exp(1j * angles)[:, None] - np.exp(1j * angles))
    for guide in (distances, np.zeros_like(distances)):
        tour = tours.guided_local_search(distances, guide)
        assert sorted(tour) == list(range(30))
        assert tours.length(distances, tour) == approx(60 * math.sin(math.pi / 30))


def test_a_flatpack_puzzle_covers_its_grid():
    assert np.count_nonzero(module("flatpack")["cut_puzzle"](5, np.random.default_rng(0))) == 11 * 11


@pytest.mark.parametrize(
    ("name", "old", "new", "outcome"),
    [
        ("speedup", "a > b", "a >= b", "invalid"),
        ("primes-c", "long count = 0", "long count = 1", "invalid"),
        ("primes-c", "return count;", "return", "error"),
    ],
)
def test_a_fast_wrong_program_gets_no_score(name, old, new, outcome):
    with Scorer(built_in(name)) as score:
        assert score(built_in(name).seeds[0].replace(old, new)).outcome == outcome


@published
@pytest.mark.parametrize(
    ("file", "value"),
    {
        "circles-26.alphaevolve": 2.6358627564,
        "circles-26.thetaevolve": 2.6359830774,
        "circles-32.alphaevolve": 2.9379445262,
        "autocorr-1.alphaevolve": 1.5052939684,
        "autocorr-1.ttt-discover": 1.5028628983,
        "autocorr-2.alphaevolve": 0.8962799442,
        "autocorr-3.alphaevolve": 1.4556427954,
        "autocorr-3-abs.alphaevolve": 1.4687620697,
        "erdos-overlap.alphaevolve": 0.3809230351,
        "heilbronn-11.alphaevolve": 0.0365298899,
        "capset-8.funsearch": 512,
        "circles-26.overlapping": None,
    }.items(),
)
def test_published_constructions(file, value):
    result = cli_json("verify", file.split(".")[0], PUBLISHED / "solutions" / f"{file}.json", status=int(value is None))
    assert (result["outcome"], result["score"]) == ("ok" if value else "invalid", approx(value, abs=1e-10))


@published
@pytest.mark.parametrize(("file", "excess"), [("binpack-or3.json", 5.37), ("binpack-weibull-5k.json", 3.98)])
def test_best_fit_on_the_published_instances(file, excess):
    assert round(binpack.evaluate(BEST_FIT, {"instances": PUBLISHED / file})["score"], 2) == excess


def predictive_cfr(average_weight):
    return SimpleNamespace(
        update_regrets=lambda old, new, t: np.maximum(old + new, 0),
        action_weights=lambda regrets, instant, t: np.where(regrets + instant > 0, regrets + instant, -np.inf),
        average_weight=average_weight,
    )


def test_cfr_does_not_trade_leduc_for_digits_of_kuhn():
    steady, last = (module("cfr")["evaluate"](predictive_cfr(weight)) for weight in (lambda t: t**2, lambda t: 2.0**t))
    assert last["kuhn"] < 1e-12 < steady["kuhn"]
    assert (steady["leduc"] < last["leduc"], steady["score"] < last["score"]) == (True, True)


def test_cfr_takes_integer_weights_of_any_size():
    cfr, weights = module("cfr"), (lambda t: float(t) ** 10, lambda t: t**10, lambda t: t**10 * 10**400)
    floats, *integers = (cfr["solve"](predictive_cfr(weight), poker.LEDUC)[-1] for weight in weights)
    assert integers == approx([floats, floats])


@pytest.mark.parametrize("low", [-math.inf, -(10**30), -(10**400)], ids=["infinity", "1e30", "1e400"])
def test_an_extreme_priority_ranks_like_any_low_one(low):
    def packed(low):
        program = SimpleNamespace(priority=lambda item, bins: [low if room == 150 else -int(room) for room in bins])
        return list(binpack.pack(program, binpack.Instance(150, [100, 70, 50, 80, 20])))

    assert packed(low) == packed(-1000) == [150, 150, 20]
    with pytest.raises(Invalid, match="NaN"):
        packed(math.nan)


def test_flatpack_places_only_legal_blocks_whatever_is_infinite():
    def score(legal, illegal):
        program = SimpleNamespace(priority=lambda grid, blocks, mask: np.where(mask, legal, illegal))
        return module("flatpack")["evaluate"](program)["score"]

    assert score(1, 1) == score(1, -np.inf) == score(-np.inf, np.inf)


def test_a_guide_for_tours_may_have_an_infinite_diagonal():
    points, solve = np.random.default_rng(0).random((12, 2)), module("tsp")["_solve"]
    guides = (lambda distances: distances, lambda distances: np.where(distances, distances, np.inf))
    plain, infinite = (solve(SimpleNamespace(heuristics=guide), points)[1] for guide in guides)
    assert plain == infinite


def test_bin_packing_does_not_depend_on_the_unit(tmp_path):
    def score(unit):
        items = [size * unit for size in (366, 268, 366, 271, 357, 372, 444, 278, 278, 499, 250, 251)]
        (tmp_path / "items.json").write_text(json.dumps([{"capacity": 1000 * unit, "items": items}]))
        return binpack.evaluate(BEST_FIT, {"instances": tmp_path / "items.json"})["score"]

    assert [score(unit) for unit in (1, 0.1, 0.01, 0.001, 0.7)] == [0] * 5
