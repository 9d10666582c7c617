"""A selection strategy that the model rewrites, and that runs only in the sandbox."""

import math
import re
from itertools import count

import pytest

import skerry
from skerry.evolve.methods.evox.selector import merit_of
from skerry.evolve.store.reader import stored_record
from support.server import rewrite
from support.tools import traces

SEED_ONLY = "return min(programs, key=lambda one: one['id']), [], 'diverge'"
WORST = "return programs[-1], [], ''"


class Strategist:
    """Most children are a little worse than their parent. Only one that is told to diverge from the seed is better."""

    def __init__(self, *strategies):
        self.questions, self._strategies, self._calls = [], list(strategies), count(1)

    def __call__(self, messages):
        prompt = messages[-1]["content"]
        if "Write a better strategy" in prompt:
            self.questions.append(prompt)
            body = self._strategies.pop(0) if self._strategies else None
            return f"```python\ndef select(programs, count):\n    {body}\n```" if body else "I cannot."
        if "Write two instructions" in prompt:
            return "1. **Refine:** Look for a small gain.\n2. **Diverge:** Take a leap in the dark."
        parent, call = int(re.findall(r"Current program.*?return (-?\d+)", prompt, re.DOTALL)[-1]), next(self._calls)
        return rewrite(100 * call if "Take a leap" in prompt and parent == 0 else f"{parent - 1} + 0 * {call}")


def run(problem, out, model, samples, strategy="evox", **selector):
    settings = {"strategy": strategy, "selector": {"window": 4, **selector}}
    return skerry.run(problem, out, model=model, samples=samples, quiet=True, workers=1, **settings)


def faults(out):
    return [strategy["fault"] for strategy in stored_record(out).method_states["selector"]["state"]["strategies"]]


def test_a_stall_brings_a_validated_strategy_which_a_resume_keeps(problem, out, tmp_path):
    outside = tmp_path / "outside"
    model = Strategist(f"open({str(outside)!r}, 'w')", "return programs[0], programs, ''", SEED_ONLY)
    run(problem, out, model, 5)
    assert not model.questions  # It is due, and no sample is left to select for.
    run(problem, out, model, 8)
    best = run(problem, out, model, 12).best(1)[0]
    attempts = traces(out)

    assert len(model.questions) == 3 and not outside.exists()
    assert "The strategy sees 7 programs" in model.questions[0] and "random.choice" in model.questions[0]
    assert "Error" in model.questions[1] and "examples, and count was 3" in model.questions[2]
    assert [one["score"] for one in attempts[7:]] == [700, 800, 900, 1000, 1100, 1200]
    assert (best.score, faults(out)) == (1200, ["", ""])
    assert run(problem, tmp_path / "plain", Strategist(SEED_ONLY), 12, "islands").best(1)[0].score == 0


@pytest.mark.parametrize(
    ("strategy", "fault"),
    [
        (f"assert len(programs) < 8, 'too many'; {WORST}", "too many"),
        (f"__import__('time').sleep(30 * (len(programs) > 7)); {WORST}", "limits.seconds"),
        (WORST, "worse programs"),
    ],
    ids=["fails", "hangs", "harms"],
)
def test_a_bad_strategy_is_withdrawn_and_its_programs_stay(strategy, fault, problem, out):
    model = Strategist(strategy)
    status = run(problem, out, model, 15, seconds=2).status()
    attempts = traces(out)

    assert faults(out)[0] == "" and fault in faults(out)[1]
    assert status["outcomes"] == {"ok": 15}
    is_worst = [one["score"] < min(other["score"] for other in attempts[: one["id"]]) for one in attempts[1:]]
    assert all(is_worst[5:7]) and not all(is_worst[9:])
    assert "withdrawn because" in model.questions[1]


def test_a_strategy_need_not_import_what_it_is_told_that_it_may_use(problem, out):
    run(problem, out, Strategist("return random.choice(programs[: math.isqrt(len(programs))]), [], ''"), 6)
    assert faults(out) == ["", ""]


def test_merit_follows_the_formula():
    assert merit_of(math.e - 1, math.e + 2, 9) == pytest.approx(2)
    assert merit_of(-5, -1, 4) == 2
