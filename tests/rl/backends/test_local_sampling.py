import asyncio
import threading
from types import SimpleNamespace

import pytest
import torch
from peft import LoraConfig, get_peft_model

import skerry
from skerry.evolve.config.loading import validate
from skerry.evolve.types import Prompt, Proposal
from skerry.rl.backends.local import int8
from skerry.rl.backends.local import policy as local
from skerry.rl.backends.local.decoding import sample_group
from skerry.rl.backends.local.fused_decoder import FusedDecoder, fused
from skerry.rl.models import hub, lora
from skerry.rl.models.chat_template import ChatTemplate
from support.tiny_model import tiny_network
from support.tools import query

IDS = torch.tensor([[3, 4, 5, 6, 7, 8, 9]])
needs_int8 = pytest.mark.skipif(not int8.multiplies_bytes(), reason="torch cannot multiply bytes here")


@needs_int8
@pytest.mark.parametrize(("allowed", "least", "most"), [(True, 1e-4, 0.03), (False, 0, 1e-4)])
def test_a_run_stores_the_probabilities_of_its_sampler(allowed, least, most, problem, out, tiny_model, monkeypatch):
    monkeypatch.setattr(local, "is_faster_in_int8", lambda _: True)
    settings = {"sampling": {"int8": allowed, "dtype": "float32"}, "rl": {"learning_rate": 0.02}}
    edits = {"constants": 0, "expression": 0}
    skerry.run(problem, out, model=tiny_model, samples=48, workers=1, quiet=True, edits=edits, **settings)
    mismatches = [value for (value,) in query(out, "SELECT stats ->> 'mismatch' FROM updates")]
    assert len(mismatches) > 1
    assert all(least <= value < most for value in mismatches)


@needs_int8
def test_int8_is_for_wide_networks_on_a_cpu_that_multiplies_integers(monkeypatch):
    wide = tiny_network(width=256)
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
    assert not int8.is_faster_in_int8(wide)
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: True)
    assert int8.is_faster_in_int8(wide)
    assert not int8.is_faster_in_int8(tiny_network())
    wide.is_quantized = True
    assert not int8.is_faster_in_int8(wide)
    assert not int8.is_faster_in_int8(tiny_network(width=256).to("meta"))


@needs_int8
@pytest.mark.parametrize("options", [{"use_dora": True}, {"use_rslora": True}, {"modules_to_save": ["lm_head"]}])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_an_int8_copy_follows_an_adapter_made_elsewhere_and_leaves_the_original_alone(options, dtype):
    config = LoraConfig(r=4, target_modules=["q_proj", "down_proj"], **options)
    model = get_peft_model(tiny_network().to(dtype), config).eval()
    copy = int8.Int8Copy(model)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += 0.1 * torch.randn_like(parameter)
    exact = model(IDS).logits
    copy.refresh()
    assert (copy.network(IDS).logits - exact).abs().mean() < 0.03
    assert torch.equal(model(IDS).logits, exact)


@needs_int8
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 16, "rms_norm_eps": 0.01}),
        ("llama", {"rope_parameters": {"rope_type": "yarn", "factor": 8.0, "rope_theta": 100.0}, "hidden_act": "gelu"}),
        ("qwen2.5", {"dtype": torch.bfloat16}),
    ],
)
@torch.no_grad()
def test_the_fused_step_computes_what_the_network_does(kind, changes):
    network = tiny_network(kind, **changes)
    for parameter in network.parameters():
        if parameter.ndim == 1:  # Norms begin as ones and biases as zeros, which would hide their omission.
            parameter += 0.3 * torch.randn_like(parameter)
    decoder = fused(int8.Int8Copy(network).network)
    assert isinstance(decoder, FusedDecoder)
    options = {"count": 6, "max_tokens": 40, "temperature": 1, "seed": 0, "is_finished": lambda ids: ids[-1] == 0}
    replies = sample_group(decoder, [3], **options)
    assert max(len(reply.ids) for reply in replies) > 16
    for reply in replies:
        exact = network(torch.tensor([[3, *reply.ids]])).logits[0].float().log_softmax(-1)
        assert reply.logprobs == pytest.approx(exact[range(len(reply.ids)), reply.ids].tolist(), abs=0.06)


@pytest.mark.parametrize("options", [{"use_dora": True}, {"modules_to_save": ["input_layernorm"]}])
def test_a_step_is_not_fused_past_what_an_adapter_trains(options):
    model = get_peft_model(tiny_network(), LoraConfig(target_modules=["q_proj"], **options))
    assert not isinstance(fused(int8.Int8Copy(model).network), FusedDecoder)


@needs_int8
@torch.no_grad()
def test_an_int8_copy_bears_a_large_channel_and_rows_of_zeros():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(64, 64), torch.randn(8, 64)
    inputs[:, 0], inputs[0], layer.weight[0], layer.weight[:, 0] = 100, 0, 0, 0
    copy = int8.Int8Copy(torch.nn.Sequential(layer))
    assert (copy.network(inputs) - layer(inputs)).abs().mean() < 0.06


def test_a_prompt_is_read_without_its_logits():
    for family in "llama", "gemma3":
        network, rows = tiny_network(family), []
        network.lm_head.register_forward_hook(lambda _, __, logits, rows=rows: rows.append(logits.shape[:2].numel()))
        sample_group(network, [3] * 50, count=4, max_tokens=1, temperature=1, seed=0, is_finished=bool)
        assert rows == [1]


def test_a_slow_group_shows_its_progress_from_the_event_loop(tiny_model, monkeypatch):
    monkeypatch.setattr(local, "_SECONDS_BETWEEN_REPORTS", 0.01)
    network, shown, reported = hub.load_network(tiny_model, "cpu", torch.float32), [], threading.Event()

    def wait(_, reason):
        assert threading.current_thread() is threading.main_thread()
        shown.append(reason)
        reported.set()

    def until_reported(*_):
        reported.clear()
        assert reported.wait(10)

    network.register_forward_hook(until_reported)
    template, thread = ChatTemplate(tiny_model, validate({"sampling": {"max_tokens": 3}})), local.ModelThread()
    costs = SimpleNamespace(record=lambda *_: None)
    model = lora.attach(network, rank=1, seed=0)
    policy = local.LocalPolicy(model, template, thread, costs, temperature=1, version=0, wait=wait)
    asyncio.run(policy.sample(Proposal("rewrite", 0, (), Prompt("", " 4 + y")), 8))
    thread.close()
    assert "reading a prompt of 7 tokens" in shown[0]
    assert any("token 2 of at most 3" in reason and "of 8 replies" in reason for reason in shown)
    assert shown[-1] == ""
