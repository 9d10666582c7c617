"""The arithmetic of the benchmark of prompt costs, and its figure on a short run."""

from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def cost(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return import_module("prompt_cost")


def test_each_provider_bills_by_its_own_rules(cost):
    start = "s" * 5000
    texts = [start + "a" * 1000, "s" * 1000 + "z" * 5000, start + "b" * 1000]
    bill = cost.Bill.of([cost.Request(text, [1000, 4500]) for text in texts])
    assert bill.repeated == pytest.approx(6000 / 18_000)
    assert 3 * bill.any_prefix == pytest.approx(18_000 - 0.9 * 6000)
    assert 3 * bill.openai == pytest.approx(18_000 - 0.9 * 4608)
    assert 3 * bill.anthropic == pytest.approx(2 * 1.25 * 4500 + 0.1 * 4500 + 3 * 1500)


@pytest.mark.slow
def test_most_of_the_prompt_text_of_a_run_can_be_cached(cost, tmp_path):
    endings = Counter()
    bill = cost.Bill.of(cost.ours(cost.WORKLOADS[0], 0, tmp_path, endings))
    assert bill.repeated > 0.65 and bill.anthropic < 0.55 * bill.length
    assert min(endings[name] for name in ("gain", "loss", "invalid")) > 15
