"""Commands that need no model: init, doctor, problems, eval and verify."""

from pathlib import Path
from shlex import quote
from typing import Annotated, Any

import typer
from typer import Argument, Option

from skerry.cli.options import (
    ApiBase,
    AsJson,
    Assignments,
    Build,
    Config,
    ConfigOrYaml,
    Edit,
    EvaluatorFile,
    Holdout,
    ModelName,
    ProblemName,
    ProgramFile,
    Test,
    given_settings,
    named_files,
    print_json,
)
from skerry.evolve.errors import InputError
from skerry.evolve.types import Evaluation, Outcome
from skerry.terminal import number, say, table, warn

app = typer.Typer()
_SHOWN_CASES = 30


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    repo: Annotated[
        Path | None, Option(metavar="PATH", help="A repository to improve. It is never written to.")
    ] = None,
    edit: Edit = None,
    build: Build = None,
    test: Test = None,
    benchmark: Annotated[str | None, Option(metavar="COMMAND", help="Is timed against the original.")] = None,
    holdout: Holdout = None,
    metric: Annotated[str | None, Option(metavar="PATTERN", help="Reads the score from the benchmark instead.")] = None,
    direction: Annotated[str | None, Option(metavar="maximize|minimize", help="Which way the metric improves.")] = None,
) -> None:
    """Make a working problem to edit, or one from a repository."""
    from skerry.starting import write_for_repository, write_starter

    table = {"edit": edit, "build": build, "test": test, "benchmark": benchmark, "holdout": holdout, "metric": metric}
    if (repo or direction or any(table.values())) and not repo:
        raise InputError("A problem from a repository needs --repo PATH.")
    names = write_for_repository(folder, repo, table, direction, warn) if repo else write_starter(folder)
    say(f"Wrote {', '.join(names)} in {folder}. {'Describe your aim in it' if repo else 'Edit them'}, then:")
    # Without a GPU the default model is far too small for a repository.
    hosted = " --model openai:NAME" if repo else ""
    say(f"  skerry eval {quote(str(folder))}\n  skerry run {quote(str(folder))}{hosted}")
    if metric and not direction:
        warn('A higher metric counts as better. For a loss or a time, set direction = "minimize" in problem.toml.')


@app.command()
def doctor(
    model: ModelName = None, config: Config = None, assignments: Assignments = None, as_json: AsJson = False
) -> None:
    """Show the sandbox's protections, the device, the memory that a local model needs, and the optional parts."""
    from skerry.doctor import describe, examine

    findings = examine(given_settings(config, assignments, **({"model": model} if model else {})))
    print_json(findings) if as_json else say(describe(findings))
    raise typer.Exit(1 if findings["memory_error"] else 0)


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
    seed: ProgramFile = None,
    evaluator: EvaluatorFile = None,
    model: ModelName = None,
    api_base: ApiBase = None,
    config: ConfigOrYaml = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Score one program in the sandbox."""
    from skerry.catalog import find_problem
    from skerry.evaluators.registry import kind_of
    from skerry.scoring import score_program

    config, named = named_files(config, program=seed, evaluator=evaluator)
    found, settings = find_problem(problem, named), given_settings(config, assignments, model=model, api_base=api_base)
    for notice in kind_of(found).notices(settings):
        warn(notice)
    _finish(score_program(found, program, settings, holdout=holdout, start=start), as_json)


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
        metrics += [[f"case {name}", number(value)] for name, value in list(result.cases.items())[:_SHOWN_CASES]]
        say(f"{table([['outcome', result.outcome], *score, *metrics])}\n{result.feedback}".strip())
    raise typer.Exit(0 if result.outcome is Outcome.OK else 1)
