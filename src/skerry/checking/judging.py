"""From a folder and its commands to the judgement of its change."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from skerry.checking.hearing import Hearing
from skerry.checking.judgement import Judgement
from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.repository.changes.kind import ChangeProblem
from skerry.evaluators.repository.changes.plan import ORIGINAL, plan_for
from skerry.evaluators.repository.changes.revision import commit_of, compare
from skerry.evaluators.repository.problem import refuse_absolute_paths
from skerry.evaluators.repository.selection import list_repository
from skerry.evaluators.repository.table import Repository
from skerry.evaluators.repository.toolchains import commands_for
from skerry.evaluators.repository.withheld import private_keys
from skerry.evolve.config.loading import merge, validate
from skerry.evolve.system.machine import describe_machine
from skerry.evolve.system.secrets import protect
from skerry.starting import environment_of, finds_pytest


def check_change(
    root: Path, options: Mapping[str, Any], against: str, given: Mapping[str, Any], say: Callable[[str], None]
) -> Judgement:
    """Judge the working tree at `root`. It raises InputError if no verdict can be reached.

    `options` are keys of a repository's table. A test or a build that is None is looked for.
    """
    commit, environment = commit_of(root, against), environment_of(root)
    given = merge({"sandbox": {"python": str(environment)}} if environment else {}, given)
    problem = _problem(_table(root, options, given.get("sandbox", {}).get("python"), say), commit)
    comparison, settings = problem.plan.comparison, validate(merge(problem.defaults(given), given))
    files = {name: difference.status for name, difference in comparison.differences.items()}
    commands = problem.table.model_dump(include={"benchmark", "test", "build", "holdout"})
    judgement = Judgement(commit, files, describe_machine(), commands)

    async def judge() -> None:
        async with LocalPool(problem, settings) as pool:
            await Hearing(problem, settings, pool, judgement, say).hold()

    if files:
        asyncio.run(judge())
    return judgement


def _table(root: Path, options: Mapping[str, Any], python: str | None, say: Callable[[str], None]) -> Repository:
    has_pytest = finds_pytest(Path(python) if python else None)
    found = commands_for(root, options["benchmark"], options["test"], options["build"], has_pytest=has_pytest)
    for notice in found.notices:
        say(notice)
    chosen = {"benchmark": found.benchmark, "test": found.test, "build": found.build, "holdout": options["holdout"]}
    for command in chosen.values():
        refuse_absolute_paths(command, root)
    exclude = [*found.exclude, *options["exclude"]]
    return Repository.model_validate({**options, **chosen, "path": root, "edit": ".", "exclude": exclude})


def _problem(table: Repository, commit: str) -> ChangeProblem:
    root = table.path
    listing = list_repository(root, table.exclude, [], table.include)
    plan = plan_for(table, compare(root, commit, listing))
    protect(*(keys := private_keys(root, listing, "".join([str(root), *(file.original for file in plan.edited)]))))
    no_evaluator = root / ".git" / "evaluator.py"
    return ChangeProblem(
        ORIGINAL,
        no_evaluator,
        filename="version.txt",
        table=plan.table,
        listing=listing,
        edited=plan.edited,
        keys=keys,
        plan=plan,
    )
