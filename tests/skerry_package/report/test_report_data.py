"""The report's data and its server, without a browser."""

import http.client
import json
import re
import shutil
from contextlib import closing
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skerry.evolve.store.reader import Reader, reading
from skerry.report import page as report_page
from skerry.report.diffs import BRIEF, diff
from skerry.report.failures import cause_of
from skerry.report.page import page_data, page_html
from skerry.report.runs import labelled_runs
from skerry.report.search import Searcher
from support.browser import command, watching
from support.tools import ROOT, traces
from support.written_run import traceback, write_plan, written_run


def test_a_thinned_page_keeps_every_record_and_no_markup(hostile_run, monkeypatch):
    monkeypatch.setattr(report_page, "_MAX_BYTES", 8000)
    monkeypatch.setattr(report_page, "_MIN_ATTEMPTS", 20)
    monkeypatch.setattr(report_page, "_MAX_ATTEMPTS", 20)
    (overview,) = (data := page_data([hostile_run]))["runs"]
    assert len(overview["attempts"]) < overview["attempt_count"] == 41
    records = []
    for trace in traces(hostile_run):
        if trace["score"] is not None and (not records or trace["score"] > records[-1][1]):
            records.append((trace["id"], trace["score"]))
    assert overview["records"] == records
    assert "<img src=x" not in page_html(data)


@pytest.mark.parametrize(
    ("one", "alike", "unlike"),
    [
        (traceback("NameError: name 'a'"), traceback("NameError: name 'b'"), traceback("TypeError: name 'a'")),
        (traceback("KeyError: 1") + "\nOutput:\nOSError: printed", traceback("KeyError: 2"), traceback("OSError: 3")),
        ("Circles 3 and 17 overlap by 1e-05.", "Circles 0 and 2 overlap by 0.5.", "Circle 3 is outside the square."),
        ("a.c:3:1: error: 'x' undeclared", "In main:\na.c:9:4: error: 'yy' undeclared", "a.c:3:1: error: expected ';'"),
    ],
)
def test_a_failure_has_the_kind_of_those_that_differ_only_in_names_and_numbers(one, alike, unlike):
    assert cause_of("error", one).kind == cause_of("error", alike).kind != cause_of("error", unlike).kind


def test_rare_kinds_of_failure_are_still_counted(out):
    with written_run(out) as run:
        for number in range(100):
            run.add(error=f"Kind{number % 70}Error: no")
    errors = page_data([out])["runs"][0]["errors"]
    assert len(errors) < 70 and sum(error["count"] for error in errors) == 100


LINES = st.lists(st.sampled_from("abcd"), min_size=1, max_size=30)


@given(LINES, LINES)
def test_a_diff_leads_from_one_text_to_the_other(old, new):
    rebuilt, at = [], 0
    for line in diff("\n".join(old), "\n".join(new)).splitlines():
        if line.startswith("@@"):
            start = int(line[4:].partition(",")[0]) - 1
            rebuilt, at = [*rebuilt, *old[at:start]], start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        if line[0] != "-":
            rebuilt.append(line[1:])
    assert [*rebuilt, *old[at:]] == new


def test_a_brief_diff_of_a_rewrite_keeps_both_sides_and_counts_what_it_leaves_out():
    old, new = ([f"{word} {number} " * 10 for number in range(100)] for word in ("old", "new"))
    lines = diff("\n".join([*old, "kept", "a"]), "\n".join([*new, "kept", "b"]), BRIEF).split("\n")
    for sign, word in {"-": "removed", "+": "added"}.items():
        shown = sum(line.startswith(sign) for line in lines)
        assert shown > 5 and f"\u2026 {100 - shown} more lines {word}" in lines
    assert lines[-1] == "\u2026 1 more change"


def test_a_brief_diff_keeps_each_change_of_a_long_line_that_repeats_its_words():
    rng = Random(0)
    terms = [f"{rng.randrange(9)}*x[{rng.randrange(9)}]" for _ in range(600)]
    changed = [f"new{at}" if at in (100, 300, 500) else term for at, term in enumerate(terms)]
    added = diff(" + ".join(terms), " + ".join(changed), BRIEF).split("\n")[-1]
    assert re.findall(r"new\d+", added) == ["new100", "new300", "new500"] and len(added) < 450


def test_a_search_skips_the_long_texts_that_lacked_a_part_of_its_query(out, monkeypatch):
    def ids(query):
        unpacked.clear()
        with reading(out) as run:
            return [match["id"] for match in searcher.search(run, query, 10, lambda: True)["matches"]]

    searcher, unpacked, unpack = Searcher(), [], Reader.unpack
    monkeypatch.setattr(Reader, "unpack", lambda run, key: unpacked.append(key) or unpack(run, key))
    with written_run(out) as run:
        for word in ("needle", "needless", "hay"):
            run.add(1.0, comment=word + "." * 3000)
        assert (ids("needle"), len(unpacked)) == ([1, 2], 4)
        run.add(1.0, comment="needless" + "." * 3000)
        assert (ids("NEEDLESS"), len(unpacked)) == ([2, 4], 4)
        assert (ids("needle"), ids("hay")) == ([1, 2, 4], [3])


def test_a_search_that_nobody_waits_for_ends_without_an_answer(out):
    with written_run(out) as run:
        run.add_until(500, {})
        assert Searcher().search(run.store, "child", 10, lambda: False) is None


def test_every_run_has_a_label_of_its_own(tmp_path):
    pooled = write_plan(tmp_path / "pooled", ["frozen"], [0], problems=["a", "b"])
    single = write_plan(tmp_path / "single", ["rl"], [0])
    alone = [tmp_path / "x" / "run", tmp_path / "y" / "run"]
    for folder in (pooled / "a/frozen/seed-0", pooled / "b/frozen/seed-0", single / "rl/seed-0", *alone):
        with written_run(folder):
            pass
    labels = [run.label for run in labelled_runs([pooled, single, *alone, single])]
    assert labels == ["a, frozen, seed-0", "b, frozen, seed-0", "rl, seed-0", *map(str, alone)]


def test_watch_is_read_only_and_answers_only_to_its_own_name(hostile_run):
    def ask(method, path, **headers):
        with closing(http.client.HTTPConnection(address)) as connection:
            connection.request(method, path, headers=headers)
            return (answer := connection.getresponse()).status, answer.read()

    with watching(hostile_run) as address:
        assert json.loads(ask("GET", "/attempt/1?run=run")[1])["score"] == 5
        refused = [ask("POST", "/data"), ask("GET", "/run.db"), ask("GET", "/data", Host="elsewhere.invalid")]
        refused += [ask("GET", "/attempt/1?run=other"), ask("GET", "/search?run=run&q=a&limit=-1")]
    assert [status for status, _ in refused] == [501, 404, 403, 404, 404]


def test_curves_go_to_tensorboard(out, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder = shutil.copytree(ROOT / "tests" / "stored" / "format-1", out)
    command("report", folder, "--tensorboard", tmp_path / "events")
    events = EventAccumulator(str(tmp_path / "events" / "run")).Reload()
    assert [event.step for event in events.Tensors("rl/entropy")] == [16, 32]
