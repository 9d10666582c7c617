"""The policy against a stand-in for vLLM, and with `make test-vllm` against a real one."""

import asyncio
import json
import os
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import asynccontextmanager
from dataclasses import replace

import psutil
import pytest
import torch
from safetensors.torch import load_file

import skerry
from skerry import SkerryError
from skerry.evolve.config.loading import read_config, validate
from skerry.evolve.config.model_settings import Api
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.http.endpoint import Endpoint
from skerry.evolve.types import Prompt, Proposal, ReplyFormat
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.backends.vllm import policy as vllm
from skerry.rl.backends.vllm.server import Adapter
from skerry.rl.backends.vllm.server import Server as Client
from skerry.rl.models import hub, lora
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.setup import probe
from support.server import Answer, Server, stream
from support.tiny_model import WORDS, save_tiny_model
from support.tools import ROOT, SKERRY, SMALL_MODEL, alive, descendants, query, samples_in, traces, wait_until
from support.vllm_server import FakeVllm, install_real_vllm

pytestmark = pytest.mark.slow

PROPOSAL = Proposal("rewrite", 0, (), Prompt("s", "u"), "m")


@asynccontextmanager
async def policy_on(server, model, sampling=None, **options):
    endpoint = Endpoint(server.url, Api(retries=1))
    try:
        yield vllm.VllmPolicy(
            servers=[Client(endpoint, model)],
            template=ChatTemplate(model, validate({"sampling": {"max_tokens": 8, **(sampling or {})}})),
            costs=CostTracker({}, lambda *_: None, None),
            adapter=Adapter(0, None),
            **{"temperature": 1, **options},
        )
    finally:
        await endpoint.close()


def sample_from(server, model, count=1, sampling=None, proposal=PROPOSAL, **options):
    async def sample():
        async with policy_on(server, model, sampling, **options) as policy:
            return await policy.sample(proposal, count)

    return asyncio.run(sample())


def make_trainer(model, dtype=torch.float32, quantized=False, start=None):
    network = lora.attach(hub.load_network(model, "cpu", dtype, quantized=quantized), rank=16, seed=0, start=start)
    return network, TorchTrainer(network, validate({}).rl, 1)


def check(server, trainer, folder, start=None, **options):
    async def call(message):
        server.requests.append(server.requests[-1]._replace(path="/trainer"))
        return message(trainer)

    async def run():
        async with policy_on(server, server.model, **options) as policy:
            return await probe.check_against_trainer(policy, call, folder / "probe", start)

    return asyncio.run(run())


def without(*layers):
    return lambda name, weight: weight * (not any(layer in name for layer in layers))


@pytest.fixture(scope="module")
def adapter(tiny_model, tmp_path_factory):
    network, trainer = make_trainer(tiny_model)
    for parameter in network.parameters():
        parameter.data += 0.01 * parameter.requires_grad
    trainer.save(folder := tmp_path_factory.mktemp("adapter") / "1")
    return folder


def test_a_run_attaches_to_two_servers_and_publishes_each_adapter_anew(problem, out, tiny_model):
    with FakeVllm(tiny_model) as first, FakeVllm(tiny_model) as second:
        settings = {
            "vllm": {"servers": [first.url, second.url]},
            "sampling": {"group_size": 8},
            "rl": {"max_staleness": 99},
            "edits": {"constants": 0, "expression": 0},
        }
        status = skerry.run(problem, out, samples=64, concurrency=2, quiet=True, **settings).status()
    loads = {
        (load.body["lora_name"], load.body["lora_path"])
        for one in (first, second)
        for load in one.requests
        if "lora_path" in load.body
    }
    assert len({name for name, _ in loads}) == len({path for _, path in loads}) == len(loads) > 0
    assert min(first.routes().count("completions"), second.routes().count("completions")) > 2  # two are the probe's
    assert first.adapters == second.adapters == {}
    assert all(folder.name.isdigit() for folder in (out / "adapters").iterdir())
    assert 0 < traces(out)[-1]["policy_version"] <= status["policy_version"]


def test_a_shared_gpu_sleeps_for_training_and_a_restarted_server_gets_its_adapter(tiny_model, adapter):
    async def take_turns(server):
        async def occupy(occupying):
            server.requests.append(server.requests[-1]._replace(path=f"/occupy={occupying}"))

        async with policy_on(server, tiny_model, occupy_gpu=occupy) as policy:
            early = asyncio.create_task(policy.sample(PROPOSAL, 1))
            await asyncio.sleep(0)
            async with policy.updating_to(1, adapter):
                late = asyncio.create_task(policy.sample(PROPOSAL, 1))
                await asyncio.sleep(0.05)
            versions = [(await task)[0].policy_version for task in (early, late)]
            server.adapters.clear()
            await policy.sample(PROPOSAL, 1)
        return versions

    with FakeVllm(tiny_model) as server:
        assert asyncio.run(take_turns(server)) == [0, 1]
    turn = [
        "completions",
        "sleep?level=1",
        "occupy=True",
        "occupy=False",
        "wake_up",
        "load_lora_adapter",
        "completions",
    ]
    assert server.routes() == [*turn, "completions", "load_lora_adapter", "completions"]


