"""The trainer's gradients against plain passes and against TRL's, in each precision, and when memory runs out."""

import asyncio
import time
from random import Random

import pytest
import torch
from peft import LoraConfig, get_peft_model

import skerry
from skerry.evolve.config.loading import validate
from skerry.evolve.errors import InputError
from skerry.evolve.system import waiting
from skerry.evolve.types import Tokens
from skerry.rl.backends.local import (
    cpu_attention,
    cpu_layers,
    loading,
    objectives,
    output_layer,
    passes,
    trainer,
    tree_attention,
)
from skerry.rl.backends.local.cpu_products import has_onednn
from skerry.rl.backends.local.decoding import sample_group
from skerry.rl.backends.local.packing import Scored, score_replies
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.learning.algorithms import PolicyGradient, Rollout
from skerry.rl.learning.batches import Example, Group, Step
from skerry.rl.models import hub, lora, pretrained
from skerry.rl.models.planning import plan_model
from support.tiny_model import FAMILIES, save_tiny_model, tiny_network

PROMPT = [3, 4, 5, 6, 7, 8, 3]
REPLIES = [[8, 9, 10, 11, 3, 4, 5, 2], [3, 4, 2], [2], [3, 4, 5, 6, 7, 9, 2], [3, 4, 2], [8, 9, 4, 2]]
GROUP = Group(PROMPT, [Example(ids, len(ids) - 4, [-2.5] * len(ids)) for ids in REPLIES])
# These cap their logits and their attention scores, scale their logits, and have no attention to replace.
OTHERS = {
    "gemma2": {"final_logit_softcapping": 0.5, "attn_logit_softcapping": 0.3, "head_dim": 8, "sliding_window": 3},
    "cohere": {"logit_scale": 3.0},
    "bloom": {},
}


def adapted(network):
    model, generator = lora.attach(network, rank=4, seed=0), torch.Generator().manual_seed(1)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.1, generator=generator)
    return model


def plain_scores(model, prompt, replies, temperature=1.0, **_):
    """Each reply alone, with transformers' own attention and all its logits at once."""
    logprobs, entropies = [], []
    for reply in replies:
        logits = model(torch.tensor([[*prompt, *reply]]), use_cache=False).logits[0, len(prompt) - 1 : -1]
        distribution = torch.distributions.Categorical(logits=logits.float() / temperature)
        logprobs.append(distribution.log_prob(torch.tensor(reply)))
        entropies.append(distribution.entropy())
    return Scored(logprobs, entropies)


def trained(model):
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def step_gradient(model, step, temperature=1.0, **settings):
    """The gradient before clipping, and the statistics. The weights stay as they are."""
    learner, seen = TorchTrainer(model, validate({"rl": settings}).rl, temperature), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learner._optimiser, "step", lambda: seen.extend(one.grad.flatten() for one in trained(model)))
        stats = learner.train([step])
    return torch.cat(seen) * max(1, stats["gradient_norm"]), stats


