"""The sampler and the trainer, on a tiny real network."""

import json
import math
import shutil
from statistics import fmean

import pytest
import torch
from safetensors.torch import load_file

import skerry
from skerry import SkerryError
from skerry.catalog import find_problem
from skerry.compare.arms import arms_for
from skerry.compare.running import run_arms
from skerry.evolve.config.loading import validate
from skerry.evolve.errors import InputError
from skerry.evolve.models.ensemble import settings_for_size
from skerry.evolve.operators.tasks import demonstrator
from skerry.evolve.store.adapters import OPTIMISER, WEIGHTS
from skerry.evolve.types import Prompt, Tokens
from skerry.rl.backends.local import objectives
from skerry.rl.backends.local.decoding import sample_group
from skerry.rl.backends.local.offline import train_offline
from skerry.rl.backends.local.packing import score_replies
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.learning.algorithms import PolicyGradient, Preferences, Rollout
from skerry.rl.learning.batches import Example, Group, Step
from skerry.rl.models import hub, lora
from skerry.rl.models.chat_template import ChatTemplate
from support.server import chat, rewrite
from support.tiny_model import WORDS, save_tiny_model, tiny_network
from support.tools import query, search, traces

PROMPT, REPLIES = [3, 4, 5, 6, 7], [[3, 4, 2], [3, 4, 5, 2], [2], [3, 4, 2], [8, 9, 10, 11, 2]]
NO_EDITS = {"constants": 0, "expression": 0}
STEP = Step(
    "grpo",
    [Group(PROMPT[:size], [Example(ids, len(ids) - size, [-2.5] * len(ids)) for ids in REPLIES]) for size in (3, 4, 5)],
)


def adapted(kind="llama"):
    model = lora.attach(tiny_network(kind), rank=4, seed=0)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.1, generator=torch.Generator().manual_seed(1))
    return model


def plain_logprobs(model, reply, temperature=1.0):
    logits = model(torch.tensor([PROMPT + reply])).logits[0, len(PROMPT) - 1 : -1]
    return (logits / temperature).log_softmax(-1)[range(len(reply)), reply]


def local_run(problem, out, model, **settings):
    return skerry.run(problem, out, **{"model": model, "quiet": True, "workers": 1, "edits": NO_EDITS, **settings})


def stats(folder):
    return [json.loads(text) for (text,) in query(folder, "SELECT stats FROM updates ORDER BY version")]


@pytest.mark.filterwarnings("ignore:fan_in_fan_out", "ignore::FutureWarning")
@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_the_sampler_reports_the_models_own_probabilities(kind):
    model = adapted(kind)
    replies = sample_group(
        model, PROMPT, count=24, max_tokens=6, temperature=0.8, seed=0, is_finished=lambda ids: ids[-1] < 3
    )
    assert len({len(reply.ids) for reply in replies}) > 3
    for reply in replies:
        assert reply.logprobs == pytest.approx(plain_logprobs(model, reply.ids, 0.8).tolist(), abs=1e-4)


def test_a_group_holds_each_reply_as_often_as_its_probability_says():
    model = adapted()
    replies = sample_group(model, PROMPT, count=64, max_tokens=1, temperature=1, seed=0, is_finished=bool)
    for token in range(len(WORDS)):
        expected = 64 * plain_logprobs(model, [token]).exp().item()
        assert abs(sum(reply.ids == [token] for reply in replies) - expected) < 1
    assert replies != sorted(replies, key=lambda reply: reply.ids)


def test_a_shared_prompt_gives_the_gradients_of_separate_passes():
    model = adapted()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]

    def gradients(logprobs):
        return torch.autograd.grad(sum(index * values.mean() for index, values in enumerate(logprobs, 1)), trained)

    packed = gradients(score_replies(model, PROMPT, REPLIES).logprobs)
    torch.testing.assert_close(
        packed, gradients(plain_logprobs(model, reply) for reply in REPLIES), atol=1e-5, rtol=1e-4
    )


def test_a_shared_prompt_gives_the_probabilities_of_separate_passes_in_bfloat16():
    model = adapted().to(torch.bfloat16)
    packed = torch.cat(score_replies(model, PROMPT, REPLIES).logprobs)
    separate = torch.cat([plain_logprobs(model, reply) for reply in REPLIES])
    torch.testing.assert_close(packed, separate.float(), atol=0.05, rtol=0)


