"""`skerry check`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from skerry.cli.options import AsJson, Assignments, given_settings, print_json
from skerry.evolve.errors import InputError, SkerryError, listed
from skerry.terminal import say, table, warn

if TYPE_CHECKING:
    from skerry.checking.judgement import Judgement

app = typer.Typer()
_INTERRUPTED = 130


@app.command()
def check(
    repo: Annotated[Path, Argument(metavar="REPO", help="A folder in a git repository. It is never written to.")],
    benchmark: Annotated[str, Option(metavar="COMMAND", help="Is timed on both sides.")],
    test: Annotated[str | None, Option(metavar="COMMAND", help="Must pass. Default: the project's usual one.")] = None,
    build: Annotated[str | None, Option(metavar="COMMAND", help="Runs first, untimed. Default: the usual one.")] = None,
    against: Annotated[str, Option(metavar="REV", help="The original. Default: HEAD.", show_default=False)] = "HEAD",
    holdout: Annotated[str | None, Option(metavar="COMMAND", help="A second workload.")] = None,
    include: Annotated[list[str] | None, Option(metavar="PATTERN", help="Ignored files to copy. Repeatable.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="PATTERN", help="Files to leave out. Repeatable.")] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Judge your own change against a git revision. Exits with 0 if it behaves the same and is not slower, else 1."""
    from skerry.checking.judging import check_change

    progress = (lambda _: None) if as_json else warn
    try:
        if not (root := repo.expanduser().resolve()).is_dir():
            raise InputError(f"The repository {root} is not a folder.")
        if not benchmark.strip():
            raise InputError("--benchmark needs a command.")
        options = {"benchmark": benchmark, "test": test, "build": build, "holdout": holdout or ""}
        patterns = {"include": include or [], "exclude": exclude or []}
        judgement = check_change(root, {**options, **patterns}, against, given_settings(None, assignments), progress)
    except SkerryError as error:  # The status 1 must always mean that the change is at fault.
        raise InputError(_with_options(str(error))) from None
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
    judgement.reason = _with_options(judgement.reason)
    if as_json:
        print_json({"passed": judgement.passed, **asdict(judgement)})
    else:
        say(_describe(judgement, against))
    raise typer.Exit(0 if judgement.passed else 1)


def _with_options(message: str) -> str:
    """There is no problem.toml here, and options stand for its keys."""
    return re.sub(r"repository\.(include|exclude)( in problem\.toml)?", r"--\1", message)


def _describe(judgement: "Judgement", against: str) -> str:
    figures = [[one.name, f"{one.before} -> {one.after}", one.change] for one in judgement.figures]
    facts = {
        "against": [f"{against} ({judgement.against:.10})"],
        "files": [listed([f"{name} ({status})" for name, status in judgement.files.items()]) or "none differ"],
        "compared": judgement.compared,
        "not compared": judgement.not_compared,
        "notes": judgement.notes,
        "machine": [judgement.machine] if figures else [],
    }
    paragraphs = [f"{'PASS' if judgement.passed else 'FAIL'}: {judgement.reason}", table(figures) if figures else ""]
    paragraphs.append(table([[name, "\n".join(lines)] for name, lines in facts.items() if lines]))
    return "\n\n".join(filter(None, paragraphs))
