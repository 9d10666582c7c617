"""k-search and deepevolve, whose operators ask questions before they ask for code."""

import asyncio
import json
import re
import sys
from itertools import count

import pytest

import skerry
from skerry.dry_run import describe_dry_run
from skerry.evolve.store.reader import reading
from support.server import chat, rewrite
from support.tools import EVALUATOR, query, search, traces, write_files, write_problem


def lines(*records):
    return "\n".join(map(json.dumps, records))


def current_value(prompt):
    return int(re.findall(r"Current program.*?return (-?\d+)", prompt, re.DOTALL)[-1])


def run(problem, out, model, **settings):
    return skerry.run(problem, out, model=model, **{"quiet": True, "workers": 1, **settings})


class Planner:
    """The summit lies beyond a valley: only a program that was rebuilt, and so got worse, can be extended."""

    def __init__(self):
        self.questions, self._calls = [], count()

    def __call__(self, messages):
        prompt = messages[-1]["content"]
        if "The tree of plans" in prompt:
            self.questions.append(prompt)
            if len(self.questions) > 1:
                return "Sure!\n" + lines({"plan": "Extend it", "after": 2, "promise": 0.8}, {"id": 3, "delete": True})
            return lines(
                {"plan": "Prove it", "promise": 1, "difficulty": 5},
                {"plan": "Rebuild it", "promise": 0.9},
                {"plan": "Polish it", "promise": 0.85},
            )
        unique = f" + 0 * {next(self._calls)}"
        if "Rebuild it" in prompt:
            return rewrite(f"-5{unique}")
        if "Extend it" in prompt and current_value(prompt) != 0:
            return rewrite(f"100{unique}")
        return rewrite(f"1 / 0{unique}")


def plans_tried(out):
    return [re.search(r"(?:this plan|Do it better): (\w+)", trace["prompt"])[1] for trace in traces(out)[1:]]


def test_plans_cross_a_valley_that_islands_does_not_and_a_resume_finishes_the_plan(problem, out, tmp_path):
    model, settings = Planner(), {"strategy": "k-search", "plans": {"patience": 3}}
    run(problem, out, model, samples=2, **settings)
    best = run(problem, out, model, samples=10, **settings).best(1)[0]
    attempts = traces(out)

    # Three tries trail the parent. Then one sets the plan's best, and three fail to beat it. The hard plan is last.
    assert plans_tried(out) == ["Rebuild"] * 3 + ["Extend"] * 4 + ["Prove"] * 3
    assert (best.score, attempts[best.parent]["score"]) == (100, -5)
    assert [trace["parents"] for trace in attempts[1:6]] == [[0], [0], [0], [1], [4]]
    assert "-5 + 0 * 1" in attempts[3]["prompt"] and "Attempt 2 scored -5, which is worse" in attempts[3]["prompt"]
    assert "different approach" not in attempts[1]["prompt"]
    assert len(model.questions) == 3 and "Plan 2, after 0 (scored -5): Rebuild it" in model.questions[1]
    assert query(out, "SELECT calls FROM usage") == [(13,)]

    run(problem, out, model, samples=11, **settings)
    assert "(too hard, as no try gave a valid program): Prove it" in model.questions[3]
    assert run(problem, tmp_path / "plain", Planner(), samples=11).best(1)[0].score == 0


def test_groups_in_flight_spread_over_plans_that_are_asked_for_once(problem, out):
    planner = Planner()

    async def model(messages):
        await asyncio.sleep(0.01)
        return planner(messages)

    run(problem, out, model, samples=4, strategy="k-search", concurrency=4)
    assert sorted(plans_tried(out)) == ["Polish", "Polish", "Rebuild", "Rebuild"]
    assert len(planner.questions) == 1


@pytest.mark.parametrize("strategy", ["k-search", "deepevolve"])
def test_useless_answers_stall_nothing_even_without_a_seed(strategy, out, capsys):
    values = count(1)

    def model(messages):
        return "{" if "Write no code" in messages[-1]["content"] else rewrite(next(values) % 7)

    problem = skerry.Problem(None, lambda program: program.value(), description="Make value() large.")
    status = run(problem, out, model, samples=12, strategy=strategy, plans={"patience": 1}, quiet=False).status()
    assert (status["samples"], status["best"]["score"]) == (12, 6)
    assert [trace["operator"] for trace in traces(out)][:2] == ["write", {"k-search": "plan"}.get(strategy, "diff")]
    assert capsys.readouterr().err.count("too few plans that could be read") == (strategy == "k-search")


