"""What a model is told. To renew a snapshot, delete its file, run the test, and read the new one before you commit."""

from pathlib import Path

import pytest

import skerry
from skerry import Invalid, Problem
from support.server import chat, error, rewrite
from support.tools import SEED, search, traces, write_files

SNAPSHOTS = Path(__file__).with_name("snapshots")
DIFFS_ONLY = {"prompt": {"rewrite": 0, "crossover": 0}, "islands": {"count": 1}, "workers": 1}
BLOCK = """def priority(job, now):
    slack = job.deadline - now - job.duration
    urgency = 1 / (1 + max(0, slack))
    return urgency * job.weight
"""
REPORT = '''def report_{number}(jobs, now):
    """Column {number} of the daily report."""
    rows = []
    for job in jobs:
        if job.deadline > now + {number}:
            rows.append((job.weight, job.duration))
    rows.sort()
    return rows[:{number}]


'''
HEAD = '''"""A scheduler for one machine."""

import heapq
from dataclasses import dataclass


@dataclass
class Job:
    duration: int
    deadline: int
    weight: float


def sample_jobs():
    return [Job(1 + n * 7 % 5, 3 + n * 11 % 60, 1 + n % 4) for n in range(30)]


'''
TAIL = '''

def lateness():
    """The weighted lateness when the job of the highest priority always runs next."""
    jobs, now, total = sample_jobs(), 0, 0
    while jobs:
        job = max(jobs, key=lambda job: priority(job, now))
        jobs.remove(job)
        now += job.duration
        total += job.weight * max(0, now - job.deadline)
    return total


'''


def long_problem():
    before, after = ("".join(REPORT.format(number=number) for number in part) for part in (range(50), range(50, 97)))
    seed = f"{HEAD}{before}# EVOLVE-BLOCK-START\n{BLOCK}# EVOLVE-BLOCK-END\n{TAIL}{after}"
    assert seed.count("\n") > 1000
    description = "Choose the order of jobs on one machine. The score is their weighted lateness."
    return Problem(seed, lambda program: program.lateness(), description=description, direction="minimize")


def diff(reason, old, new):
    return f"{reason}\n\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE"


def text_of(request):
    return "".join(f"[{message['role']}]\n{message['content']}\n\n" for message in request.messages)


def check_snapshot(name, request):
    if not (path := SNAPSHOTS / name).exists():
        write_files(SNAPSHOTS, {name: text_of(request)})
        pytest.fail(f"Wrote {path}. Read it as the model would.")
    assert text_of(request) == path.read_text(encoding="utf-8")


def test_the_prompt_for_circles(out):
    radius = "    radius = 0.5 / side - 1e-12"
    with skerry.Search("circles-26", out, **DIFFS_ONLY) as run:
        run.tell(first := run.ask(), diff("Smaller circles leave room for more.", radius, "    radius = 0.08"))
        better = run.tell(
            first, diff("The margin is wider than it needs to be.", radius, "    radius = 0.5 / side - 1e-14")
        )
        request = run.ask()
        assert request.parents[0].id == better.id
        run.tell(request, diff("The circles have room to grow.", "    radius = 0.5 / side - 1e-14", "    radius = 0.1"))
        run.tell(request, "A hexagonal layout would be denser.")
        check_snapshot("circles-26.txt", next(one for one in iter(run.ask, None) if one.parents[0].id == better.id))


def test_the_prompt_for_a_file_of_a_thousand_lines(out):
    with skerry.Search(long_problem(), out, **DIFFS_ONLY) as run:
        request, last = run.ask(), "    return urgency * job.weight"
        run.tell(request, diff("Long jobs delay the others most, so start them early.", last, f"{last} * job.duration"))
        run.tell(request, diff("Late jobs are lost anyway.", last, "    return urgency * job.value"))
        check_snapshot("thousand-lines.txt", next(one for one in iter(run.ask, None) if one.parents[0].id == 0))


@pytest.mark.parametrize("operator", ["diff", "rewrite", "crossover"])
def test_frozen_text_appears_once_in_a_prefix_that_no_parent_changes(operator, out):
    weights = {name: float(name == operator) for name in ("diff", "rewrite", "crossover")}
    with skerry.Search(long_problem(), out, prompt=weights, islands={"count": 1}) as run:
        for power in range(2, 7):
            attempt = run.tell(run.ask(), f"```python\n{BLOCK.rstrip()} ** {power} / job.duration\n```")
            assert attempt.source.count("\n") > 1000
        prompts = [text_of(run.ask()) for _ in range(8)]
    assert len(set(prompts)) > 1
    (prefix,) = {
        prompt.partition("# Programs")[0]
        for prompt in prompts
        if ("Second program" in prompt) == (operator == "crossover")
    }
    assert "def lateness" in prefix
    assert all(prompt.count("def lateness") == 1 and prompt.count("def priority") > 1 for prompt in prompts)
    assert max(map(len, prompts)) < len(attempt.source) / 2


def test_metrics_feedback_and_rejections_are_told_in_the_evaluators_words(out):
    def evaluate(program):
        if program.value() == 1:
            raise Invalid("circles 3 and 7 overlap")
        return {"score": 0, "swaps": 12, "feedback": "the left half is empty"}

    with skerry.Search(Problem(SEED, evaluate), out, limits={"seconds": 7, "memory_mb": 900}) as run:
        run.tell(run.ask(), rewrite(1))
        prompt = text_of(run.ask())
    for told in ("circles 3 and 7 overlap", "swaps 12", "the left half is empty", "7 seconds", "900 MB"):
        assert told in prompt


def test_a_parent_is_shown_verbatim(out):
    source = 'def value():\n\n\n    return len("""\n```\n$parent\n```\n""")\n'
    with skerry.Search(Problem(source, lambda program: program.value()), out) as run:
        assert f"````python\n{source}````" in text_of(run.ask())


def test_the_user_is_told_when_the_best_program_outgrows_the_context(problem, out, server, capsys):
    def respond(request):
        if len(request.prompt) > 6000:
            return error(400, "This model's maximum context length is 2000 tokens.")
        return chat(rewrite(f"{len(server.requests)} + 0 * len('{'x' * 7000}')"))

    server.respond = respond
    search(problem, out, server, samples=4, concurrency=1, quiet=False)
    assert "does not fit the context window" in capsys.readouterr().err
    assert len(traces(out)) == 5
