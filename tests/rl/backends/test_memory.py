"""The estimate of a run's memory against counted tensors, and the plans that rest on it."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
import torch
from transformers import AutoConfig

import skerry
from skerry import doctor
from skerry.evolve.config.defaults import GPU_MODELS
from skerry.evolve.config.loading import read_config, validate
from skerry.evolve.errors import InputError
from skerry.evolve.system import extras
from skerry.rl.models import hardware, hub, planning, pretrained
from skerry.rl.models.memory import GIB, Workload, estimate_peak, shape_of
from skerry.rl.models.planning import plan_model
from support.live_tensors import count_peaks
from support.tools import ROOT

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[3] / "examples"
SEVEN, SMALL = GPU_MODELS


def shapes(kind, hidden, heads, key_heads, vocabulary, layers, **others):
    sizes = {"hidden_size": hidden, "num_attention_heads": heads, "num_key_value_heads": key_heads}
    return {"model_type": kind, "vocab_size": vocabulary, "num_hidden_layers": layers, **sizes, **others}


MODELS = GPU_MODELS | {
    "Qwen/Qwen3-8B": shapes("qwen3", 4096, 32, 8, 151_936, 36, intermediate_size=12_288),
    "Qwen/Qwen2.5-Coder-32B-Instruct": shapes("qwen2", 5120, 40, 8, 152_064, 64, intermediate_size=27_648),
}
# A few layers of each kind, at the widths of released models.
FAMILIES = {
    "gemma3": shapes("gemma3_text", 2560, 8, 4, 262_208, 6, intermediate_size=10_240, sliding_window=1024),
    "qwen3-moe": shapes("qwen3_moe", 2048, 32, 4, 151_936, 2, head_dim=128),
    "gpt-oss": shapes("gpt_oss", 2880, 64, 8, 201_088, 2, num_local_experts=32),
    "qwen3.5": shapes("qwen3_5_text", 4096, 16, 4, 248_320, 2, layer_types=["linear_attention", "full_attention"]),
    "granite4-hybrid": shapes("granitemoehybrid", 2048, 32, 8, 100_352, 2, layer_types=["mamba", "attention"])
    | {"shared_intermediate_size": 8192, "num_local_experts": 0, "mamba_n_heads": 64, "mamba_d_state": 128},
}


@pytest.fixture
def card(monkeypatch):
    """Pretends that there is a GPU, and knows the models' shapes. Loading any weights fails the test."""
    found = SimpleNamespace(name="Mock", total_memory=24 * GIB, major=8, minor=0)
    monkeypatch.setattr(torch.cuda, "get_arch_list", list)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: found)
    monkeypatch.setattr(pretrained, "load_config", lambda name: AutoConfig.for_model(**MODELS[name]))
    monkeypatch.setattr(hub, "load_network", lambda *_, **__: pytest.fail("weights were loaded"))
    return found


def example_plan(name):
    settings = validate(read_config(EXAMPLES / f"{name}.toml"))
    gpus = (len(settings.vllm.gpus) or 1) if settings.vllm.enabled else None
    return plan_model(settings, settings.model, "cuda", vllm_gpus=gpus)


def test_the_shapes_have_the_published_numbers_of_parameters():
    counts = [shape_of(AutoConfig.for_model(**one)).parameters / 1e9 for one in MODELS.values()]
    assert counts == pytest.approx([7.61, 1.54, 8.19, 32.76], abs=0.01)


