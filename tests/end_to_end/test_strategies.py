"""One contract for every strategy, and the parts that any of them can switch on."""

import sys
from itertools import cycle
from random import Random

import pytest

from skerry import SkerryError
from skerry.evolve.config.loading import validate
from skerry.evolve.config.strategies import STRATEGIES
from skerry.evolve.search.bandits import RecordedChoices
from skerry.islands.archipelago import Archipelago
from support.server import Climber, Server, chat, rewrite
from support.tools import SEED, program, query, search, traces, write_files, write_problem


@pytest.mark.parametrize(
    "strategy", [name for name, layer in STRATEGIES.items() if not {"agent", "epochs"} & set(layer)]
)
@pytest.mark.slow
def test_budgets_are_exact_islands_stay_apart_and_resume_keeps_the_best(strategy, problem, out, server):
    settings = {
        "strategy": strategy,
        "islands": {"count": 3, "migration_interval": 0, "batch": 2},
        "sampling": {"group_size": 3},
    }
    settings |= {"advice": {"lessons_interval": 20}, "concurrency": 2}
    first = search(problem, out, server, samples=31, **settings).status()
    before = traces(out)
    second = search(problem, out, server, samples=62, **settings).status()
    after = traces(out)

    assert (first["samples"], second["samples"], sum(second["outcomes"].values())) == (31, 62, 62)
    assert after[: len(before)] == before
    assert 0 < first["best"]["score"] <= second["best"]["score"] == max(trace["score"] or 0 for trace in after)
    assert {trace["island"] for trace in after[1:]} == {0, 1, 2}
    numbers = {trace["source"].split()[-3]: trace["island"] for trace in after[1:] if trace["outcome"] == "ok"}
    for trace in after[1:]:
        programs = trace["prompt"].partition("```")[2]
        assert {island for number, island in numbers.items() if f"return {number}\n" in programs} <= {trace["island"]}
    assert any(trace["parents"] != [0] for trace in after[1:]) == (strategy != "best-of-n")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_work_of_a_selection_stays_flat(strategy):
    """Counts function calls, which no other load on the machine can change."""

    def calls_at(size):
        population, rng = (
            Archipelago(validate({"strategy": strategy, "islands": {"population": size, "reset_interval": 0}})),
            Random(0),
        )
        for id in range(size):
            population.admit(program(id, rng.random(), rng.randrange(10) if id else None))
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            for seed in range(30):
                population.select(RecordedChoices(Random(seed)), 1, 1)
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls_at(12_000) < 2 * calls_at(1200)


def test_settings_override_a_preset():
    settings = validate({"strategy": "funsearch", "islands": {"count": 2}})
    assert (settings.islands.count, settings.islands.selection) == (2, "softmax")


def test_repair_shows_the_error_and_gives_up(problem, out, server):
    replies = iter(["oops1", "oops2", "oops3", "oops4", "7"])
    server.respond = lambda _: chat(rewrite(next(replies)))
    for samples in (1, 5):  # the waiting repair survives the resume
        search(problem, out, server, samples=samples, concurrency=1, advice={"repairs": 2})
    assert [trace["operator"] == "repair" for trace in traces(out)[1:]] == [False, True, True, False, True]
    assert "return oops1" in server.requests[1].prompt
    assert "NameError: name 'oops1'" in server.requests[1].prompt
    assert traces(out)[-1]["score"] == 7


def test_lessons_and_notes_reach_prompts_and_are_not_samples(tmp_path, out, server):
    problem = write_problem(
        tmp_path / "p", toml='description = "Raise the magnet number."\n[advice]\nnotes = ["notes.txt"]'
    )
    write_files(problem, {"notes.txt": "Cats sleep all day.\n\nA magnet likes large numbers.\n\nRain falls."})
    advice = {"lessons_interval": 3, "lessons_kept": 2}
    search(problem, out, server, samples=12, concurrency=1, advice=advice)
    status = search(problem, out, server, samples=13, concurrency=1, advice=advice).status()
    assert (status["samples"], status["usage"]["scripted"]["calls"]) == (13, 17)
    assert "A magnet likes" in server.requests[0].prompt
    assert "Note: Raise the number by about" in server.requests[-1].prompt
    assert "Cats" not in server.requests[-1].prompt
    assert query(
        out, "SELECT json_array_length(value, '$.lessons.state.lessons') FROM meta WHERE key = 'method_states'"
    ) == [(2,)]


