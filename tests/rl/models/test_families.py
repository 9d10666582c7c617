"""What every family of models must do, on a tiny random model of each."""

import asyncio
import json
import warnings
from types import SimpleNamespace

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file

from skerry.evolve.config.loading import validate
from skerry.evolve.store.adapters import CONFIG, WEIGHTS
from skerry.evolve.types import Prompt, Proposal
from skerry.rl.backends.local.decoding import sample_group
from skerry.rl.backends.local.fused_decoder import fused
from skerry.rl.backends.local.int8 import Int8Copy, multiplies_bytes
from skerry.rl.backends.local.policy import LocalPolicy, ModelThread
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.learning.batches import Example, Group, Step
from skerry.rl.models import hub, lora, pretrained
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.layers import Layer, has_plain_attention, layers_of
from support.tiny_model import FAMILIES, save_tiny_model, tiny_config, tiny_network

PROMPT, TEMPERATURE, LIMIT = Prompt("", " 4 + y + 4 + y ]"), 0.8, 20
SETTINGS = validate({"sampling": {"max_tokens": LIMIT}, "rl": {"learning_rate": 0.02}})
NO_COSTS = SimpleNamespace(record=lambda *_: None)


def logprobs_of(model, tokens):
    """From one plain pass, with none of Skerry's attention or caches."""
    with torch.no_grad():
        logits = model(torch.tensor([[*tokens.prompt, *tokens.reply]])).logits[0, len(tokens.prompt) - 1 : -1]
    return (logits / TEMPERATURE).log_softmax(-1)[range(len(tokens.reply)), list(tokens.reply)]


def sample(model, template):
    thread = ModelThread()
    policy = LocalPolicy(model, template, thread, NO_COSTS, temperature=TEMPERATURE, version=0)
    try:
        return asyncio.run(policy.sample(Proposal("rewrite", 0, (), PROMPT), 8))
    finally:
        thread.close()


def reward_the_first(completions):
    drawn = [completion.tokens for completion in completions]
    examples = [Example(one.reply, float(one.reply == drawn[0].reply), one.logprobs) for one in drawn]
    return [Step("grpo", [Group(drawn[0].prompt, examples)])]


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_samples_learns_and_reloads(family, tmp_path):
    name = save_tiny_model(tmp_path / "model", kind=family)
    # As in Gemma 3, only this file names the ends of a turn.
    ends = [0, *range(2, pretrained.load_config(name).vocab_size, 12)]
    (tmp_path / "model/generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    template = ChatTemplate(name, SETTINGS)
    model = lora.attach(hub.load_network(name, "cpu", torch.float32), rank=4, seed=0)
    trainer = TorchTrainer(model, SETTINGS.rl, TEMPERATURE)

    for _ in range(2):  # The second group is drawn with an adapter that does something.
        completions = sample(model, template)
        for completion in completions:
            *body, last = completion.tokens.reply
            assert not set(body) & set(ends)
            assert (last in ends) != completion.truncated
            assert completion.tokens.logprobs == pytest.approx(logprobs_of(model, completion.tokens).tolist(), abs=2e-4)
        assert any(completion.tokens.reply[-1] in ends[1:] for completion in completions)
        assert trainer.train(reward_the_first(completions))["largest_mismatch"] < 2e-4
        rewarded = completions[0].tokens
        assert abs(logprobs_of(model, rewarded).sum() - sum(rewarded.logprobs)) > 0.01

    trainer.save(tmp_path / "adapter")
    ours = lora.attach(hub.load_network(name, "cpu", torch.float32), rank=1, seed=1, start=tmp_path / "adapter")
    pefts = PeftModel.from_pretrained(hub.load_network(name, "cpu", torch.float32), tmp_path / "adapter")
    for reloaded in ours, pefts:
        torch.testing.assert_close(logprobs_of(reloaded, rewarded), logprobs_of(model, rewarded))

    # vLLM takes plain linear layers at one rank.
    config = json.loads((tmp_path / "adapter" / CONFIG).read_text())
    assert not (config["rank_pattern"] or config["target_parameters"])
    stored = load_file(tmp_path / "adapter" / WEIGHTS)
    assert all(min(weight.shape) == 4 and weight.any() and "expert" not in key for key, weight in stored.items())


@pytest.mark.skipif(not multiplies_bytes(), reason="torch cannot multiply bytes here")
@pytest.mark.parametrize("family", FAMILIES)
def test_an_int8_copy_of_a_family_follows_its_adapter(family):
    model, prompt = lora.attach(tiny_network(family), rank=4, seed=0), [3, 4, 5, 6, 7, 8]
    copy = Int8Copy(model)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.2)

    def mismatch():
        options = {"count": 4, "max_tokens": 6, "temperature": TEMPERATURE, "seed": 0}
        replies = sample_group(fused(copy.network), prompt, **options, is_finished=lambda _: False)
        exact = [logprobs_of(model, SimpleNamespace(prompt=prompt, reply=reply.ids)) for reply in replies]
        return (torch.stack(exact) - torch.tensor([reply.logprobs for reply in replies])).abs().mean()

    before = mismatch()
    copy.refresh()
    assert 0 < mismatch() < min(0.1, before / 5)  # Rounding may send a token to another expert.


@pytest.mark.parametrize(
    ("kind", "changes", "first", "plain"),
    [
        ("granite4", {}, Layer.FULL_ATTENTION, True),
        ("granite4-hybrid", {}, Layer.RECURRENT, False),
        ("gemma3", {}, Layer.SLIDING_WINDOW, False),
        ("gemma3", {"layer_types": ["full_attention"] * 2}, Layer.FULL_ATTENTION, True),
        ("gpt-oss", {"layer_types": ["full_attention"] * 2}, Layer.FULL_ATTENTION, False),
        ("mistral", {"sliding_window": 4}, Layer.SLIDING_WINDOW, False),
        ("mistral", {"sliding_window": None}, Layer.FULL_ATTENTION, True),
        ("olmo2", {}, Layer.FULL_ATTENTION, True),
        ("bloom", {}, Layer.FULL_ATTENTION, False),
    ],
)
def test_the_layers_decide_whether_replies_share_their_prompt(kind, changes, first, plain):
    config = tiny_config(kind, **changes)
    assert (layers_of(config)[0], has_plain_attention(config)) == (first, plain)


def test_experts_beside_dense_layers_are_left_alone():
    with warnings.catch_warnings(action="error", category=UserWarning):
        model = lora.attach(tiny_network("qwen3-moe", mlp_only_layers=[0]), rank=4, seed=0)
    assert all("self_attn" in name for name, weight in model.named_parameters() if weight.requires_grad)
