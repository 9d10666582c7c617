"""The command `optimize`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from skerry.cli.options import (
    Adapter,
    ApiBase,
    Assignments,
    Build,
    Concurrency,
    Config,
    DryRun,
    Edit,
    Holdout,
    Learning,
    ModelName,
    RandomSeed,
    Rescore,
    Strategy,
    Test,
    Wandb,
    Workers,
    given_settings,
)
from skerry.cli.runs import callbacks_for, resumable, show_result
from skerry.evolve.store.schema import EXPORT
from skerry.terminal import say, warn

app = typer.Typer()


@app.command()
def optimize(
    repo: Annotated[Path, Argument(metavar="REPO", help="The repository. It is never written to.")],
    benchmark: Annotated[str, Option(metavar="COMMAND", help="The slow command, run from the repository's root.")],
    test: Test = None,
    build: Build = None,
    edit: Edit = None,
    holdout: Holdout = None,
    include: Annotated[
        list[str] | None, Option(metavar="FILE", help="A file that git ignores and a command needs. Repeatable.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run's folder. Default: runs/REPO.")] = None,
    samples: Annotated[int | None, Option(metavar="N", help="The run's total of attempts. Default: 24.")] = None,
    model: ModelName = None,
    api_base: ApiBase = None,
    strategy: Strategy = None,
    rl: Learning = None,
    workers: Workers = None,
    concurrency: Concurrency = None,
    seed: RandomSeed = None,
    adapter: Adapter = None,
    config: Config = None,
    assignments: Assignments = None,
    rescore: Rescore = False,
    wandb: Wandb = None,
    dry_run: DryRun = False,
) -> None:
    """Profile a slow command, search for a faster version, verify it, and write the patch. Repeat it to resume."""
    with resumable():
        from skerry import api, optimizing
        from skerry.dry_run import describe_dry_run
        from skerry.evolve.config.loading import merge, parse_assignments

        own, typed = optimizing.split_settings(parse_assignments(assignments or []))
        table = {"benchmark": benchmark, "test": test, "build": build, "edit": edit, "holdout": holdout}
        asked = merge(own, {"repository": table | {"include": include}})
        flags = {"samples": samples, "model": model, "api_base": api_base, "strategy": strategy, "rl": rl}
        flags |= {"workers": workers, "concurrency": concurrency, "seed": seed}
        given = given_settings(config, None, **merge(typed, flags, {"adapter": adapter}))
        out = (out or Path("runs", repo.expanduser().resolve().name)).expanduser()
        if not dry_run:
            optimizing.require_model(out, given)
        problem = optimizing.problem_for(repo, out, asked, given, warn, keep=not dry_run)
        if dry_run:
            return say(describe_dry_run(problem, out, given, needs_model=False))
        finished = api.run(problem, out, rescore=rescore, callbacks=callbacks_for(out, wandb), **given)
        summary, patch = out / EXPORT / "summary.md", out / EXPORT / "rank-1.patch"
        finished.export(summary=summary)
        applying = shlex.join(["patch", "-p1", "-d", str(repo), "-i", str(patch.resolve())])
        return show_result(finished, [["summary", str(summary)], *([["apply", applying]] if patch.exists() else [])])
