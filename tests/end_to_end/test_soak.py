"""A long run under random faults of the provider, the evaluator and the machine, with kills and resumes.

SKERRY_SOAK_SAMPLES and SKERRY_SOAK_SEED choose the run. The seed fixes the faults, and timing decides where they fall.
"""

import os
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from random import Random
from statistics import median

import psutil
import pytest

from support.server import Answer, Server, chat, error, event, rewrite, stream
from support.tools import (
    SKERRY,
    alive,
    cli_json,
    descendants,
    query,
    samples_in,
    traces,
    wait_until,
    write_files,
    write_problem,
)

SAMPLES, SEED = int(os.environ.get("SKERRY_SOAK_SAMPLES", 2000)), int(os.environ.get("SKERRY_SOAK_SEED", 0))
LIMIT_SECONDS, REPLY_TOKENS, PRICE = 2, 100, 1.0
EVALUATOR = f"""
    import os, random

    rng, leaked = random.Random(f"{SEED}/{{os.getpid()}}"), []

    def evaluate(program):
        leaked.append(os.urandom(500_000))
        with open("data.txt") as data:
            scale = float(data.read())
        if rng.random() < 0.005:
            raise OSError("a passing fault")
        return {{"score": scale * program.value(), **{{f"metric {{number}}": number for number in range(300)}}}}
"""
# Each reply says what its own outcome must be.
CANDIDATES = {"ok": "{}", "error": "{} / 0", "invalid": "[{}]", "timeout": "{} + sum(iter(int, 1))"}
CANDIDATE_WEIGHTS = [90, 6, 3, 0.2]