def trained_weights(folder, **settings):
    trainer = TorchTrainer(adapted(), validate({"rl": settings}).rl, 1.0)
    trainer.train([STEP])
    trainer.save(folder)
    return trainer, load_file(folder / WEIGHTS)


def test_running_out_of_memory_halves_the_micro_batch_and_changes_nothing(tmp_path, monkeypatch):
    _, whole = trained_weights(tmp_path / "whole", kl=0.1, entropy=0.1)

    def cramped(model, prompt, replies, temperature, **options):
        if sum(map(len, replies)) > 8 and torch.is_grad_enabled():
            raise torch.OutOfMemoryError
        return score_replies(model, prompt, replies, temperature, **options)

    monkeypatch.setattr(objectives, "score_replies", cramped)
    trainer, parts = trained_weights(tmp_path / "parts", kl=0.1, entropy=0.1)
    assert trainer.micro_batch_tokens == 8
    torch.testing.assert_close(parts, whole, atol=2e-5, rtol=0)


@pytest.mark.parametrize("learner", ["grpo", "entropic", "dpo"])
def test_every_learner_makes_the_better_reply_likelier(learner):
    settings, model = validate({"rl": {"learning_rate": 0.01, "dpo_percentile": 0}}).rl, adapted()
    algorithm = Preferences(settings) if learner == "dpo" else PolicyGradient(settings, learner)
    trainer, before = TorchTrainer(model, settings, 1.0), plain_logprobs(model, [6]).exp()
    for version in range(12):
        replies = sample_group(model, PROMPT, count=32, max_tokens=1, temperature=1, seed=version, is_finished=bool)
        scored = [(Tokens(PROMPT, reply.ids, reply.logprobs), float(reply.ids == [6])) for reply in replies]
        group = [Rollout(tokens, score, score, version) for tokens, score in scored]
        trainer.train(algorithm.steps([group], [], version))
    assert plain_logprobs(model, [6]).exp() > 2 * before


def test_an_imitated_reply_grows_likelier_and_is_not_measured_as_the_policys():
    model, drawn = adapted(), Example([3], 0, [-2.5])
    trainer = TorchTrainer(model, validate({"rl": {"learning_rate": 0.01, "kl": 1e-9}}).rl, 1.0)
    alone = TorchTrainer(adapted(), validate({}).rl, 1.0).train([Step("grpo", [Group(PROMPT, [drawn])])])
    before = plain_logprobs(model, [6, 7]).sum()
    joined = trainer.train([Step("grpo", [Group(PROMPT, [drawn], [Example([6, 7], 1)])])])
    assert plain_logprobs(model, [6, 7]).sum() > before + 0.1
    for name in ("entropy", "kl", "mismatch"):
        assert joined[name] == pytest.approx(alone[name], abs=1e-5)


def test_a_cpu_watches_the_kl_now_and_then_but_always_at_first_and_while_it_is_high(monkeypatch):
    trainer = TorchTrainer(adapted(), validate({"rl": {"kl": 0}}).rl, 1.0)
    group = Group(PROMPT, [Example([3], 1, [-2.5])] * 16)

    def watched(updates):
        return "".join("x" if "kl" in trainer.train([Step("grpo", [group])]) else "." for _ in range(updates))

    assert watched(9) == "xxxx...x."
    trainer.restore(None)
    assert watched(5) == "xxxx."
    monkeypatch.setattr(objectives.Losses, "_base_logprobs", lambda *_: [torch.tensor([-20.0])])
    assert watched(6) == "..xxxx"


def test_a_run_learns_whatever_its_reward_pays_for(problem, out, tiny_model):
    (problem / "own.py").write_text("def fails(outcome, child, parent, new):\n    return outcome == 'error'")
    local_run(problem, out, tiny_model, samples=384, rl={"reward": f"{problem}/own.py:fails", "learning_rate": 0.005})
    rewards = [update["reward"] for update in stats(out)]
    assert fmean(rewards[-4:]) > fmean(rewards[:2]) + 0.15


