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
    model: str
    settings: Settings
    device: str
    shares_device: bool
    start: Path | None
    rendezvous: str  # a file:// URL that does not exist yet


class Replicas:
    def __init__(self, gpus: Sequence[str]) -> None:
        """Each item is one process's CUDA_VISIBLE_DEVICES."""
        self._processes: list[subprocess.Popen[bytes]] = []
        self._links: list[Link] = []
        for rank, gpu in enumerate(gpus):
            place = {"RANK": rank, "WORLD_SIZE": len(gpus), "LOCAL_RANK": 0, "CUDA_VISIBLE_DEVICES": gpu}
            loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "skerry.rl.training.replica", str(theirs.fileno())],
                    env={**loopback, **os.environ, **{name: str(value) for name, value in place.items()}},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            self._processes.append(process)
            self._links.append(Link(ours))

    async def call(self, message: Any) -> Any:
        """The first process's answer. The first message is an Assignment, and each later one a method call."""
        return (await asyncio.gather(*(_answer(link, message) for link in self._links)))[0]

    def close(self) -> None:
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
