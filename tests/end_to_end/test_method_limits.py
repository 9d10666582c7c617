"""What the methods with state of their own share with `islands`: a kill loses nothing, and the cost cap holds."""

import subprocess
import threading
from itertools import count

import pytest

from support.server import chat, rewrite
from support.tools import SEED, SKERRY, query, search, write_files, write_problem

REPLIES = "SELECT id, reply FROM attempts ORDER BY id"
# Words of each method's question, and an answer to it. The last two methods ask none, and are killed at a sample.
QUESTIONS = {
    "k-search": ("The tree of plans", '{"plan": "Return more", "promise": 1}'),
    "deepevolve": ("ideas to improve", '{"idea": "Return more"}'),
    "evox": ("a better strategy", "```python\ndef select(programs, count):\n    return programs[0], [], ''\n```"),
    "cocoevo": ("new tests", "assert value() < 1"),
    "hase": ("score(program)", "def score(program):\n    return -program.value()"),
    "red-queen": ("", ""),
    "evolattice": ("", ""),
}
SETTINGS = "concurrency = 1\nworkers = 1\nplans.patience = 1\nselector.window = 1\nepochs.samples = 2\n"


@pytest.fixture
def duel(tmp_path):
    evaluator = "def evaluate(program, opponents):\n    return program.value() - opponents[-1].value()\n"
    return write_problem(tmp_path / "duel", seed=SEED, evaluator=evaluator)


class Loser:
    """Each program is worse than the last, so that plans end, the search stalls and the scorer is wrong."""

    def __init__(self, strategy):
        self.words, self._answer = QUESTIONS[strategy]
        self.programs, self._values = 0, count(-1, -1)

    def __call__(self, request):
        if self.words and self.words in request.prompt:
            return chat(self._answer, usage=(0, 100))
        self.programs += 1
        return chat(rewrite(next(self._values)), usage=(0, 100))


@pytest.mark.parametrize("strategy", QUESTIONS)
@pytest.mark.slow
def test_a_kill_during_a_request_loses_no_attempt(strategy, duel, out, server, tmp_path):
    model, reached, killed = Loser(strategy), threading.Event(), threading.Event()

    def respond(request):
        if model.programs >= 2 and model.words in request.prompt and not reached.is_set():
            reached.set()
            killed.wait()
            return chat("Nobody reads this.")
        return model(request)

    server.respond = respond
    write_files(tmp_path, {"settings.toml": f'strategy = "{strategy}"\n{SETTINGS}'})
    words = [
        "run",
        duel,
        "--out",
        out,
        "--api-base",
        server.url,
        "--samples",
        5,
        "--config",
        tmp_path / "settings.toml",
    ]
    with subprocess.Popen([*SKERRY, *map(str, words)]) as process:
        while not reached.wait(0.1):
            assert process.poll() is None
        process.kill()
    killed.set()
    stored = query(out, REPLIES)
    status = search(duel, out, server, samples=5).status()

    assert len(stored) > 2 and query(out, REPLIES)[: len(stored)] == stored
    assert status["outcomes"] == {"ok": 5}
    assert model.programs <= 5 + (strategy == "evox")  # Its question has a sample in flight beside it.


@pytest.mark.parametrize("strategy", ["evox", "cocoevo", "hase"])
def test_questions_are_paid_for_under_the_cost_cap(strategy, duel, out, server):
    server.respond = model = Loser(strategy)
    prices = {"api": {"input_price": 0, "output_price": 10_000}, "sampling": {"max_tokens": 100}}
    settings = {"strategy": strategy, "selector": {"window": 1}, "epochs": {"samples": 2}, "concurrency": 1}
    status = search(duel, out, server, stop={"cost": 5.5}, **prices, **settings).status()

    assert (len(server.requests), status["cost"], status["stopped"]) == (5, 5, "cost")
    assert any(model.words in request.prompt for request in server.requests)
