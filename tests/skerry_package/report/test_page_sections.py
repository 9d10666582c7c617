"""The sections that only some runs have, each from a real run that makes its data."""

import json
from itertools import count

import pytest
from playwright.sync_api import expect

import skerry
from skerry.evolve.errors import dollars
from skerry.evolve.search.progress import Observer
from skerry.evolve.search.waits import WaitRecorder
from skerry.evolve.store.reporting import WAIT
from skerry.evolve.usage import Usage
from support.browser import HOSTILE, card, click_in_chart, command, middle, rows, show
from support.server import Server, chat, error, rewrite
from support.tools import SEED, search, traces, write_files, write_problem
from support.written_run import written_run

pytestmark = pytest.mark.browser


def run(problem, out, **settings):
    return skerry.run(problem, out, quiet=True, workers=1, **settings)


def test_a_rejected_attempt_is_listed_with_its_reason_and_is_not_the_best(problem, out, page):
    replies = iter([rewrite(5), rewrite(9000), rewrite("9000 + 1")])
    run(problem, out, model=lambda _: next(replies), samples=3, concurrency=1)
    command("reject", out, 2, "--why", HOSTILE)
    show(page, out)
    assert rows(card(page, "Rejected attempts")) == [["#2", "9000", "1", HOSTILE]]
    card(page, "Rejected attempts").get_by_text("#2").click()
    expect(page.locator("aside")).to_contain_text("9000 before it was rejected")
    expect(page.locator("aside pre")).to_have_text(f"The user rejected it: {HOSTILE}")
    assert "9001" not in page.locator("main").inner_text()


def test_the_grid_and_the_front_open_their_programs(hostile_run, page):
    show(page, hostile_run)
    scores = {trace["id"]: trace["score"] for trace in traces(hostile_run) if trace["score"] is not None}
    best = max(scores, key=scores.get)

    grid = card(page, "MAP-Elites grid").locator(".chart")
    middle(grid)
    place = """(chart, id) => {
        const { customdata } = chart.data[0], y = customdata.findIndex(row => row.includes(id));
        const { xaxis, yaxis } = chart._fullLayout, { left, top } = chart.getBoundingClientRect();
        return [left + xaxis._offset + xaxis.l2p(customdata[y].indexOf(id)), top + yaxis._offset + yaxis.l2p(y)];
    }"""
    click_in_chart(page, *grid.evaluate(place, best))
    expect(page.locator("aside h2")).to_have_text(f"Attempt {best}")
    page.keyboard.press("Escape")

    # The cost is the score's size, so no score from 0 up beats another in both objectives.
    front = card(page, "Pareto front")
    ids = front.locator(".chart").evaluate("chart => chart.data[0].customdata")
    assert sorted(ids) == [id for id, score in scores.items() if score >= 0]
    click_in_chart(page, *middle(front.locator(".point").nth(ids.index(best))))
    expect(page.locator("aside h2")).to_have_text(f"Attempt {best}")


def test_gains_spending_and_an_outage(problem, out, server, page):
    answers = iter([error(503, HOSTILE), *(chat(rewrite(value), usage=(0, 100)) for value in (1, -1, 2, -2))])
    server.respond = lambda _: next(answers)
    prices = {"api": {"input_price": 0, "output_price": 10_000}, "sampling": {"max_tokens": 100}}
    search(problem, out, server, stop={"cost": 4.5}, concurrency=1, islands={"count": 1}, **prices)
    scores = {trace["id"]: trace for trace in traces(out)}
    gains = sum(one["score"] > scores[one["parents"][0]]["score"] for one in scores.values() if one["parents"])
    show(page, out)
    assert "stopped at its spending cap" in page.inner_text("main")
    assert "$4 spent of a cap of $4.50 (88.9%)" in card(page, "Spending").inner_text()
    *operators, model = rows(card(page, "Gains against cost"))
    assert model[:6] == ["scripted", "4", str(gains), "400", "$4", dollars(4 / gains)]
    assert [sum(int(row[at]) for row in operators) for at in (1, 2, 3)] == [4, gains, 2]
    ((_, lasted, reason),) = rows(card(page, "Waits and outages"))
    assert lasted.endswith(" s") and "503" in reason


