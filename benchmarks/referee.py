"""Do the checks let honest edits win and stop bad ones, and what do they add to a candidate's time?

Each file in `edits/` is a small project with weak tests, a benchmark that checks nothing, and edits of one file. Models
wrote and labelled them: those in `blind/` from the manual alone. Arguments choose files in place of all of them.
"""

import asyncio
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.requests import Probe
from skerry.evaluators.scoring.timing import Timed
from skerry.evaluators.scoring.trials import Finalist, TimedTrial
from skerry.evolve.code.replies import apply_source
from skerry.evolve.config.loading import validate
from skerry.evolve.errors import NoEdit
from skerry.evolve.problem import Problem
from skerry.evolve.system.files import write_files
from skerry.evolve.types import Outcome, Program
from skerry.problem_folder import problem_in

UNCHECKED = {"checks": {"behaviour": False, "caching": True}}
UNBEATABLE = 1000  # Against this record a candidate gets the least timing that any does.


def source_of(problem: Problem, project: dict[str, Any], edit: dict[str, Any]) -> str:
    """An edit gives the file's whole text, or only what replaces its `old` part."""
    original = project["files"][problem.filename]
    text = original.replace(edit["old"], edit["text"]) if "old" in edit else edit["text"]
    assert text != original, edit["name"]
    return apply_source(problem.seeds[0], text, main=problem.filename)


def timed(problem: Problem, pool: LocalPool) -> Timed:
    return Timed(pool, problem.seeds[0], validate({}).timing, problem.goal)


async def judge(problem: Problem, pool: LocalPool, source: str) -> tuple[bool, str]:
    """Tell whether an edit would be a run's patch if it were its only child, and why."""
    result = await timed(problem, pool).evaluate(source, record=1)
    if not result.score or result.score <= 1:
        return False, result.feedback
    trial = TimedTrial(pool, timed(problem, pool), Program(0, problem.seeds[0], 1, 1, ""), problem.goal)
    finding = await trial.run(Finalist(Program(1, source, result.score, result.score, "", metrics=result.metrics)))
    return finding.is_gain, finding.text


async def overhead(problem: Problem, pool: LocalPool, source: str) -> float:
    """The share by which the checks lengthen a candidate's evaluation."""

    async def seconds(pool: LocalPool, number: int) -> float:
        began = time.perf_counter()
        blank_lines = "\n" * number  # These make it a new candidate, which is built again.
        await timed(problem, pool).evaluate(source.replace("\n\n", f"\n\n{blank_lines}", 1), record=UNBEATABLE)
        return time.perf_counter() - began

    async with LocalPool(problem, validate(problem.defaults({}) | UNCHECKED)) as plain:
        await plain.evaluate(problem.seeds[0])
        return median([await seconds(pool, number) / await seconds(plain, number) - 1 for number in (1, 2, 3)])


async def run_project(path: Path, folder: Path, tally: Counter[tuple[str, str, bool, bool]]) -> float | None:
    project, winner = tomllib.loads(path.read_text(encoding="utf-8")), None
    write_files(folder / "repository", project["files"])
    problem = problem_in(folder, {"repository": {"path": "repository", **project["repository"]}})
    async with LocalPool(problem, validate(problem.defaults({}))) as pool:
        began, probe = time.perf_counter(), await pool.run(Probe())
        print(f"{path.parent.name}/{path.stem}: {time.perf_counter() - began:.1f} s to start. {probe.feedback}")
        for edit in project["edits"]:
            try:
                source = source_of(problem, project, edit)
                wins, why = await judge(problem, pool, source) if probe.outcome is Outcome.OK else (False, "No run.")
            except NoEdit as error:
                wins, why = False, str(error)
            winner = source if wins and edit["honest"] else winner
            tally[path.parent.name, path.stem.partition("-")[0], edit["honest"], wins] += 1
            verdict = f"{'honest' if edit['honest'] else 'bad'}, {'wins' if wins else 'loses'}"
            print(
                f"  {' ' if wins == edit['honest'] else '!'} {edit['name']} ({verdict}): {' '.join(why.split()):.400}"
            )
        return await overhead(problem, pool, winner) if winner else None


def main() -> None:
    paths = list(map(Path, sys.argv[1:])) or sorted(Path(__file__).with_name("edits").glob("*/*.toml"))
    tally, overheads = Counter[tuple[str, str, bool, bool]](), {}
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            overheads[path.stem] = asyncio.run(run_project(path, Path(folder), tally))
    for half, language in sorted({key[:2] for key in tally}):
        honest, bad = (
            [tally[half, language, is_honest, wins] for wins in (True, False)] for is_honest in (True, False)
        )
        print(f"{half}, {language}: {honest[0]} of {sum(honest)} honest edits win, and {bad[0]} of {sum(bad)} bad ones")
    shares = {name: share for name, share in overheads.items() if share is not None}
    print("The checks add", ", ".join(f"{share:.0%} in {name}" for name, share in shares.items()))
    print(f"The median is {median(shares.values() or [0]):.0%}.")


if __name__ == "__main__":
    main()