@pytest.mark.parametrize("learner", ["entropic", "dpo"])
def test_one_setting_selects_the_learner(learner, problem, out, tiny_model):
    for samples in (32, 64):
        local_run(problem, out, tiny_model, samples=samples, rl={"learner": learner, "groups_per_update": 2})
    assert len(stats(out)) == 2
    assert {"reward", "new_share", "entropy", "kl"} <= set(stats(out)[-1])
    # DPO starts each update from the base model, where the loss of any pair is ln 2.
    assert (stats(out)[-1]["loss"] == pytest.approx(math.log(2), abs=0.01)) == (learner == "dpo")


def test_a_moved_run_resumes_with_its_optimiser_and_equals_an_unbroken_one(problem, tmp_path, tiny_model):
    local_run(problem, tmp_path / "unbroken", tiny_model, samples=64)
    local_run(problem, tmp_path / "first", tiny_model, samples=32)
    shutil.move(tmp_path / "first", moved := tmp_path / "moved here")
    run = local_run(problem, moved, None, samples=64)
    assert run.status()["policy_version"] == 4
    assert torch.load(moved / "adapters" / "000004" / OPTIMISER)["state"][0]["step"] == 4
    assert max(update["mismatch"] for update in stats(moved)) < 0.05
    replies = [[trace["reply"] for trace in traces(folder)[:49]] for folder in (moved, tmp_path / "unbroken")]
    assert replies[0] == replies[1]
    rewards = [[update["reward"] for update in stats(folder)] for folder in (moved, tmp_path / "unbroken")]
    assert rewards[0][:3] == rewards[1][:3]


def test_a_loss_that_is_not_finite_rolls_back_and_says_so(problem, out, tiny_model, monkeypatch, capsys):
    calls, grpo = iter(range(10**6)), objectives.losses.grpo
    monkeypatch.setattr(
        objectives.losses, "grpo", lambda *a, **k: grpo(*a, **k) * (math.nan if next(calls) == 20 else 1)
    )
    local_run(problem, out, tiny_model, samples=48, quiet=False)
    assert query(out, "SELECT version, rolled_back_to FROM updates") == [(1, None), (2, 1), (3, None)]
    assert "Rolled the adapter back to version 1, because the loss was not finite" in capsys.readouterr().err
    torch.testing.assert_close(*(load_file(out / "adapters" / name / WEIGHTS) for name in ("000001", "000002")))


def test_only_the_local_model_of_a_mix_learns(problem, out, tiny_model, server):
    local_run(
        problem, out, tiny_model, samples=96, concurrency=1, models=[{"name": "scripted", "api_base": server.url}]
    )
    assert 0 < sum(update["samples"] for update in stats(out)) <= 96 - len(server.requests) < 96


@pytest.mark.slow
def test_an_arm_can_have_an_adapter_for_each_seed(problem, tmp_path, tiny_model):
    problems, shared = [find_problem(problem)], {"samples": 2, "workers": 1, "edits": NO_EDITS}
    arms = arms_for(problems, [f"taught rl=false adapter={tmp_path}/source-{{seed}}"], shared)
    for seed in (3, 4):
        local_run(problem, tmp_path / f"source-{seed}", tiny_model, samples=16, seed=seed)
    run_arms(problems, tmp_path / "study", arms, [3, 4], 1, print)
    copies = [(tmp_path / f"study/taught/seed-{seed}/adapters/000000" / WEIGHTS).read_bytes() for seed in (3, 4)]
    assert copies == [(tmp_path / f"source-{seed}/adapters/000001" / WEIGHTS).read_bytes() for seed in (3, 4)]
    assert copies[0] != copies[1]


@pytest.mark.slow
def test_an_adapter_is_exported_reused_and_refused_by_another_model(problem, tmp_path, tiny_model):
    from peft import PeftModel

    local_run(problem, tmp_path / "a", tiny_model, samples=64, rl={"learning_rate": 0.05}).export(
        adapter=tmp_path / "lora"
    )
    loaded = PeftModel.from_pretrained(tiny_network(), tmp_path / "lora")
    assert not torch.allclose(plain_logprobs(loaded, [3, 4]), plain_logprobs(tiny_network(), [3, 4]), atol=0.01)
    local_run(problem, tmp_path / "base", tiny_model, samples=16, rl=False)
    for name, adapter, rl in (("frozen", "lora", False), ("learning", "a", True)):
        assert (
            local_run(problem, tmp_path / name, None, samples=16, adapter=tmp_path / adapter, rl=rl).status()[
                "policy_version"
            ]
            == rl
        )
    base, frozen, learning = (
        [trace["reply"] for trace in traces(tmp_path / name)] for name in ("base", "frozen", "learning")
    )
    assert base != frozen == learning
    with pytest.raises(InputError, match=f"does not fit .* Use --model {tiny_model}"):
        local_run(problem, tmp_path / "b", save_tiny_model(tmp_path / "wider", 64), adapter=tmp_path / "lora")


