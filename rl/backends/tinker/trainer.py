"""The `Trainer` for weights on a Tinker server."""

import asyncio
import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from tinker import AdamParams, Datum, ModelInput

from skerry.evolve.config.rl_settings import RLSettings
from skerry.evolve.errors import SkerryError
from skerry.evolve.models.http.failures import Refused
from skerry.evolve.store.adapters import REMOTE, is_remote
from skerry.evolve.usage import Usage
from skerry.rl.backends.tinker import gradients
from skerry.rl.backends.tinker.checkpoint import Checkpoint
from skerry.rl.backends.tinker.gradients import Values
from skerry.rl.backends.tinker.service import Request, Service
from skerry.rl.learning.batches import Example, Step
from skerry.rl.learning.trainer import Stats

# CISPO multiplies a token's advantage by its clipped probability ratio, so with these bounds it is only a weight.
_UNWEIGHTED = {"clip_low_threshold": 1.0, "clip_high_threshold": 1.0}


class Reply(NamedTuple):
    """An example with its prompt."""

    prompt: Sequence[int]
    example: Example

    @property
    def ids(self) -> list[int]:
        return [*self.prompt, *self.example.ids]


class TinkerTrainer:
    """`base` is the SDK's sampling client for the model without an adapter. Training begins with a `restore`."""

    def __init__(self, service: Service, base: Any, settings: RLSettings, seed: int) -> None:
        self._service, self._base, self._settings, self._seed = service, base, settings, seed
        self._account = f"{service.route.name} (training)"
        self._old: dict[int, Values] = {}
        self._measures: defaultdict[str, list[float]] = defaultdict(list)
        self.client: Any = None

    async def train(self, steps: Sequence[Step], progress: Callable[[float], None]) -> Stats:
        self._old, self._measures = {}, defaultdict(list)
        await self._service.wait_until_healthy()
        for done, step in enumerate(steps, 1):
            self._measures["loss"].append(loss := await self._add_gradient(step))
            if not math.isfinite(loss):
                break
            rate = self._settings.learning_rate * step.rate_factor
            adam = AdamParams(learning_rate=rate, beta1=self._settings.momentum, beta2=0.98, grad_clip_norm=1)
            await self._service.call(partial(self.client.optim_step, adam), "none")
            progress(done / len(steps))
        return {name: (max if name == "largest_mismatch" else fmean)(all) for name, all in self._measures.items()}

    async def save(self, folder: Path) -> None:
        saves, route = (self.client.save_state, self.client.save_weights_for_sampler), self._service.route
        state, sampler = [await self._service.call(partial(save, f"skerry-{folder.name}"), "none") for save in saves]
        Checkpoint(route.url, route.model, state.path, sampler.path).write(folder)

    async def restore(self, folder: Path | None) -> str:
        service = self._service
        if folder is None or not is_remote(folder):
            options = {"rank": self._settings.lora_rank, "seed": self._seed, "train_unembed": False}
            create = partial(service.client.create_lora_training_client, service.route.model, **options)
            self.client = await service.call(create)
            return f"{folder} names no checkpoint, so training begins again from the base model." if folder else ""
        state = Checkpoint.read(folder).state
        try:
            self.client = await service.call(
                partial(service.client.create_training_client_from_state_with_optimizer, state)
            )
        except Refused as refusal:
            if refusal.status not in (404, 410):
                raise
            raise SkerryError(
                f"{service.route.url} does not have the checkpoint {state}. It has expired, or belongs to another "
                f"account. The run's programs are all kept. To go on with a fresh adapter, delete {folder / REMOTE}."
            ) from None
        return ""

    async def discard(self, folder: Path) -> None:
        if is_remote(folder):
            (run, name), rest = Checkpoint.read(folder).run_and_name, await self._service.rest()
            for kind in ("sampler_weights", "weights"):
                with suppress(Refused):  # It has expired, or an interrupted run removed it.
                    await self._service.call(partial(rest.delete_checkpoint, run, f"{kind}/{name}"))
        shutil.rmtree(folder)

    async def _add_gradient(self, step: Step) -> float:
        """Have the server add the step's gradient. Returns the weighted negative log-likelihood that has it."""
        drawn = [Reply(group.prompt, example) for group in step.groups for example in group.examples]
        imitated = [Reply(group.prompt, example) for group in step.groups for example in group.imitated]
        share = (2 if step.objective == "dpo" else 1) / (len(drawn) + len(imitated))
        loss = await self._add_policy_gradient(step, drawn, share) if drawn else 0.0
        if imitated:
            weights = [np.full(len(one.ids), share * one.weight / len(one.ids)) for _, one in imitated]
            loss += _loss(weights, await self._backward(imitated, weights, _UNWEIGHTED))
        return loss

    async def _add_policy_gradient(self, step: Step, drawn: Sequence[Reply], share: float) -> float:
        settings, examples = self._settings, [reply.example for reply in drawn]
        # The base model is billed as prefill. Where no loss needs it, one reply watches the KL.
        watched = drawn if step.objective == "dpo" or settings.kl else drawn[: "kl" not in self._measures]
        base = await asyncio.gather(*map(self._base_logprobs, watched))
        # An update's first step needs no forward pass of its own, since the server can weigh each token by its ratio.
        is_direct = step.objective in ("grpo", "entropic") and not self._old
        new = [np.array(one.sampler_logprobs) for one in examples] if is_direct else await self._forward(drawn)
        weights = [share * one for one in self._weights(step, examples, new, base)]
        if is_direct:
            capped = {"clip_low_threshold": 0.0, "clip_high_threshold": settings.importance_cap}
            new = await self._backward(drawn, weights, capped)
        else:
            await self._backward(drawn, weights, _UNWEIGHTED)
        self._measure(examples, new, base)
        return _loss(weights, new)

    def _weights(
        self, step: Step, examples: Sequence[Example], new: Sequence[Values], base: Sequence[Values]
    ) -> list[Values]:
        settings = self._settings
        if step.objective == "dpo":
            deltas = [mine - theirs for mine, theirs in zip(new, base, strict=True)]
            pairs = zip(deltas[::2], deltas[1::2], strict=True)
            return [one for pair in pairs for one in gradients.forward_kl_dpo(*pair, settings.dpo_beta)]
        weights = [
            gradients.policy_gradient(step.objective, example, mine, self._old.get(id(example), mine), settings)
            for example, mine in zip(examples, new, strict=True)
        ]
        if not settings.kl:
            return weights
        return [one + settings.kl * gradients.kl_penalty(*both) for one, *both in zip(weights, new, base, strict=True)]

    def _measure(self, examples: Sequence[Example], new: Sequence[Values], base: Sequence[Values]) -> None:
        if base:
            self._measures["kl"].append(float(np.mean(np.concatenate(new[: len(base)]) - np.concatenate(base))))
        for example, mine in zip(examples, new, strict=True):
            if example.sampler_logprobs:
                gaps = np.abs(self._old.setdefault(id(example), mine) - example.sampler_logprobs)
                self._measures["mismatch"].append(float(gaps.mean()))
                self._measures["largest_mismatch"].append(float(gaps.max()))

    async def _base_logprobs(self, reply: Reply) -> Values:
        usage = Usage(1, len(reply.ids), 1, self._service.price.cost(len(reply.ids), 1))
        request = partial(self._base.compute_logprobs, ModelInput.from_ints(reply.ids))
        logprobs, _ = await self._service.billed(self._service.route.name, request, usage, lambda _: usage)
        # The service has an empty entry for the first token, and SkyRL has none.
        return np.array(logprobs[-len(reply.example.ids) :], dtype=float)

    async def _forward(self, replies: Sequence[Reply]) -> list[Values]:
        data = [_datum(reply, np.zeros(len(reply.example.ids))) for reply in replies]
        return await self._pass(replies, partial(self.client.forward, data, "cispo", _UNWEIGHTED))

    async def _backward(
        self, replies: Sequence[Reply], weights: Sequence[Values], bounds: dict[str, float]
    ) -> list[Values]:
        data = list(map(_datum, replies, weights))
        return await self._pass(replies, partial(self.client.forward_backward, data, "cispo", bounds))

    async def _pass(self, replies: Sequence[Reply], request: Request) -> list[Values]:
        """The trainer's log-probabilities. A gradient would count twice, so a failed request is not sent again."""
        tokens = sum(len(reply.ids) - 1 for reply in replies)
        usage = Usage(1, tokens, cost=tokens * self._service.price.train / 1e6)
        output, _ = await self._service.billed(self._account, request, usage, lambda _: usage, "none")
        return [
            np.array(one["logprobs"].tolist()[len(reply.prompt) - 1 :], dtype=float)
            for reply, one in zip(replies, output.loss_fn_outputs, strict=True)
        ]


def _datum(reply: Reply, weights: Values) -> Datum:
    """Each position predicts the next token, and those that predict the prompt have no weight."""
    ids, before = reply.ids, (len(reply.prompt) - 1, 0)
    sampler = np.array(reply.example.sampler_logprobs or np.zeros_like(weights))
    inputs: dict[str, Any] = {
        "target_tokens": np.array(ids[1:], dtype=np.int64),
        "logprobs": np.pad(sampler, before).astype(np.float32),
        "advantages": np.pad(weights, before).astype(np.float32),
    }
    return Datum(model_input=ModelInput.from_ints(ids[:-1]), loss_fn_inputs=inputs)


def _loss(weights: Sequence[Values], logprobs: Sequence[Values]) -> float:
    return -float(np.concatenate(weights) @ np.concatenate(logprobs))
