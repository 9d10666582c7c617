"""Gradient steps on a LoRA, in micro-batches that shrink until they fit in memory."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor

from skerry.evolve.config.rl_settings import Learning
from skerry.evolve.errors import SkerryError
from skerry.evolve.store.adapters import OPTIMISER
from skerry.evolve.system.files import publish_folder
from skerry.rl.models import lora
from skerry.rl.models.checkpoints import draft_of
from skerry.rl.models.decoding import Interrupted
from skerry.rl.models.hardware import is_out_of_memory
from skerry.rl.models.layers import has_plain_attention
from skerry.rl.training.batches import Group, Step
from skerry.rl.training.objectives import Objectives


class ProcessGroup:
    """A process group of one, for training without DDP."""

    index, count = 0, 1

    def all_reduce(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over all the processes."""


class Trainer:
    """Owns a LoRA's optimiser. Several of them, one for each GPU, can share each step."""

    def __init__(
        self,
        model: Any,
        settings: Learning,
        temperature: float,
        *,
        processes: ProcessGroup | None = None,
        stopping: threading.Event | None = None,
        device: str | None = None,
    ) -> None:
        self._model, self._settings, self._temperature = model, settings, temperature
        self._processes, self._stopping = processes or ProcessGroup(), stopping or threading.Event()
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._initial = [parameter.detach().to("cpu", copy=True) for parameter in self._parameters]
        self._optimiser = self._new_optimiser()
        self._device = torch.device(device or model.device)
        # Other architectures ignore the prefix tree's mask, so each of their passes takes one reply.
        self._packs = has_plain_attention(model.config)
        self.micro_batch_tokens = settings.micro_batch_tokens
        if self._device.type == "cuda":
            model.gradient_checkpointing_enable({"use_reentrant": False})

    def train(self, steps: Sequence[Step]) -> dict[str, float]:
        """Mean statistics of the steps. A step whose loss or gradient is not finite ends them."""
        objectives = Objectives(self._model, self._settings, self._temperature)
        history = defaultdict(list)
        for step in steps:
            with self._training_mode():
                loss = self._fitting_in_memory(lambda step=step: self._accumulate(step, objectives))  # type: ignore[misc]
            self._processes.all_reduce([loss, *map(_gradient_of, self._parameters)])
            norm = torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
            history["loss"].append(loss.item())
            history["gradient_norm"].append(norm.item())
            if not math.isfinite(loss.item() + norm.item()):
                break
            self._optimiser.param_groups[0]["lr"] = self._settings.learning_rate * step.rate_factor
            self._optimiser.step()
        self._optimiser.zero_grad()
        return {name: fmean(values) for name, values in (history | objectives.measures).items()}

    def save(self, folder: Path) -> None:
        """Write the adapter and the optimiser's state, so that the folder is either whole or absent."""
        if self._processes.index:
            return
        try:
            draft = draft_of(folder)
            lora.save(self._model, draft)
            torch.save(self._optimiser.state_dict(), draft / OPTIMISER)
            publish_folder(draft, folder)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise SkerryError(f"Cannot write {folder}: {error}. Free some disk space, then resume.") from None

    def restore(self, folder: Path | None) -> str:
        """Go back to a stored adapter, or without one to a LoRA that changes nothing. Returns any warning."""
        self._optimiser = self._new_optimiser()
        if folder is None:
            for parameter, initial in zip(self._parameters, self._initial, strict=True):
                parameter.data.copy_(initial)
            for name, parameter in self._model.named_parameters():
                if ".lora_B." in name:
                    parameter.data.zero_()
            return ""
        lora.load(self._model, folder)
        try:
            if (folder / OPTIMISER).exists():
                self._optimiser.load_state_dict(torch.load(folder / OPTIMISER, "cpu", weights_only=True))
        except Exception:  # Each layer of the file's format has errors of its own.
            self._optimiser = self._new_optimiser()
            return f"{folder / OPTIMISER} is damaged. Training goes on from the weights, with a new optimiser."
        return ""

    def occupy_device(self, occupy: bool) -> None:
        """A trainer that shares its GPU with a server leaves it between updates."""
        self._model.to(self._device if occupy else "cpu")
        self._optimiser.load_state_dict(self._optimiser.state_dict())  # moves the state to its parameters
        torch.cuda.empty_cache()

    def _new_optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self._parameters, betas=(self._settings.momentum, 0.98), weight_decay=0, fused=True)

    @contextmanager
    def _training_mode(self) -> Iterator[None]:
        """Checkpointing needs it. Dropout stays off, since the sampler had none."""
        for module in self._model.modules():
            module.training = not isinstance(module, torch.nn.Dropout)
        try:
            yield
        finally:
            self._model.eval()

    def _accumulate(self, step: Step, objectives: Objectives) -> Tensor:
        self._optimiser.zero_grad()
        unit = 2 if step.objective == "dpo" else 1
        terms = sum(len(group.replies) for group in step.groups) / unit
        total = torch.zeros((), device=self._model.device)
        for group in step.groups[self._processes.index :: self._processes.count]:
            for part in self._micro_batches(group, unit):
                if self._stopping.is_set():
                    raise Interrupted
                loss = objectives.summed_loss(step.objective, part, packed=self._packs) / terms
                loss.backward()
                total += loss.detach()
        return total

    def _micro_batches(self, group: Group, unit: int) -> Iterator[Group]:
        start = tokens = 0
        replies = group.replies
        for index in range(0, len(replies), unit):
            size = sum(map(len, replies[index : index + unit]))
            if tokens and (tokens + size > self.micro_batch_tokens or not self._packs):
                yield group.part(start, index)
                start, tokens = index, 0
            tokens += size
        yield group.part(start, len(replies))

    def _fitting_in_memory(self, work: Callable[[], Tensor]) -> Tensor:
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            if self.micro_batch_tokens == 1:
                raise SkerryError(
                    "Training runs out of memory on a single reply. "
                    "Lower sampling.max_tokens, choose a smaller model, or resume with --no-rl."
                )
            self.micro_batch_tokens //= 2
            torch.cuda.empty_cache()


def _gradient_of(parameter: Tensor) -> Tensor:
    """A process that got no group of a step still takes part in the sum."""
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad
