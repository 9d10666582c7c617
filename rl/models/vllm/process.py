"""A vLLM server that the run starts on loopback and restarts if it dies. It ends when the run ends."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from skerry.evolve.config.model_settings import Api
from skerry.evolve.errors import SkerryError
from skerry.evolve.models.endpoint import Endpoint

_ENVIRONMENT = {
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}


class VllmProcess:
    """A vLLM subprocess with a free port and a random API key, which stay the same across restarts."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        log: Path,
        start_seconds: float,
        say: Callable[[str], None],
    ) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self.key = f"http://127.0.0.1:{port}/v1", secrets.token_hex(16)
        self._command = [*command, "--host", "127.0.0.1", "--port", str(port)]
        self._environment = {**os.environ, **_ENVIRONMENT, **environment, "VLLM_API_KEY": self.key}
        self._log, self._start_seconds, self._say = log, start_seconds, say
        self._guardian: subprocess.Popen[bytes] | None = None
        self._starting = asyncio.Lock()
        self.starts = 0

    async def ensure_running(self) -> None:
        """Start the server unless it is alive, and wait until it answers. A failed start raises SkerryError."""
        async with self._starting:
            if self._guardian and self._guardian.poll() is None:
                return
            self._say(f"{'Restarting' if self.starts else 'Starting'} vLLM. Its log is {self._log}.")
            self.close()
            self.starts += 1
            with self._log.open("ab") as log:
                self._guardian = subprocess.Popen(
                    [sys.executable, "-P", "-m", "skerry.rl.models.vllm.guardian", *self._command],
                    env=self._environment,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            await self._until_ready(self._guardian)

    def close(self) -> None:
        """Kill the server and its children, by closing the guardian's standard input and waiting for it."""
        if self._guardian:
            self._guardian.communicate()
            self._guardian = None

    async def _until_ready(self, guardian: subprocess.Popen[bytes]) -> None:
        deadline, endpoint = time.monotonic() + self._start_seconds, Endpoint(self.url, Api(), key=self.key)
        try:
            while guardian.poll() is None and time.monotonic() < deadline:
                try:
                    await endpoint.text("/models", retry="none")
                    return
                except SkerryError:
                    await asyncio.sleep(0.25)
        finally:
            await endpoint.close()
        tail = self._log.read_bytes()[-1500:].decode(errors="replace").replace(self.key, "[key]")
        how = "ended" if guardian.poll() is not None else "passed vllm.start_seconds"
        raise SkerryError(
            f"vLLM {how} before it was ready:\n{tail}\n"
            "Mend vllm.arguments, or set vllm.enabled=false to sample in this process."
        )
