"""A program's changes to its arguments."""

from dataclasses import dataclass

import numpy as np
import pytest

from skerry import Problem
from support.tools import Scorer, cli, write_files

SORT = "def sort(values):\n    values.sort()\n"


def test_changes_come_back_only_where_the_evaluator_asks():
    @dataclass
    class Box:
        items: list

    def evaluate(program):
        kept, values, array, table, box, pair = [2, 1], [2, 1], np.arange(40_000)[::-1].copy(), {}, Box([]), ([], 1)
        program.sort(kept)
        program.sort.in_place(values)
        for _ in range(3):
            program.sort.in_place(copy := array.copy())
            assert (copy == array[::-1]).all()
        assert program.Filler().fill.in_place(table, pair, box=box) == "done"
        assert (kept, values, table, box, pair) == ([2, 1], [1, 2], {1: 2}, Box([3]), ([4], 1))
        return 1

    source = f"""{SORT}
class Filler:
    def fill(self, table, pair, box):
        table[1] = 2
        box.items.append(3)
        pair[0].append(4)
        return "done"
"""
    with Scorer(Problem(source, evaluate)) as score:
        result = score(source)
        reshaped = score(source.replace("values.sort()", "if len(values) > 2: values.shape = (2, -1)"))
    assert result.score == 1, result.feedback
    assert (reshaped.outcome, "the shape of its argument 1" in reshaped.feedback) == ("error", True)


@pytest.mark.parametrize(
    ("seed", "size", "verdict"),
    [(SORT, 3, "0"), (SORT, 3, "float('nan')"), (f"{SORT}    return 1\n", 100_000, "0")],
    ids=["scored", "rejected", "large"],
)
def test_a_lost_change_is_named(tmp_path, seed, size, verdict):
    evaluator = f"def evaluate(program):\n    program.sort(list(range({size}, 0, -1)))\n    return {verdict}\n"
    write_files(tmp_path, {"seed.py": seed, "evaluator.py": evaluator, "problem.toml": 'description = "Sort."'})
    done = cli("eval", tmp_path, status=int(verdict != "0"))
    assert "`sort` changed its argument 1" in done.stdout + done.stderr
    assert "sort.in_place(...)" in done.stdout + done.stderr


def test_a_run_names_the_seeds_lost_change_at_its_start(tmp_path, out, server):
    evaluator = "def evaluate(program):\n    return len(program.sort([2, 1]))\n"
    files = {"seed.py": f"{SORT}    return values\n", "evaluator.py": evaluator, "problem.toml": "samples = 1"}
    folder = write_files(tmp_path / "sorting", files)
    said = cli("run", folder, "--out", out, "--api-base", server.url, "--model", "scripted").stderr
    assert said.count("sort.in_place(...)") == 1