@pytest.mark.parametrize(("stop", "limit"), [({}, " of a cap of $10 (0.042%)"), ({"cost": "inf"}, ", with no cap")])
def test_spending_names_the_cap_that_holds(out, page, stop, limit):
    with written_run(out, stop=stop) as written:
        written.add(1.0)
        written.store.set_usage("scripted", Usage(calls=1, cost=0.0042))
    show(page, out)
    assert page.inner_text(".figure[data-key=Cost] b") == dollars(0.0042)
    assert f"$0.0042 spent{limit}." in card(page, "Spending").inner_text()


def test_the_run_s_own_work_is_no_wait(out, page):
    waits = ["http://127.0.0.1:9/v1", "evaluation", "timing"]
    with written_run(out) as written:
        recorder = WaitRecorder(Observer(), written.store)
        for topic in ("training", "loading", "profile", "combine", "check", "vllm", *waits):
            recorder.wait(topic, f"because of {topic}")
            assert written.store.record.waiting == f"because of {topic}"
            recorder.wait(topic, "")
        written.store.add_entry(WAIT, {"topic": "training", "reason": "in an older run", "began": 1, "seconds": 2})
    show(page, out)
    assert [row[2] for row in rows(card(page, "Waits and outages"))] == [f"because of {topic}" for topic in waits]


def test_a_teacher_and_what_its_student_saved(problem, out, server, page):
    with Server(models=[{"id": "teacher"}]) as teacher:
        settings = {"api_base": teacher.url, "name": "teacher", "input_price": 10, "output_price": 10}
        teaching = search(problem, out, server, samples=40, concurrency=1, teacher=settings).status()["teaching"]
    show(page, out)
    section = card(page, "Teacher and student")
    expected = [[role, str(teaching[role]["samples"]), str(teaching[role]["gains"])] for role in ("teacher", "student")]
    assert [row[:3] for row in rows(section)] == expected
    assert f"needed {teaching['saved']['samples']} more sample" in section.inner_text()
    assert f"saved about {dollars(teaching['saved']['cost'])}" in section.inner_text()


def test_hints_and_added_programs(problem, out, tmp_path, page):
    run(problem, out, model=lambda _: rewrite(1), samples=1)
    command("hint", out, HOSTILE)
    command("add", out, write_files(tmp_path, {"mine.py": SEED.replace("return 0", "return 9")}) / "mine.py")
    show(page, out)
    assert "yet to take 2 hints or programs" in card(page, "Hints and added programs").inner_text()
    run(problem, out, model=lambda _: rewrite(2), samples=2)
    show(page, out)
    assert rows(card(page, "Hints and added programs")) == [["1", "in prompts", HOSTILE], ["#2", "ok", "9"]]


def test_cases_that_lost_come_first(out, page):
    def evaluate(program):
        return {"score": (value := program.value()), "cases": {"up": 3 * value, "down": -value, "level": 1}}

    run(skerry.Problem(SEED, evaluate), out, model=lambda _: rewrite(2), samples=1)
    show(page, out)
    assert rows(card(page, "Scores by case")) == [
        ["down", "0", "-2", "-2"],
        ["level", "1", "1", ""],
        ["up", "0", "6", "+6"],
    ]


def test_epochs_keep_their_scores_apart_and_name_the_opponents(tmp_path, out, page):
    evaluator = "def evaluate(program, opponents):\n    return program.value() - opponents[-1].value()\n"
    values = count(10, 10)
    game = write_problem(tmp_path / "game", evaluator=evaluator)
    run(game, out, model=lambda _: rewrite(next(values)), samples=4, strategy="red-queen", epochs={"samples": 2})
    show(page, out)
    epochs = card(page, "Epochs")
    assert [row[1:] for row in rows(epochs)] == [["1 to 2", "#2", "20"], ["3 to 4", "#4", "20"], ["\u2013", "#4", "0"]]
    assert "belong to the final evaluation" in card(page, "The best program").inner_text()
    epochs.locator("p.row").get_by_role("link", name="#2").click()
    expect(page.locator("aside")).to_contain_text("20 in epoch 1")


