"""Each sampler, with its adapter off, is the base model."""

import asyncio

import pytest
import torch
from peft import LoraConfig, get_peft_model

from skerry.evolve.config.loading import validate
from skerry.evolve.config.model_settings import Api
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.http.endpoint import Endpoint
from skerry.evolve.types import Prompt, Proposal
from skerry.rl.backends.local import int8
from skerry.rl.backends.local import policy as local
from skerry.rl.backends.vllm.policy import VllmPolicy
from skerry.rl.backends.vllm.server import Adapter, Server
from skerry.rl.models import lora
from skerry.rl.models.chat_template import ChatTemplate
from support.tiny_model import tiny_network
from support.vllm_server import FakeVllm

PROPOSAL = Proposal("rewrite", 0, (), Prompt("s", "u"), "m")
COSTS = CostTracker({}, lambda *_: None, None)


@torch.no_grad()
def trained(network):
    for parameter in network.parameters():
        if parameter.requires_grad:
            parameter += 0.1 * torch.randn_like(parameter)
    return network.eval()


def template_of(model):
    return ChatTemplate(model, validate({"sampling": {"max_tokens": 8}}))


async def check_sides(policy, base):
    async def drawn(one):
        return [logprob for completion in await one.sample(PROPOSAL, 8) for logprob in completion.tokens.logprobs]

    adapted, plain = [pytest.approx(await drawn(one), abs=1e-5) for one in (policy, base)]
    without = await drawn(policy.twin(COSTS, adapted=False))
    assert without == plain
    assert without != adapted
    assert await drawn(policy.twin(COSTS, adapted=True)) == adapted


@pytest.mark.parametrize("in_int8", [False, True])
@pytest.mark.parametrize("options", [{}, {"modules_to_save": ["lm_head"]}], ids=str)
def test_in_this_process(options, in_int8, tiny_model, monkeypatch):
    if in_int8 and not int8.multiplies_bytes():
        pytest.skip("torch cannot multiply bytes here")
    monkeypatch.setattr(local, "is_faster_in_int8", lambda _: True)
    network = trained(get_peft_model(tiny_network(), LoraConfig(r=4, target_modules=["q_proj", "up_proj"], **options)))
    learning, thread = [one.requires_grad for one in network.parameters()], local.ModelThread()
    policies = [
        local.LocalPolicy(one, template_of(tiny_model), thread, COSTS, temperature=1, version=1, int8=in_int8)
        for one in (network, tiny_network())
    ]
    asyncio.run(check_sides(*policies))
    thread.close()
    assert [one.requires_grad for one in network.parameters()] == learning


def test_in_vllm(tiny_model, tmp_path):
    lora.save(trained(lora.attach(tiny_network(), rank=16, seed=0)), tmp_path)

    async def compare(url):
        endpoint = Endpoint(url, Api(retries=1))
        shared = {"servers": [Server(endpoint, tiny_model)], "template": template_of(tiny_model), "costs": COSTS}
        adapters = Adapter(1, tmp_path), Adapter(0, None)
        policy, base = (VllmPolicy(adapter=adapter, temperature=1, **shared) for adapter in adapters)
        await check_sides(policy, base)
        await policy.close()
        await endpoint.close()

    with FakeVllm(tiny_model) as server:
        asyncio.run(compare(server.url))
        assert not server.adapters
