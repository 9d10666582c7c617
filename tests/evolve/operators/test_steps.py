"""The parts of the operators of several steps: reading answers, the tree of plans, and the sources of research."""

import asyncio
import sys

import psutil
import pytest

from skerry import Settings, SkerryError
from skerry.evolve.methods.plans.tree import PlanTree
from skerry.evolve.methods.research.sources import Sources
from skerry.evolve.models.questions import ask
from skerry.evolve.operators.steps.answers import records_in
from skerry.evolve.protocols import Model
from skerry.evolve.types import Completion, Prompt
from support.tools import alive, program, wait_until


@pytest.mark.parametrize(
    "answer",
    [
        '{"plan": "Use a {set} here", "promise": 0.7}',
        '```json\n{"plans": [\n\t{\n\t"Plan": "Use a {set} here",\n\t"promise":"70%",\n}]}\n```',
        "1. {action: \"Use a {set} here\", 'promise': 7/10}",
        '{"plan": "Use a {set} here", "ratings": {"promise": 0.7, "difficulty": 2}}',
        '{"id": 1, "plan": "Use a {set} here", "promise": 0.7, "after": "plan 99"}\n{"plan": "This one was cut o',
    ],
)
def test_plans_are_read_as_models_write_them(answer):
    tree = PlanTree(Settings().plans, [], lambda plan: None)
    tree.add_root(program(0, 0))
    tree.revise(records_in(answer, "plan"), [])
    assert (tree.next().action, tree.next().promise, tree.next().parent) == ("Use a {set} here", 0.7, 0)
    assert len(tree.plans) == 4


def test_prose_stands_in_for_objects():
    answer = "Here are some plans:\n1. Sort the items first.\n```python\nx = {1: 2}\n```\n- Cache the best fit."
    assert records_in(answer, "plan") == [{"plan": "Sort the items first."}, {"plan": "Cache the best fit."}]


@pytest.mark.parametrize(
    "answer",
    [
        '```json\n{\n  "query": [\n    "drag at speed",\n    "the Duffing term"\n  ]\n}\n```',
        'Here you are:\n["drag at speed", "the Duffing term"]',
        '{"queries": [\n  "drag at speed",\n  "the Duffing term",\n',
    ],
)
def test_a_list_of_texts_stands_in_for_objects(answer):
    assert records_in(answer, "query") == [{"query": "drag at speed"}, {"query": "the Duffing term"}]


def test_latex_in_a_string_stays_text():
    answer = r'{"idea": "Add \(\frac{x}{2} \times \\pi\),\nthe \"drive\" at \u03c9"}'
    assert records_in(answer, "idea") == [{"idea": 'Add \\(\\frac{x}{2} \\times \\pi\\), the "drive" at \u03c9'}]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>READY</think>Not yet.", "Not yet."),
        ("<|channel|>analysis<|message|>READY<|end|><|start|>assistant<|channel|>final<|message|>Not yet.", "Not yet."),
        ("analysisREADY, perhaps.assistantfinalNot yet.", "Not yet."),
        ("<think>READY, perhaps", ""),
        ("<|channel|>analysis<|message|>READY, perhaps", ""),
    ],
)
def test_an_answer_comes_without_the_reasoning(reply, answer):
    class Policy:
        def fits(self, prompt):
            return True

        async def sample(self, proposal, count):
            return [Completion(reply)]

    assert asyncio.run(ask(Model("m", Policy()), Prompt(), 0)) == answer


def test_a_revision_adds_at_most_three_and_a_plan_waits_for_its_parent():
    tree = PlanTree(Settings().plans, [], lambda plan: None)
    tree.add_root(program(0, 0))
    tree.revise([{"plan": "a", "promise": "0.1"}, {"plan": "b", "after": "1", "promise": "1"}], [])
    assert tree.next().action == "a"
    tree.revise([*({"plan": name, "promise": "0.2"} for name in "cdef"), {"plan": "", "id": "1", "promise": ".9"}], [])
    assert ([plan.action for plan in tree.plans.values()][4:], tree.next().action) == (["c", "d", "e"], "a")
    tree.revise([{"plan": "", "id": "1", "delete": "true"}], [])
    assert tree.next().action == "b"


def look_up(**research):
    said = []
    found = asyncio.run(Sources(Settings(research=research).research).look_up("x", lambda _, text: said.append(text)))
    return found, "".join(said)


def test_a_command_that_fails_or_hangs_finds_nothing_and_leaves_no_process(tmp_path):
    found, said = look_up(command=[sys.executable, "-c", "print('half'); exit('no key')"])
    assert not found and "status 1. no key" in said
    found, said = look_up(command=["sh", "-c", 'sleep 20 & echo $! > "$0"; wait', str(tmp_path / "pid")], seconds=0.5)
    assert not found and "research.seconds" in said
    pid = int((tmp_path / "pid").read_text())
    wait_until(lambda: not alive(process for process in psutil.process_iter() if process.pid == pid), seconds=10)


def test_a_wrong_source_is_named_at_once(tmp_path):
    for name, value in {"documents": [tmp_path], "command": "no-such-program --flag"}.items():
        with pytest.raises(SkerryError, match=f"research.{name}"):
            look_up(**{name: value})


@pytest.mark.parametrize("refusal", ["I'm sorry, but I can't help with that.", "I cannot see any program here."])
def test_a_refusal_is_no_plan(refusal):
    assert records_in(refusal, "plan") == []
    assert records_in(f"{refusal}\n- Sort the items first.", "plan") == [{"plan": "Sort the items first."}]