def tokens(*ids, finish=None, logprobs=None):
    logprobs = {"token_logprobs": [-1.0] * len(ids) if logprobs is None else logprobs}
    return {"choices": [{"index": 0, "token_ids": ids, "logprobs": logprobs, "finish_reason": finish}]}


def test_replies_stop_at_each_of_the_models_end_ids(tmp_path):
    model = save_tiny_model(tmp_path)
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [0, 5]}')
    with FakeVllm(model) as server:
        replies = [reply.tokens.reply for reply in sample_from(server, model, 16, {"max_tokens": 100})]
    assert {reply[-1] for reply in replies} == {0, 5}
    assert not {0, 5} & {token for reply in replies for token in reply[:-1]}


def test_a_thinking_model_gets_its_switch_and_its_budget(tmp_path):
    model = save_tiny_model(tmp_path, max_position_embeddings=32_768)
    (tmp_path / "chat_template.jinja").write_text("?{{ ' y' if enable_thinking is false else '' }}")
    with Server(lambda _: stream(tokens(0, finish="stop"))) as server:
        for options in ({}, {"enable_thinking": False}):
            sample_from(server, model, 1, {"max_tokens": None, "template_options": options})
    thinking, direct = (request.body for request in server.requests)
    assert thinking["max_tokens"] > 2 * direct["max_tokens"]
    assert direct["prompt"] == [*thinking["prompt"], WORDS.index(" y")]


def test_what_follows_a_complete_prefilled_reply_is_dropped(tiny_model):
    prompt = Prompt("s", "u", " 4", ReplyFormat(end=lambda text: text.index("\n") if "\n" in text else None))
    with Server(lambda _: stream(tokens(9, 3, 4, finish="length"))) as server:
        (reply,) = sample_from(server, tiny_model, proposal=replace(PROPOSAL, prompt=prompt))
    assert (list(reply.tokens.reply), reply.truncated) == ([9, 3], False)


def test_sampling_shows_its_rate_until_it_ends(tiny_model, monkeypatch):
    monkeypatch.setattr(vllm, "_SECONDS_BETWEEN_REPORTS", 0.05)
    shown = []
    with Server(lambda _: stream(tokens(3), lambda: time.sleep(0.1), tokens(4, 5, finish="length"))) as server:
        (reply,) = sample_from(server, tiny_model, wait=lambda _, reason: shown.append(reason))
    assert list(reply.tokens.reply) == [3, 4, 5]
    assert "1 group at" in shown[0]
    assert shown[-1] == ""


def test_a_broken_stream_is_sampled_again_from_its_start(tiny_model):
    answers = [stream(tokens(3), None), Answer(tokens(4, 0, finish="stop"))]
    with Server(lambda _: answers.pop(0)) as server:
        (reply,) = sample_from(server, tiny_model)
    assert (list(reply.tokens.reply), reply.truncated) == ([4, 0], False)


@pytest.mark.parametrize("logprobs", [[], [-1.0, None]])
def test_tokens_without_their_logprobs_are_refused(tiny_model, logprobs):
    server = Server(lambda _: stream(tokens(3, 4, finish="stop", logprobs=logprobs)))
    with server, pytest.raises(SkerryError, match="no token ids with matching"):
        sample_from(server, tiny_model)


@pytest.mark.parametrize(
    ("kind", "precision"), [("qwen3.5", {"dtype": torch.bfloat16}), ("llama", {"quantized": True})], ids=str
)
def test_the_probe_tells_a_sound_server_from_one_that_ignores_adapters_at_any_precision(kind, precision, tmp_path):
    model = save_tiny_model(tmp_path / "model", 64, kind)
    _, trainer = make_trainer(model, **precision)
    with FakeVllm(model) as server:
        check(server, trainer, tmp_path)
        server.fault = without("lora_B")
        with pytest.raises(SkerryError, match="loads an adapter and ignores it"):
            check(server, trainer, tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fault": without("gate_proj", "up_proj")}, "leaves out gate_proj, up_proj\\."),
        ({"fault": without("layers.1.")}, "applies an adapter otherwise"),
        ({"raw_logprobs": True}, "--logprobs-mode processed_logprobs"),
    ],
)
def test_the_probe_names_a_servers_fault(tiny_model, tmp_path, options, cause):
    with FakeVllm(tiny_model, **options) as server, pytest.raises(SkerryError, match=cause):
        check(server, make_trainer(tiny_model, torch.bfloat16)[1], tmp_path, temperature=0.7)
    assert server.adapters == {}
    assert not (tmp_path / "probe").exists()


