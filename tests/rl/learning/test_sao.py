"""SAO's token mask and its running mean, by hand and on a tiny real network."""

import json
from statistics import fmean

import pytest
import torch
from pytest import approx

import skerry
from skerry.evolve.config.loading import validate
from skerry.evolve.errors import InputError
from skerry.evolve.store.record import Epoch
from skerry.evolve.store.writer import writing
from skerry.evolve.types import Direction, Tokens
from skerry.rl.backends.local import losses
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.learning import advantages
from skerry.rl.learning.algorithms import Rollout
from skerry.rl.learning.baseline import RunningMean
from skerry.rl.learning.batches import Example, Group, Step
from skerry.rl.models import lora
from support.tiny_model import tiny_network
from support.tools import query, write_problem


def local_run(problem, out, model, **settings):
    skerry.run(problem, out, model=model, quiet=True, workers=1, edits={"constants": 0, "expression": 0}, **settings)


@pytest.mark.parametrize("advantage", [2, -2])
def test_a_token_outside_the_mask_has_no_gradient_for_either_sign(advantage):
    new = torch.tensor([0.5, 0.25, 0.05, 0.5, 0.5]).log().requires_grad_()
    sampler = torch.tensor([0.25, 0.5, 0.5, 0.1, 0]).log()  # The ratios are 2, 0.5, 0.1, 5 and infinity.
    loss = losses.sao(new, sampler, advantage, low=0.8, high=3)
    loss.backward()
    assert loss.item() == approx(advantage * (2 * 0.693147 + 0.5 * 1.386294) / 5)
    assert new.grad.tolist() == approx([-advantage * 0.4, -advantage * 0.1, 0, 0, 0])


@pytest.mark.parametrize(("objective", "learns"), [("grpo", True), ("sao", False)])
def test_only_sao_ignores_a_reply_that_the_sampler_found_far_less_likely(objective, learns):
    trainer = TorchTrainer(lora.attach(tiny_network(), rank=4, seed=0), validate({}).rl, 1.0)
    stats = trainer.train([Step(objective, [Group([3, 4], [Example([5, 6], -1, [-9.0, -9.0])])])])
    assert (stats["gradient_norm"] > 0, stats["clipped"]) == (learns, 0 if learns else 1)


def test_advantages_above_a_running_mean():
    assert advantages.above_mean([4, 0], [1, 2]) == [2.5, -1.5]
    assert advantages.above_mean([4, 0], []) == [2, -2]
    assert advantages.above_mean([0.1], [0.1] * 3) == [0]


def test_the_mean_slides_and_survives_a_resume_but_not_an_epoch(out):
    def advantages_of(mean, *rewards):
        rollouts = [Rollout(Tokens([1], [2], [0.0]), reward, None, 0) for reward in rewards]
        return [mean.with_advantages([rollout])[0].advantage for rollout in rollouts]

    with writing(out, Direction.MAXIMIZE) as store:
        assert advantages_of(RunningMean(store, 2), 1, 3, 8) == [0, 2, 6]
        assert advantages_of(RunningMean(store, 2), 6) == [0.5]
        store.record.epoch = Epoch(1)
        assert advantages_of(RunningMean(store, 2), 100, 101) == [0, 1]


@pytest.mark.slow
def test_a_run_of_single_replies_learns_what_its_reward_pays_for(problem, out, tiny_model):
    (problem / "own.py").write_text("def fails(outcome, child, parent, new):\n    return outcome == 'error'")
    rl = {"reward": f"{problem}/own.py:fails", "learning_rate": 0.01, "groups_per_update": 16}
    local_run(problem, out, tiny_model, samples=256, strategy="sao", rl=rl)
    assert query(out, "SELECT count(*) FROM proposals") == [(256,)]
    rewards = [json.loads(stats)["reward"] for (stats,) in query(out, "SELECT stats FROM updates ORDER BY version")]
    assert fmean(rewards[-4:]) > fmean(rewards[:2]) + 0.15


@pytest.mark.slow
def test_a_run_keeps_its_mean_when_resumed_and_forgets_it_in_a_new_epoch(tmp_path, tiny_model, monkeypatch):
    sizes, above_mean = [], advantages.above_mean

    def spy(rewards, earlier):
        sizes.append(len(earlier))
        return above_mean(rewards, earlier)

    monkeypatch.setattr("skerry.rl.learning.baseline.above_mean", spy)
    problem = write_problem(tmp_path / "p", evaluator="def evaluate(program, opponents):\n    return program.value()")
    epochs = {"objective": "opponents", "samples": 3}
    local_run(problem, tmp_path / "epochs", tiny_model, samples=6, strategy="sao", epochs=epochs)
    assert sizes == [0, 1, 2] * 2
    sizes.clear()
    for samples in (2, 4):
        local_run(write_problem(tmp_path / "q"), tmp_path / "resumed", tiny_model, samples=samples, strategy="sao")
    assert sizes == [0, 1, 2, 3]


@pytest.mark.parametrize("rl", [{"baseline": "group"}, {"learner": "dpo"}])
def test_single_replies_are_refused_where_a_group_is_needed(rl, problem, out, tiny_model):
    with pytest.raises(InputError, match="group_size above 1"):
        local_run(problem, out, tiny_model, strategy="sao", rl=rl)
