"""Commands over several runs: compare and train."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from skerry.cli.options import (
    ApiBase,
    AsJson,
    Assignments,
    Config,
    ModelName,
    RunFolders,
    Samples,
    given_settings,
    print_json,
)
from skerry.cli.runs import resumable
from skerry.terminal import say, warn

app = typer.Typer()
_ARM_HELP = (
    "best-of-n, frozen, rl, no-model, a strategy (frozen), or 'NAME KEY=VALUE ...'. In an adapter's path, {seed} is "
    "the seed. Repeatable. Default: the first three for one problem, and frozen, rl and no-model for several."
)


@app.command()
def compare(
    problems: Annotated[
        list[str], Argument(metavar="PROBLEM...", help="Folders or built-in names. Several are pooled.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The comparison's folder.")],
    arm: Annotated[list[str] | None, Option(metavar="ARM", help=_ARM_HELP)] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, max=1000, help="Runs for each arm.")] = 5,
    first_seed: Annotated[int, Option(metavar="N", min=0, help="The seeds count up from this one.")] = 0,
    samples: Samples = None,
    model: ModelName = None,
    api_base: ApiBase = None,
    jobs: Annotated[int, Option(metavar="N", min=1, help="Runs at once. Each loads its own model.")] = 1,
    config: Config = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Run arms over seeds at an equal budget, and say which is better. Repeat the command to resume."""
    with resumable():
        from skerry.catalog import find_problem
        from skerry.compare.arms import arms_for
        from skerry.compare.running import run_arms
        from skerry.compare.summary import summarise
        from skerry.compare.text import describe

        shared = given_settings(config, assignments, samples=samples, model=model, api_base=api_base)
        found = list(map(find_problem, problems))
        run_arms(found, out, arms_for(found, arm or [], shared), range(first_seed, first_seed + seeds), jobs, warn)
    summary = summarise(out)
    print_json(summary) if as_json else say(describe(summary))


@app.command()
def train(
    folders: RunFolders,
    to: Annotated[Path, Option(metavar="DIR", help="A new folder for the adapter.")],
    model: ModelName = None,
    epochs: Annotated[int, Option(metavar="N", min=1, help="Passes over the discoveries.")] = 3,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Train an adapter on what stored runs discovered, whichever model made them."""
    from skerry.compare.layout import runs_in
    from skerry.evolve.config.loading import validate
    from skerry.evolve.operators.tasks import demonstrator
    from skerry.evolve.system import extras

    extras.require("local", "`skerry train`")
    from skerry.rl.backends.local.offline import train_offline

    settings = validate(given_settings(config, assignments, model=model))
    runs = [run for folder in folders for arm in runs_in(folder).values() for run in arm]
    train_offline(runs, to.absolute(), settings, epochs, demonstrator, warn)
    say(f"Wrote {to}. Give it to `skerry run` as --adapter.")