# Cards that are sold as 16, 24 and 80 GB show a little less, as a T4, an RTX 4090 and an A100 do.
@pytest.mark.parametrize(
    ("name", "gib", "lengths"),
    [("one-16gb-gpu", 14.5, (4096, 4096)), ("one-24gb-gpu", 23.5, (8192, 4096)), ("one-80gb-gpu", 79, (16384, 16384))],
)
def test_an_example_fits_its_card_by_count_and_the_estimate_is_near(card, name, gib, lengths):
    card.total_memory, card.major = gib * GIB, 7 if gib < 16 else 8
    plan = example_plan(name)
    assert (plan.work.prompt_tokens, plan.work.reply_tokens) == lengths
    work = replace(plan.work, vllm_gpus=None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        counted = count_peaks(pretrained.load_config(plan.model), work)
    weights, *estimated = estimate_peak(plan.shape, work)
    assert max(counted) < (gib - 1) * GIB
    # The weights are easy to get right, so the rest must be near too.
    assert [one - weights for one in estimated] == pytest.approx([one - weights for one in counted], rel=0.15)


@pytest.mark.parametrize(
    ("config", "changes"),
    [
        *(pytest.param(config, {}, id=name) for name, config in FAMILIES.items()),
        (MODELS[SMALL] | {"num_hidden_layers": 4}, {"prompt_tokens": 256, "reply_tokens": 64}),
        (MODELS[SMALL] | {"num_hidden_layers": 4}, {"dtype": torch.float32, "reply_tokens": 4096, "pairs": True}),
    ],
)
def test_the_estimate_holds_for_other_layers_and_workloads(config, changes):
    work = replace(Workload(torch.bfloat16, False, 2048, 1024, 8, 16, 2048), **changes)
    estimated = estimate_peak(shape_of(AutoConfig.for_model(**config)), work)
    assert estimated[1:] == pytest.approx(count_peaks(AutoConfig.for_model(**config), work), rel=0.15)


@pytest.mark.parametrize("name", ["one-16gb-gpu", "one-24gb-gpu", "one-80gb-gpu", "cluster"])
def test_the_manual_states_an_examples_estimate(card, name):
    card.total_memory = 79 * GIB
    plan = example_plan(name)
    (row,) = re.findall(rf"^\| `{name}.toml`.*", (EXAMPLES.parent / "docs" / "scaling.md").read_text(), re.MULTILINE)
    assert re.findall(r"\d+\.\d", row) == [f"{size / GIB:.1f}" for size in (*plan.peak, plan.needed)]


@pytest.mark.parametrize(
    ("gib", "major", "model", "precision"),
    [
        (8, 8, SMALL, "bfloat16"),
        (14.5, 7, SEVEN, "4 bits and float16"),
        (22, 8, SEVEN, "bfloat16"),
        (31.7, 7, SEVEN, "float16"),
    ],
)
def test_the_card_decides_the_model_and_precision(card, gib, major, model, precision):
    card.total_memory, card.major = gib * GIB, major
    plan = plan_model(validate({}), None, "cuda")
    assert (plan.model, plan.precision) == (model, precision)
    assert plan.settings.sampling.context_tokens >= 8192
    assert plan.given.sampling == validate({}).sampling


def test_what_cannot_fit_is_refused_before_loading_and_each_named_change_works(card, problem, out):
    sampling = {"context_tokens": 32768, "max_tokens": 8192, "quantization": "none"}
    with pytest.raises(InputError, match=r"needs about [\d.]+ GiB. The GPU has 24.0 GiB") as refusal:
        skerry.run(problem, out, model=SEVEN, sampling=sampling, workers=1, quiet=True)
    changes = [dict(re.findall(r'sampling\.(\w+) = "?(\w+)', one)) for one in str(refusal.value).split(", or ")]
    assert {key for change in changes for key in change} == set(sampling)
    for change in filter(None, changes):
        numbers = {key: int(value) for key, value in change.items() if value.isdigit()}
        assert plan_model(validate({"sampling": sampling | change | numbers}), SEVEN, "cuda").fits


def test_gpu_memory_stands_in_for_the_cards(card):
    assert plan_model(validate({"rl": {"gpu_memory": 12}}), SEVEN, "cuda").work.quantized


def test_without_bitsandbytes_4_bits_are_neither_chosen_nor_advised(card, monkeypatch):
    monkeypatch.setattr(extras, "has_4bit", lambda: False)
    with pytest.raises(InputError, match="To make it fit") as refusal:
        plan_model(validate({"rl": {"gpu_memory": 12}}), SEVEN, "cuda")
    assert not re.search("4 ?bit", str(refusal.value))
    with pytest.raises(InputError, match="needs bitsandbytes"):
        plan_model(validate({"sampling": {"quantization": "4bit"}}), SEVEN, "cuda")


def test_a_quantized_checkpoint_is_counted_as_stored():
    work = Workload(torch.bfloat16, False, 2048, 1024, 8, 16, 2048, vllm_gpus=1)
    awq = AutoConfig.for_model(**MODELS[SEVEN], quantization_config={"quant_method": "awq", "bits": 4})
    assert estimate_peak(shape_of(awq), work).weights == pytest.approx(5.6e9, rel=0.05)
    twenty = FAMILIES["gpt-oss"] | {"num_hidden_layers": 24, "quantization_config": {"quant_method": "mxfp4"}}
    peak = estimate_peak(shape_of(AutoConfig.for_model(**twenty)), work)
    assert peak.sampling < 16 * GIB < 38 * GIB < peak.training


def test_doctor_prints_the_estimate_without_a_gpu():
    findings = doctor.examine({"model": SEVEN, "sampling": {"device": "cpu"}})
    assert [bool(one["refusal"]) for one in findings["memory"]] == [True, False, False, False]
    text = doctor.describe(findings)
    assert re.search(r"16 GiB GPU .* 4 bits and bfloat16", text)
    assert "choose a smaller --model" in text


def test_vllm_takes_turns_only_where_the_host_can_hold_both_copies(card, monkeypatch):
    monkeypatch.setattr(planning, "find_spec", lambda _: True)
    card.total_memory = 80 * GIB
    for gib, served in ((64, True), (30, False)):
        monkeypatch.setattr(psutil, "virtual_memory", lambda gib=gib: SimpleNamespace(available=gib * GIB))
        assert planning.wants_vllm(validate({}), SEVEN, hardware.find_card("cuda")) == served
    assert planning.wants_vllm(validate({"rl": False}), SEVEN, hardware.find_card("cuda"))
    assert "needs about 34 GiB" in planning.why_no_turns(plan_model(validate({}), SEVEN, "cuda", vllm_gpus=1))


def test_a_card_that_torch_has_no_kernels_for_is_not_chosen(card, monkeypatch):
    card.name, card.major = "Tesla V100", 7
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
    assert hardware.choose_device("auto") == "cpu"
    with pytest.raises(InputError, match=r"V100 cannot be used: it needs kernels for sm_70.* begin at sm_75"):
        hardware.choose_device("cuda")
    card.minor = 5
    assert hardware.choose_device("auto") == "cuda"


def test_an_old_driver_is_named_before_any_model_is_loaded(problem, out, tmp_path, monkeypatch, capsys):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA L4, 550.54.15'")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(pretrained, "load_config", Mock(side_effect=InputError("the download began")))
    with pytest.raises(InputError, match="the download began"):
        skerry.run(problem, out, workers=1)
    assert "its driver is 550.54.15" in capsys.readouterr().err
    assert "needs 580 or later" in doctor.describe(doctor.examine())


def test_doctor_projects_more_time_for_more_samples_and_counts_the_updates():
    short, long = (doctor.examine({"model": None, "samples": samples})["memory"][-1] for samples in (512, 2048))
    assert (short["updates"], long["updates"]) == (64, 128)
    assert 0 < short["hours"][0] < short["hours"][1] < long["hours"][1]


@pytest.mark.slow
def test_long_replies_of_a_thin_model_take_little_more_memory():
    script = """
import random, resource, sys
from skerry.evolve.config.loading import validate
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.learning.batches import Example, Group, Step
from skerry.rl.models import lora
from support.tiny_model import tiny_network

tokens, network = int(sys.argv[1]), tiny_network(width=64, vocab_size=49_152, max_position_embeddings=8192)
replies = [Example(random.choices(range(49_152), k=tokens), weight, [-10.0] * tokens) for weight in (1, -1)]
trainer = TorchTrainer(lora.attach(network, rank=16, seed=0), validate({}).rl, 1)
trainer.train([Step("grpo", [Group([1] * 300, replies)])])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
"""
    short, long = (
        float(subprocess.check_output([sys.executable, "-c", script, tokens], cwd=ROOT / "tests"))
        for tokens in ("600", "4000")
    )
    assert long - short < 500
