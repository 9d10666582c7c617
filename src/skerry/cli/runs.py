"""Commands for one run: run, status and export."""

import shlex
import sys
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
from skerry.results import Run
from skerry.terminal import say, warn

app = typer.Typer()
_SHOWN_LINES = 60


@app.command()
def run(
    problem: ProblemName,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run's folder. Default: runs/PROBLEM.")] = None,
    samples: Samples = None,
    model: ModelName = None,
    api_base: ApiBase = None,
    strategy: Annotated[str | None, Option(metavar="NAME", help="The search method.")] = None,
    rl: Annotated[
        bool | None, Option("--rl/--no-rl", help="Train the model. Default: on unless it is on a server.")
    ] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Evaluations at once.")] = None,
    concurrency: Annotated[int | None, Option(metavar="N", help="Groups made at once.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seed of the search's randomness.")] = None,
    adapter: Annotated[Path | None, Option(metavar="DIR", help="An adapter, or a run, to start from.")] = None,
    config: Config = None,
    assignments: Assignments = None,
    rescore: Annotated[bool, Option("--rescore", help="Score the stored programs again, after a change.")] = False,
) -> None:
    """Search for better programs. Repeat the command to resume."""
    try:
        from skerry import api

        settings = given_settings(
            config,
            assignments,
            samples=samples,
            model=model,
            api_base=api_base,
            strategy=strategy,
            rl=rl,
            workers=workers,
            concurrency=concurrency,
            seed=seed,
            adapter=adapter,
        )
        finished = api.run(problem, out, rescore=rescore, **settings)
    except KeyboardInterrupt:
        raise interrupted() from None
    path = next(iter(sorted((finished.folder / "export").glob("rank-1*"), key=lambda path: path.suffix == ".json")))
    lines = finished.best()[0].source.splitlines()
    say("\n".join(["", *lines[:_SHOWN_LINES], *["..."] * (len(lines) > _SHOWN_LINES), ""]))
    say(describe_status(finished.status(), [["program", str(path)]]))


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
) -> None:
    """Write the best programs, with their scores and lineage."""
    paths = Run.open(folder).export(to, top=top, front=front, traces=traces, adapter=adapter)
    for path in (*paths, paths[0].parent / "manifest.json", *filter(None, [traces, adapter])):
        say(path)


def interrupted() -> typer.Exit:
    """Tell the user how to resume, and give the exit that Ctrl-C calls for."""
    command = shlex.join(["skerry", *(word for word in sys.argv[1:] if word != "--rescore")])
    warn(f"\nStopped. Every reply so far is stored. To resume:\n  {command}")
    return typer.Exit(130)