class Provider:
    """Counts what it would bill, and fails in every way that real providers do."""

    def __init__(self):
        self._rng, self._lock = Random(f"provider/{SEED}"), threading.Lock()
        self.spent, self.down_until, self.replies, self.is_calm = 0.0, 0.0, 0, True

    def __call__(self, request):
        with self._lock:
            if time.monotonic() < self.down_until:
                return error(503, "down")
            (fault,) = self._rng.choices([None, *range(10)], [85, *[1.5 * (not self.is_calm)] * 10])
            free = [Answer({"error": {"code": 502}}), Answer(""), Answer("<html>Bad gateway</html>")]
            free += [error(429, "slow down", Retry_After=0.05), error(400, "content_filter")]
            return free[fault] if fault in range(len(free)) else self._billed(request, fault)

    def _billed(self, request, fault):
        self.replies += 1
        (outcome,) = self._rng.choices(list(CANDIDATES), CANDIDATE_WEIGHTS)
        text = f"{outcome}\n{rewrite(CANDIDATES[outcome].format(self.replies))}"
        usage = sum(len(message["content"]) for message in request.body["messages"]) // 4, len(text) // 4
        self.spent += PRICE * sum(usage) / 1e6
        counts = {"choices": [], "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}}
        reasoning = [{"type": "reasoning", "text": rewrite("-1")}, {"type": "text", "text": text}]
        answers = {
            5: chat(text, usage=(None, None)),
            6: chat(f"truncated\n{rewrite(0)[:20]}", finish="abort", usage=usage),
            7: stream(event(text[:9]), None),
            8: chat(reasoning, usage=usage),
            9: chat(text, usage=usage),
        }
        return answers.get(fault) or stream(event(text[:9]), event(text[9:], "stop"), counts, "data: [DONE]\n\n")


def send(processes, number):
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def milliseconds_a_sample(progress):
    (first, began), (last, ended) = progress[0], progress[-1]
    return 1000 * (ended - began) / (last - first)


class Soak:
    def __init__(self, folder, provider, url):
        self.provider, self.rng, self.out, self.temporary = provider, Random(SEED), folder / "run", folder / "tmp"
        self.problem = write_files(write_problem(folder / "problem", evaluator=EVALUATOR), {"data.txt": "1"})
        self.temporary.mkdir()
        self.log, self.faults, self.stored = (folder / "log").open("a"), Counter(), []
        settings = [f"api.input_price={PRICE}", f"api.output_price={PRICE}", f"sampling.max_tokens={REPLY_TOKENS}"]
        settings += [f"limits.seconds={LIMIT_SECONDS}", "stop.cost=0.05", "islands.population=100"]
        words = ["run", self.problem, "--out", self.out, "--api-base", url, "--model", "scripted", "--workers", 2]
        assert self.start(*words, "--samples", 5, *(f"--set={setting}" for setting in settings)).wait() == 0

    def start(self, *words):
        environment = os.environ | {"TMPDIR": str(self.temporary)}
        return psutil.Popen([*SKERRY, *map(str, words)], stdout=self.log, stderr=self.log, env=environment)

    def until_it_ends(self, *words):
        """Resume, with a fault now and then, until the run ends of its own accord."""
        self.provider.is_calm = True
        while True:
            seen, before = set(), samples_in(self.out)
            run = self.start("resume", self.out, *words)
            try:
                while run.poll() is None:
                    time.sleep(self.rng.uniform(0.2, 1.5))
                    with suppress(psutil.Error):
                        seen.update(tree := descendants(run.pid))
                        # A server that has not yet worked is not waited for, and a run that never works never ends.
                        if samples_in(self.out) > before + 20:
                            self.provider.is_calm = False
                            self.inject(run, tree)
            finally:
                send([run], signal.SIGKILL)
            self.provider.is_calm, self.provider.down_until = True, 0
            self.check_after_exit(seen)
            if run.wait() == 0:
                return cli_json("status", self.out)

    def inject(self, run, tree):
        fault = self.rng.choice(["kill", "terminate", "suspend", "suspend all", "kill a child", "outage", "lose data"])
        self.faults[fault] += 1
        if fault in ("kill", "terminate"):
            send([run], signal.SIGKILL if fault == "kill" else signal.SIGTERM)
            run.wait()
        elif fault.startswith("suspend"):
            send(stopped := [run, *tree] if fault == "suspend all" else [run], signal.SIGSTOP)
            time.sleep(LIMIT_SECONDS + 1)
            send(stopped, signal.SIGCONT)
        elif fault == "kill a child":
            send([one for one in tree if "skerry.evaluators.worker" in one.cmdline()][:1], signal.SIGKILL)
        elif fault == "outage":
            self.provider.down_until = time.monotonic() + 2
        else:
            (data := self.problem / "data.txt").rename(hidden := self.problem / ".data")
            time.sleep(self.rng.choice([1, 1, 1, 9]))
            hidden.rename(data)

    def check_after_exit(self, processes):
        wait_until(lambda: not alive(processes), 20)
        wait_until(lambda: not any(self.temporary.iterdir()), 20)
        replies = query(self.out, "SELECT id, unpacked(reply) FROM attempts ORDER BY id")
        assert replies[: len(self.stored)] == self.stored
        self.stored = replies

    def footprints(self, samples):
        """Through a stretch with no kill: the coordinator's memory, the tree's memory and size, and the progress."""
        run, readings = self.start("resume", self.out, "--samples", samples), []
        first = samples_in(self.out)
        while run.poll() is None:
            with suppress(psutil.Error):
                sizes = [one.memory_info().rss / 1e6 for one in (run, *descendants(run.pid))]
                if first + 100 < (done := samples_in(self.out)) < samples - 50:
                    readings.append((sizes[0], sum(sizes), len(sizes), (done, sum(run.cpu_times()[:2]))))
            time.sleep(0.1)
        assert run.wait() == 0
        return readings


@pytest.mark.soak
def test_a_long_run_under_random_faults(tmp_path):
    provider = Provider()
    with Server(provider) as server:
        soak = Soak(tmp_path, provider, server.url)
        status = soak.until_it_ends("--samples", 10 * SAMPLES, "--set", f"stop.cost={(cap := SAMPLES / 4000)}")
        assert status["stopped"] == "cost"
        assert cap / 2 < provider.spent <= status["cost"] <= cap

        status = soak.until_it_ends("--samples", SAMPLES, "--set", f"stop.cost={(cap := SAMPLES / 100)}")
        assert (status["samples"], sum(status["outcomes"].values()), status["pending"]) == (SAMPLES, SAMPLES, 0)
        readings = soak.footprints(2 * SAMPLES)
        soak.check_after_exit([])
    print(f"Faults: {dict(soak.faults)}. Outcomes: {status['outcomes']}. Billed {provider.spent:.3f} of {cap}.")
    assert provider.spent <= cli_json("status", soak.out)["cost"] <= cap
    assert len(soak.faults) >= 3

    attempts = traces(soak.out)[1:]
    assert [attempt["id"] for attempt in attempts] == list(range(1, 2 * SAMPLES + 1))
    intended = [attempt["reply"].rpartition("</think>")[2].split()[:1] or ["refused"] for attempt in attempts]
    assert [
        (one["id"], one["feedback"]) for one, (own,) in zip(attempts, intended, strict=True) if one["outcome"] != own
    ] == []

    coordinator, everything, processes, progress = zip(*readings, strict=True)
    quarter = len(readings) // 4
    print(f"Coordinator: {min(coordinator):.0f} to {max(coordinator):.0f} MB. In all: {max(everything):.0f} MB.")
    early, late = milliseconds_a_sample(progress[:quarter]), milliseconds_a_sample(progress[-quarter:])
    print(f"The coordinator's CPU time for a sample: {early:.1f} ms in the first quarter, {late:.1f} ms in the last.")
    assert median(coordinator[-quarter:]) < median(coordinator[:quarter]) + 10 + SAMPLES / 1000
    assert max(everything) < min(everything) + 800  # The evaluator leaks 500 MB for each thousand samples.
    assert median(processes[-quarter:]) <= median(processes[:quarter]) + 2
