"""What every `Trainer` does: in this process, in two others, and on a Tinker server."""

import asyncio
import math
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

from skerry.evolve.config.loading import validate
from skerry.evolve.config.servers import MAIN
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.hosted import Opener
from skerry.evolve.models.routes import routes_of
from skerry.evolve.store.adapters import WEIGHTS
from skerry.rl.backends.local.driver import LocalTrainer
from skerry.rl.backends.local.replicas import Assignment, Replicas
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.backends.tinker.checkpoint import Checkpoint
from skerry.rl.backends.tinker.service import Service
from skerry.rl.backends.tinker.trainer import TinkerTrainer
from skerry.rl.learning.batches import Example, Group, Step
from skerry.rl.models import hub, lora
from support.tinker_server import TinkerServer

# The sampler's probabilities lie on both sides of the trainer's, and beyond its caps and masks.
GROUPS = [
    Group([2, 9, 8], [Example([3, 4, 0], 1.5, [-2.4, -5.0, -0.3]), Example([5], -0.5, [-2.0])]),
    Group([10], [Example([6, 7], 0.7, [-2.6, -2.2]), Example([11, 9], -1.0, [-3.5, -2.5])]),
]
STEP = Step("grpo", GROUPS)


def ignore(*_):
    pass


async def in_process(stack, model, settings, folder):
    network = lora.attach(hub.load_network(model, "cpu", torch.float32), rank=settings.rl.lora_rank, seed=0)
    owner = TorchTrainer(network, settings.rl, 1.0)
    return LocalTrainer(lambda call: asyncio.to_thread(call, owner)), lambda saved: saved


async def in_replicas(stack, model, settings, folder):
    replicas = Replicas(["", ""])
    stack.callback(replicas.close)
    await replicas.call(Assignment(model, settings, "cpu", False, None, (folder / "meet").as_uri()))
    return LocalTrainer(replicas.call), lambda saved: saved


async def on_tinker(stack, model, settings, folder):
    server = stack.enter_context(TinkerServer(model))
    route = routes_of(validate({"model": f"tinker:{model}", "api_base": server.url}))[MAIN]
    service = Service(route, Opener(CostTracker({}, ignore, None), stack, ignore))
    await service.open()
    base = await service.call(partial(service.client.create_sampling_client, base_model=model))
    return TinkerTrainer(service, base, settings.rl, 0), lambda saved: server.checkpoints[Checkpoint.read(saved).state]


def play(kind, model, folder, script, **rl):
    """Run a script, which gets a trainer and a function that saves a checkpoint and returns its weights."""
    settings = validate(
        {"sampling": {"dtype": "float32"}, "rl": {"learning_rate": 0.01, "lora_rank": 4, "kl": 0, **rl}}
    )

    async def played():
        async with AsyncExitStack() as stack:
            trainer, files_of = await kind(stack, model, settings, folder)

            async def save(name):
                await trainer.save(saved := folder / kind.__name__ / name)
                return saved, load_file(files_of(saved) / WEIGHTS)

            assert await trainer.restore(None) == ""
            return await script(trainer, save)

    return asyncio.run(played())


EVERY_KIND = [in_process, on_tinker, pytest.param(in_replicas, marks=pytest.mark.slow)]


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_trainer_goes_on_from_a_checkpoint_as_if_it_had_never_stopped(kind, tiny_model, tmp_path):
    async def script(trainer, save):
        shares = []
        stats = await trainer.train([STEP, STEP], shares.append)
        assert shares == sorted(shares) and shares[-1] == 1
        assert math.isfinite(stats["loss"]) and 0 < stats["mismatch"] < stats["largest_mismatch"] and "kl" in stats
        first, early = await save("1")
        await trainer.train([other := Step("grpo", GROUPS[::-1][:1] * 2)], ignore)
        _, straight = await save("2")
        assert await trainer.restore(first) == ""
        await trainer.train([other], ignore)
        torch.testing.assert_close((await save("3"))[1], straight)
        assert any(not torch.equal(early[name], straight[name]) for name in early)

        await trainer.restore(None)
        assert not any(weights.any() for name, weights in (await save("4"))[1].items() if "lora_B" in name)
        await trainer.discard(first)
        assert not first.exists()

    play(kind, tiny_model, tmp_path, script)


@pytest.mark.parametrize("kind", EVERY_KIND[:2])
def test_a_loss_that_is_not_finite_is_reported_and_changes_no_weight(kind, tiny_model, tmp_path):
    async def script(trainer, save):
        _, before = await save("1")
        broken = Step("grpo", [Group([2], [Example([3], math.nan, [-2.0])])])
        assert not math.isfinite((await trainer.train([broken, STEP], ignore))["loss"])
        torch.testing.assert_close((await save("2"))[1], before)

    play(kind, tiny_model, tmp_path, script)


TAUGHT = [replace(GROUPS[0], imitated=[Example([7, 7, 0], 2.0)]), Group([4, 4], [], [Example([8], 1.0)])]
PAIRS = [Group(group.prompt, [Example(one.ids) for one in group.examples]) for group in GROUPS]
LEARNERS = {
    "grpo": ([STEP], {}),
    "grpo, clipped in later epochs": ([STEP] * 3, {"clip_low": 0.05, "clip_high": 0.05}),
    "entropic": ([Step("entropic", GROUPS)] * 3, {"clip_low": 0.05, "clip_high": 0.05}),
    "sao": ([Step("sao", GROUPS)] * 2, {}),
    "dpo": ([Step("dpo", PAIRS), Step("dpo", PAIRS, 0.5)], {}),
    "imitation": ([Step("grpo", TAUGHT)], {}),
    "a KL penalty": ([Step("sao", GROUPS)] * 3, {"kl": 2}),
}


@pytest.mark.parametrize("steps, rl", LEARNERS.values(), ids=LEARNERS)
def test_a_server_takes_the_steps_of_the_local_trainer(steps, rl, tiny_model, tmp_path):
    async def script(trainer, save):
        # After an earlier update, Adam's step depends on the gradient's size, and not on its sign alone.
        await trainer.train([Step("sao", GROUPS[:1])], ignore)
        await trainer.train(steps, ignore)
        return (await save("1"))[1]

    local, remote = (play(kind, tiny_model, tmp_path, script, **rl) for kind in (in_process, on_tinker))
    torch.testing.assert_close(remote, local, atol=3e-4, rtol=0)


@pytest.mark.slow
def test_two_processes_take_the_step_of_one(tiny_model, tmp_path):
    async def script(trainer, save):
        await trainer.train([STEP, STEP], ignore)
        return (await save("1"))[1]

    one, two = (play(kind, tiny_model, tmp_path, script) for kind in (in_process, in_replicas))
    torch.testing.assert_close(one, two, atol=1e-3, rtol=0)
