import pytest
from genai_prices import Usage, calc_price

from skerry.evolve.config.model_settings import Api
from skerry.evolve.models.http.hosts import is_private
from skerry.evolve.models.prices import FREE, price_of
from support.tools import search

LOCAL = "http://localhost:11434/v1"


@pytest.mark.parametrize("tokens", [1000, 200_000, 300_000])
@pytest.mark.parametrize(
    ("model", "url", "provider", "listed"),
    [
        ("gpt-4o-mini", LOCAL, "openai", "gpt-4o-mini"),
        ("openai/gpt-4o-mini", LOCAL, "openai", "gpt-4o-mini"),
        ("claude-sonnet-4-5", "https://api.anthropic.com/v1", "anthropic", "claude-sonnet-4-5"),
        (
            "models/gemini-2.5-pro",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "google",
            "gemini-2.5-pro",
        ),
        ("perplexity/sonar-deep-research", "https://openrouter.ai/api/v1", "openrouter", None),
        ("sonar", "https://api.perplexity.ai", "perplexity", None),
    ],
)
def test_costs_agree_with_the_package(model, url, provider, listed, tokens):
    counts = Usage(input_tokens=tokens, output_tokens=500, cache_read_tokens=300, output_reasoning_tokens=200)
    price = price_of(model, url, Api())
    cost = price.cost(tokens, 500, 300, reasoning=200)
    assert cost == pytest.approx(float(calc_price(counts, listed or model, provider_id=provider).total_price))
    assert cost <= price.worst_cost(tokens, 500)


@pytest.mark.parametrize("model", ["qwen2.5-coder", "deepseek-r1:32b", "Qwen/Qwen2.5-Coder-7B-Instruct"])
def test_a_local_model_is_free(model):
    assert price_of(model, LOCAL, Api()) == FREE


@pytest.mark.parametrize(("address", "private"), [("10.1.2.3", True), ("100.64.0.7", True), ("8.8.8.8", False)])
def test_a_host_is_the_users_own_by_its_address(address, private, monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: [(0, 0, 0, "", (address, 0))])
    assert is_private(address) == is_private(f"at-{address}.invalid") == private
    assert all(map(is_private, ["gpu-box", "host.docker.internal", "::1"]))


def test_the_users_prices_win():
    def cost(**own):
        return price_of("gpt-4o-mini", LOCAL, Api(**own)).cost(2_000_000, 1_000_000, 1_000_000)

    assert cost(input_price=1, output_price=10) == 12
    assert cost(input_price=1, output_price=10, cached_input_price=0.5) == 11.5
    assert cost(input_price=1) == pytest.approx(2.6)
    assert cost(cached_input_price=0) == pytest.approx(0.75)


def test_a_listed_model_is_capped_with_no_setting(problem, out, server):
    status = search(problem, out, server, model="gpt-4o-mini", samples=2, stop={"cost": 1}).status()
    assert status["cost"] == pytest.approx(2 * (10 * 0.15 + 5 * 0.6) / 1e6)
