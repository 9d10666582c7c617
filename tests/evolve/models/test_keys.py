"""A key goes only to the server that it was meant for."""

import pytest

import skerry
from skerry.engine.job import make_job
from skerry.evolve.config.loading import validate
from skerry.evolve.errors import InputError
from skerry.evolve.models import routes
from skerry.evolve.models.routes import routes_of
from support.apis import reply
from support.hosted import Hosted, script
from support.server import Answer, Server, chat, rewrite
from support.tools import search, write_problem

NEAR, OTHER = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MY_KEY"):
        monkeypatch.setenv(name, f"made-up-{name.lower()}")


def where(settings):
    return {table: (route.url, route.api.key_env) for table, route in routes_of(settings).items()}


@pytest.mark.parametrize(
    ("model", "url", "variable"),
    [
        ("openai:m", "https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("anthropic:m", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
        ("gemini:m", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
        ("openrouter:a/m:free", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    ],
)
def test_a_prefix_chooses_the_url_and_the_key_and_api_base_only_the_url(model, url, variable):
    assert where(validate({"model": model})) == dict.fromkeys(["api", "judge"], (url, variable))
    assert where(validate({"model": model, "api_base": NEAR}))["api"] == (NEAR, variable)


def test_only_a_service_is_a_prefix():
    assert where(validate({"model": "qwen2.5-coder:7b"})) == {}
    assert routes_of(validate({"model": "qwen2.5-coder:7b", "api_base": NEAR}))["api"].model == "qwen2.5-coder:7b"


def test_the_key_of_a_run_that_uses_openai_goes_nowhere_else():
    assert where(validate({"api_base": NEAR, "teacher": {"name": "openai:m"}}))["api"] == (NEAR, None)


def test_a_services_url_gets_its_own_key():
    assert where(validate({"api_base": "https://api.anthropic.com/v1"}))["api"][1] == "ANTHROPIC_API_KEY"


def test_a_key_that_openai_issued_goes_to_no_other_company(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-proj-made-up")
    monkeypatch.setattr(routes, "is_private", lambda host: host == "127.0.0.1")
    far = {"api_base": "https://far.invalid/v1"}
    layers = [far, far | {"api": {"key_env": "OPENAI_API_KEY"}}, {"api_base": NEAR}]
    assert [where(validate(layer))["api"][1] for layer in layers] == [None, "OPENAI_API_KEY", "OPENAI_API_KEY"]


def test_a_missing_key_is_named_before_anything_is_scored(problem, out):
    with pytest.raises(InputError, match="GEMINI_API_KEY is not set"):
        skerry.run(problem, out, model="gemini:gemini-4-hydrogen")
    assert not out.exists()


@pytest.mark.parametrize(
    ("first", "then", "key"),
    [
        ({"api": {"key_env": "MY_KEY"}}, {}, "none"),
        ({"model": "openai:m"}, {"model": "m"}, "none"),
        ({"model": "anthropic:m", "api": {"key_env": "MY_KEY"}}, {"model": "m"}, "none"),
        ({"api": {"key_env": "MY_KEY"}}, {"api": {"key_env": "MY_KEY"}}, "made-up-my_key"),
        ({"api": {"key_env": "MY_KEY"}}, {"api": {"key_env": ""}}, "made-up-openai_api_key"),
        ({"api": {"key_env": "MY_KEY"}}, {"model": "anthropic:m"}, "made-up-anthropic_api_key"),
        ({"model": "anthropic:m", "api": {"key_env": "MY_KEY"}}, {}, "none"),
        ({}, {}, "made-up-openai_api_key"),
    ],
)
def test_a_resume_on_another_server_sends_no_key_that_was_not_chosen_for_it(problem, out, server, first, then, key):
    def respond(request):
        return chat(rewrite(1)) if request.path.endswith("completions") else reply(request, rewrite(1))

    with Server(respond) as other:
        server.respond = respond
        search(problem, out, server, samples=1, **first)
        skerry.run(problem, out, api_base=other.url, samples=2, quiet=True, **then)
        skerry.run(problem, out, samples=3, quiet=True)
    assert [request.key for request in other.requests] == [key, key]


@pytest.mark.parametrize("role", ["teacher", "judge"])
def test_nor_does_a_teacher_or_a_judge_that_moves(problem, out, server, role):
    table = {"name": "other", "api_base": server.url, "key_env": "MY_KEY", "input_price": 0, "output_price": 0}
    search(problem, out, server, samples=0, api={"key_env": "MY_KEY"}, **{role: table})
    route = routes_of(make_job(problem, out, None, {role: {"api_base": OTHER}}, rescore=False).settings)[role]
    assert (route.url, route.api.key_env, route.has_own_prices) == (OTHER, None, False)


def test_a_prefix_leaves_the_earlier_server_behind(tmp_path, out, server):
    problem = write_problem(tmp_path / "p", toml=f'api_base = "{server.url}"\nmodel = "m"\napi.key_env = "MY_KEY"')

    def main_model(**keywords):
        return where(make_job(problem, out, None, keywords, rescore=False).settings)["api"]

    at_anthropic = ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY")
    assert main_model(model="anthropic:m") == at_anthropic
    assert main_model(model="another") == (server.url, "MY_KEY")
    assert main_model(api_base=OTHER)[1] is None
    skerry.run(problem, out, samples=1, quiet=True)
    assert main_model(model="anthropic:m") == at_anthropic


def test_a_key_does_not_follow_a_redirection(server):
    with Server(lambda request: reply(request, "good")) as other:
        script(server, Answer("", 307, [("Location", f"{other.url}/messages")]))
        assert Hosted(server, "anthropic:m").ask()[0].text == "good"
    assert ["made-up" in str(one.requests[0].headers) for one in (server, other)] == [True, False]
