"""A vLLM server that the run starts on loopback and restarts if it dies. It ends when the run ends."""

import asyncio
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from skerry.evolve.config.model_settings import Api
from skerry.evolve.errors import SkerryError
from skerry.evolve.models.http.endpoint import Endpoint

_ENVIRONMENT = {
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
# FlashInfer's sampler serves top-k and top-p, which we leave off, and compiling it takes a CUDA toolkit.
_UNLESS_SET = {"VLLM_USE_FLASHINFER_SAMPLER": "0"}
_TOPIC = "vllm"


class VllmProcess:
    """A vLLM subprocess with a free port and a random API key, which stay the same across restarts."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        log: Path,
        start_seconds: float,
        say: Callable[[str], None],
        wait: Callable[[str, str], None],
    ) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self.key = f"http://127.0.0.1:{port}/v1", secrets.token_hex(16)
        self._command = [*command, "--host", "127.0.0.1", "--port", str(port)]
        # vLLM runs tools such as ninja, which are beside it even if its environment is not activated.
        path = filter(None, [os.path.dirname(shutil.which(command[0]) or ""), *os.get_exec_path()])
        own = {"VLLM_API_KEY": self.key, "PATH": os.pathsep.join(path)}
        self._environment = {**_UNLESS_SET, **os.environ, **_ENVIRONMENT, **environment, **own}
        self._log, self._start_seconds, self._say, self._wait = log, start_seconds, say, wait
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._starting = asyncio.Lock()
        self.starts = 0

    async def ensure_running(self) -> None:
        """Start the server unless it is alive, and wait until it answers. A failed start raises SkerryError."""
        async with self._starting:
            if self._watchdog and self._watchdog.poll() is None:
                return
            self._say(f"{'Restarting' if self.starts else 'Starting'} vLLM. Its log is {self._log}.")
            self.close()
            self.starts += 1
            with self._log.open("ab") as log:
                offset = log.tell()
                self._watchdog = subprocess.Popen(
                    [sys.executable, "-P", "-m", "skerry.rl.backends.vllm.watchdog", *self._command],
                    env=self._environment,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            await self._until_ready(self._watchdog, offset)

    def close(self) -> None:
        """Kill the server and its children, by closing the watchdog's standard input and waiting for it."""
        if self._watchdog:
            self._watchdog.communicate()
            self._watchdog = None

    async def _until_ready(self, watchdog: subprocess.Popen[bytes], offset: int) -> None:
        began, endpoint, shown = time.monotonic(), Endpoint(self.url, Api(), key=self.key), 0
        try:
            while watchdog.poll() is None and (seconds := time.monotonic() - began) < self._start_seconds:
                try:
                    await endpoint.text("/models", retry="none")
                    return
                except SkerryError:
                    if int(seconds) > shown:
                        shown, latest = int(seconds), self._logged_since(offset).splitlines() or [""]
                        self._wait(_TOPIC, f"vLLM has been starting for {shown} s. {latest[-1][-120:]}")
                    await asyncio.sleep(0.25)
        finally:
            self._wait(_TOPIC, "")
            await endpoint.close()
        # The log ends with the front end's traceback, and the cause is in the engine's, far above it.
        logged = self._logged_since(offset)
        cause = re.findall(r"\b\w+Error: .*\n", logged[:-1500])[:1]
        how = "ended" if watchdog.poll() is not None else "passed vllm.start_seconds"
        raise SkerryError(
            f"vLLM {how} before it was ready:\n{'...'.join([*cause, logged[-1500:]])}\n"
            "Mend vllm.arguments, or set vllm.enabled=false to sample in this process."
        )

    def _logged_since(self, offset: int) -> str:
        with self._log.open("rb") as log:
            log.seek(offset)
            return log.read().decode(errors="replace").replace(self.key, "[key]").strip()
