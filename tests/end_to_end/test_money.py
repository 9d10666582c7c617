"""The default cap, what counts under it, and the streak of replies that hold no program."""

import re
import threading
import time
from itertools import count

import pytest

import skerry
from skerry import SkerryError
from skerry.dry_run import describe_dry_run
from skerry.evolve.errors import InputError
from skerry.evolve.models import prices
from support.hosted import Hosted, script
from support.server import Answer, Server, chat, rewrite
from support.tools import SEED, cli, cli_json, search, write_problem

DEAR = "gpt-6-astra"  # $10 and $50 for a million tokens
JUDGED = "def evaluate(program, llm):\n    llm(['a', 'b', 'c'])\n    return program.value()\n"


def charging(server, tokens=(1000, 20_000), **usage):
    """Each reply is a new program. At the prices of DEAR, the usual one costs $1.01."""
    numbers = count(1)

    def respond(_):
        body = chat(rewrite(next(numbers)), usage=tokens).body
        return Answer(body | {"usage": body["usage"] | usage})

    server.respond = respond


def test_a_priced_model_stops_at_ten_dollars_and_says_how_to_go_on(problem, out, server):
    charging(server)
    said = cli("run", problem, "--out", out, "--api-base", server.url, "--model", DEAR).stderr
    assert "Cost cap: $10." in said and "--set stop.cost=20" in said
    assert 8 < 1.01 * len(server.requests) <= 10
    cli("resume", out, "--set", "stop.cost=20")
    assert 18 < 1.01 * len(server.requests) <= 20
    assert "$19.19 of a cap of $20" in cli("status", out).stdout
    cli("resume", out, "--set", "stop.cost=inf", "--samples", 30)
    status = cli_json("status", out)
    assert (status["samples"], status["cap"], "max_tokens" in server.requests[-1].body) == (30, None, False)
    cli("report", out)


@pytest.mark.parametrize("value", [0, "none", -1, float("nan")])
def test_a_cap_is_an_amount(problem, out, server, value):
    with pytest.raises(InputError, match=r"stop\.cost"):
        search(problem, out, server, stop={"cost": value})


def test_a_cap_holds_fewer_requests_in_flight_and_shortens_no_reply(problem, out, server):
    slots, numbers = threading.Semaphore(3), count(1)

    def think(request):
        is_among_few = slots.acquire(blocking=False)
        time.sleep(0.05)
        slots.release()
        has_room = request.body["max_tokens"] >= 25_000
        return chat(rewrite(next(numbers)) if is_among_few and has_room else "", usage=(1000, 6000))

    server.respond = think
    status = search(problem, out, server, model=DEAR, stop={"cost": 5}).status()
    assert status["outcomes"] == {"ok": 11} and status["cost"] <= 5


@pytest.mark.parametrize("name", ["max_completion_tokens", "max_tokens"])
def test_the_users_limit_wins_and_is_what_is_reserved(server, name):
    script(server, chat("good"))
    Hosted(server, DEAR, api={"body": {name: 100_000}}).ask()
    assert {key: value for key, value in server.requests[0].body.items() if "max" in key} == {name: 100_000}
    with pytest.raises(SkerryError, match=r"could cost \$5"):
        Hosted(server, DEAR, api={"body": {name: 100_000}}, stop={"cost": 4}).ask()


@pytest.mark.parametrize("model", ["deepseek-r1", "gpt-oss-120b", "Qwen3-14B-Claude-Distill", "glm-5"])
def test_an_open_model_on_the_users_own_server_is_free(server, model):
    script(server, chat("good"))
    client = Hosted(server, model, stop={"cost": 1e-9})
    client.ask()
    assert (client.usage.cost, client.said) == (0, []) and "max" not in str(list(server.requests[0].body))


