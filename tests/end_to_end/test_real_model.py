import json

import pytest
import torch

import skerry
from skerry.evolve.types import Prompt
from skerry.rl.backends.local.packing import score_replies
from skerry.rl.models import hub, lora
from skerry.rl.models.chat_template import ChatTemplate
from support.tools import SMALL_MODEL, cli, cli_json, query, traces, write_files

pytestmark = pytest.mark.slow


def test_the_whole_loop_on_a_real_model(out):
    done = cli("run", "formula", "--out", out, "--model", SMALL_MODEL, "--samples", 80)
    status = cli_json("status", out)
    replies = [trace for trace in traces(out) if trace["model"]]
    assert status["samples"] == 80 > len(replies) > 32
    assert {trace["policy_version"] for trace in replies} >= {0, 1, 2}
    assert sum(trace["outcome"] == "ok" for trace in replies) >= 5
    last = json.loads(query(out, "SELECT stats FROM updates WHERE version = 3")[0][0])
    assert last["kl"] != 0
    assert last["mismatch"] < 0.2  # so the sampler drew from the updated adapter

    best = out / "export" / "rank-1.py"
    assert str(best) in done.stdout
    assert f"by {status['best_operator']})" in done.stdout
    assert cli_json("eval", "formula", best)["score"] == status["best"]["score"]


def test_chat_mode_rl_makes_the_rewarded_kind_of_reply_likelier(tmp_path, out):
    """The default reward prefers a program to prose that is cut off, which is how this model begins."""
    templates = write_files(tmp_path / "templates", {"rewrite.txt": "$parent\n\nReplace the number. Code only."})
    problem = skerry.Problem("def value():\n    return 0\n", lambda program: program.value())
    settings = {"prompt": {"mode": "chat", "diff": 0, "crossover": 0, "examples": 0, "templates": templates}}
    settings |= {"preset": "none", "sampling": {"max_tokens": 20, "group_size": 16}, "rl": {"learning_rate": 5e-4}}
    skerry.run(problem, out, model=SMALL_MODEL, samples=48, quiet=True, **settings)
    assert query(out, "SELECT DISTINCT prefill FROM proposals") == [("",)]

    first, template = traces(out)[1], ChatTemplate(SMALL_MODEL, skerry.Settings())
    prompt = Prompt(first["system"], first["prompt"])
    kinds = [f"```python\ndef value():\n    return {number}\n```" for number in range(1, 10)]
    ids, replies = zip(*template.encode_pairs((prompt, text) for text in kinds), strict=True)
    network = hub.load_network(SMALL_MODEL, "cpu", torch.float32)
    network = lora.attach(network, rank=1, seed=0, start=max(out.glob("adapters/*")))

    @torch.no_grad()
    def chance():
        return sum(logprobs.sum().exp().item() for logprobs in score_replies(network, ids[0], replies).logprobs)

    with network.disable_adapter():
        before = chance()
    assert chance() > 5 * before