@pytest.mark.parametrize("strategy", ["k-search", "deepevolve"])
def test_questions_count_against_the_cost_cap(strategy, problem, out, server):
    server.respond = lambda request: chat("Return a larger number than before.", usage=(0, 100))
    prices = {"api": {"input_price": 0, "output_price": 10_000}, "sampling": {"max_tokens": 100}}
    result = search(problem, out, server, strategy=strategy, stop={"cost": 4.5}, concurrency=1, **prices)
    assert (len(server.requests), result.status()["stopped"]) == (4, "cost")
    assert result.status()["samples"] == {"k-search": 3, "deepevolve": 2}[strategy]


class Researcher:
    """It knows the good step only from a document, and its first code for it is broken."""

    QUERY = "gravity $(touch hacked); `touch hacked`"

    def __init__(self):
        self.prompts, self.stop_at_code = [], False

    def __call__(self, messages):
        self.prompts.append(prompt := messages[-1]["content"])
        if "search queries" in prompt:
            return lines({"query": self.QUERY})
        if "answer READY" in prompt:
            return "READY"
        if "Summarise" in prompt:
            return "Gravity needs a step of 42."
        if "Propose 3 to 10 ideas" in prompt:
            step = re.search(r"step of (\d+)", prompt)
            easy = {"idea": f"Add {step[1] if step else 0} to {current_value(prompt)}", "potential": 7, "difficulty": 1}
            return lines({"idea": "Add 1 by magic", "potential": 9, "originality": 10, "difficulty": 9}, easy)
        if self.stop_at_code:
            raise skerry.Stop
        if "Mend it" in prompt:
            return rewrite(current_value(prompt))
        step = re.search(r"this idea: Add (\d+)", prompt)
        return rewrite(f"{current_value(prompt) + int(step[1])} + typo" if step else 0)


def test_a_researched_idea_outlives_a_stop_is_repaired_and_is_inherited(problem, out, tmp_path):
    write_files(tmp_path / "papers", {"a.md": "Gravity needs a step of 42.\n\nBirds sing at dawn."})
    model = Researcher()
    settings = {"strategy": "deepevolve", "islands": {"count": 1}, "research": {"documents": [tmp_path / "papers"]}}
    model.stop_at_code = True
    run(problem, out, model, samples=4, **settings)
    model.stop_at_code, asked = False, len(model.prompts)
    best = run(problem, out, model, samples=4, **settings).best(1)[0]
    attempts = traces(out)

    assert asked == 4 and "Carry out this idea: Add 42 to 0" in model.prompts[asked]
    assert [trace["operator"] for trace in attempts[1:]] == ["research", "repair"] * 2
    assert best.score == 84
    assert "the oldest first:\n1. Add 42 to 0" in attempts[3]["prompt"]
    assert not any("Birds" in prompt for prompt in model.prompts)
    with reading(out) as stored:
        assert stored.entries("idea")[0]["findings"] == {model.QUERY: "Gravity needs a step of 42."}
    assert run(problem, tmp_path / "plain", Researcher(), samples=4).best(1)[0].score == 0


def test_a_command_reads_the_query_as_text_and_long_results_are_summarised(problem, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = "import sys\nopen('seen', 'w').write(repr((sys.argv[1:], input())))\nprint('word ' * 400)"
    write_files(tmp_path, {"look up.py": script})
    model, queries = Researcher(), []
    research = {"command": f"{sys.executable} 'look up.py'", "function": lambda query: queries.append(query) or 1 / 0}
    run(problem, out, model, samples=1, strategy="deepevolve", research=research)

    assert (tmp_path / "seen").read_text() == repr(([], model.QUERY))
    assert queries == [model.QUERY] and not (tmp_path / "hacked").exists()
    assert "Add 42" in traces(out)[1]["prompt"]


@pytest.mark.parametrize(("strategy", "question"), [("k-search", "3 different plans"), ("deepevolve", "10 ideas")])
def test_a_dry_run_shows_the_first_question_and_counts_questions(strategy, question, tmp_path, server):
    problem = write_problem(tmp_path / "problem", evaluator=EVALUATOR)
    text = describe_dry_run(problem, tmp_path / "run", {"strategy": strategy, "api_base": server.url, "samples": 50})
    assert question in text and text.count("Current program") == 2
    assert f"up to about {10 if strategy == 'k-search' else 50}," in text
    assert not server.requests
