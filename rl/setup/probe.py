"""Checks that vLLM serves what is trained. A server can load an adapter without error and then ignore it.

The probe is an adapter of large random weights. Each server samples with it, and the trainer scores those tokens with
the probe, without it, and without each kind of layer. The tolerance follows from how far the two differ with no
adapter at all, so one check serves every precision.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from skerry.evolve.errors import SkerryError
from skerry.evolve.store.adapters import WEIGHTS
from skerry.evolve.types import Prompt
from skerry.rl.backends.local.packing import score_replies
from skerry.rl.backends.local.trainer import TorchTrainer
from skerry.rl.backends.vllm.policy import VllmPolicy
from skerry.rl.backends.vllm.server import Adapter, Sampled, Server
from skerry.rl.models.checkpoints import copy_adapter

# A reply that is hard to predict shows a change of weights in every token.
_PROMPT = Prompt("Be inventive.", "List unrelated words.", prefill="lantern, quota, oboe, granite, whisk, parsec,")
_REPLIES, _REPLY_TOKENS = 2, 64
_SCALES = [2 ** (step / 2) for step in range(-16, 1)]  # These are standard deviations for the probe's B matrices.
_UNCALIBRATED_SCALE = 0.1
# Measured on SmolLM2-135M, which rounding harms more than it does larger models: 0.03 in bfloat16, and 0.6 in 4 bits.
_MAX_BASE_DISTANCE, _MAX_QUANTIZED_BASE_DISTANCE = 0.5, 1.5
_LORA_B = re.compile(r"(\w+)\.lora_(?:embedding_)?B\b")
_IGNORES = (
    "loads an adapter and ignores it: its replies are those of the base model. The usual cause is that this version "
    "of vLLM names the model's layers otherwise than PEFT does. Upgrade vLLM, or sample without it."
)


class Replies(NamedTuple):
    """What a server sampled from the base model and from the probe, and from the base at the run's temperature."""

    base: Sequence[Sampled]
    probed: Sequence[Sampled]
    tempered: Sequence[Sampled]


class Distances(NamedTuple):
    """Mean absolute differences between a server's log-probabilities and the trainer's, in nats."""

    base: float  # Neither has an adapter, so this is what rounding and quantization account for.
    probed: float  # Both have the probe.
    without_probe: float  # Only the server has it.
    suspects: list[str]  # The trainer comes nearer to the server without any one of these kinds of layer.
    without_suspects: float
    tempered: float  # The server samples at the run's temperature, and the trainer scores at it.
    untempered: float  # The trainer scores those replies at a temperature of 1.
    quantized: bool


async def check_against_trainer(
    policy: VllmPolicy, trainer: Callable[[Any], Awaitable[Any]], folder: Path, start: Path | None
) -> float:
    """Raise SkerryError unless every server agrees with the trainer, which is then put back to `start`.

    The probe is written to `folder` and removed again. Returns the servers' greatest distance, in nats.
    """
    prompt, temperature = policy.template.encode(_PROMPT), policy.temperature
    servers, base = policy.servers, Adapter(0, None)
    plain = [await _sample(server, base, prompt, 1) for server in servers]
    tempered = [await _sample(server, base, prompt, temperature) if temperature != 1 else [] for server in servers]
    async with _temporary_adapter(policy, folder) as probe:
        async with policy.trainers_turn():
            await trainer(partial(_become_probe, prompt, plain[0]))
            await trainer(partial(TorchTrainer.save, folder=folder))
        probed = [await _sample(server, probe, prompt, 1) for server in servers]
    sampled = map(Replies, plain, probed, tempered)
    async with policy.trainers_turn():
        distances: list[Distances] = [
            await trainer(partial(_measure, prompt, replies, temperature)) for replies in sampled
        ]
        await trainer(partial(TorchTrainer.restore, folder=start))
    for server, measured in zip(policy.servers, distances, strict=True):
        if fault := diagnose(measured):
            raise SkerryError(f"{server.endpoint.url} {fault}")
    return max(measured.probed for measured in distances)


async def check_without_trainer(policy: VllmPolicy, folder: Path, adapter: Path) -> None:
    """Raise SkerryError unless a probe of this adapter's shape changes what each server samples."""
    prompt, generator = policy.template.encode(_PROMPT), torch.Generator().manual_seed(0)
    async with _temporary_adapter(policy, folder) as probe:
        copy_adapter(adapter, folder)
        weights = {
            name: _UNCALIBRATED_SCALE * _noise_like(weight, generator) if _LORA_B.search(name) else weight
            for name, weight in load_file(adapter / WEIGHTS).items()
        }
        save_file(weights, folder / WEIGHTS)
        for server in policy.servers:
            (base,), (probed,) = [await _sample(server, one, prompt, 0) for one in (Adapter(0, None), probe)]
            if base.ids == probed.ids and _distance([probed], torch.tensor(base.logprobs)) < 1e-3:
                raise SkerryError(f"{server.endpoint.url} {_IGNORES}")