@pytest.mark.parametrize(("model", "is_remote"), [("claude-next", False), ("azure/gpt-9", False), ("any", True)])
def test_an_unknown_price_is_refused_until_it_is_given_or_the_cap_is_lifted(
    problem, out, server, model, is_remote, monkeypatch
):
    monkeypatch.setattr(prices, "is_users_own", lambda _: not is_remote)
    with pytest.raises(InputError, match=r"api\.input_price.*stop\.cost=inf"):
        search(problem, out, server, model=model)
    assert not out.exists()
    search(problem, out, server, model=model, samples=1, stop={"cost": float("inf")})
    search(problem, out, server, model=model, samples=2, stop={"cost": 1}, api={"input_price": 1, "output_price": 1})
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "usage",
    [
        {"cost": 0.03},
        {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}},
        {"cost": {"total_cost": 0.03}},
        {"estimated_cost": 0.03},
        {"cost_in_usd_ticks": 300_000_000},
    ],
)
@pytest.mark.parametrize("model", ["gpt-6.1-terra", "a-gateways-alias"])
def test_what_the_provider_says_it_billed_counts_and_is_reserved(server, model, usage):
    charging(server, (50, 1000), **usage)
    client = Hosted(server, model, stop={"cost": 0.2}, sampling={"max_tokens": 1000})
    with pytest.raises(SkerryError, match="cost cap"):
        client.ask(10)
    assert (len(server.requests), client.usage.cost) == (6, pytest.approx(0.18))


@pytest.mark.parametrize(
    ("model", "says", "headers", "cost"),
    [
        ("gpt-6.1-terra", {"service_tier": "priority"}, (), 12),
        ("gpt-6.1-terra", {"model": "gpt-6-luna"}, (), 6),
        ("a-gateways-alias", {"model": "gpt-6.1-terra"}, (), 6),
        ("a-gateways-alias", {}, [("x-litellm-response-cost", 0.007)], 7),
    ],
)
def test_an_answer_can_show_its_bill_in_other_ways(server, model, says, headers, cost):
    script(server, Answer(chat("good", usage=(1000, 1000)).body | says, headers=headers))
    client = Hosted(server, model)
    client.ask()
    assert client.usage.cost == pytest.approx(cost / 1000)


def test_an_alias_for_a_closed_model_without_a_price_stops_after_its_first_answer(server):
    script(server, Answer(chat("good").body | {"model": "gpt-9-next"}))
    with pytest.raises(InputError, match="No price is known for gpt-9-next"):
        Hosted(server, "smart").ask(2)
    assert len(server.requests) == 1


def test_a_resume_remembers_that_a_gateway_bills(problem, out, server):
    charging(server, (300, 1000), cost=0.03)
    settings = {"stop": {"cost": 0.2}, "sampling": {"max_tokens": 1000}}
    search(problem, out, server, samples=1, **settings)
    status = search(problem, out, server, samples=100, concurrency=16).status()
    assert status["stopped"] == "cost" and status["cost"] == pytest.approx(0.03 * len(server.requests))
    assert status["cost"] <= 0.2


def test_under_a_cap_of_the_users_a_gateways_first_request_goes_alone(problem, out, server):
    charging(server, (300, 1000), cost=3)
    status = search(problem, out, server, stop={"cost": 10}, sampling={"max_tokens": 1000}).status()
    assert (status["stopped"], status["cost"]) == ("cost", 9)


def test_a_price_belongs_to_its_server(problem, out, server):
    search(problem, out, server, model=DEAR, samples=1, api={"input_price": 0, "output_price": 0}, stop={"cost": 3})
    with Server() as paid:
        charging(paid)
        status = skerry.run(problem, out, api_base=paid.url, samples=20, quiet=True).status()
    assert (status["stopped"], status["cost"]) == ("cost", pytest.approx(2.02))


def test_a_free_model_goes_on_after_the_cap_is_spent(problem, out, server):
    charging(server)
    search(problem, out, server, model=DEAR, samples=2)
    assert search(problem, out, server, samples=4, stop={"cost": 1}).status()["samples"] == 4


