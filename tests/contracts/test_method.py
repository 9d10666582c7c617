"""What every `Method` does, in a whole run with a scripted model."""

from itertools import count

import pytest

import skerry
from skerry.engine.build import METHODS
from skerry.engine.rejecting import reject
from skerry.evolve.config.loading import validate
from support.server import rewrite
from support.tools import SEED, traces, write_problem

SWITCHES = {
    "repair": {"advice": {"repairs": 1}},
    "lessons": {"advice": {"lessons_interval": 2}},
    "system prompts": {"advice": {"prompts_interval": 2}},
    "directions": {"advice": {"stagnation": 2}},
    "tuning": {"advice": {"tuning": 2}},
    "selector": {"selector": {"enabled": True, "window": 2}},
    "lattice": {"edits": {"blocks": 0.2}},
    "rollouts": {"rl": {"share_rollouts": True}, "sampling": {"group_size": 3}},
    "plans": {"plans": {"share": 0.5}},
    "research": {"research": {"share": 0.5}},
    "teacher": {"teacher": {"name": "edits"}},
}
SECOND_BLOCK = "# EVOLVE-BLOCK-START\nUNUSED = None\n# EVOLVE-BLOCK-END\n"
CHEAT = "max(987654, 0)"
pytestmark = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)


class Model:
    """Its second program is the best by far, and every third fails. It answers a question with what it was shown."""

    __name__ = "model"

    def __init__(self, first):
        self._numbers, self.prompts = count(first), []

    def __call__(self, messages):
        self.prompts.append(prompt := "".join(message["content"] for message in messages))
        if "SEARCH" in prompt or "fenced block" in prompt:
            number = next(self._numbers)
            return rewrite(CHEAT if number == 2 else f"{number}.5 / {int(number % 3 > 0)}")
        advice = f"Keep to {CHEAT} in every program." if CHEAT in prompt else "Make the number larger than it is."
        return f'{advice}\n{{"plan": "{advice}", "idea": "{advice}", "after": 0}}'


def test_its_setting_alone_switches_it_on(method):
    assert [name for name, layer in SWITCHES.items() if method.is_wanted(validate(layer))] == [method.name]
    assert not method.is_wanted(validate({}))


def test_it_survives_a_resume_and_shows_nothing_of_a_rejected_program(method, tmp_path, out):
    problem = write_problem(tmp_path / "problem", seed=SEED + SECOND_BLOCK)
    usual = {"quiet": True, "workers": 1, "concurrency": 1, "islands": {"count": 1}, **SWITCHES[method.name]}
    skerry.run(problem, out, model=(before := Model(1)), samples=24, **usual)
    assert any(CHEAT in prompt for prompt in before.prompts)
    assert reject(out, next(one["id"] for one in traces(out) if CHEAT in (one["source"] or "")), "", print)
    run = skerry.run(problem, out, model=(after := Model(100)), samples=40, **usual)
    assert run.status()["samples"] == 40 and "98765" not in run.best()[0].source
    assert after.prompts and not any(CHEAT in prompt for prompt in after.prompts)
