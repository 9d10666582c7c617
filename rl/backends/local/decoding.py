"""Sampling a group of replies: the prompt is computed once, and finished rows leave the batch."""

import inspect
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from skerry.rl.backends.local.group_attention import GroupCache, group_attention
from skerry.rl.models.layers import has_plain_attention
from skerry.rl.models.lora import unwrapped


class Interrupted(Exception):
    """The run is stopping, and nobody waits for this work."""


@dataclass
class Reply:
    """The sampled tokens of one reply, with their log-probabilities. It is not `finished` if it hit the limit."""

    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    finished: bool = False


class _SharedPromptSteps:
    def __init__(self, model: Any) -> None:
        self._model, self._cache, self._position = model, GroupCache(), 0
        self.context: AbstractContextManager[None] = group_attention(model.config)

    def logits(self, ids: Tensor) -> Tensor:
        positions = torch.arange(ids.shape[1], device=ids.device)[None] + self._position
        self._position += ids.shape[1]
        output = self._model(ids, position_ids=positions, use_cache=False, logits_to_keep=1, group_cache=self._cache)
        logits: Tensor = output.logits[:, -1]
        return logits

    def keep(self, rows: Tensor) -> None:
        self._cache.keep(rows)


class _CopiedPromptSteps:
    """Decoding for architectures without plain attention, which copies the prompt's KV cache for each row."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._cache: Any = None
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = next((name for name in ("cache", "cache_params") if name in parameters), "past_key_values")
        self.context: AbstractContextManager[None] = nullcontext()

    def logits(self, ids: Tensor) -> Tensor:
        output = self._model(ids, use_cache=True, logits_to_keep=1, **{self._cache_name: self._cache})
        self._cache = output[self._cache_name]
        logits: Tensor = output.logits[:, -1]
        return logits

    def keep(self, rows: Tensor) -> None:
        self._cache.reorder_cache(rows)


@torch.inference_mode()
def sample_group(
    model: Any,
    prompt: list[int],
    *,
    count: int,
    max_tokens: int,
    temperature: float,
    seed: int,
    is_finished: Callable[[list[int]], bool],
    stopping: threading.Event | None = None,
    on_step: Callable[[list[Reply]], None] | None = None,
) -> list[Reply]:
    """Sample `count` replies to one prompt, in random order.

    There is no top-k or top-p cut, because training assumes the whole distribution at this temperature. A reply ends
    when `is_finished` accepts its tokens, or at `max_tokens`. Setting `stopping` raises Interrupted. `on_step`
    is given the replies after each token.
    """
    steps = (_SharedPromptSteps if has_plain_attention(model.config) else _CopiedPromptSteps)(unwrapped(model))
    generator = torch.Generator().manual_seed(seed)
    replies = [Reply() for _ in range(count)]
    # Replies that are equal so far share a row of the batch. At first that is all of them.
    active, rows = replies, [0] * count
    ids = torch.tensor([prompt], device=model.device)
    with steps.context:
        for _ in range(max_tokens):
            if stopping and stopping.is_set():
                raise Interrupted
            tokens, logprobs = _draw(steps.logits(ids), rows, temperature, generator)
            branches: dict[tuple[int, int], int] = {}
            next_rows = []
            for reply, row, token, logprob in zip(active, rows, tokens.tolist(), logprobs.tolist(), strict=True):
                reply.ids.append(token)
                reply.logprobs.append(logprob)
                reply.finished = is_finished(reply.ids)
                if not reply.finished:
                    next_rows.append(branches.setdefault((row, token), len(branches)))
            if on_step:
                on_step(replies)
            if not branches:
                break
            if (kept := [row for row, _ in branches]) != list(range(len(ids))):
                steps.keep(torch.tensor(kept, device=model.device))
            active, rows = [reply for reply in active if not reply.finished], next_rows
            ids = torch.tensor([[token] for _, token in branches], device=model.device)
    # The even spacing leaves them in the order of the vocabulary.
    return [replies[index] for index in torch.randperm(count, generator=generator).tolist()]


def _draw(logits: Tensor, rows: list[int], temperature: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Inverts the cumulative distribution, at evenly spaced points for the replies that share a row.

    The group keeps the model's distribution, and holds fewer repeats than independent draws would give.
    """
    if temperature == 0:
        return logits.argmax(-1)[rows], torch.zeros(len(rows))
    probabilities = logits.float().div_(temperature).softmax(-1)
    cumulative = probabilities.cumsum(-1)
    if len(rows) > len(logits):  # Otherwise each reply has its own row, in order.
        cumulative = cumulative[rows]
    sharing, served = Counter(rows), Counter[int]()
    offsets, points = torch.rand(len(logits), generator=generator).tolist(), []
    for row in rows:
        served[row] += 1
        points.append([(served[row] - offsets[row]) / sharing[row]])
    uniform = torch.tensor(points, device=logits.device)
    tokens = torch.searchsorted(cumulative, uniform * cumulative[:, -1:])[:, 0]
    return tokens, probabilities[rows, tokens].log()