@pytest.mark.slow
def test_one_cap_covers_a_run_and_its_explanations(tmp_path, out, server):
    problem = write_problem(tmp_path / "judged", evaluator=JUDGED)
    charging(server, (0, 0), cost=0.1)
    priced = {"api": {"input_price": 0, "output_price": 1000}, "sampling": {"max_tokens": 100}}
    search(problem, out, server, samples=1, stop={"cost": 4}, **priced)
    before = len(server.requests)
    cli("explain", out)
    assert (
        cli_json("status", out)["cost"] == pytest.approx(0.1 * len(server.requests)) and len(server.requests) > before
    )
    assert search(problem, out, server, samples=100).status()["stopped"] == "cost"
    assert 37 < len(server.requests) <= 40


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.slow
def test_one_cap_covers_a_comparison_and_a_run_that_it_cut_short_is_left_out(problem, out, server, jobs):
    charging(server)
    words = ["compare", problem, "--out", out, "--api-base", server.url, "--model", DEAR, "--arm", "frozen"]
    words += ["--seeds", 2, "--samples", 6, "--jobs", jobs]
    assert len(cli_json(*words)["runs"]) < 2 and len(server.requests) == 9
    assert len(cli_json(*words, "--set", "stop.cost=15")["runs"]) == 2 and len(server.requests) == 12


def test_a_function_is_counted_by_its_prices_and_refused_without(problem, out):
    calls = count(1)

    def model(_):
        return rewrite(next(calls))

    with pytest.raises(InputError, match="input_price"):
        skerry.run(problem, out, model=model, stop={"cost": 1})
    priced = {"api": {"input_price": 1000, "output_price": 0}, "stop": {"cost": 2}}
    status = skerry.run(problem, out, model=model, quiet=True, **priced).status()
    assert status["stopped"] == "cost" and 1 < status["cost"] <= 2


def test_a_teachers_repairs_are_its_own_cost(problem, out, server):
    numbers = count()
    server.respond = lambda _: chat(rewrite(f"{next(numbers)} / 0"))
    with Server(server.respond) as teacher:
        table = {"name": "gpt-6.1-terra", "api_base": teacher.url, "cost_ratio": 1}
        status = search(problem, out, server, samples=24, concurrency=1, teacher=table, advice={"repairs": 1}).status()
    assert "teacher repair" in status["operators"]
    assert status["teaching"]["teacher"]["cost"] == pytest.approx(status["cost"])


@pytest.mark.parametrize(
    ("answer", "setting"),
    [
        (chat("No."), "prompt.diff"),
        (chat("Hm", finish="length"), "sampling.max_tokens"),
        (chat(rewrite("1 +")), "SyntaxError"),
        (chat(f"```python\n{SEED}```"), "temperature"),
    ],
)
def test_a_streak_of_paid_replies_without_a_program_stops_the_run(problem, out, server, answer, setting):
    script(server, answer)
    with pytest.raises(SkerryError, match=f"(?s)16 paid replies.*{setting}"):
        search(problem, out, server, model=DEAR, concurrency=1)
    assert len(server.requests) == 16
    assert search(problem, out, server, samples=40).status()["samples"] == 40


def test_a_streak_that_the_cap_cuts_short_is_still_told(problem, out, server, capsys):
    script(server, chat("No.", usage=(1000, 20_000)))
    search(problem, out, server, model=DEAR, quiet=False)
    assert "9 paid replies" in " ".join(capsys.readouterr().err.split())


def test_a_dry_run_projects_the_judge_the_agent_and_the_blocks(tmp_path, out, server):
    block = "# EVOLVE-BLOCK-START\n{}\n# EVOLVE-BLOCK-END\n"
    seed = block.format("A = 1") + block.format("def value():\n    return A")
    problem = write_problem(tmp_path / "p", seed=seed, evaluator=JUDGED)
    settings = {"api_base": server.url, "model": DEAR, "samples": 100, "edits": {"blocks": 0.7}}
    text = describe_dry_run(problem, out, settings | {"agent": {"command": "mine", "share": 0.2, "cost": 2}})
    for row in (r"replies +10\n", "agent sessions +up to 20", r"the agent: up to \$40", "judge calls +about 300"):
        assert re.search(row, text)
    assert f"the judge {DEAR}: $" in text and not server.requests


def test_status_shows_the_share_of_cached_tokens(problem, out, server):
    charging(server, (1000, 10), prompt_tokens_details={"cached_tokens": 700})
    assert search(problem, out, server, samples=2).status()["cached_share"] == 0.7
    assert "2,000 tokens in (70% cached)" in cli("status", out).stdout