def plain_gradient(model, step, temperature=1.0, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(objectives, "score_replies", plain_scores)
        losses = objectives.Losses(model, validate({"rl": settings}).rl, temperature)
        loss = losses.summed_loss(step.objective, step.groups[0]) / len(step.groups[0].replies)
    gradients = torch.autograd.grad(loss * (2 if step.objective == "dpo" else 1), trained(model))
    return torch.cat([one.flatten() for one in gradients])


def distance(ours, theirs):
    return ((ours - theirs).norm() / theirs.norm()).item()


@pytest.fixture
def small_pieces(monkeypatch):
    """Many chunks and blocks, and gradient checkpointing, as a long reply on a GPU has."""
    monkeypatch.setattr(output_layer, "_CPU_ROWS", 4)
    monkeypatch.setattr(output_layer, "_CPU_SOFTMAX_ROWS", 3)
    monkeypatch.setattr(passes, "_SHARE_OF_FREE_MEMORY", 0)
    for name in ("_FUSED_QUERIES", "_UNFUSED_QUERIES", "MAX_STORED_TOKENS"):
        monkeypatch.setattr(tree_attention, name, 3)
    for name in ("_QUERIES", "_MAX_STORED_TOKENS"):
        monkeypatch.setattr(cpu_attention, name, 3)


@pytest.mark.parametrize("kind", [*FAMILIES, *OTHERS])
def test_chunks_blocks_and_checkpoints_leave_the_gradient_unchanged(kind, small_pieces):
    model, step = adapted(tiny_network(kind, **OTHERS.get(kind, {}))), Step("grpo", [GROUP])
    assert tree_attention.packs_replies(model) == (kind not in ("qwen3.5", "granite4-hybrid", "bloom"))
    ours, _ = step_gradient(model, step, 0.7, kl=0.3, entropy=0.5)
    assert distance(ours, plain_gradient(model, step, 0.7, kl=0.3, entropy=0.5)) < 1e-4


@pytest.mark.skipif(not has_onednn(torch.float32), reason="the layers are not written out for this processor")
@pytest.mark.parametrize(
    ("options", "written_out"),
    [
        ({"use_rslora": True, "rank_pattern": {"k_proj": 2}, "alpha_pattern": {"up_proj": 3}}, True),
        ({"modules_to_save": ["embed_tokens"]}, True),
        ({"use_dora": True}, False),
        ({"modules_to_save": ["input_layernorm"]}, False),
        ({"target_modules": ["q_proj", "down_proj"]}, False),
    ],
)
def test_an_adapter_made_elsewhere_keeps_its_gradient_on_a_cpu(options, written_out):
    network = tiny_network(attention_bias=True, mlp_bias=True, head_dim=16, rms_norm_eps=0.01, hidden_act="gelu")
    model = get_peft_model(network, LoraConfig(**{"target_modules": "all-linear"} | options)).eval()
    for parameter in model.parameters():
        if parameter.requires_grad or parameter.ndim == 1:  # Norms of ones and biases of zeros would hide an omission.
            parameter.data += 0.1 * torch.randn_like(parameter)
    assert bool(cpu_layers.cpu_forwards(model)) == written_out
    with model.disable_adapter():
        base = model(torch.tensor([PROMPT])).logits
    with lora.switched_off(model):
        assert torch.equal(model(torch.tensor([PROMPT])).logits, base)
    for prompt in PROMPT, PROMPT[:1]:
        step = Step("grpo", [Group(prompt, GROUP.examples)])
        assert distance(step_gradient(model, step, kl=0.3)[0], plain_gradient(model, step, kl=0.3)) < 1e-4


@pytest.mark.parametrize("objective", ["dpo", "entropic", "imitation"])
def test_the_other_objectives_keep_their_gradients(objective, small_pieces):
    model, step = adapted(tiny_network()), Step(objective, [GROUP])
    assert distance(step_gradient(model, step)[0], plain_gradient(model, step)) < 1e-4


@pytest.mark.parametrize("kind", ["llama", "gpt-oss"])
def test_any_tree_of_replies_is_scored_as_each_reply_alone(kind, small_pieces):
    model, rng = adapted(tiny_network(kind)), Random(0)
    for _ in range(12):
        prompt, *replies = ([rng.randrange(2) for _ in range(rng.randint(1, 7))] for _ in range(rng.randint(2, 7)))
        ours, plain = (score(model, prompt, replies) for score in (score_replies, plain_scores))
        torch.testing.assert_close(tuple(ours), tuple(plain), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("dtype", "weight"), [(torch.bfloat16, 1), (torch.float16, 1e-7), (torch.float16, 1e3)])
@pytest.mark.parametrize("packed_share", [0, 1])
def test_16_bits_give_the_gradient_of_32_however_small_or_large(dtype, weight, packed_share, monkeypatch):
    monkeypatch.setattr(cpu_layers, "_PACKED_SHARE_OF_MEMORY", packed_share)
    examples = [Example(one.ids, one.weight * weight, one.sampler_logprobs) for one in GROUP.examples]
    step = Step("grpo", [Group(PROMPT, examples)])
    ours, _ = step_gradient(adapted(tiny_network().to(dtype)), step)
    assert distance(ours, plain_gradient(adapted(tiny_network()), step)) < 0.05


def test_a_model_that_overflows_float16_is_refused(tmp_path):
    network = tiny_network()
    network.model.layers[0].post_attention_layernorm.weight.data *= 1e4
    network.save_pretrained(tmp_path)
    hub.load_network(folder := str(tmp_path), "cpu", torch.bfloat16)
    with pytest.raises(InputError, match=r"overflows in float16\. Set sampling\.dtype"):
        hub.load_network(folder, "cpu", torch.float16)


def test_4_bit_weights_sample_and_then_train_as_their_expanded_form(tmp_path):
    from bitsandbytes.functional import dequantize_4bit

    folder = save_tiny_model(tmp_path, 64)
    network, expanded = (hub.load_network(folder, "cpu", torch.float32, quantized=bits) for bits in (True, False))
    small = {name: one for name, one in network.named_parameters() if one.dtype == torch.uint8}
    assert len(small) == 14
    for name, weight in small.items():
        expanded.get_parameter(name).data = dequantize_4bit(weight.data, weight.quant_state)
    model = adapted(network)
    replies = sample_group(model, PROMPT, count=4, max_tokens=5, temperature=1, seed=0, is_finished=lambda _: False)
    step = Step("grpo", [Group(PROMPT, [Example(one.ids, n - 1, one.logprobs) for n, one in enumerate(replies)])])
    ours, stats = step_gradient(model, step)
    assert stats["mismatch"] < 0.01
    assert distance(ours, plain_gradient(adapted(expanded), step)) < 0.02


def run_locally(problem, out, model, **settings):
    return skerry.run(problem, out, model=model, workers=1, edits={"constants": 0, "expression": 0}, **settings)


def test_a_run_in_4_bits_learns_and_resumes(problem, out, tmp_path):
    model = save_tiny_model(tmp_path / "model", 64)
    first = run_locally(problem, out, model, samples=16, sampling={"quantization": "4bit"}).status()["policy_version"]
    # A group of equal rewards makes no update, and which groups those are depends on the processor.
    assert 0 < first < run_locally(problem, out, model, samples=64).status()["policy_version"]


def test_a_reply_that_cannot_fit_is_skipped_and_the_others_count(monkeypatch):
    def cramped(model, prompt, replies, *args, **options):
        scored = score_replies(model, prompt, replies, *args, **options)
        if REPLIES[0] in replies and torch.is_grad_enabled():
            raise torch.OutOfMemoryError
        return scored

    model = adapted(tiny_network())
    expected = plain_gradient(model, Step("grpo", [GROUP.part(1, 6)])) * 5 / 6
    monkeypatch.setattr(objectives, "score_replies", cramped)
    ours, stats = step_gradient(model, Step("grpo", [GROUP]))
    assert stats["skipped"] == 1
    assert distance(ours, expected) < 1e-4


def test_a_run_shows_a_slow_update_and_says_what_it_skipped(problem, out, tiny_model, monkeypatch, capsys):
    def exhausted(*_):
        time.sleep(0.02)
        raise torch.OutOfMemoryError

    shown = []
    monkeypatch.setattr(trainer.Losses, "summed_loss", exhausted)
    monkeypatch.setattr(waiting, "_SECONDS_BETWEEN_REPORTS", 0.01)
    monkeypatch.setattr("skerry.display.Display.wait", lambda _, topic, reason: shown.append((topic, reason)))
    run_locally(problem, out, tiny_model, samples=16, rl={"imitation": 0})
    assert "Training skipped 16 replies that did not fit in memory" in capsys.readouterr().err
    *reasons, last = (reason for topic, reason in shown if topic == "training")
    assert len({reason.partition("%")[0] for reason in reasons}) > 2
    assert not last


def test_loading_shows_the_download_and_then_the_weights(tiny_model, monkeypatch):
    def slow(*args, bar, **options):
        bar(total=4e9, unit="B", desc="model.safetensors").update(1e9)
        time.sleep(0.2)
        network = load(*args, bar=bar, **options)
        time.sleep(0.2)
        return network

    load, shown = hub.load_network, []
    monkeypatch.setattr(hub, "load_network", slow)
    monkeypatch.setattr(waiting, "_SECONDS_BETWEEN_REPORTS", 0.01)
    plan = plan_model(validate({}), tiny_model, "cpu")
    asyncio.run(loading.load_showing_progress(plan, "cpu", lambda _, reason: shown.append(reason)))
    assert any("1.00 of 4.00 GB" in reason for reason in shown)
    assert "% done" in shown[-2]
    assert not shown[-1]


@pytest.mark.parametrize(("average", "loss_type", "kl"), [("replies", "grpo", 0.2), ("tokens", "dapo", 0)])
def test_the_gradient_equals_trls(average, loss_type, kl, tiny_model, tmp_path, monkeypatch):
    """TRL samples a group and takes its step. We then get the same replies and rewards."""
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    model, tokenizer, drawn, theirs = adapted(tiny_network()), pretrained.load_tokenizer(tiny_model), [], []
    tokenizer.pad_token = tokenizer.eos_token

    def reward(completion_ids, **_):
        drawn.extend(completion_ids)
        return [float(sum(ids) % 5) for ids in completion_ids]

    class Keep(TrainerCallback):
        def on_pre_optimizer_step(self, *_, **__):
            theirs.extend(one.grad.flatten().clone() for one in trained(model))

    monkeypatch.setattr(GRPOTrainer, "_send_telemetry", lambda _: None)
    group = {"num_generations": 8, "per_device_train_batch_size": 8, "max_completion_length": 12, "temperature": 0.8}
    once = {"max_steps": 1, "max_grad_norm": 0, "report_to": [], "save_strategy": "no", "use_cpu": True, "bf16": False}
    config = GRPOConfig(str(tmp_path), loss_type=loss_type, beta=kl, **group, **once)
    config.use_bias_correction_kl = False
    prompts = Dataset.from_dict({"prompt": [tokenizer.decode(PROMPT)]})
    reference = GRPOTrainer(model, reward, config, prompts, processing_class=tokenizer, callbacks=[Keep()])
    if "ref" in model.peft_config:  # TRL measures the KL from the first adapter, and we from the base model.
        model.delete_adapter("ref")
    reference.train()

    model, settings = adapted(tiny_network()), {"average": average, "kl": kl}
    logprobs = score_replies(model, PROMPT, drawn, 0.8).logprobs
    rollouts = [
        Rollout(Tokens(PROMPT, ids, own.tolist()), sum(ids) % 5, None, 0)
        for ids, own in zip(drawn, logprobs, strict=True)
    ]
    assert len(set(map(len, drawn))) > 1
    (step,) = PolicyGradient(validate({"rl": settings}).rl, "grpo").steps([rollouts], [], 0)
    assert distance(step_gradient(model, step, 0.8, **settings)[0], torch.cat(theirs)) < 1e-3
