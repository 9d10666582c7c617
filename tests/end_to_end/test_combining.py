"""The gains of a short timed run end in one patch, which holds nothing else."""

import re
import threading

import pytest

import skerry
from support.repositories import write_repository
from support.server import Server, chat
from support.tools import cli, query, traces

LIB = "import time\n" + "".join(f"\n\ndef {name}():\n    time.sleep(0.04)\n    return '{name}'\n" for name in "abc")
QUICK = {"precision": 0.1, "max_pairs": 8}


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def faster(name, seconds=0.001):
    return edit(f"def {name}():\n    time.sleep(0.04)", f"def {name}():\n    time.sleep({seconds})")


def whole(**seconds):
    source = LIB
    for name, time in seconds.items():
        source = source.replace(f"def {name}():\n    time.sleep(0.04)", f"def {name}():\n    time.sleep({time})")
    return source


def timed_problem(check=lambda program: True):
    def evaluate(program):
        if [program.a(), program.b(), program.c()] != list("abc") or not check(program):
            raise skerry.Invalid("wrong")
        return 1

    return skerry.Problem(LIB, evaluate, benchmark=lambda program: (program.a(), program.b(), program.c()))


def run(problem, out, replies, **settings):
    """With `concurrency`, that many requests are in flight before any is answered."""
    waiting, barrier = iter(replies), threading.Barrier(settings.get("concurrency", 1))

    def respond(request):
        barrier.wait(60)
        return chat(next(waiting))

    settings = {"samples": len(replies), "concurrency": 1, "workers": 1, "timing": QUICK, **settings}
    with Server(respond) as server:
        return skerry.run(problem, out, model="scripted", api_base=server.url, quiet=True, **settings)


def made_by(out, operator):
    return [trace for trace in traces(out) if trace["operator"] == operator]


@pytest.mark.slow
def test_gains_from_the_seed_are_combined_and_pruned_and_a_rejection_takes_one_out(out):
    idle = edit("    return 'c'", "    return 'C'.lower()")
    replies = [faster("a") + idle, faster("b"), faster("b", 0.02)]
    finished = run(problem := timed_problem(), out, replies, concurrency=3)
    assert (out / "export/rank-1.py").read_text() == whole(a=0.001, b=0.001)
    (pruned,), combinations = made_by(out, "prune"), made_by(out, "combine")
    assert finished.best()[0].id == pruned["id"] and "on fresh runs" in finished.status()["verdict"]
    assert query(out, "SELECT sum(sampled) FROM attempts") == [(3,)] and 1 <= len(combinations) <= 4
    assert all(len(one["parents"]) > 1 for one in combinations)

    before = traces(out)
    run(problem, out, [], samples=3)
    assert traces(out) == before

    cli("reject", out, next(trace["id"] for trace in before if trace["reply"] == replies[1]))
    run(problem, out, [], samples=3)
    assert (out / "export/rank-1.py").read_text() == whole(a=0.001, b=0.02)


@pytest.mark.slow
def test_later_prompts_build_on_the_best_even_if_a_reply_undoes_its_gain(out):
    replies = [f"```python\n{whole(**one)}```" for one in ({"a": 0.001}, {"b": 0.01})] + [faster("c")]
    run(timed_problem(), out, replies)
    assert [(trace["operator"] == "combine", trace["parents"]) for trace in traces(out)[1:]] == [
        (False, [0]), (False, [1]), (True, [1, 2]), (False, [3])
    ]  # fmt: skip
    assert (out / "export/rank-1.py").read_text() == whole(a=0.001, b=0.01, c=0.001)


@pytest.mark.slow
def test_replies_that_fail_at_once_do_not_spend_the_samples_on_the_seed(out):
    run(timed_problem(), out, [faster("a"), *["No idea."] * 5], concurrency=2, workers=2)
    samples = [trace for trace in traces(out)[1:] if trace["model"]]
    assert [trace["parents"] for trace in samples[2:]] == [[max(samples, key=lambda one: one["score"] or 0)["id"]]] * 4


@pytest.mark.slow
def test_a_combination_that_fails_its_checks_does_no_harm(out):
    problem = timed_problem()
    problem = skerry.Problem(LIB, lambda program, source: 1 / (source.count("0.002") < 2), benchmark=problem.benchmark)
    run(problem, out, [faster("a", 0.002), faster("b", 0.002), faster("c")], concurrency=3)
    best = (out / "export/rank-1.py").read_text()
    assert best in (whole(a=0.002, c=0.001), whole(b=0.002, c=0.001))
    assert "invalid" in {trace["outcome"] for trace in made_by(out, "combine")}


@pytest.mark.slow
def test_a_repositorys_patch_has_both_gains_and_rejecting_it_leaves_no_unpruned_copy(tmp_path, out):
    files = {"lib.py": LIB.replace("0.04", "0.2"), "bench.py": "import lib\nprint(lib.a(), lib.b(), lib.c())\n"}
    unused = edit("import time", "import os\nimport time")
    replies = [(faster("a") + unused).replace("0.04", "0.2"), faster("b").replace("0.04", "0.2")]
    finished = run(write_repository(tmp_path, files), out, replies, concurrency=2)
    cli("export", out, "--patch", tmp_path / "gain.patch")
    assert re.findall(r"(?m)^\+(?!\+).*", (tmp_path / "gain.patch").read_text()) == ["+    time.sleep(0.001)"] * 2
    cli("reject", out, finished.best()[0].id)
    assert [trace["outcome"] for trace in made_by(out, "combine")] == ["rejected"]