def test_plans_form_a_tree(problem, out, page):
    values, plans = count(1), iter([{"plan": HOSTILE, "promise": 0.9}, {"plan": "Go on", "after": 1, "promise": 0.9}])

    def model(messages):
        is_question = "The tree of plans" in messages[-1]["content"]
        return json.dumps(next(plans)) if is_question else rewrite(10 - next(values))

    run(problem, out, model=model, samples=3, strategy="k-search", plans={"patience": 1})
    show(page, out)
    plans = card(page, "Plans")
    first, second = rows(plans)[1:3]
    assert first == [f"1. {HOSTILE}", "ended", "2", "#1 9"]
    assert second[0].endswith("Go on") and second[2:] == ["1", "#3 7"]
    lefts = [branch.bounding_box()["x"] for branch in plans.locator(".branch").all()]
    assert lefts[0] < lefts[1] < lefts[2]


def test_ideas_list_their_attempts(problem, out, page):
    def model(messages):
        is_question = "Propose 3 to 10 ideas" in messages[-1]["content"]
        return json.dumps({"idea": HOSTILE, "potential": 7, "difficulty": 1}) if is_question else rewrite(4)

    run(problem, out, model=model, samples=1, strategy="deepevolve")
    show(page, out)
    assert rows(card(page, "Ideas")) == [[f"1. {HOSTILE}", "1", "#1 4"]]


def test_a_selection_strategy_shows_its_code(problem, out, page):
    code = f"def select(programs, count):\n    return programs[0], [], ''  # {HOSTILE}"

    def model(messages):
        return f"```python\n{code}\n```" if "a better strategy" in messages[-1]["content"] else rewrite(-1)

    run(problem, out, model=model, samples=4, strategy="evox", selector={"window": 2})
    show(page, out)
    card(page, "Selection strategies").get_by_text("Strategy 1: in use").click()
    expect(card(page, "Selection strategies").locator("pre")).to_have_text(code)


def test_an_agent_has_its_transcript_and_its_notes(problem, out, page):
    script = f"sed -i 's/return 0/return 3/' program.py; echo '{HOSTILE}' | tee .skerry/notes/seen"
    run(problem, out, agent={"command": script}, samples=1, strategy="coral")
    show(page, out)
    sessions = card(page, "Agent sessions")
    sessions.get_by_text("seen").click()
    expect(sessions.locator("pre")).to_have_text(HOSTILE)
    sessions.get_by_role("link", name="Read the transcript").click()
    expect(page.locator("aside [aria-selected=true]")).to_have_text("Transcript")
    expect(page.locator("aside pre")).to_contain_text(HOSTILE)


def test_an_explanation_is_shown_until_it_is_out_of_date(tmp_path, out, page):
    def program(base, unused):
        return f"def value():\n    base = {base}\n    step = 1\n    unused = {unused!r}\n    return base + step\n"

    problem = write_problem(tmp_path / "problem", seed=program(0, ""))
    run(problem, out, model=lambda _: f"```python\n{program(5, HOSTILE)}```", samples=1)
    command("explain", out, "--model", "none")
    show(page, out)
    section = card(page, "Which changes matter")
    gain, dead = rows(section)
    assert gain[1:3] == ["gain", "It scores 1, losing 100% of the gain."]
    assert dead[1] == "dead weight" and HOSTILE in dead[3]

    run(problem, out, model=lambda _: f"```python\n{program(6, '')}```", samples=2)
    show(page, out)
    assert "This explains #1, which is no longer the best." in section.inner_text()
    (out / "explain" / "explanation.json").write_text("{")
    show(page, out)
    assert "cannot be read" in section.inner_text()
