"""One of the processes that train while a server samples. They share each step through accelerate."""

import os
import sys
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from torch import Tensor

from skerry.evolve.errors import SkerryError
from skerry.rl.backends.local.replicas import Assignment
from skerry.rl.backends.local.trainer import ProcessGroup, TorchTrainer
from skerry.rl.models import hardware, hub, lora


class DistributedGroup(ProcessGroup):
    """The training processes of one run, joined by torch.distributed."""

    def __init__(self, job: Assignment) -> None:
        self.index, self.count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        # They meet through a file: the default meeting place listens on every network interface.
        backend = "gloo" if job.device == "cpu" else "nccl"
        torch.distributed.init_process_group(backend, job.rendezvous, rank=self.index, world_size=self.count)
        PartialState(cpu=job.device == "cpu")

    def all_reduce(self, tensors: Sequence[Tensor]) -> None:
        totals = reduce(torch.cat([tensor.flatten() for tensor in tensors]), "sum")
        for tensor, total in zip(tensors, totals.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))


def make_trainer(job: Assignment) -> TorchTrainer:
    """Load the model and its adapter, as the coordinator's first message says."""
    settings = job.settings
    dtype = hardware.choose_dtype(settings.sampling.dtype, job.device)
    quantized = settings.sampling.quantization == "4bit"
    network = hub.load_network(job.model, "cpu" if job.shares_device else job.device, dtype, quantized=quantized)
    model = lora.attach(network, rank=settings.rl.lora_rank, seed=settings.seed, start=job.start)
    processes = DistributedGroup(job) if int(os.environ["WORLD_SIZE"]) > 1 else None
    return TorchTrainer(model, settings.rl, settings.sampling.local_temperature, processes=processes, device=job.device)


def _end_with_coordinator() -> None:
    sys.stdin.read()
    os._exit(0)


def main() -> None:
    """Answer the coordinator's calls until it goes away."""
    threading.Thread(target=_end_with_coordinator, daemon=True).start()
    coordinator: Connection[Any, Any] = Connection(int(sys.argv[1]))
    try:
        trainer = make_trainer(job := coordinator.recv())
        coordinator.send(trainer.restore(job.start))
        while True:
            coordinator.send(coordinator.recv()(trainer))
    except SkerryError as error:
        coordinator.send(error)
    except EOFError:
        pass


if __name__ == "__main__":
    main()
    os._exit(0)
