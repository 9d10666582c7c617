"""How a vLLM server is placed and started, and what is refused before it is."""

import asyncio
import json
import os
import sys
from importlib import metadata

import psutil
import pytest
from transformers.utils import is_gptqmodel_available

import skerry
from skerry import SkerryError
from skerry.evolve.config.loading import validate
from skerry.rl.backends.vllm.key_check import RequireKey
from skerry.rl.backends.vllm.process import VllmProcess
from skerry.rl.models import hardware, planning
from skerry.rl.setup.vllm_launch import place
from support.server import Answer, Handler, Server
from support.tiny_model import save_tiny_model

RECORDER = """
import importlib, json, os, sys
module, _, name = sys.argv[sys.argv.index("--middleware") + 1].rpartition(".")
getattr(importlib.import_module(module), name)(None)
json.dump([sys.argv, dict(os.environ)], open(sys.argv[0] + ".json", "w"))
sys.exit("recorded")
"""


@pytest.fixture(autouse=True)
def roomy_host(monkeypatch):
    memory = psutil.virtual_memory()._replace(available=256 * 2**30)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)


@pytest.fixture
def cards(monkeypatch):
    """The GiB of each GPU that the machine pretends to have."""
    sizes = [24]

    def find_card(device, gib=None):
        if device.startswith("cuda"):
            return hardware.Card("card", int((gib or sizes[int(device[5:] or 0)]) * 2**30), True)
        return None

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(hardware, "choose_device", lambda wanted: wanted.replace("auto", "cuda"))
    monkeypatch.setattr(hardware, "gpu_count", lambda: len(sizes))
    monkeypatch.setattr(hardware, "find_card", find_card)
    return sizes


@pytest.fixture
def launch(problem, out, tmp_path):
    """Runs with a `vllm` that is on no path and only records how it was started. Gives the error and that record."""
    (script := tmp_path / "vllm").write_text(f"#!{sys.executable}{RECORDER}")
    script.chmod(0o755)

    def run(model, **settings):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SkerryError) as stopped:
            patch.setattr("skerry.evolve.system.extras.find_vllm", lambda: str(script))
            skerry.run(problem, out, model=model, vllm={"enabled": True}, quiet=True, workers=1, **settings)
        record = script.with_suffix(".json")
        return str(stopped.value), json.loads(record.read_text()) if record.exists() else None

    return run


def test_a_server_gets_our_window_its_own_tools_and_the_chosen_gpu_less_room_for_the_trainer(launch, cards, tmp_path):
    cards[:] = [80, 12]
    model = save_tiny_model(tmp_path / "model", max_position_embeddings=131_072)
    _, (words, environment) = launch(model, sampling={"device": "cuda:1"})
    assert 4096 <= int(words[words.index("--max-model-len") + 1]) < 131_072
    assert 1 <= 12 * (1 - float(words[words.index("--gpu-memory-utilization") + 1])) <= 2
    assert "--enable-sleep-mode" in words
    assert environment["CUDA_VISIBLE_DEVICES"] == "1"
    assert environment["PATH"].split(os.pathsep)[0] == str(tmp_path)


def test_a_model_that_cannot_fit_is_refused_before_a_server_starts(launch, cards):
    cards[:] = [12]
    error, started = launch("Qwen/Qwen2.5-Coder-7B-Instruct")
    assert not started
    assert "4bit" in error


@pytest.mark.skipif(is_gptqmodel_available(), reason="AWQ's package is installed")
def test_awq_without_its_package_is_refused_before_a_server_starts(launch, tmp_path):
    model = save_tiny_model(tmp_path / "model")
    config = json.loads((path := tmp_path / "model" / "config.json").read_text())
    path.write_text(json.dumps(config | {"quantization_config": {"quant_method": "awq", "bits": 4}}))
    error, started = launch(model)
    assert not started
    assert "pip install gptqmodel" in error


@pytest.mark.parametrize(("version", "starts"), [("0.33.1", False), ("0.34.0", True), ("0.1.dev7+g1a2b", True)])
def test_qwen35_needs_a_recent_vllm(launch, tmp_path, monkeypatch, version, starts):
    usual = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: version if name == "vllm" else usual(name))
    error, started = launch(save_tiny_model(tmp_path / "model", kind="qwen3.5"))
    assert (bool(started), "0.34 or later" in error) == (starts, not starts)


def test_a_users_server_is_asked_for_its_version(problem, out, tmp_path, monkeypatch):
    cards = [{"id": save_tiny_model(tmp_path / "model", kind="qwen3.5"), "owned_by": "vllm"}]
    answers = {"/version": {"version": "0.32.0+cpu"}, "/v1/models": {"data": cards}}
    monkeypatch.setattr(Handler, "do_GET", lambda self: self.send(Answer(answers[self.path])))
    with Server() as server, pytest.raises(SkerryError, match=r"0\.34 or later"):
        skerry.run(problem, out, api_base=server.url, rl=True, quiet=True, workers=1)


def test_a_server_shows_its_log_while_it_starts_and_its_first_error_if_it_cannot(tmp_path):
    script = (
        "import time; print('Loading weights', flush=True); time.sleep(1.6);"
        "print('ValueError: no room on the GPU', *['a frame'] * 400, 'RuntimeError: see above', sep='\\n')"
    )
    shown = []
    process = VllmProcess([sys.executable, "-c", script], {}, tmp_path / "log", 60, id, lambda _, x: shown.append(x))
    with pytest.raises(SkerryError, match=r"(?s)no room on the GPU.*see above.*vllm.enabled=false"):
        asyncio.run(process.ensure_running())
    process.close()
    assert any("Loading weights" in line for line in shown)
    assert shown[-1] == ""


@pytest.mark.parametrize(("key", "status"), [(None, 401), (b"Bearer wrong", 401), (b"Bearer ours", 200)])
def test_every_route_needs_the_key(monkeypatch, key, status):
    async def app(scope, receive, send):
        await send({"status": 200})

    async def send(message):
        sent.append(message)

    monkeypatch.setenv("VLLM_API_KEY", "ours")
    sent, scope = [], {"type": "http", "path": "/collective_rpc", "headers": [(b"authorization", key)] if key else []}
    asyncio.run(RequireKey(app)(scope, None, send))
    assert sent[0]["status"] == status


@pytest.mark.parametrize(
    ("gpus", "settings", "attached", "expected"),
    [
        ("0", {}, False, (["0"], ["0"], True)),
        ("457", {}, False, (["4"], ["5", "7"], False)),
        ("01", {}, True, ([], ["0", "1"], False)),
        ("", {}, False, ([], [""], False)),
        ("457", {"sampling": {"device": "cuda:1"}}, False, (["5"], ["5"], True)),
        ("457", {"sampling": {"device": "cuda:1"}}, True, ([], ["5"], False)),
        ("457", {"sampling": {"device": "cuda:1"}, "vllm": {"gpus": [0, 2]}}, False, (["4", "7"], ["5"], False)),
        ("0", {"vllm": {"gpus": [0]}}, True, (["0"], ["0"], False)),
    ],
)
def test_gpus_are_divided(gpus, settings, attached, expected):
    assert place(validate(settings), list(gpus), attached=attached) == expected


@pytest.mark.parametrize(
    ("gib", "sampling", "suits"),
    [(24, {}, True), (16, {}, False), (80, {"quantization": "4bit"}, False), (80, {"dtype": "float32"}, False)],
)
def test_vllm_is_left_out_where_the_model_needs_4_bits_or_float32(monkeypatch, gib, sampling, suits):
    monkeypatch.setattr(planning, "find_spec", bool)
    card = hardware.Card("card", gib * 2**30, True)
    assert planning.wants_vllm(validate({"sampling": sampling}), None, card) == suits