def test_system_prompts_are_bred_and_rated(problem, out, server):
    climber = Climber()
    server.respond = lambda request: (
        chat(rewrite(f"-1.{len(server.requests)}"))
        if request.body["messages"][0]["content"] == server.requests[0].body["messages"][0]["content"]
        else climber(request)
    )
    search(problem, out, server, samples=60, concurrency=1, advice={"prompts_interval": 6})
    systems = [trace["system"] for trace in traces(out)[1:]]
    assert len(set(systems)) > 3
    assert systems[30:].count(systems[0]) < 6


def test_stagnation_brings_new_directions(problem, out, server):
    server.respond = lambda request: chat("1. Use a much larger number." if "approaches" in request.prompt else "no")
    search(problem, out, server, samples=7, concurrency=1, advice={"stagnation": 4})
    assert ["Try this approach: Use a much" in trace["prompt"] for trace in traces(out)[1:]] == [0, 0, 0, 0, 1, 1, 0]


def test_constants_are_tuned_without_the_model(tmp_path, out, server):
    problem = write_problem(tmp_path / "p", evaluator="def evaluate(program):\n    return -abs(program.value() - 3.3)")
    server.respond = lambda _: chat(rewrite("2 * [1, 0][0]"))
    run = search(problem, out, server, samples=1, advice={"tuning": 30})
    assert (len(server.requests), run.status()["samples"], run.status()["outcomes"]) == (1, 1, {"ok": 1})
    assert run.best()[0].score > -0.01
    assert (traces(out)[-1]["operator"], traces(out)[-1]["parents"]) == ("tune", [1])


def test_a_near_duplicate_is_not_evaluated(tmp_path, out, server):
    long = " + ".join(map(str, range(200)))
    replies = iter([long + " + 1", "5"])
    server.respond = lambda _: chat(rewrite(next(replies)))
    search(
        write_problem(tmp_path / "p", seed=SEED.replace("0", long)),
        out,
        server,
        samples=2,
        concurrency=1,
        strategy="shinka",
    )
    assert [trace["outcome"] for trace in traces(out)] == ["ok", "duplicate", "ok"]


def test_the_bandit_finds_the_better_model(problem, out, server):
    useless = cycle(["no", rewrite("-1")])
    with Server(lambda _: chat(next(useless))) as other:
        search(
            problem,
            out,
            server,
            samples=90,
            concurrency=1,
            adapt=["model"],
            models=[{"name": "weak", "api_base": other.url}],
        )
    assert len(server.requests) > 1.5 * len(other.requests) > 0


def test_own_rule_and_operator_plug_in(problem, out, server):
    plugins = """
        def worst(programs, rng):
            return len(programs) - 1

        def halve(parent, rng):
            return f"Halve {parent.score}."

        def broken(programs, rng):
            return 1 / 0
    """
    toml = '[islands]\ncount = 1\nelite_share = 0\nselection = "own.py:worst"\n[prompt.operators]\n"own.py:halve" = 1e9'
    write_files(problem, {"own.py": plugins, "problem.toml": toml})
    search(problem, out, server, samples=12, concurrency=1)
    *earlier, last = traces(out)
    worst = min(earlier, key=lambda trace: trace["score"])
    assert (last["operator"], last["parents"]) == ("halve", [worst["id"]])
    assert f"Halve {worst['score']}." in last["prompt"]
    with pytest.raises(SkerryError, match=r'own.py", line 9'):
        search(problem, out, server, samples=13, islands={"selection": f"{problem}/own.py:broken"})
