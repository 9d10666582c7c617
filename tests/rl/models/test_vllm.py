"""The policy against a scripted vLLM, and with `make test-vllm` against a real one."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import skerry
from skerry import SkerryError
from skerry.evolve.config.loading import read_config, validate
from skerry.evolve.config.model_settings import Api
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.endpoint import Endpoint
from skerry.evolve.types import Prompt, Proposal
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.models.vllm import policy as vllm
from skerry.rl.setup.vllm import place
from support.server import Answer, Server, error
from support.tools import ROOT, SKERRY, SMALL_MODEL, alive, descendants, query, samples_in, traces, wait_until


class ScriptedVllm(Server):
    def __init__(self, model):
        super().__init__(self.answer, [{"id": model, "root": model, "owned_by": "vllm", "max_model_len": 512}])
        self.model, self.adapters = model, set()

    def answer(self, request):
        route, body = request.path.rpartition("/")[2], request.body
        if route == "load_lora_adapter":
            self.adapters.add(body["lora_name"])
        elif route == "unload_lora_adapter":
            self.adapters.discard(body["lora_name"])
        elif route == "completions":
            if body["model"] not in (self.model, *self.adapters):
                return error(404, "no such model")
            replies = [[3 + (body["seed"] + index) % 9, 2, 4] for index in range(body["n"])]
            logprobs = {"token_logprobs": [-2.5] * 3}
            return Answer(
                {"choices": [{"token_ids": ids, "logprobs": logprobs, "finish_reason": "length"} for ids in replies]}
            )
        return Answer("Success")

    def routes(self):
        return [request.path.rpartition("/")[2] for request in self.requests]


def test_a_run_attaches_to_two_servers_and_publishes_each_adapter_anew(problem, out, tiny_model):
    with ScriptedVllm(tiny_model) as first, ScriptedVllm(tiny_model) as second:
        settings = {
            "vllm": {"servers": [first.url, second.url]},
            "sampling": {"group_size": 8},
            "rl": {"max_staleness": 99},
            "edits": {"constants": 0, "expression": 0},
        }
        status = skerry.run(problem, out, samples=128, concurrency=2, quiet=True, **settings).status()
    loads = {
        (load.body["lora_name"], load.body["lora_path"])
        for one in (first, second)
        for load in one.requests
        if "lora_path" in load.body
    }
    assert len({name for name, _ in loads}) == len({path for _, path in loads}) == len(loads) > 0
    assert "completions" in set(first.routes()) & set(second.routes())
    assert first.adapters == second.adapters == set()
    assert 0 < traces(out)[-1]["policy_version"] <= status["policy_version"]
    assert {trace["output_tokens"] for trace in traces(out)[1:]} <= {1, 2}  # of 3: the rest follows the function


def test_a_shared_gpu_sleeps_for_training_and_a_restarted_server_gets_its_adapter(tiny_model):
    proposal = Proposal("rewrite", 0, (), Prompt("s", "u"), "m")

    async def take_turns(server):
        async def occupy(occupying):
            server.requests.append(server.requests[-1]._replace(path=f"/occupy={occupying}"))

        endpoint = Endpoint(server.url, Api())
        policy = vllm.VllmPolicy(
            servers=[vllm.Server(endpoint, tiny_model)],
            template=ChatTemplate(tiny_model, validate({})),
            costs=CostTracker({}, lambda *_: None, None),
            temperature=1,
            adapter=vllm.Adapter(0, None),
            occupy_gpu=occupy,
        )
        early = asyncio.create_task(policy.sample(proposal, 1))
        await asyncio.sleep(0)
        async with policy.updating_to(1, Path("adapter")):
            late = asyncio.create_task(policy.sample(proposal, 1))
            await asyncio.sleep(0.05)
        versions = [(await task)[0].policy_version for task in (early, late)]
        server.adapters.clear()
        await policy.sample(proposal, 1)
        await endpoint.close()
        return versions

    with ScriptedVllm(tiny_model) as server:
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


def test_a_server_with_another_model_is_refused(problem, out):
    with ScriptedVllm("theirs") as server, pytest.raises(SkerryError, match="serves theirs, not ours"):
        skerry.run(problem, out, model="ours", api_base=server.url, rl=True, quiet=True)


def test_a_server_that_cannot_start_shows_its_log(problem, out, tiny_model):
    command = [sys.executable, "-c", "raise SystemExit('no room on the GPU')"]
    with pytest.raises(SkerryError, match=r"(?s)no room on the GPU.*vllm.enabled=false"):
        skerry.run(problem, out, model=tiny_model, vllm={"enabled": True, "command": command}, quiet=True)


@pytest.mark.parametrize(
    ("gpus", "attached", "expected"),
    [
        ("0", False, (["0"], ["0"], True)),
        ("457", False, (["4"], ["5", "7"], False)),
        ("01", True, ([], ["0", "1"], False)),
        ("", False, ([], [""], False)),
    ],
)
def test_gpus_are_divided(gpus, attached, expected):
    assert place(validate({}), list(gpus), attached=attached) == expected


@pytest.mark.parametrize("name", ["one-24gb-gpu", "one-80gb-gpu", "cluster", "hosted"])
def test_example_configurations_are_valid(name):
    assert validate(read_config(ROOT / "examples" / f"{name}.toml")).model


@pytest.mark.vllm
def test_a_real_server_samples_what_the_trainer_computes_survives_a_crash_and_dies_with_the_run(out, tmp_path):
    command = [os.environ["SKERRY_VLLM_PYTHON"], "-m", "vllm.entrypoints.openai.api_server", "--model", "{model}"]
    (tmp_path / "vllm.toml").write_text(f"""
        model = "{SMALL_MODEL}"
        concurrency = 1
        vllm = {{ enabled = true, command = {json.dumps(command)}, arguments = ["--enforce-eager"] }}
        sampling = {{ dtype = "float32", context_tokens = 1024, group_size = 8 }}
        rl = {{ learning_rate = 1e-3 }}
        api = {{ retries = 1 }}
        edits = {{ constants = 0, expression = 0 }}
    """)
    words = [*SKERRY, "run", "formula", "--out", out, "--config", tmp_path / "vllm.toml", "--workers", "1"]

    def updated(times):
        assert run.poll() is None
        return samples_in(out) and query(out, "SELECT count(*) FROM updates")[0][0] >= times

    with subprocess.Popen(words, env=os.environ | {"VLLM_CPU_KVCACHE_SPACE": "1"}) as run:
        try:
            wait_until(lambda: updated(3), 900)
            guardian = next(
                child for child in psutil.Process(run.pid).children() if "guardian" in " ".join(child.cmdline())
            )
            guardian.children()[0].kill()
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