@pytest.mark.slow
def test_a_small_model_learns_offline_from_a_hosted_run(problem, out, server, tmp_path, tiny_model):
    server.respond = lambda _: chat(rewrite("0" + " + 7" * len(server.requests)))
    search(problem, out, server, samples=8, concurrency=1)
    train_offline(
        [out],
        tmp_path / "lora",
        validate({"model": tiny_model, "rl": {"learning_rate": 0.02}}),
        10,
        demonstrator,
        print,
    )
    prompt = traces(out)[-1]["prompt"]
    ids = ChatTemplate(tiny_model, validate({})).encode(Prompt("", prompt, "def value():\n    return 0 + 7 +"))
    networks = tiny_network(), lora.attach(tiny_network(), rank=1, seed=0, start=tmp_path / "lora")
    before, after = (network(torch.tensor([ids])).logits[0, -1].softmax(0)[WORDS.index(" 7\n")] for network in networks)
    assert after > 2 * before
    assert local_run(problem, tmp_path / "next", None, samples=2, adapter=tmp_path / "lora").status()["samples"] == 2


@pytest.mark.slow
def test_a_model_imitates_the_gains_of_another_operator(problem, tmp_path, tiny_model):
    def add_seven(parents, rng):
        return parents[0].source.replace("\n# EVOLVE-BLOCK-END", " + 7\n# EVOLVE-BLOCK-END")

    def chance_of_seven(weight):
        rl = {"imitation": weight, "reward": lambda *_: 0, "learning_rate": 0.02}
        out, sampling = tmp_path / str(weight), {"group_size": 2}
        local_run(problem, out, tiny_model, samples=40, operators=[add_seven], rl=rl, sampling=sampling)
        network, adapters = tiny_network(), sorted(out.glob("adapters/*"))
        network = lora.attach(network, rank=1, seed=0, start=adapters[-1]) if adapters else network
        prompt = Prompt("", "", "def value():\n    return 0 + 7 +")
        ids = ChatTemplate(tiny_model, validate({})).encode(prompt)
        return network(torch.tensor([ids])).logits[0, -1].softmax(0)[WORDS.index(" 7\n")]

    assert chance_of_seven(1) > 1.5 * chance_of_seven(0)


@pytest.mark.parametrize("preset", ["auto", "none"])
def test_a_tiny_model_gets_its_preset_and_the_user_is_told(preset, problem, out, tiny_model, capsys):
    sampling = {"max_tokens": 8}
    run = skerry.run(problem, out, model=tiny_model, samples=32, workers=1, preset=preset, sampling=sampling)
    tiny = preset == "auto"
    assert ("Preset: tiny-model" in capsys.readouterr().err) == tiny
    assert ({"constants", "expression"} <= set(run.status()["operators"])) == tiny
    assert any(prefill for (prefill,) in query(out, "SELECT prefill FROM proposals")) == tiny


def test_the_preset_is_not_chosen_for_a_model_that_can_chat():
    assert not settings_for_size(validate({}), 1_700_000_000).completing
    assert settings_for_size(validate({}), 360_000_000).completing
    assert settings_for_size(validate({"sampling": {"group_size": 3}}), 360_000_000).sampling.group_size == 3


def test_an_unknown_model_is_named_and_the_folder_stays_usable(problem, out, tiny_model, tmp_path):
    with pytest.raises(SkerryError, match=r"Cannot load the model .*nothing"):
        local_run(problem, out, str(tmp_path / "nothing"))
    assert local_run(problem, out, tiny_model, samples=2, rl=False).status()["samples"] == 2


def test_loading_a_network_turns_off_the_attention_that_plans_each_shape(tiny_model):
    torch.backends.cuda.enable_cudnn_sdp(True)
    hub.load_network(tiny_model, "cpu", torch.float32)
    assert not torch.backends.cuda.cudnn_sdp_enabled()
