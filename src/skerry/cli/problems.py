"""Commands that need no model: init, doctor, problems, eval and verify."""

import shutil
from pathlib import Path
from shlex import quote
from typing import Annotated, Any

import typer
from typer import Argument, Option

from skerry.cli.options import AsJson, Assignments, Config, ModelName, ProblemName, given_settings, print_json
from skerry.evolve.errors import InputError
from skerry.evolve.types import Evaluation, Outcome
from skerry.terminal import number, say, table, warn

app = typer.Typer()
_STARTER = Path(__file__).parents[1] / "starter"


@app.command()
def init(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Make a working problem to edit."""
    names = ["seed.py", "evaluator.py", "problem.toml"]
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copyfile(_STARTER / name, folder / name)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    say(f"Wrote {', '.join(names)} in {folder}. Edit them, then:")
    say(f"  skerry eval {quote(str(folder))}\n  skerry run {quote(str(folder))}")


@app.command()
def doctor(
    model: ModelName = None, config: Config = None, assignments: Assignments = None, as_json: AsJson = False
) -> None:
    """Show the sandbox's protections, the device, the memory that a local model needs, and the optional parts."""
    from skerry.doctor import describe, examine

    findings = examine(given_settings(config, assignments, **({"model": model} if model else {})))
    print_json(findings) if as_json else say(describe(findings))


@app.command()
def problems(as_json: AsJson = False) -> None:
    """List the built-in problems, with seed score and best known value."""
    from skerry.scoring import score_built_in_seeds

    rows: list[dict[str, Any]] = [
        {"name": problem.name, "direction": problem.direction, "seed": result.score, "best_known": problem.best_known}
        for problem, result in score_built_in_seeds()
    ]
    if as_json:
        return print_json(rows)
    cells = [[row["name"], row["direction"], number(row["seed"]), number(row["best_known"])] for row in rows]
    return say(table([["problem", "direction", "seed", "best known"], *cells]))


@app.command("eval")
def evaluate(
    problem: ProblemName,
    program: Annotated[Path | None, Argument(help="A program's file or folder. Default: the seed.")] = None,
    holdout: Annotated[bool, Option("--holdout", help="Give the holdout score instead.")] = False,
    start: Annotated[Path | None, Option(metavar="FILE", help="A construction to start from, as JSON.")] = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Score one program in the sandbox."""
    from skerry.catalog import find_problem
    from skerry.scoring import score_program

    found = find_problem(problem)
    for notice in found.notices:
        warn(notice)
    _finish(score_program(found, program, given_settings(config, assignments), holdout=holdout, start=start), as_json)


@app.command()
def verify(
    problem: ProblemName,
    solution: Annotated[Path, Argument(metavar="SOLUTION.json")],
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Score a construction, with no tolerance to gain from."""
    from skerry.catalog import find_problem
    from skerry.scoring import score_solution

    _finish(score_solution(find_problem(problem), solution, given_settings(None, assignments)), as_json)


def _finish(result: Evaluation, as_json: bool) -> None:
    if as_json:
        print_json(result.summary())
    else:
        score = [] if result.score is None else [["score", repr(result.score)]]
        metrics = [[name, f"{value!s:.200}"] for name, value in result.metrics.items()]
        say(f"{table([['outcome', result.outcome], *score, *metrics])}\n{result.feedback}".strip())
    raise typer.Exit(0 if result.outcome is Outcome.OK else 1)