def test_the_probe_notices_other_weights_under_the_models_name(tiny_model, tmp_path):
    other = save_tiny_model(tmp_path / "other", initializer_range=0.3)
    with FakeVllm(tiny_model, weights=other) as server, pytest.raises(SkerryError, match="other weights"):
        check(server, make_trainer(tiny_model)[1], tmp_path)


@pytest.mark.parametrize("resumed", [False, True])
def test_the_probe_leaves_no_trace_and_uses_a_shared_gpu_in_turns(tiny_model, adapter, tmp_path, resumed):
    async def occupy(_):
        pass

    network, trainer = make_trainer(tiny_model, start=(start := adapter if resumed else None))
    before = {name: weight.clone() for name, weight in network.state_dict().items()}
    with FakeVllm(tiny_model) as server:
        state = torch.get_rng_state()
        assert check(server, trainer, tmp_path, start, occupy_gpu=occupy, temperature=0.7) < 1e-4
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())
    assert (server.adapters, list(tmp_path.iterdir())) == ({}, [])
    asleep = False
    for route in server.routes():
        asleep = route.startswith("sleep") or (asleep and route != "wake_up")
        assert asleep == (route in ("trainer", "sleep?level=1"))


def test_a_frozen_run_stops_if_its_adapter_is_ignored(problem, tmp_path, tiny_model, adapter):
    weights = load_file(adapter / "adapter_model.safetensors")
    with FakeVllm(tiny_model) as server:
        settings = {"api_base": server.url, "adapter": adapter, "samples": 8, "quiet": True, "workers": 1}
        skerry.run(problem, tmp_path / "sound", **settings)
        server.fault = without("lora_B")
        with pytest.raises(SkerryError, match="loads an adapter and ignores it"):
            skerry.run(problem, tmp_path / "faulty", **settings)
    (copy,) = (tmp_path / "sound" / "adapters").iterdir()
    torch.testing.assert_close(load_file(copy / "adapter_model.safetensors"), weights, rtol=0, atol=0)


def test_a_server_with_another_model_is_refused(problem, out):
    server = Server(models=[{"id": "theirs", "owned_by": "vllm"}])
    with server, pytest.raises(SkerryError, match="serves theirs, not ours"):
        skerry.run(problem, out, model="ours", api_base=server.url, rl=True, quiet=True)


@pytest.mark.parametrize("name", ["one-24gb-gpu", "one-80gb-gpu", "cluster", "hosted"])
def test_example_configurations_are_valid(name):
    assert validate(read_config(ROOT / "examples" / f"{name}.toml")).model


def status_of(url, key):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {key}"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
            return answer.status
    except urllib.error.HTTPError as refusal:
        return refusal.code


@pytest.mark.vllm
def test_a_real_server_samples_what_the_trainer_computes_survives_a_crash_and_dies_with_the_run(out, tmp_path):
    # With this variable, the server has the routes that it has when it shares a GPU.
    environment = os.environ | install_real_vllm(tmp_path) | {"VLLM_SERVER_DEV_MODE": "1"}
    (tmp_path / "vllm.toml").write_text(f"""
        model = "{SMALL_MODEL}"
        concurrency = 1
        vllm = {{ enabled = true, arguments = ["--enforce-eager"] }}
        sampling = {{ dtype = "float32", context_tokens = 1024, group_size = 8 }}
        rl = {{ learning_rate = 1e-3 }}
        api = {{ retries = 1 }}
        edits = {{ constants = 0, expression = 0 }}
    """)
    words = [*SKERRY, "run", "formula", "--out", out, "--config", tmp_path / "vllm.toml", "--workers", "1"]

    def updated(times):
        assert run.poll() is None
        return samples_in(out) and query(out, "SELECT count(*) FROM updates")[0][0] >= times

    with subprocess.Popen(words, env=environment) as run:
        try:
            wait_until(lambda: updated(3), 900)
            watchdog = next(
                child for child in psutil.Process(run.pid).children() if "watchdog" in " ".join(child.cmdline())
            )
            url = f"http://127.0.0.1:{watchdog.cmdline()[-1]}/is_sleeping"
            assert [status_of(url, key) for key in ("wrong", watchdog.environ()["VLLM_API_KEY"])] == [401, 200]
            watchdog.children()[0].kill()
            wait_until(lambda: updated(5), 900)
            process_tree = descendants(run.pid)
        finally:
            run.kill()
    wait_until(lambda: not alive(process_tree), 30)

    updates = [json.loads(text) for (text,) in query(out, "SELECT stats FROM updates ORDER BY version")]
    print("largest difference in a log-probability, by update:", [update["largest_mismatch"] for update in updates])
    assert max(update["largest_mismatch"] for update in updates) < 1e-3
    assert max(abs(update["kl"]) for update in updates) > 0.01  # so the wrong weights would have shown
    assert query(out, "SELECT min(length(prompt_ids)) / 4 FROM proposals")[0][0] > 128