def diagnose(distances: Distances) -> str:
    """What is wrong with a server, as the rest of a sentence that starts with its URL, or else nothing."""
    probed = distances.probed
    if distances.without_probe < probed / 2:
        return _IGNORES
    if distances.untempered < distances.tempered / 2:
        return "gives log-probabilities from before the temperature. Start it with --logprobs-mode processed_logprobs."
    if distances.without_suspects < probed / 2:
        layers = ", ".join(distances.suspects)
        return f"applies only a part of an adapter: it leaves out {layers}. Upgrade vLLM, or sample without it."
    if distances.base > (_MAX_QUANTIZED_BASE_DISTANCE if distances.quantized else _MAX_BASE_DISTANCE):
        return (
            f"differs from the trainer by {distances.base:.2g} nats a token before any adapter. It has other weights "
            "under this name, or one of the two is quantized too coarsely for this model."
        )
    if probed > min(3 * distances.base + distances.without_probe / 5, distances.without_probe):
        return (
            f"applies an adapter otherwise than the trainer does. They differ by {probed:.2g} nats a token with it, "
            f"and by {distances.base:.2g} without it. Upgrade vLLM, or sample without it."
        )
    return ""


@asynccontextmanager
async def _temporary_adapter(policy: VllmPolicy, folder: Path) -> AsyncIterator[Adapter]:
    adapter = Adapter(0, folder)
    try:
        yield adapter
    finally:
        for server in policy.servers:
            if adapter in server.loaded:
                await server.unload(adapter)
        shutil.rmtree(folder, ignore_errors=True)


async def _sample(server: Server, adapter: Adapter, prompt: list[int], temperature: float) -> Sequence[Sampled]:
    request = {"prompt": prompt, "max_tokens": _REPLY_TOKENS, "ignore_eos": True, "seed": 0}
    return await server.complete(adapter, request | {"n": _REPLIES if temperature else 1, "temperature": temperature})


@torch.no_grad()
def _become_probe(prompt: list[int], plain: Sequence[Sampled], trainer: TorchTrainer) -> None:
    """Give the LoRA random weights that move the logits by half their spread, and by more than rounding does."""
    model, generator = trainer.model, torch.Generator().manual_seed(0)
    tokens = [torch.randint(model.config.get_text_config().vocab_size, [_REPLY_TOKENS], generator=generator).tolist()]
    matrices = [matrix for kind in _b_matrices(model).values() for matrix in kind]
    noise = [_noise_like(matrix, generator) for matrix in matrices]

    def scale_to(scale: float) -> None:
        for matrix, values in zip(matrices, noise, strict=True):
            matrix.copy_(scale * values)

    def distance_from_server() -> float:
        return _distance(plain, _score(model, prompt, [reply.ids for reply in plain]))

    scale_to(0)
    base, rounding = _score(model, prompt, tokens), distance_from_server()
    for scale in _SCALES:
        scale_to(scale)
        moved = (_score(model, prompt, tokens) - base).abs().mean()
        if moved >= base.std() / 2 and distance_from_server() >= 4 * rounding:
            return


@torch.no_grad()
def _measure(prompt: list[int], replies: Replies, temperature: float, trainer: TorchTrainer) -> Distances:
    model = trainer.model
    matrices = _b_matrices(model)

    def distance(sampled: Sequence[Sampled], without: Collection[str], temperature: float = 1) -> float:
        kept = [(matrix, matrix.clone()) for kind in without for matrix in matrices[kind]]
        for matrix, _ in kept:
            matrix.zero_()
        logprobs = _score(model, prompt, [reply.ids for reply in sampled], temperature)
        for matrix, values in kept:
            matrix.copy_(values)
        return _distance(sampled, logprobs)

    probed = distance(replies.probed, [])
    suspects = [kind for kind in matrices if distance(replies.probed, [kind]) < 0.95 * probed]
    return Distances(
        base=distance(replies.base, matrices),
        probed=probed,
        without_probe=distance(replies.probed, matrices),
        suspects=suspects,
        without_suspects=distance(replies.probed, suspects),
        tempered=distance(replies.tempered, matrices, temperature) if replies.tempered else 0,
        untempered=distance(replies.tempered, matrices) if replies.tempered else 0,
        quantized=hasattr(model.config, "quantization_config"),
    )


def _b_matrices(model: Any) -> dict[str, list[Tensor]]:
    """The LoRA's B matrices by the name of their layer, such as `q_proj`. Where they are zero, it changes nothing."""
    matrices = defaultdict(list)
    for name, parameter in model.named_parameters():
        if match := _LORA_B.search(name):
            matrices[match[1]].append(parameter)
    return matrices


def _noise_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(tensor.shape, generator=generator).to(tensor)


def _score(model: Any, prompt: list[int], replies: Sequence[list[int]], temperature: float = 1) -> Tensor:
    """Each reply has a pass of its own, since not every architecture can share one."""
    return torch.cat([score_replies(model, prompt, [reply], temperature).logprobs[0] for reply in replies]).cpu()


def _distance(sampled: Sequence[Sampled], logprobs: Tensor) -> float:
    return (torch.tensor([value for reply in sampled for value in reply.logprobs]) - logprobs).abs().mean().item()
