import re
from itertools import count
from types import SimpleNamespace

import pytest

import skerry
from skerry.cli.status import describe_status
from skerry.evolve.errors import InputError
from skerry.evolve.models.ensemble import Ensemble
from skerry.evolve.protocols import Model
from skerry.evolve.store.reader import reading
from skerry.evolve.store.writer import Store
from skerry.evolve.types import Completion, Direction, Tokens
from skerry.report.overview import run_overview
from skerry.rl.learning.imitation import Imitation
from skerry.rl.learning.learner import LoraLearner
from support.tools import query, traces, write_problem

BEATS = {"rock": "scissors", "paper": "rock", "scissors": "paper"}


def block(body):
    return f"# EVOLVE-BLOCK-START\n{body}\n# EVOLVE-BLOCK-END\n"


def fence(code):
    return f"Here it is.\n```python\n{code}\n```"


def run(problem, out, model, **settings):
    return skerry.run(problem, out, model=model, quiet=True, workers=1, **settings)


def prompts(out):
    return [trace["prompt"] for trace in traces(out)[1:]]


class Crash(Exception):
    pass


def crash_before_epoch(monkeypatch, number):
    """As a kill would, once all the work for that epoch is paid for and none of its scores is stored."""
    begin = Store.begin_epoch

    def crashing(store, epoch, results):
        if epoch.number == number:
            monkeypatch.undo()
            raise Crash
        begin(store, epoch, results)

    monkeypatch.setattr(Store, "begin_epoch", crashing)


@pytest.fixture
def game(tmp_path):
    evaluator = f"""
        BEATS = {BEATS}
        def evaluate(program, opponents):
            ours, theirs = program.move(), [opponent.move() for opponent in opponents]
            return {{"score": sum(1 if BEATS[ours] == one else -2 * (BEATS[one] == ours) for one in theirs[-1:]),
                    "field": " ".join(theirs)}}
    """
    return write_problem(tmp_path / "game", seed=block("def move():\n    return 'rock'"), evaluator=evaluator)


def player():
    turns = count()
    return lambda _: fence(f"def move():\n    return '{('scissors', 'paper')[next(turns) % 2]}'")


def test_plain_islands_play_only_the_seeds(game, out):
    result = run(game, out, player(), samples=4)
    assert (result.best()[0].metrics["field"], result.status()["epoch"]) == ("rock", None)
    assert "paper" in result.best()[0].source


def test_red_queen_answers_each_champion_and_ranks_by_one_final_field(game, out, monkeypatch):
    settings = {"strategy": "red-queen", "epochs": {"samples": 2}, "adapt": ["operator"], "samples": 4}
    settings["islands"] = {"selection": "seeds"}  # One parent's history would reach across the epochs.
    crash_before_epoch(monkeypatch, 2)
    with pytest.raises(Crash):
        run(game, out, player(), **settings)
    assert skerry.Run.open(out).best()[0].metrics["field"] == "rock"
    result = run(game, out, player(), **settings)

    # Scissors lost to the seed and was dropped, and is the champion when it is written again to meet paper.
    report = run_overview(out, max_attempts=50, max_bytes=10**6)
    assert [(epoch["number"], epoch["best"]) for epoch in report["epochs"]] == [(1, 2), (2, 3)]
    assert [(one.id, one.score, one.metrics["field"]) for one in result.best(5)] == [
        (0, 1, "rock paper scissors"),
        (3, 0, "rock paper scissors"),
        (2, -2, "rock paper scissors"),
    ]
    assert [(trace["score"], trace["earlier_scores"]) for trace in traces(out)[1:3]] == [
        (None, {"1": -2}),
        (-2, {"1": 1, "2": 0}),
    ]
    assert "Attempt 1" in prompts(out)[1] and "Attempt 1" not in "".join(prompts(out)[2:])
    status = result.status()
    assert status["epoch"]["final"] and "final evaluation" in describe_status(status)
    assert (status["operators"]["rewrite"]["valid"], status["operators"]["rewrite"]["gains"]) == (3, 2)

    before = traces(out)
    run(game, out, player(), **settings)
    assert traces(out) == before
    (game / "evaluator.py").write_text((game / "evaluator.py").read_text().replace("-2 *", "-3 *"))
    longer = run(game, out, player(), rescore=True, samples=5)
    assert (longer.status()["samples"], longer.status()["epoch"]["final"]) == (5, True)
    assert (min(one.score for one in longer.best(9)), traces(out)[1]["score"]) == (-3, None)

    plain = run(game, out, player(), strategy="islands", samples=6)
    assert {one.metrics["field"] for one in plain.best(9)} == {"rock"}


