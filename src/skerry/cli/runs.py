"""Commands for one run: run, resume, status and export."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from skerry.cli.options import (
    ApiBase,
    AsJson,
    Assignments,
    Config,
    ModelName,
    ProblemName,
    RunFolder,
    Samples,
    given_settings,
    print_json,
)
from skerry.cli.status import describe_status
from skerry.evolve.store.schema import EXPORT
from skerry.results import Run
from skerry.terminal import say, warn

app = typer.Typer()
_SHOWN_LINES = 60
Strategy = Annotated[str | None, Option(metavar="NAME", help="The search method.")]
Learning = Annotated[bool | None, Option("--rl/--no-rl", help="Train the model. Default: on unless it is on a server.")]
Workers = Annotated[int | None, Option(metavar="N", help="Evaluations at once.")]
Concurrency = Annotated[int | None, Option(metavar="N", help="Groups made at once.")]
Rescore = Annotated[bool, Option("--rescore", help="Score the stored programs again, after a change.")]


@app.command()
def run(
    problem: ProblemName,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run's folder. Default: runs/PROBLEM.")] = None,
    samples: Samples = None,
    model: ModelName = None,
    api_base: ApiBase = None,
    strategy: Strategy = None,
    rl: Learning = None,
    workers: Workers = None,
    concurrency: Concurrency = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seed of the search's randomness.")] = None,
    adapter: Annotated[Path | None, Option(metavar="DIR", help="An adapter, or a run, to start from.")] = None,
    config: Config = None,
    assignments: Assignments = None,
    rescore: Rescore = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the first prompt and the projected cost.")] = False,
) -> None:
    """Search for better programs. Repeat the command to resume."""
    with resumable():
        from skerry import api
        from skerry.dry_run import describe_dry_run

        flags = {"samples": samples, "model": model, "api_base": api_base, "strategy": strategy, "rl": rl}
        flags |= {"workers": workers, "concurrency": concurrency, "seed": seed}
        settings = given_settings(config, assignments, adapter=adapter, **flags)
        if dry_run:
            say(describe_dry_run(problem, out, settings))
        else:
            _show_result(api.run(problem, out, rescore=rescore, **settings))


@app.command()
def resume(
    folder: RunFolder,
    samples: Samples = None,
    model: ModelName = None,
    api_base: ApiBase = None,
    strategy: Strategy = None,
    rl: Learning = None,
    workers: Workers = None,
    concurrency: Concurrency = None,
    config: Config = None,
    assignments: Assignments = None,
    rescore: Rescore = False,
) -> None:
    """Go on with a run, with its problem and every setting that is not given again."""
    with resumable():
        from skerry import api
        from skerry.stored_problem import problem_of

        flags = {"samples": samples, "model": model, "api_base": api_base, "strategy": strategy, "rl": rl}
        settings = given_settings(config, assignments, workers=workers, concurrency=concurrency, **flags)
        _show_result(api.run(problem_of(folder), folder, rescore=rescore, **settings))


@app.command()
def status(folder: RunFolder, as_json: AsJson = False) -> None:
    """Show how far a run has come."""
    state = Run.open(folder).status()
    print_json(state) if as_json else say(describe_status(state))


@app.command()
def export(
    folder: RunFolder,
    top: Annotated[int, Option(metavar="K", help="How many programs.")] = 5,
    to: Annotated[Path | None, Option(metavar="DIR", help="Where they go. Default: the run's export folder.")] = None,
    front: Annotated[bool, Option("--front", help="The Pareto front, instead of the top K.")] = False,
    traces: Annotated[Path | None, Option(metavar="FILE.jsonl", help="Also write every attempt.")] = None,
    adapter: Annotated[Path | None, Option(metavar="DIR", help="Also write the adapter, in PEFT's layout.")] = None,
    patch: Annotated[Path | None, Option(metavar="FILE", help="Also write the best change to a repository.")] = None,
) -> None:
    """Write the best programs, with their scores and lineage."""
    paths = (run := Run.open(folder)).export(to, top=top, front=front, traces=traces, adapter=adapter, patch=patch)
    for path in (*paths, paths[0].parent / "manifest.json", *filter(None, [traces, adapter, patch])):
        say(path)
    if timing := run.status()["best"]["timing"]:
        warn(f"The best program runs at {timing}.")
    if patch and not patch.stat().st_size:
        warn("No program beat the seed, so the patch is empty.")


@contextmanager
def resumable() -> Iterator[None]:
    """After Ctrl-C or SIGTERM in the block, tell the user how to resume, and exit."""
    try:
        yield
    except KeyboardInterrupt:
        # A rescoring that has finished must not be repeated, and one that has not goes on by itself.
        command = shlex.join(["skerry", *(word for word in sys.argv[1:] if word != "--rescore")])
        warn(f"\nStopped. Every reply so far is stored. To resume:\n  {command}")
        raise typer.Exit(130) from None


def _show_result(finished: Run) -> None:
    path = min(
        (finished.folder / EXPORT).glob("rank-1*"), key=lambda path: (path.suffix != ".patch", path.suffix == ".json")
    )
    lines = (path.read_text(encoding="utf-8") if path.suffix == ".patch" else finished.best()[0].source).splitlines()
    say("\n".join(["", *lines[:_SHOWN_LINES], *["..."] * (len(lines) > _SHOWN_LINES), ""]))
    say(describe_status(finished.status(), [["program", str(path)]]))
