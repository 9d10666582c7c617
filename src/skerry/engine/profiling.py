"""Choosing what to edit in a repository, from a profile of its benchmark."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.repository.listing import regular_files
from skerry.evaluators.repository.profiling.choice import hottest
from skerry.evaluators.repository.profiling.profile import Function, Profile
from skerry.evaluators.repository.profiling.sources import Sources
from skerry.evaluators.repository.selection import list_repository
from skerry.evaluators.requests import Probe, TakeProfile, WorkerRequest
from skerry.evolve.code.blocks import MAX_SOURCE_CHARACTERS
from skerry.evolve.config.fields import listed_if_one
from skerry.evolve.config.loading import given_in, validate
from skerry.evolve.config.servers import stacked
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.system.interrupts import run_to_end
from skerry.evolve.types import Evaluation, Outcome
from skerry.problem_folder import problem_in

_MIN_INSIDE = 0.1
_ASK = "Name the code to improve with --edit FILE or --edit FILE:FUNCTION."


def choose_edits(
    folder: Path, manifest: Mapping[str, Any], given: Mapping[str, Any], say: Callable[[str], None]
) -> list[str]:
    """The `edit` entries for a problem.toml in `folder` that has none. `given` holds the user's settings."""

    def ask(edit: Sequence[str], request: Callable[[Problem], WorkerRequest]) -> Evaluation:
        problem = problem_in(folder, {**manifest, "repository": {**manifest["repository"], "edit": list(edit)}})
        return run_to_end(_serve(problem, given, request(problem)))

    folder = folder.resolve()
    root, stand_in = _any_source(folder, manifest["repository"])
    say("Profiling the benchmark.")
    profile = _profile_in(ask([stand_in], lambda problem: TakeProfile(problem.seeds[0])))
    chosen = _within_the_limit(hottest(profile.functions), root)
    say("Checking that a wrong edit to the hottest functions would be noticed. This runs the tests a few times.")
    probe = ask([function.entry for function in chosen], lambda _: Probe())
    if unchecked := _unchecked(chosen, probe):
        if not (chosen := [function for function in chosen if function not in unchecked]):
            raise InputError(probe.feedback)
        names = ", ".join(function.name for function in unchecked)
        say(f"No test or output depends on these, so they are left alone: {names}.")
    elif probe.outcome is not Outcome.OK:
        raise InputError(probe.feedback)
    say(_described(profile, chosen))
    return [function.entry for function in chosen]


async def _serve(problem: Problem, given: Mapping[str, Any], request: WorkerRequest) -> Evaluation:
    layer = given_in(Path.cwd(), given)
    async with LocalPool(problem, validate(stacked(problem.defaults(layer), layer))) as pool:
        return await pool.run(request)


def _any_source(folder: Path, table: Mapping[str, Any]) -> tuple[Path, str]:
    """The repository, and a file that stands in for `edit`, since a problem needs one."""
    if not table.get("benchmark") or table.get("metric"):
        raise InputError(f"Only a benchmark that is timed can be profiled. {_ASK}")
    if not (root := (folder / Path(table["path"]).expanduser()).resolve()).is_dir():
        raise InputError(f"The repository {root} is not a folder.")
    exclude, include = (listed_if_one(table.get(key, ())) for key in ("exclude", "include"))
    listing = list_repository(root, exclude, [folder], include)
    files = [name for name in regular_files(listing) if name not in listing.ignored]
    sources = Sources(root, files, table["benchmark"], table.get("holdout", ""))
    for name in sorted(sources.own, key=lambda name: listing[name].st_size):
        if sources.definitions(name) and not re.search("EVOLVE-BLOCK|^### FILE: ", sources.text(name), re.MULTILINE):
            return root, name
    raise InputError(
        f"Beside its tests and benchmarks, {root} has no code in a language that can be profiled: Python, JavaScript, "
        f"C, C++, Rust or Go. {_ASK}"
    )


def _profile_in(result: Evaluation) -> Profile:
    if result.outcome is not Outcome.OK:
        raise InputError(f"The benchmark must run before it can be profiled.\n{result.feedback}")
    if not result.metrics:
        raise InputError(f"The benchmark could not be profiled. {result.feedback}\n{_ASK}")
    if (profile := Profile.from_json(result.metrics)).inside >= _MIN_INSIDE and hottest(profile.functions):
        return profile
    places = [f"{share:.0%} in {name}" for name, share in profile.outside]
    if (unseen := 1 - profile.inside - sum(share for _, share in profile.outside)) >= _MIN_INSIDE:
        places.append(f"{unseen:.0%} in starting up, waiting and other programs")
    raise InputError(
        f"The benchmark's time lies outside the repository's own functions, which take {profile.inside:.0%} of it. "
        f"It spends {', '.join(places)}. Give the benchmark more work for the repository's code, and see that it does "
        f"not use an installed copy. Or choose for yourself: {_ASK[0].lower()}{_ASK[1:]}"
    )


def _within_the_limit(functions: Sequence[Function], root: Path) -> list[Function]:
    """A program holds the whole of each file that it edits, and needs room to grow."""
    kept: list[Function] = []
    for function in functions:
        files = {one.file for one in (*kept, function)}
        if not kept or sum((root / file).stat().st_size for file in files) <= 0.9 * MAX_SOURCE_CHARACTERS:
            kept.append(function)
    return kept


def _unchecked(functions: Sequence[Function], probe: Evaluation) -> list[Function]:
    """The functions that a failed probe names."""
    named = {(file, name.split(".")[-1]) for file, name in re.findall(r"([^\s,]+):([\w.$~]+)", probe.feedback)}
    is_refusal = probe.outcome is Outcome.INVALID and probe.feedback.startswith("Nothing notices")
    return [one for one in functions if is_refusal and (one.file, one.name.split(".")[-1]) in named]


def _described(profile: Profile, chosen: Sequence[Function]) -> str:
    rows = [f"  {one.self_share:6.1%}  {one.share:12.1%}  {one.entry}" for one in chosen]
    share = sum(one.self_share for one in chosen)
    limit = f"roughly {1 / (1 - share):.2g}x" if share < 0.99 else "over 100x"
    return "\n".join(
        [
            f"These functions will be edited. Their shares of the time are from {profile.tool}:",
            "  itself  with callees",
            *rows,
            f"Their own lines take {share:.0%} of the time, which leaves room for a speedup of {limit}.",
        ]
    )