def test_a_target_ends_the_run_only_if_it_holds_in_the_next_epoch(game, out):
    result = run(game, out, player(), strategy="red-queen", stop={"target": 1}, samples=50).status()
    assert (result["stopped"], result["samples"]) == ("target", 3)
    longer = run(game, out, player(), stop={"target": ""}, samples=4).status()
    assert (longer["samples"], longer["epoch"]["number"]) == (4, result["epoch"]["number"] + 2)


@pytest.fixture
def absolute(tmp_path):
    evaluator = "def evaluate(program):\n    return int(program.size(3) == 3)\n"
    return write_problem(tmp_path / "absolute", seed=block("def size(x):\n    return x"), evaluator=evaluator)


class Coder:
    """It writes a right program among wrong ones, and one wrong test among right ones."""

    def __init__(self):
        self.bodies, self.questions = iter(["3", "abs(x)", "max(x, 0)", "max(x, -x)"] * 9), 0

    def __call__(self, messages):
        if "new tests" not in messages[-1]["content"]:
            return fence(f"def size(x):\n    return {next(self.bodies)}")
        self.questions += 1
        return fence("from solution import size\nassert size(-2) == 2\nassert size(0) == 0\nassert size(1) == 7")


def test_cocoevo_finds_the_fault_that_the_evaluator_misses_and_drops_a_wrong_test(absolute, out, monkeypatch):
    assert run(absolute, out / "plain", Coder(), samples=4).best()[0].id == 0
    coder, settings = Coder(), {"strategy": "cocoevo", "epochs": {"samples": 2}, "samples": 4}
    crash_before_epoch(monkeypatch, 2)
    with pytest.raises(Crash):
        run(absolute, out, coder, **settings)
    result = run(absolute, out, coder, **settings)

    assert {one.id for one in result.best(2)} == {2, 4}
    assert (coder.questions, result.status()["samples"]) == (2, 4)
    assert "assert size(-2) == 2" in prompts(out)[0]
    with reading(out) as stored:
        assert stored.record.epoch.state["tests"] and "== 7" not in str(stored.record.epoch.state["tests"])


def test_each_method_of_a_test_class_is_a_test(absolute, out):
    suite = """
import unittest
class Sizes(unittest.TestCase):
    def setUp(self):
        self.x = 2
    def test_above(self):
        self.assertEqual(size(self.x), 2)
    def test_below(self):
        self.assertEqual(size(-self.x), 2)
unittest.main()
class TestPlain:
    def test_zero(self):
        assert size(0) == 0
    def test_cut_off(self):
        assert size("""

    def model(messages):
        return fence(suite if "new tests" in messages[-1]["content"] else "def size(x):\n    return abs(x)")

    ranked = run(absolute, out, model, strategy="cocoevo", samples=1).best(2)
    assert [one.metrics["test_verdicts"] for one in ranked] == ["111", "101"]


@pytest.fixture
def costly(tmp_path):
    evaluator = f"""
        def evaluate(program):
            with open({str(tmp_path / "calls")!r}, "a") as calls:
                calls.write(".")
            return program.value() if program.value() <= 10 else -1
    """
    return write_problem(tmp_path / "costly", evaluator=evaluator)


class Optimist:
    """Its first scorer misses the limit. It mends that once it is shown a program that the scorer overrates."""

    def __init__(self):
        self.values = iter([3, 50, 60, 4, 70, 8, 80, 5, 90, 6, 9, 95])

    def __call__(self, messages):
        if "score(program)" not in (question := messages[-1]["content"]):
            return fence(f"def value():\n    return {next(self.values)}")
        limit = " if program.value() <= 10 else -1" * bool(re.search(r"True score: -1\n.*gives: 60", question))
        return fence(f"def score(program):\n    return program.value(){limit}")


def test_a_scorer_is_repaired_by_few_calls_of_the_oracle_which_ranks_the_export(costly, out, monkeypatch):
    model, settings = Optimist(), {"strategy": "hase", "epochs": {"samples": 4, "oracle_calls": 1}, "samples": 12}
    crash_before_epoch(monkeypatch, 2)
    with pytest.raises(Crash):
        run(costly, out, model, **settings)
    assert skerry.Run.open(out).best()[0].score == 60
    assert ["return 0" in path.read_text() for path in skerry.Run.open(out).export()] == [True]
    result = run(costly, out, model, **settings)

    assert [one.score for one in result.best(9)] == [9, 8, 0, -1]
    # The seed is scored twice more to find noise, and the winner once more.
    assert result.status()["epoch"]["oracle_calls"] == len((costly.parent / "calls").read_text()) - 3 == 4
    assert "return 9" in (out / "export" / "rank-1.py").read_text()


