"""An agent's command and its scratch folder, as the coordinator sees them through the watchdog."""

import asyncio
import json
import os
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from skerry.agent import watchdog
from skerry.agent.access import Rules
from skerry.agent.confinement import WORK, Layer
from skerry.evolve.errors import SkerryError
from skerry.evolve.system.secrets import masked

_HEAD_BYTES, _TAIL_BYTES = 200_000, 800_000
_CLEARING_SECONDS = 10


class AgentProcess:
    """One run of a command in `folder`, with the start and the end of all that it prints."""

    def __init__(self, folder: Path, process: Process, layer: Layer | None, rules: Rules) -> None:
        self.folder, self._process = folder, process
        self._confinement = layer, {str(path): access for path, access in rules}
        self._output, self._omitted = bytearray(), 0
        self._reading = asyncio.create_task(self._read())

    @property
    def transcript(self) -> str:
        """Its standard output and standard error so far, with keys masked."""
        gap = f"\n[{self._omitted:,} bytes are left out]\n".encode() if self._omitted else b""
        return masked((self._output[:_HEAD_BYTES] + gap + self._output[_HEAD_BYTES:]).decode(errors="replace"))

    async def run(self, command: str, seconds: float) -> int | None:
        """Return the exit status, or None after a timeout. By then none of the command's processes is left."""
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        stdin.write(f"{json.dumps([command, seconds, *self._confinement])}\n".encode())
        line = await stdout.readline()
        with suppress(TimeoutError):  # A service that the command called on may still hold the pipe.
            await asyncio.wait_for(asyncio.shield(self._reading), 1)
        status: int | None = json.loads(line) if line else await self._process.wait()
        return status

    async def close(self) -> None:
        """End the command if it still runs, and remove its folder."""
        assert self._process.stdin
        self._process.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _CLEARING_SECONDS)
        self._reading.cancel()

    async def _read(self) -> None:
        assert self._process.stderr
        while chunk := await self._process.stderr.read(_TAIL_BYTES):
            self._output += chunk
            excess = max(0, len(self._output) - _HEAD_BYTES - _TAIL_BYTES)
            del self._output[_HEAD_BYTES : _HEAD_BYTES + excess]
            self._omitted += excess


@asynccontextmanager
async def agent_process(layer: Layer | None, rules: Rules) -> AsyncIterator[AgentProcess]:
    """Make an empty scratch folder and its watchdog. Neither outlasts the block, even if this process is killed."""
    # The search path is not set in the environment, which the agent inherits.
    path = list(map(os.path.abspath, sys.path))
    code = f"import sys; sys.path[:] = {path!r}; from {watchdog.__name__} import main; main(sys.argv[1])"
    try:
        folder = Path(tempfile.mkdtemp(prefix="skerry-agent-")).resolve()
        (folder / WORK).mkdir()
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-c", code, folder, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
    except OSError as error:
        raise SkerryError(f"Cannot start the agent: {error}.") from None
    agent = AgentProcess(folder / WORK, process, layer, rules)
    try:
        yield agent
    finally:
        await agent.close()
