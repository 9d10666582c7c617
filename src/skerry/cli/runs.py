"""Commands for one run: run, resume, status and export."""

import json
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from skerry.cli.options import (
    Adapter,
    ApiBase,
    AsJson,
    Assignments,
    Concurrency,
    ConfigOrYaml,
    DryRun,
    EvaluatorFile,
    Learning,
    ModelName,
    ProblemName,
    ProgramFile,
    RandomSeed,
    Rescore,
    RunFolder,
    Samples,
    Strategy,
    Wandb,
    Workers,
    given_settings,
    named_files,
    print_json,
)
from skerry.cli.status import describe_start, describe_status, starting_status
from skerry.evolve.store.schema import EXPORT, MANIFEST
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
    strategy: Strategy = None,
    rl: Learning = None,
    workers: Workers = None,
    concurrency: Concurrency = None,
    seed: RandomSeed = None,
    adapter: Adapter = None,
    program: ProgramFile = None,
    evaluator: EvaluatorFile = None,
    config: ConfigOrYaml = None,
    assignments: Assignments = None,
    rescore: Rescore = False,
    wandb: Wandb = None,
    dry_run: DryRun = False,
) -> None:
    """Search for better programs. Repeat the command to resume."""
    with resumable():
        from skerry import api
        from skerry.dry_run import describe_dry_run
        from skerry.engine.stored_problem import problem_to_run
        from skerry.evaluators.registry import kind_of

        flags = {"samples": samples, "model": model, "api_base": api_base, "strategy": strategy, "rl": rl}
        flags |= {"workers": workers, "concurrency": concurrency, "seed": seed}
        config, named = named_files(config, program=program, evaluator=evaluator)
        settings = given_settings(config, assignments, adapter=adapter, **flags)
        found = problem_to_run(problem, out, named)
        if dry_run:
            for notice in kind_of(found).notices(settings):
                warn(notice)
            say(describe_dry_run(found, out, settings))
        else:
            callbacks = callbacks_for(out or Path("runs", found.name), wandb)
            show_result(api.run(found, out, rescore=rescore, callbacks=callbacks, **settings))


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
    config: ConfigOrYaml = None,
    assignments: Assignments = None,
    rescore: Rescore = False,
    wandb: Wandb = None,
) -> None:
    """Go on with a run, with its problem and every setting that is not given again."""
    with resumable():
        from skerry import api
        from skerry.engine.stored_problem import problem_of

        flags = {"samples": samples, "model": model, "api_base": api_base, "strategy": strategy, "rl": rl}
        config, named = named_files(config)
        settings = given_settings(config, assignments, workers=workers, concurrency=concurrency, **flags)
        found, callbacks = problem_of(folder, named), callbacks_for(folder, wandb)
        show_result(api.run(found, folder, rescore=rescore, callbacks=callbacks, **settings))


@app.command()
def status(folder: RunFolder, as_json: AsJson = False) -> None:
    """Show how far a run has come."""
    if start := starting_status(folder):
        print_json(start) if as_json else say(describe_start(start))
        return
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
    summary: Annotated[Path | None, Option(metavar="FILE", help="Also write the evidence, in Markdown.")] = None,
) -> None:
    """Write the best programs, with their scores and lineage."""
    paths = Run.open(folder).export(
        to, top=top, front=front, traces=traces, adapter=adapter, patch=patch, summary=summary
    )
    programs = json.loads((manifest := paths[0].parent / MANIFEST).read_bytes())["programs"]
    patches = [manifest.parent / program["patch"] for program in programs if "patch" in program]
    for path in (*paths, *patches, manifest, *filter(None, [traces, adapter, patch, summary])):
        say(path)
    best = programs[0]
    if "verdict" in best:
        warn(f"Attempt {best['id']}: {best['verdict']}" if best["id"] > 0 else best["verdict"])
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


def callbacks_for(folder: Path, project: str | None) -> list[Any]:
    """The callback that logs to this W&B project, or to the one that the run remembers."""
    from skerry.wandb.callback import WandbCallback, remembered

    project = remembered(folder.expanduser()).get("project") if project is None else project
    return [WandbCallback(project)] if project else []


def show_result(finished: Run, further_rows: Sequence[list[str]] = ()) -> None:
    """Print the best program and the run's status. A run in which nothing scored ends the command."""
    if not finished.best():
        say(describe_status(state := finished.status()))
        raise typer.Exit(1 if state["samples"] else 0)
    paths = [path for path in (finished.folder / EXPORT).glob("rank-1*") if re.match(r"rank-1\b", path.name)]
    path = min(paths, key=lambda path: (path.suffix != ".patch", path.suffix == ".json"))
    lines = (path.read_text(encoding="utf-8") if path.suffix == ".patch" else finished.best()[0].source).splitlines()
    say("\n".join(["", *lines[:_SHOWN_LINES], *(["..."] if len(lines) > _SHOWN_LINES else []), ""]))
    say(describe_status(finished.status(), [["program", str(path)], *further_rows]))
