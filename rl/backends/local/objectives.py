"""From a micro-batch to its loss: runs the network, applies the loss, and notes signs of health."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from skerry.evolve.config.rl_settings import RLSettings
from skerry.rl.backends.local import losses
from skerry.rl.backends.local.packing import score_replies
from skerry.rl.learning.batches import Example, Group, Objective
from skerry.rl.models import lora

_WATCHED_REPLIES, _WATCHED_TOKENS = 4, 128
_REPLIES_BETWEEN_WATCHES = 64  # Collapse is judged over twice as many.
_CALM_KL = 1.0  # This is in nats for each token.


class KlWatch:
    """Says which updates measure the KL: the first few, then one in every so many replies, and all while it is high."""

    def __init__(self) -> None:
        self._replies = self._due = 0

    def is_due(self, replies: int) -> bool:
        """Whether an update on this many replies is to measure the KL."""
        self._replies += replies
        return self._replies >= self._due

    def note(self, kl: float) -> None:
        """Take a measurement into account."""
        rests = abs(kl) < _CALM_KL and self._replies >= _REPLIES_BETWEEN_WATCHES
        self._due = self._replies + rests * _REPLIES_BETWEEN_WATCHES


class Losses:
    """Lives for one update, because it remembers what the policy was when the update began."""

    def __init__(self, model: Any, settings: RLSettings, temperature: float, *, watches_kl: bool = True) -> None:
        self._model, self._settings, self._temperature, self._watches_kl = model, settings, temperature, watches_kl
        self._old: dict[int, Tensor] = {}
        self.measures: defaultdict[str, list[float]] = defaultdict(list)

    def summed_loss(self, objective: Objective, group: Group) -> Tensor:
        """The sum of the replies' losses."""
        # The base model costs a pass of its own. Where no loss needs it, a few replies watch the KL.
        base: Sequence[Tensor] = []
        drawn, kl = len(group.examples), 0 if objective == "imitation" else self._settings.kl
        if drawn and (objective == "dpo" or kl):
            base = self._base_logprobs(group.part(0, drawn))
        elif drawn and self._watches_kl and "kl" not in self.measures:
            totals = accumulate(len(example.ids) for example in group.examples[:_WATCHED_REPLIES])
            base = self._base_logprobs(group.part(0, max(1, sum(total <= _WATCHED_TOKENS for total in totals))))
        bonus = bool(self._settings.entropy)
        scored = score_replies(self._model, group.prompt, group.replies, self._temperature, entropy_gradient=bonus)
        new, entropies = scored.logprobs[:drawn], scored.entropies[:drawn]
        if drawn:
            self._note("entropy", torch.cat(list(entropies)))
        if base:
            self._note("kl", torch.cat(list(new[: len(base)])) - torch.cat(list(base)))

        if objective == "dpo":
            deltas = [mine - theirs for mine, theirs in zip(new, base, strict=True)]
            pairs = zip(deltas[::2], deltas[1::2], strict=True)
            terms = [losses.forward_kl_dpo(*pair, beta=self._settings.dpo_beta) for pair in pairs]
        else:
            terms = [self._reply_loss(objective, *reply) for reply in zip(group.examples, new, strict=True)]
            if kl:
                terms += [kl * losses.kl_estimate(*both) for both in zip(new, base, strict=True)]
            if self._settings.entropy:
                terms += [-self._settings.entropy * entropy.mean() for entropy in entropies]
        imitated = zip(group.imitated, scored.logprobs[drawn:], strict=True)
        terms += [losses.imitation(logprobs, example.weight) for example, logprobs in imitated]
        return torch.stack(terms).sum()

    def _reply_loss(self, objective: Objective, example: Example, new: Tensor) -> Tensor:
        if objective == "imitation":
            return losses.imitation(new, example.weight)
        old = self._old.setdefault(id(example), new.detach())
        sampler = torch.tensor(example.sampler_logprobs, device=new.device)
        self._note("mismatch", (old - sampler).abs())
        largest = self.measures["largest_mismatch"]
        largest[:] = [max([*largest, (old - sampler).abs().max().item()])]
        if objective == "sao":
            low, high = self._settings.mask_low, self._settings.mask_high
            self._note("clipped", (~losses.token_mask((new - sampler).exp(), low=low, high=high)).float())
            return losses.sao(new, sampler, example.weight, low=low, high=high)
        low, high = self._settings.clip_low, self._settings.clip_high
        weights = losses.importance_weights(old, sampler, self._settings.importance_cap)
        ratio = (new - old).exp()
        self._note("clipped", ((ratio < 1 - low) | (ratio > 1 + high)).float())
        if objective == "entropic":
            return losses.entropic(new, old, weights, example.weight)
        return losses.grpo(new, old, weights, example.weight, low=low, high=high)

    def _base_logprobs(self, group: Group) -> Sequence[Tensor]:
        with torch.no_grad(), lora.switched_off(self._model):
            return score_replies(self._model, group.prompt, group.replies, self._temperature).logprobs

    def _note(self, name: str, values: Tensor) -> None:
        self.measures[name].append(values.detach().mean().item())
