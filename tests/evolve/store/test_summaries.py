import sqlite3
from contextlib import closing

import pytest

from skerry.evolve.store import summaries
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.writer import migrate

# The problem is minimised, so each fitness is the negated score.
ROWS = """
INSERT INTO meta VALUES ('problem', '{"name": "p", "direction": "minimize", "filename": "program.py"}');
INSERT INTO proposals (number, island, operator, parents, seed, model, choices, system, prompt, prefill) VALUES
    (1, 0, 'diff', '[0]', 0, 'small', '{}', 'Be brief.', 'Improve it.', ''),
    (2, 1, 'edit', '[1]', 0, '', '{}', '', '', '');
INSERT INTO attempts (id, proposal, outcome, score, fitness, signature, seconds, elapsed, feedback, source) VALUES
    (-1, NULL, 'ok', 8, -8, 'a', 1, 0, NULL, 'x = 8'),
    (0, NULL, 'ok', 9, -9, 'b', 1, 0, NULL, 'x = 9'),
    (1, 1, 'ok', 5, -5, 'c', 1, 10, NULL, 'x = 5'),
    (2, 1, 'ok', 5, -5, 'c', 1, 20, NULL, 'x = 2 + 3'),
    (3, 1, 'error', NULL, NULL, NULL, 0.5, 30, NULL, 'x = y'),
    (4, 2, 'duplicate', NULL, NULL, NULL, NULL, 35, 'seen before', 'x = 5'),
    (5, 2, 'ok', 2, -2, 'd', 1, 40, NULL, 'x = 2'),
    (6, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'x = 1');
"""


@pytest.fixture
def run(tmp_path):
    with closing(sqlite3.connect(":memory:")) as connection:
        migrate(connection)
        connection.executescript(ROWS)
        yield Reader(connection, tmp_path)


def test_records_begin_with_the_best_seed_and_a_tie_is_no_record(run):
    assert summaries.records(run) == [(0, 8), (1, 5), (5, 2)]


@pytest.mark.parametrize(("seconds", "score"), [(0, 8), (39, 5), (40, 2)])
def test_the_best_score_within_a_time_ignores_later_attempts(run, seconds, score):
    assert summaries.best_score_within(run, seconds) == score


def test_totals_cover_seeds_and_pending_attempts(run):
    assert summaries.attempt_ids(run) == range(-1, 7)
    assert (summaries.behaviour_count(run), summaries.evaluation_seconds(run)) == (4, 5.5)


def test_details_join_the_prompt_and_a_seed_has_none(run):
    child, seed = (summaries.attempt_details(run, id) for id in (1, 0))
    assert (child["parents"], child["operator"], child["prompt"]) == ([0], "diff", "Improve it.")
    assert (seed["parents"], seed["operator"], seed["prompt"]) == ([], "seed", None)
    assert summaries.attempt_details(run, 7) is None
