"""Training in processes of their own, one for each GPU, which all get the same calls."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import SkerryError
from skerry.evolve.system.link import Link


@dataclass(frozen=True)
class Assignment:
    """The first message to a training process, which says what to load and where to meet the other processes."""

    model: str
    settings: Settings
    device: str
    shares_device: bool
    start: Path | None
    rendezvous: str  # This is the file:// URL of a file that does not exist yet.


class Replicas:
    """A group of data-parallel training processes, which are all sent the same messages."""

    def __init__(self, gpus: Sequence[str]) -> None:
        """Start one process for each item of `gpus`, which becomes its CUDA_VISIBLE_DEVICES."""
        self._processes: list[subprocess.Popen[bytes]] = []
        self._links: list[Link] = []
        for rank, gpu in enumerate(gpus):
            place = {"RANK": rank, "WORLD_SIZE": len(gpus), "LOCAL_RANK": 0, "CUDA_VISIBLE_DEVICES": gpu}
            loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
            # Replies of many lengths would leave gaps between blocks of a fixed size.
            allocator = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "skerry.rl.backends.local.replica", str(theirs.fileno())],
                    env=loopback | allocator | dict(os.environ) | {name: str(value) for name, value in place.items()},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            self._processes.append(process)
            self._links.append(Link(ours))

    async def call(self, message: Any) -> Any:
        """Send a message to every process, wait for them all, and return the answer of rank 0.

        The first message must be an Assignment, and each later one is a function to call on the TorchTrainer.
        """
        return (await asyncio.gather(*(_answer(link, message) for link in self._links)))[0]

    def close(self) -> None:
        """Kill the processes and wait for them. State that they have not saved is lost."""
        for process, link in zip(self._processes, self._links, strict=True):
            process.kill()
            process.communicate()
            link.close()


async def _answer(link: Link, message: Any) -> Any:
    try:
        answer = await link.ask(message)
    except (EOFError, ConnectionError):
        raise SkerryError(
            "A training process ended, perhaps for lack of memory. Repeat the command to resume."
        ) from None
    if isinstance(answer, SkerryError):
        raise answer
    return answer
