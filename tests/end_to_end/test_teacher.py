"""A costly teacher beside a cheap student."""

import re
from itertools import count

import pytest

import skerry
from skerry.evolve.errors import InputError, dollars
from support.server import chat, rewrite
from support.tools import SEED, cli, query, traces, write_problem

NO_EDITS = {"constants": 0, "expression": 0}


def improve(prompt):
    return rewrite(int(re.search(r"Current program.*?return (\d+)", prompt, re.DOTALL)[1]) + 1)


def student(*, able_from):
    """It fails until its own call of that number, and then improves every parent."""
    calls = count()
    return lambda messages: improve(messages[-1]["content"]) if next(calls) >= able_from else "No idea."


def taught(problem, out, server, model, samples, cost_ratio=10, **settings):
    teacher = {"api_base": server.url, "cost_ratio": cost_ratio, "input_price": 1000, "output_price": 1000}
    options = {"quiet": True, "workers": 1, "concurrency": 1, "edits": NO_EDITS, "islands": {"count": 1}}
    options["stop"] = {"cost": float("inf")}
    return skerry.run(problem, out, model=model, teacher=teacher, samples=samples, **options | settings)


@pytest.fixture
def teacher(server):
    values = count(1)
    server.respond = lambda _: chat(rewrite(1000 * next(values)))
    return server


def test_the_work_stays_with_the_teacher_while_only_it_gains(problem, out, teacher):
    teaching = taught(problem, out, teacher, student(able_from=999), 120).status()["teaching"]
    assert teaching["teacher"]["samples"] == len(teacher.requests) > 70
    assert (teaching["student"]["gains"], teaching["saved"]["samples"]) == (0, 0)


def test_the_work_shifts_to_a_student_that_begins_to_gain_and_status_shows_the_savings(problem, out, server):
    values = count(1)
    server.respond = lambda _: chat(rewrite(next(values)))
    calls = count()
    run = taught(problem, out, server, lambda _: rewrite(next(values)) if next(calls) >= 15 else "No idea.", 200)
    ids = [row["id"] for row in traces(out) if row["operator"].startswith("teacher")]
    assert sum(id > 150 for id in ids) < sum(id <= 50 for id in ids) / 3
    teaching = run.status()["teaching"]
    assert teaching["saved"]["samples"] == teaching["student"]["gains"] > 100
    assert teaching["saved"]["cost"] == pytest.approx(
        teaching["teacher"]["cost"] / len(ids) * teaching["saved"]["samples"]
    )
    shown = cli("status", out).stdout
    assert f"about {teaching['saved']['samples']} of the teacher's samples" in shown
    assert f"a net saving of {dollars(teaching['saved']['cost'])}" in shown

    taught(problem, out, server, lambda _: rewrite(next(values)), 240)
    assert len(server.requests) - len(ids) < 10


def test_a_dearer_teacher_is_asked_less(problem, tmp_path, server):
    def calls_at(ratio):
        values = count(1)
        server.respond = lambda _: chat(rewrite(next(values)))
        run = taught(problem, tmp_path / str(ratio), server, lambda _: rewrite(next(values)), 80, ratio)
        return run.status()["teaching"]["teacher"]["samples"]

    assert calls_at(1) > 2 * calls_at(20) > 0


@pytest.mark.slow
def test_the_teacher_counts_against_the_cost_cap(problem, out, teacher):
    capped = {"stop": {"cost": 5}, "sampling": {"max_tokens": 8}, "api": {"input_price": 0, "output_price": 0}}
    state = taught(problem, out, teacher, student(able_from=999), 500, **capped)
    assert state.status()["stopped"] == "cost"
    assert 0 < state.status()["teaching"]["teacher"]["cost"] <= 5


@pytest.mark.parametrize("has_url", [False, True])
def test_the_operators_that_need_no_model_can_teach(tmp_path, out, server, has_url):
    problem = write_problem(tmp_path / "sum", seed=SEED.replace("return 0", "return 2.5 + 1"))
    teacher = {"name": "edits", "api_base": server.url if has_url else None}
    state = skerry.run(problem, out, model=lambda _: "No idea.", teacher=teacher, samples=40, quiet=True)
    assert not server.requests
    assert state.status()["teaching"]["teacher"]["gains"] > 0
    assert "teacher expression" in state.status()["operators"]


def test_a_local_student_trains_on_the_teachers_gains_and_only_with_imitation(problem, tmp_path, teacher, tiny_model):
    def versions(imitation):
        rl = {"policy_gradient": 0, "imitation": imitation}
        out, sampling = tmp_path / str(imitation), {"group_size": 2}
        taught(problem, out, teacher, tiny_model, 24, rl=rl, sampling=sampling)
        return len(query(out, "SELECT version FROM updates"))

    taught_versions = versions(1)
    assert taught_versions > versions(0) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "none", "teacher": {"name": "edits"}}, "needs a student"),
        ({"teacher": {"name": "large"}}, "teacher.api_base"),
        ({"teacher": {"name": "edits"}, "adapt": ["operator"]}, "out of `adapt`"),
        ({"teacher": {"name": "edits", "cost_ratio": 0}}, "cost_ratio"),
    ],
)
def test_a_teacher_that_cannot_work_is_refused_before_anything_is_stored(problem, out, settings, message):
    with pytest.raises(InputError, match=message):
        skerry.run(problem, out, **settings)
    assert not out.exists()


@pytest.mark.parametrize("teacher_gains", [False, True])
def test_a_student_that_learns_and_its_teacher_each_get_a_quarter(problem, out, teacher, tiny_model, teacher_gains):
    if not teacher_gains:
        teacher.respond = lambda _: chat("No idea.")
    settings = {"sampling": {"group_size": 2, "max_tokens": 4}, "rl": {"groups_per_update": 99}}
    settings["stop"] = {"cost": float("inf"), "no_program": 0}
    teaching = taught(problem, out, teacher, tiny_model, 96, 1 if teacher_gains else 100, **settings).status()[
        "teaching"
    ]
    assert min(teaching[role]["samples"] for role in ("teacher", "student")) >= 22
