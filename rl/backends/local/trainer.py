"""Gradient steps on a LoRA, in micro-batches that shrink until they fit in memory."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.utils import get_total_norm

from skerry.evolve.config.rl_settings import RLSettings
from skerry.evolve.errors import SkerryError
from skerry.evolve.store.adapters import OPTIMISER
from skerry.evolve.system.files import publish_folder
from skerry.rl.backends.local.decoding import Interrupted
from skerry.rl.backends.local.objectives import KlWatch, Losses
from skerry.rl.backends.local.passes import TrainingPasses
from skerry.rl.backends.local.tree_attention import packs_replies, tree_attention
from skerry.rl.learning.batches import Group, Objective, Step
from skerry.rl.models import lora
from skerry.rl.models.checkpoints import draft_of
from skerry.rl.models.hardware import is_out_of_memory

# The gradients of a float16 network would underflow, so its loss is multiplied by up to this much.
_MAX_LOSS_SCALE = 2.0**16


class ProcessGroup:
    """A process group of one, for training without DDP."""

    index, count = 0, 1

    def all_reduce(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over all the processes."""


class TorchTrainer:
    """Owns a LoRA's optimiser. Several of them, one for each GPU, can share each step."""

    def __init__(
        self,
        model: Any,
        settings: RLSettings,
        temperature: float,
        *,
        processes: ProcessGroup | None = None,
        stopping: threading.Event | None = None,
        device: str | None = None,
    ) -> None:
        self.model, self._settings, self._temperature = model, settings, temperature
        self._processes, self._stopping = processes or ProcessGroup(), stopping or threading.Event()
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._initial = [parameter.detach().to("cpu", copy=True) for parameter in self._parameters]
        self._optimiser, self._watch = self._new_optimiser(), KlWatch()
        self._device = torch.device(device or model.device)
        self._packs, self._passes = packs_replies(model), TrainingPasses(model)
        self._loss_scale = self._max_loss_scale = _MAX_LOSS_SCALE if model.dtype == torch.float16 else 1.0
        self.micro_batch_tokens = settings.micro_batch_tokens

    def train(self, steps: Sequence[Step]) -> dict[str, float]:
        """Mean statistics of the steps. A step whose loss or gradient is not finite ends them.

        If any replies did not fit in memory, even alone, `skipped` counts them.
        """
        self.begin(steps)
        while not isinstance(result := self.advance(), dict):
            pass
        return result

    def begin(self, steps: Sequence[Step]) -> None:
        """Prepare to `train` a little at a time, so that a caller in another process can show progress."""
        self._update = self._take(steps)

    def advance(self) -> float | dict[str, float]:
        """Go on with the steps. Returns the share of them that is done, or at their end what `train` returns."""
        try:
            return next(self._update)
        except StopIteration as end:
            return dict(end.value)

    def save(self, folder: Path) -> None:
        """Write the adapter and the optimiser's state, so that the folder is either whole or absent."""
        if self._processes.index:
            return
        try:
            draft = draft_of(folder)
            lora.save(self.model, draft)
            torch.save(self._optimiser.state_dict(), draft / OPTIMISER)
            publish_folder(draft, folder)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise SkerryError(f"Cannot write {folder}: {error}. Free some disk space, then resume.") from None

    def restore(self, folder: Path | None) -> str:
        """Go back to a stored adapter, or without one to a LoRA that changes nothing. Returns any warning."""
        self._optimiser, self._watch = self._new_optimiser(), KlWatch()
        if folder is None:
            for parameter, initial in zip(self._parameters, self._initial, strict=True):
                parameter.data.copy_(initial)
            for name, parameter in self.model.named_parameters():
                if ".lora_B." in name:
                    parameter.data.zero_()
            return ""
        lora.load(self.model, folder)
        try:
            if (folder / OPTIMISER).exists():
                self._optimiser.load_state_dict(torch.load(folder / OPTIMISER, "cpu", weights_only=True))
        except Exception:  # Each layer of the file's format has errors of its own.
            self._optimiser = self._new_optimiser()
            return f"{folder / OPTIMISER} is damaged. Training goes on from the weights, with a new optimiser."
        return ""

    def occupy_device(self, occupy: bool) -> None:
        """A trainer that shares its GPU with a server leaves it between updates."""
        self.model.to(self._device if occupy else "cpu")
        self._optimiser.load_state_dict(self._optimiser.state_dict())  # moves the state to its parameters
        torch.cuda.empty_cache()

    def _new_optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self._parameters, betas=(self._settings.momentum, 0.98), weight_decay=0, fused=True)

    def _take(self, steps: Sequence[Step]) -> Generator[float, None, dict[str, float]]:
        # Beside the rest of an update on a GPU, the base model's pass costs little.
        due = self._watch.is_due(sum(map(_count_replies, steps))) or self._device.type != "cpu"
        objectives = Losses(self.model, self._settings, self._temperature, watches_kl=due)
        self._loss_scale = min(2 * self._loss_scale, self._max_loss_scale)
        history, all_skipped = defaultdict(list), 0.0
        for index, step in enumerate(steps):
            self._optimiser.zero_grad()
            loss, skipped = totals = torch.zeros(2, device=self.model.device)
            for share in self._accumulate(step, objectives, totals):
                # Processes have different numbers of micro-batches, and must all pause equally often.
                if self._processes.count == 1:
                    yield (index + share) / len(steps)
            self._processes.all_reduce([totals, *map(_gradient_of, self._parameters)])
            norm = torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
            history["loss"].append(loss.item())
            history["gradient_norm"].append(norm.item())
            all_skipped += skipped.item()
            if not math.isfinite(loss.item() + norm.item()):
                break
            if skipped.item() < _count_replies(step):
                self._optimiser.param_groups[0]["lr"] = self._settings.learning_rate * step.rate_factor
                self._optimiser.step()
            yield (index + 1) / len(steps)
        self._optimiser.zero_grad()
        means = {name: fmean(values) for name, values in (history | objectives.measures).items()}
        if "kl" in means:
            self._watch.note(means["kl"])
        return means | ({"skipped": all_skipped} if all_skipped else {})

    def _accumulate(self, step: Step, objectives: Losses, totals: Tensor) -> Iterator[float]:
        """Add this process's gradients to the parameters', and its loss and skipped replies to `totals`."""
        unit = 2 if step.objective == "dpo" else 1
        terms, done = _count_replies(step), 0
        waiting = deque(step.groups[self._processes.index :: self._processes.count])
        while waiting:
            if self._stopping.is_set():
                raise Interrupted
            part, *rest = self._micro_batches(waiting.popleft(), unit)
            waiting.extendleft(reversed(rest))
            if (loss := self._backward(objectives, step.objective, part, unit / terms)) is not None:
                totals[0] += loss
            elif len(part.replies) == unit:
                totals[1] += unit
            else:
                while self.micro_batch_tokens >= sum(map(len, part.replies)):
                    self.micro_batch_tokens //= 2
                waiting.appendleft(part)
                continue
            done += len(part.replies)
            yield done / terms

    def _backward(self, objectives: Losses, objective: Objective, part: Group, weight: float) -> Tensor | None:
        """Add a micro-batch's gradient, and return its loss. If memory runs out, nothing is added or returned."""
        try:
            loss, gradients = self._gradients(objectives, objective, part, weight)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        else:
            for parameter, gradient in zip(self._parameters, gradients, strict=True):
                _gradient_of(parameter).add_(gradient, alpha=1 / self._loss_scale)
            return loss
        torch.cuda.empty_cache()  # The failed pass's tensors live until its exception is gone.
        return None

    def _gradients(
        self, objectives: Losses, objective: Objective, part: Group, weight: float
    ) -> tuple[Tensor, Sequence[Tensor]]:
        while True:
            with self._passes.applied(), tree_attention(self.model):
                loss = objectives.summed_loss(objective, part) * weight
                gradients = torch.autograd.grad(loss * self._loss_scale, self._parameters, materialize_grads=True)
            if self._loss_scale == 1 or not loss.isfinite() or get_total_norm(gradients, math.inf).isfinite():
                return loss.detach(), gradients
            self._loss_scale = max(1.0, self._loss_scale / 4)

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


def _count_replies(step: Step) -> int:
    return sum(len(group.replies) for group in step.groups)


def _gradient_of(parameter: Tensor) -> Tensor:
    """A process that got no group of a step still takes part in the sum."""
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad
