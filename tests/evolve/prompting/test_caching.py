"""What is stable comes first in a prompt, and its breakpoints say where that ends."""

import re
from itertools import pairwise
from random import Random

import pytest

import skerry
from skerry import Problem
from skerry.evolve.code.blocks import editable_text
from skerry.evolve.code.fences import fenced
from skerry.evolve.config.settings import Settings
from skerry.evolve.prompting.breakpoints import question_prompt
from skerry.evolve.prompting.context import PromptContext
from skerry.evolve.prompting.differences import short_diff
from skerry.evolve.prompting.prompts import Prompts
from skerry.evolve.types import Program
from support.tools import search, write_files

BODY = "".join(f"    total += {number} * step({number})\n" for number in range(40))
BLOCK = f"def value():\n    total = 0\n{BODY}    return total\n"
SEED = f"def step(n):\n    return n\n# EVOLVE-BLOCK-START\n{BLOCK}# EVOLVE-BLOCK-END\n"
PROBLEM = Problem(SEED, lambda program: program.value(), description="Raise the total. It costs $5 and $parent.")
TEMPLATES = ["diff", "rewrite", "crossover", "instruct", "question"]


def program(id, old="", new="", feedback=""):
    return Program(id, SEED.replace(old, new), id + 0.5, id + 0.5, str(id), feedback=feedback)


PARENT, RELATIVE = program(1, "30 *", "31 *", "too low"), program(2, "35 *", "36 *")
STRANGER = program(3, BODY, "    total = 7\n")


def render(name, context, instruction="", **settings):
    return Prompts(PROBLEM, Settings(prompt=settings)).render(name, context, instruction=instruction)


def marked(prompt):
    assert list(prompt.breakpoints) == sorted(set(prompt.breakpoints)) and len(prompt.breakpoints) <= 3
    ends = [0, *prompt.breakpoints, len(prompt.user)]
    assert all(prompt.user[start:stop].strip() for start, stop in pairwise(ends))
    return [prompt.user[:end] for end in prompt.breakpoints]


def patched(text, diff):
    """The text after a unified diff, whose line numbers must be right."""
    lines = text.splitlines(keepends=True)
    hunks = re.findall(r"@@ -(\d+),(\d+) .*\n((?:[ +-].*\n)+)", diff)
    for start, count, body in reversed(hunks):
        old, new = ([line[1:] for line in body.splitlines(True) if line[0] != other] for other in "+-")
        place = slice(int(start) - 1, int(start) - 1 + int(count))
        assert lines[place] == old
        lines[place] = new
    return "".join(lines)


@pytest.mark.parametrize("name", TEMPLATES)
def test_prompts_on_one_parent_are_equal_up_to_its_end_and_all_are_equal_up_to_its_start(name):
    plain = render(name, PromptContext(0, [PARENT]), "Ask.")
    full = PromptContext(
        1, [PARENT, STRANGER], [RELATIVE], weak_cases=[("a", 1, 2)], best=RELATIVE, notes=("N",), hints=("H",)
    )
    task, stable, parent = marked(render(name, full, "Answer."))
    assert marked(plain) == [task, stable, parent]
    assert "def step" in task and stable.endswith("# Programs") and parent.endswith("1.5\nFeedback: too low")
    assert fenced(editable_text(PARENT.source), "python") in parent
    assert marked(render(name, PromptContext(0, [STRANGER])))[:2] == [task, stable]
    assert marked(render("diff", full))[0] == task


def test_prompts_on_relatives_are_equal_up_to_the_first_line_that_differs():
    start = render("diff", PromptContext(0, [PARENT])).user.partition("31 *")[0]
    assert "29 * step" in start and render("diff", PromptContext(0, [RELATIVE])).user.startswith(start)


def test_a_program_that_will_not_be_shown_again_gets_no_breakpoint():
    assert marked(render("instruct", PromptContext(0, [PARENT], broken=RELATIVE), "Mend it."))[-1].endswith(
        "# Programs"
    )
    assert marked(render("write", PromptContext(0, [], hints=("H",))))[-1].endswith("in one fenced block of python.")


def test_a_relative_is_a_diff_and_a_stranger_or_a_second_parent_is_whole():
    text = render("crossover", PromptContext(0, [PARENT, program(4, "+= 9 *", "-= 9 *")], [RELATIVE, STRANGER])).user
    (diff,) = re.findall(r"```diff\n(.*?)```\nIts results: score 2.5", text, re.DOTALL)
    assert patched(editable_text(PARENT.source), diff) == editable_text(RELATIVE.source)
    assert f"Earlier program:\n```python\n{editable_text(STRANGER.source)}```\nIts results: score 3.5" in text
    assert text.count("20 * step(20)") == 2 and "-= 9 *" in text.partition("Second program")[2]


@pytest.mark.parametrize("seed", range(20))
def test_a_diff_leaves_nothing_out(seed):
    rng = Random(seed)
    lines = [rng.choice(["\n", "    pass\n", f"x = {number}\n"]) for number in range(400)]
    before = "".join(lines)
    for place in (rng.choice([0, 1, len(lines), rng.randrange(len(lines))]) for _ in range(4)):
        lines[place : place + rng.randrange(3)] = [f"y = {rng.random()}\n"] * rng.randrange(1, 3)
    assert patched(before, short_diff(before, "".join(lines))) == "".join(lines)


def test_a_users_template_keeps_its_order_and_its_whole_examples(tmp_path):
    files = {"diff.txt": "$$1 $description\n\n$examples$parent\n\nGo.", "program.txt": "$title has $score\n$code"}
    folder, context = write_files(tmp_path, files), PromptContext(0, [PARENT], [RELATIVE])
    prompt = render("diff", context, templates=folder)
    assert marked(prompt) == [f"$1 {PROBLEM.description}"]
    assert f"Earlier program has 2.5\n```python\n{editable_text(RELATIVE.source)}```" in prompt.user
    assert marked(render("diff", PromptContext(0, [PARENT], notes=("N",)), templates=folder)) == ["$1"]
    completion = Prompts(PROBLEM, Settings(prompt={"templates": folder})).render("complete", context, function="value")
    assert "Current program has 1.5" in completion.user


def test_a_question_is_marked_only_between_two_parts():
    assert marked(question_prompt("", "The task.", "The news.")) == ["The task."]
    assert not question_prompt("", "", "The news.").breakpoints and not question_prompt("", "Once.", "").breakpoints


def test_the_breakpoints_of_a_run_reach_its_model(problem, out, server):
    attempts: list[skerry.Attempt] = []
    search(problem, out, server, samples=6, concurrency=1, callbacks=[attempts.append])
    prefixes = [marked(attempt.proposal.prompt) for attempt in attempts]
    assert len({task for task, _, _ in prefixes}) == 1
    for attempt, (_, _, parent) in zip(attempts, prefixes, strict=True):
        assert parent.endswith(f"Its results: score {attempt.proposal.parents[0].score:.12g}")
