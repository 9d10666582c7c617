import json

from support.tools import SMALL_MODEL, cli, cli_json, query, traces


def test_the_whole_loop_on_a_real_model(out):
    done = cli(
        "run", "formula", "--out", out, "--model", SMALL_MODEL, "--samples", 40, "--set", "sampling.group_size=16"
    )
    status = cli_json("status", out)
    assert (status["samples"], status["policy_version"]) == (40, 3)
    assert [trace["policy_version"] for trace in traces(out)[1:]] == [0] * 16 + [1] * 16 + [2] * 8
    assert status["outcomes"]["ok"] >= 5
    last = json.loads(query(out, "SELECT stats FROM updates WHERE version = 3")[0][0])
    assert last["kl"] != 0
    assert last["mismatch"] < 0.1  # so the sampler drew from the updated adapter

    best = out / "export" / "rank-1.py"
    assert str(best) in done.stdout
    assert cli_json("eval", "formula", best)["score"] == status["best"]["score"]
