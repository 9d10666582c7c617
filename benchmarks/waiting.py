"""How long do 20 candidates take on a one-second benchmark, from the start of `skerry run` to its verdict?

A scripted server answers at once, so all of the time is Skerry's own. `--checkout` measures another version.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

BROKEN, WRONG = "broken", "wrong"
# Each is a share of the seed's time. Three gain, eight match the best so far, five are slower and four fail.
REPLIES = [
    1,
    1.3,
    BROKEN,
    1,
    0.85,
    0.85,
    WRONG,
    1.1,
    0.85,
    0.7,
    0.7,
    1.5,
    WRONG,
    0.7,
    0.85,
    0.55,
    0.55,
    BROKEN,
    1,
    0.55,
]
CALLS, SIZE = 20, 50
SPIN = "for _ in range({}):\n            pass"
TEST = "from lib import checksum\n\nassert checksum([]) == 0\nassert checksum([1, 2]) == 33\n"
BENCHMARK = (
    f"from lib import checksum\n\nfor call in range({CALLS}):\n    print(checksum(list(range(call, call + {SIZE}))))\n"
)
PROBLEM = '[repository]\npath = "../repo"\nedit = "lib.py"\ntest = "python test.py"\nbenchmark = "python bench.py"\n'


class Workload:
    """Versions of a function that spends a share of `seconds` in the benchmark, at work or asleep."""

    def __init__(self, seconds: float, *, sleeps: bool) -> None:
        self._step_seconds, self._sleeps = seconds / (CALLS * SIZE), sleeps
        self._turns_a_second = 10**6 / min(timeit.repeat(SPIN.format(10**6), number=1, repeat=9))

    def function(self, reply: float | str, number: int) -> str:
        seconds = self._step_seconds * (1 if isinstance(reply, str) else reply)
        work = f"time.sleep({seconds:.7f})" if self._sleeps else SPIN.format(round(seconds * self._turns_a_second))
        factor = {BROKEN: "undefined", WRONG: "37"}.get(str(reply), "31")
        return (
            f"import time\n\n\ndef checksum(values):\n    total = {number} * 0\n    for value in values:\n"
            f"        {work}\n        total = (total * {factor} + value) % 1000003\n    return total\n"
        )


def scripted_server(workload: Workload) -> ThreadingHTTPServer:
    numbers = count()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._send({"data": [{"id": "scripted"}]})

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            turns = [next(numbers) for _ in range(request.get("n", 1))]
            codes = [workload.function(REPLIES[turn % len(REPLIES)], turn + 1) for turn in turns]
            choices = [{"message": {"content": f"```python\n{code}```"}, "finish_reason": "stop"} for code in codes]
            self._send({"choices": choices, "usage": {"prompt_tokens": 10, "completion_tokens": 10}})

        def _send(self, answer: object) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1], help="the Skerry to measure")
    parser.add_argument("--seconds", type=float, default=1, help="the time of the seed's benchmark")
    parser.add_argument("--sleep", action="store_true", help="sleep instead of working, which other load disturbs less")
    options, for_run = parser.parse_known_args()
    workload = Workload(options.seconds, sleeps=options.sleep)
    with tempfile.TemporaryDirectory() as folder, scripted_server(workload) as server:
        files = {"repo/lib.py": workload.function(1, 0), "repo/test.py": TEST, "repo/bench.py": BENCHMARK}
        for name, text in {**files, "problem/problem.toml": PROBLEM}.items():
            (path := Path(folder, name)).parent.mkdir(exist_ok=True)
            path.write_text(text)
        model = ["--model", "scripted", "--api-base", f"http://127.0.0.1:{server.server_port}/v1"]
        command = [sys.executable, "-m", "skerry", "run", "problem", *model, "--samples", str(len(REPLIES)), *for_run]
        environment = os.environ | {"PYTHONPATH": str(options.checkout.resolve() / "src")}
        began = time.monotonic()
        subprocess.run(command, cwd=folder, env=environment, check=True)
        best = min(reply for reply in REPLIES if not isinstance(reply, str))
        print(f"{len(REPLIES)} candidates in {time.monotonic() - began:.0f} s. The best does {best:.0%} of the work.")


if __name__ == "__main__":
    main()