@pytest.mark.parametrize("strategy", ["cocoevo", "hase"])
def test_useless_answers_do_not_stall_a_run(strategy, problem, out):
    values = count(1)

    def model(messages):
        asks_for_a_check = "checks other programs" in messages[0]["content"]
        return "def score(:" if asks_for_a_check else fence(f"def value():\n    return {next(values)}")

    assert run(problem, out, model, strategy=strategy, epochs={"samples": 2}, samples=4).best()[0].score == 4


@pytest.mark.parametrize(("first", "fault"), [("program.worth()", "fails.*worth"), ("7", "never uses its argument")])
def test_the_model_is_told_why_its_scorer_was_not_used(first, fault, problem, out):
    values = count(1)

    def model(messages):
        if "score(program)" not in (question := messages[-1]["content"]):
            return fence(f"def value():\n    return {next(values)}")
        assert "`program.value(...)`" in question
        is_told = re.search(f"(?s)not used, because it {fault}", question)
        return fence(f"def score(program):\n    return {'program.value()' if is_told else first}")

    run(problem, out, model, strategy="hase", epochs={"samples": 1}, samples=2)
    assert [trace["earlier_scores"] for trace in traces(out)[1:]] == [{"1": 0, "2": 1}, {"2": 2}]


def test_the_cost_cap_holds_for_the_questions_between_epochs(problem, out, server):
    settings = {"api_base": server.url, "api": {"input_price": 1e6, "output_price": 1e6}, "stop": {"cost": 1}}
    status = run(problem, out, "scripted", strategy="cocoevo", sampling={"max_tokens": 9}, **settings).status()
    assert (status["stopped"], status["cost"], query(out, "SELECT count(*) FROM journal")) == ("cost", 0, [(0,)])


def test_a_given_scorer_must_score_the_seed(problem, out, tmp_path):
    (tmp_path / "scorer.py").write_text("def score(program):\n    return program.worth()\n")
    with pytest.raises(InputError, match=r"(?s)must score the seed.*worth"):
        run(problem, out, player(), strategy="hase", epochs={"scorer": tmp_path / "scorer.py"})


def test_a_learner_is_paid_for_tests_and_starts_each_epoch_afresh(absolute, out, monkeypatch):
    programs = iter(["3", "0", "abs(x)", "-x"])
    suites = iter(["assert size(3) == 3", "assert size(3) != 9", "assert size(3) == 0", "no test"] * 2)

    class Policy:
        def fits(self, prompt):
            return True

        async def sample(self, proposal, count):
            is_question = proposal.operator == "question"
            text = next(suites) if is_question else f"def size(x):\n    return {next(programs)}"
            return [Completion(fence(text), tokens=Tokens([1], [2], [-1.0]))]

    class Algorithm:
        def __init__(self):
            self.rewards, self.forgotten = [], 0

        def steps(self, groups, imitated, version):
            self.rewards += [[rollout.reward for rollout in group] for group in groups]
            return []

        def begin_epoch(self):
            self.forgotten += 1

    async def open_models(job, context, workers):
        return Ensemble(job.settings, [Model("m", Policy(), 4)], 1, learner)

    idle = {"policy": None, "trainer": None, "detector": None, "checkpoints": SimpleNamespace(newest=0), "keep": 1}
    learner = LoraLearner(
        model="m",
        wait=None,
        direction=Direction.MAXIMIZE,
        reward=lambda attempt, ranking: 10 + len(ranking.known),
        algorithm=Algorithm(),
        imitation=Imitation((0, 0), 1, None, None),
        groups_per_update=1,
        **idle,
    )
    monkeypatch.setattr("skerry.engine.session.open_models", open_models)
    run(absolute, out, "m", strategy="cocoevo", epochs={"samples": 3}, samples=4)

    # At first only the seed stands, and it is correct. Then one program is incorrect, and only the first test shows it.
    first_tests, first_programs, second_tests, second_programs = learner.algorithm.rewards
    assert (first_tests, second_tests) == ([1, 1, -1, -1], [1, 0, -1, -1])
    # The known behaviours are the seed's, and then the survivors' two. None is left over from the first epoch.
    assert (first_programs, second_programs, learner.algorithm.forgotten) == ([11] * 3, [12], 2)
