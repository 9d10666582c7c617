"""Versions of evolve blocks that are recombined without a model."""

from random import Random

import skerry
from skerry.evolve.methods.lattice.alternatives import describe_alternatives
from skerry.evolve.methods.lattice.lattice import MAX_ALTERNATIVES, Lattice
from skerry.evolve.types import Direction, Program
from support.server import rewrite
from support.tools import program, traces

FILES = "### FILE: program.py\nfrom other import b\n{}### FILE: other.py\n{}"
BLOCK = "# EVOLVE-BLOCK-START\n{}\n# EVOLVE-BLOCK-END\n"


def source(first, second):
    return FILES.format(BLOCK.format(first), BLOCK.format(second))


def both(a, b):
    return source(f"def a():\n    return {a}", f"def b():\n    return {b}")


def test_halves_that_fail_apart_are_joined_across_files_and_a_resume(out, tmp_path):
    def model(messages):
        """It never writes both halves at once."""
        prompts.append(messages[-1]["content"])
        return f"```python\n{both(1, 0) if len(prompts) % 2 else both(0, 1)}```"

    def evaluate(program):
        return {0: 0, 1: -1, 2: 10}[program.a() + program.b()]

    problem, prompts = skerry.Problem(both(0, 0), evaluate), []
    settings = {"model": model, "quiet": True, "workers": 1}
    assert skerry.run(problem, tmp_path / "plain", samples=6, **settings).best(1)[0].score == 0

    skerry.run(problem, out, samples=2, strategy="evolattice", **settings)
    prompts.clear()
    best = skerry.run(problem, out, samples=6, **settings).best(1)[0]
    mixes = [trace for trace in traces(out) if trace["operator"] == "blocks"]
    assert (best.source, best.score) == (both(1, 1), 10)
    assert [(mix["id"], mix["reply"] or "") for mix in mixes] == [(best.id, "")]
    assert len(prompts) == 3 and "best 10, mean 4.5, deviation 5.5, programs 2" in prompts[-1]


def test_a_program_with_one_block_is_told_so(problem, out, capsys):
    run = skerry.run(problem, out, model=lambda _: rewrite(1), strategy="evolattice", samples=3, workers=1)
    assert "".join(capsys.readouterr()).count("has one evolve block") == 1
    assert run.status()["samples"] == 3


def mixes_of(lattice, parent):
    return [mixed[0] for seed in range(50) if (mixed := lattice.recombine(parent, Random(seed)))]


def test_a_block_is_never_parted_from_a_name_that_it_needs():
    lattice, seed = Lattice(Direction.MAXIMIZE), program(0, 0, source=source("x = 1", "y = 1"))
    lattice.add(seed)
    lattice.add(program(1, 1, source=source("x = 2\ndef helper(): ...", "y = helper()")))
    assert mixes_of(lattice, seed) == [source("x = 2\ndef helper(): ...", "y = 1")]


def test_the_weakest_versions_are_pruned_and_statistics_are_told_as_scores():
    lattice = Lattice(Direction.MINIMIZE)
    programs = [Program(id, both(id, 0), id + 1, -id - 1, "") for id in range(MAX_ALTERNATIVES + 9)]
    for one in reversed(programs):
        lattice.add(one)
    first, _ = lattice.alternatives(programs[0])
    assert [one.origin for one in first] == programs[:MAX_ALTERNATIVES]
    assert "best 1, mean 21, deviation 11.8, programs 41, age 40" in describe_alternatives(lattice, programs[-1])[0]
