"""Each API against a real vLLM, which speaks all three."""

import os
import subprocess
import urllib.request
from contextlib import suppress

import psutil
import pytest

import skerry
from skerry.evolve.config.defaults import CPU_MODEL
from support.server import reserved_port
from support.tools import traces, wait_until
from support.vllm_server import install_real_vllm

pytestmark = pytest.mark.vllm
KEY = "made-up-key-1234"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with reserved_port() as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} --dtype float32 --max-model-len 2048 --enforce-eager"
    environment = os.environ | install_real_vllm(tmp_path_factory.mktemp("vllm"))

    def is_up():
        assert server.poll() is None
        with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{root}/health"):
            return True

    root = f"http://127.0.0.1:{port}"
    with subprocess.Popen(["vllm", "serve", CPU_MODEL, *options.split()], env=environment) as server:
        try:
            wait_until(is_up, 900)
            yield f"{root}/v1"
        finally:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.kill()


@pytest.mark.parametrize("body", [{}, {"stream": False}], ids=["streamed", "whole"])
@pytest.mark.parametrize("prefix", ["", "openai:", "anthropic:"])
def test_replies_and_their_tokens_arrive(url, prefix, body, problem, out, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    api = {"key_env": "MY_KEY", "input_price": 1, "output_price": 2, "body": body, "retries": 0}
    settings = {"api_base": url, "api": api, "samples": 2, "quiet": True}
    settings["sampling"] = {"max_tokens": 4, "temperature": 0}
    (usage,) = skerry.run(problem, out, model=prefix + CPU_MODEL, **settings).status()["usage"].values()
    assert [(bool(trace["reply"]), trace["outcome"]) for trace in traces(out)[1:]] == [(True, "truncated")] * 2
    assert usage["output_tokens"] == 8 and usage["input_tokens"] > 200
    assert usage["cost"] == pytest.approx((usage["input_tokens"] + 16) / 1e6)


@pytest.mark.parametrize("prefix", ["", "openai:", "anthropic:"])
def test_the_room_for_a_reply_is_fitted_to_a_small_window(url, prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    stops = {"stop_sequences" if prefix == "anthropic:" else "stop": [" "]}
    api = {"key_env": "MY_KEY", "input_price": 1, "output_price": 2, "body": stops}
    run = skerry.run("formula", tmp_path, model=prefix + CPU_MODEL, api_base=url, api=api, samples=1, quiet=True)
    assert run.status()["outcomes"] == {"no_edit": 1}


def test_an_unknown_name_is_met_with_the_servers_own(url, problem, out, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with pytest.raises(skerry.SkerryError, match=f"lists: {CPU_MODEL}"):
        skerry.run(problem, out, model="anthropic:smol", api_base=url, quiet=True)
