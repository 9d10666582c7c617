"""A scripted model behind the chat route, and a trivial problem. They measure the engine, not search quality."""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

SKERRY = [sys.executable, "-P", "-m", "skerry"]
SEED = "# EVOLVE-BLOCK-START\ndef value():\n    return 0\n# EVOLVE-BLOCK-END\n"


def trivial_problem(folder: Path, seed: str = SEED) -> Path:
    folder.mkdir()
    (folder / "seed.py").write_text(seed)
    (folder / "evaluator.py").write_text("def evaluate(program):\n    return program.value()\n")
    return folder


def reply(rng: random.Random) -> str:
    return f"```python\n{SEED.replace('return 0', f'return {rng.random()}')}```"


class Loopback:
    """It notes when each request arrives, and answers after a delay between the two given."""

    def __init__(
        self, least_delay: float = 0, most_delay: float = 0, reply: Callable[[random.Random], str] = reply
    ) -> None:
        self.arrivals: list[float] = []
        self._delays, self._rng, self._reply = (least_delay, most_delay), random.Random(), reply
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def command(self, problem: Path, out: Path, *more: object) -> list[str]:
        return [
            *SKERRY,
            *map(str, ["run", problem, "--out", out, "--api-base", self.url, "--model", "scripted", *more]),
        ]

    def openevolve_command(
        self, python: str, folder: Path, seed: str, evaluator: str, config: dict[str, object]
    ) -> list[str]:
        """Write a problem into the folder, and give the command that runs that interpreter's OpenEvolve there."""
        llm = {"api_base": self.url, "api_key": "none", "models": [{"name": "scripted"}]}
        settings = json.dumps({"log_level": "ERROR", "llm": llm, **config})
        for name, text in {"seed.py": seed, "evaluator.py": evaluator, "config.yaml": settings}.items():
            (folder / name).write_text(text)
        return [os.path.abspath(python), "-m", "openevolve.cli", "seed.py", "evaluator.py", "-c", "config.yaml"]

    def run_openevolve(self, python: str, folder: Path, seed: str, evaluator: str, config: dict[str, object]) -> None:
        """A whole run of the OpenEvolve that is installed for that interpreter, with this model."""
        command = self.openevolve_command(python, folder, seed, evaluator, config)
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    def rate(self) -> float:
        """Requests a second from the first to the last, which leaves out the start-up."""
        return (len(self.arrivals) - 1) / (self.arrivals[-1] - self.arrivals[0])

    def answer(self, request: bytes) -> str:
        """The reply to a request's body, which only a subclass reads."""
        return self._reply(self._rng)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                request = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                self.arrivals.append(time.monotonic())
                await asyncio.sleep(self._rng.uniform(*self._delays))
                choice = {"message": {"role": "assistant", "content": self.answer(request)}, "finish_reason": "stop"}
                usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
                body = json.dumps({"choices": [choice], "usage": usage}).encode()
                writer.write(
                    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
                    % (len(body), body)
                )
        except (EOFError, ConnectionError):
            writer.close()
