"""`skerry check`: the verdict on a working tree against a git revision."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.repository.built import holds_dependencies, holds_outputs, is_machine_code
from skerry.evaluators.repository.changes.kind import ChangeProblem
from skerry.evaluators.repository.changes.plan import AS_IT_IS, CHANGE, OLD_DRIVERS, ORIGINAL, plan_for
from skerry.evaluators.repository.changes.revision import commit_of, compare
from skerry.evaluators.repository.changes.roles import is_source
from skerry.evaluators.repository.changes.runner import UNCHECKED_FUNCTIONS, UNUSED_FILES
from skerry.evaluators.repository.overlay import folders_above
from skerry.evaluators.repository.problem import refuse_absolute_paths
from skerry.evaluators.repository.selection import list_repository
from skerry.evaluators.repository.table import Repository
from skerry.evaluators.repository.withheld import private_keys
from skerry.evaluators.requests import AUDITS, Audit, Evaluate, Measure, Probe, WorkerRequest
from skerry.evaluators.scoring.timing import Timed
from skerry.evidence import coverage
from skerry.evidence.figures import Figure, ratio, time_figure, timed_figures
from skerry.evolve.config.loading import merge, validate
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, listed
from skerry.evolve.speedups import REMEMBERED
from skerry.evolve.system.machine import describe_machine
from skerry.evolve.system.secrets import protect
from skerry.evolve.types import Evaluation, Outcome, Owner
from skerry.starting import environment_of

_TRIES = 3
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".rs", ".go", ".java", ".ts", ".pyx")
_HEADERS = (".h", ".hh", ".hpp")


class Ruling(StrEnum):
    """What a change turned out to be."""

    UNCHANGED = "unchanged"
    FASTER = "faster"
    SAME = "same"
    SLOWER = "slower"
    DIFFERENT = "different"


@dataclass
class Judgement:
    """What `skerry check` found. `timing` and `holdout` have the metrics of a timed program."""

    against: str
    files: dict[str, str]
    machine: str
    verdict: Ruling = Ruling.UNCHANGED
    reason: str = "No code has changed."
    timing: Mapping[str, Any] | None = None
    holdout: Mapping[str, Any] | None = None
    compared: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.verdict not in (Ruling.SLOWER, Ruling.DIFFERENT)

    @property
    def figures(self) -> list[Figure]:
        return [*timed_figures(self.timing or {}), *([time_figure("Holdout", self.holdout)] if self.holdout else [])]


class _Failed(Exception):
    """The change does not pass. The arguments are the ruling and the reason."""


def check_change(table: Repository, against: str, given: Mapping[str, Any], say: Callable[[str], None]) -> Judgement:
    """Judge the working tree at `table.path`. It raises InputError if no verdict can be reached."""
    problem = _problem(table, against)
    comparison, environment = problem.plan.comparison, environment_of(table.path)
    own = {"sandbox": {"python": str(environment)}} if environment else {}
    settings = validate(merge(problem.defaults(given), own, given))
    files = {name: difference.status for name, difference in comparison.differences.items()}
    judgement = Judgement(comparison.commit, files, describe_machine())

    async def judge() -> None:
        async with LocalPool(problem, settings) as pool:
            await _Hearing(problem, settings, pool, judgement, say).hold()

    try:
        if files:
            asyncio.run(judge())
    except _Failed as failure:
        judgement.verdict, judgement.reason = failure.args
    return judgement


def _problem(table: Repository, against: str) -> ChangeProblem:
    root, commit = table.path, commit_of(table.path, against)
    for command in (table.build, table.test, table.benchmark, table.holdout):
        refuse_absolute_paths(command, root)
    listing = list_repository(root, table.exclude, [], table.include)
    plan = plan_for(table, compare(root, commit, listing))
    protect(*(keys := private_keys(root, listing, "".join([str(root), *(file.original for file in plan.edited)]))))
    no_evaluator = root / ".git" / "evaluator.py"
    fields = {"table": table, "listing": listing, "edited": plan.edited, "keys": keys, "plan": plan}
    return ChangeProblem(ORIGINAL, no_evaluator, filename="version.txt", **fields)  # type: ignore[arg-type]


class _Hearing:
    """The checks and the timings of one change, which fill in its judgement."""

    def __init__(
        self, problem: ChangeProblem, settings: Settings, pool: LocalPool, found: Judgement, say: Callable[[str], None]
    ) -> None:
        self._problem, self._plan, self._pool, self._found, self._say = problem, problem.plan, pool, found, say
        self._timed = Timed(pool, ORIGINAL, settings.timing, problem.goal)
        self._precision = settings.timing.precision

    async def hold(self) -> None:
        self._note_roles()
        variants, self._found.reason = self._plan.variants, "Only tests and benchmarks have changed, and they pass."
        self._say("Running the revision.")
        await self._on_original(Evaluate(ORIGINAL))
        if self._problem.table.holdout:
            await self._on_original(Measure(ORIGINAL, holdout=True))
        self._say("Comparing the change with it.")
        metrics = await self._compare(CHANGE) if CHANGE in variants else {}
        if AS_IT_IS in variants:
            _require(await self._run(Evaluate(AS_IT_IS)), "With its own tests and benchmarks, the working tree fails.")
        if CHANGE not in variants:
            return
        await self._note_coverage(metrics)
        self._say("Timing both.")
        await self._time(metrics)
        if OLD_DRIVERS in variants:
            await self._try_old_drivers()

    async def _compare(self, version: str, preface: str = "") -> dict[str, Any]:
        metrics = dict(_require(await self._run(Evaluate(version)), preface).metrics)
        if AUDITS in self._pool.functions:
            audit = _require(await self._run(Audit(version)), preface)
            metrics |= {name: metrics.get(name, 0) + more for name, more in audit.metrics.items()}
        return metrics

    async def _time(self, metrics: Mapping[str, Any]) -> None:
        found = self._found
        found.timing, slowdown = await self._timing(CHANGE, metrics)
        if not slowdown and self._problem.table.holdout:
            found.holdout, slowdown = await self._timing(CHANGE, {}, holdout=True)
        if slowdown:
            raise _Failed(Ruling.SLOWER, slowdown)
        if metrics.get(REMEMBERED):
            found.notes.append("What it saves by remembering the benchmark's repeated calls does not count as a gain.")
        speedup, (low, _) = found.timing["speedup"], found.timing["speedup_interval"]
        is_faster = low > 1 and speedup > 1 + self._precision
        found.verdict = Ruling.FASTER if is_faster else Ruling.SAME
        speed = f"is {ratio(speedup)} as fast" if is_faster else "is not measurably slower"
        found.reason = f"It behaves the same where it was compared, and {speed}."

    async def _timing(
        self, version: str, metrics: Mapping[str, Any], *, holdout: bool = False
    ) -> tuple[Mapping[str, Any], str]:
        """Give the metrics, and any slowdown in words. One counts if it is seen twice, as a gain does in a search."""
        first = await self._retime(version, metrics, holdout)
        if not self._slowdown(first, holdout):
            return first, ""
        second = await self._retime(version, {}, holdout)
        slowdown = self._slowdown(second, holdout)
        # A cache is not made to look slower by the time that is added back, nor faster by leaving that out.
        return first if metrics.get(REMEMBERED) and not slowdown else second, slowdown

    async def _retime(self, version: str, metrics: Mapping[str, Any], holdout: bool) -> Mapping[str, Any]:
        result = await self._timed.retime(version, metrics, holdout=holdout)
        if result.owner is not Owner.CANDIDATE:
            raise InputError(f"The change could not be timed. {result.feedback}")
        return _require(result).metrics

    def _slowdown(self, metrics: Mapping[str, Any], holdout: bool) -> str:
        timings = {"the holdout" if holdout else "the benchmark": metrics}
        timings |= {f"the benchmark {name}": own for name, own in metrics.get("benchmarks", {}).items()}
        for name, timing in timings.items():
            if timing["speedup_interval"][1] < 1 and timing["speedup"] * (1 + self._precision) < 1:
                return f"It is slower: {name} takes {ratio(1 / timing['speedup'])} as long."
        return ""

    async def _try_old_drivers(self) -> None:
        preface = f"It was also run with the revision's workload in {listed(self._plan.drivers)}."
        self._say(preface.replace("It was also run", "Trying it"))
        if (await self._run(Evaluate(OLD_DRIVERS))).outcome is Outcome.ERROR:
            gap = f"The change with the revision's {listed(self._plan.drivers)}, with which it does not build or run."
            self._found.not_compared.insert(0, gap)
            return
        timing, slowdown = await self._timing(OLD_DRIVERS, await self._compare(OLD_DRIVERS, preface))
        if slowdown:
            self._found.timing = timing
            raise _Failed(Ruling.SLOWER, f"{preface}\n{slowdown}")
        self._found.notes.append(f"{preface} Its speed was then {ratio(timing['speedup'])} the revision's.")

    def _note_roles(self) -> None:
        if self._plan.held:
            held = listed(self._plan.held)
            self._found.notes.append(
                f"The revision's tests and benchmarks judge the change, and not the new ones in {held}."
            )
        if self._plan.shared:
            self._found.notes.append(
                f"The commands need {listed(self._plan.shared)}, so the revision was given it too."
            )

    async def _note_coverage(self, metrics: Mapping[str, Any]) -> None:
        probe, commands = (await self._on_original(Probe())).metrics, self._problem.table.model_dump()
        unused, functions = probe[UNUSED_FILES], probe[UNCHECKED_FUNCTIONS]
        self._refuse_stale_builds(unused)
        edited = [file.name for file in self._plan.edited]
        unpaired = [name for name in self._plan.variants[CHANGE].others if is_source(name) and name not in edited]
        self._found.compared = coverage.compared(metrics, commands)
        self._found.not_compared = [
            *(f"{name}, on which no test or output depends." for name in (*unused, *functions)),
            *(f"{name} ({self._found.files[name]}), except through the code that uses it." for name in unpaired),
            *coverage.not_compared(metrics, commands, edited),
        ]

    def _refuse_stale_builds(self, unused: list[str]) -> None:
        """Commands that run an old build would find the two sides alike, whatever the change does."""
        has_build = bool(self._problem.table.build)
        names = [name for name in unused if name.endswith(_COMPILED if has_build else _COMPILED + _HEADERS)]
        if names and (not has_build or len(unused) == len(self._plan.edited)) and _has_outputs(self._problem):
            raise InputError(
                f"Every command succeeds with nonsense in {listed(names)}, so they may be running an old build. "
                "Give --build a command that compiles it, and that fails when compiling does."
            )

    async def _on_original(self, request: WorkerRequest) -> Evaluation:
        if (result := await self._run(request)).outcome is not Outcome.OK:
            raise InputError(f"The commands fail on the revision, so it cannot judge the change.\n{result.feedback}")
        return result

    async def _run(self, request: WorkerRequest) -> Evaluation:
        for _ in range(_TRIES):
            if (result := await self._pool.run(request)).owner is Owner.CANDIDATE:
                return result
        raise InputError(f"The change could not be judged. {result.feedback}")


def _require(result: Evaluation, preface: str = "") -> Evaluation:
    if result.outcome is not Outcome.OK:
        ruling = Ruling.SLOWER if result.outcome is Outcome.TIMEOUT else Ruling.DIFFERENT
        raise _Failed(ruling, f"{preface}\n{result.feedback}".strip())
    return result


def _has_outputs(problem: ChangeProblem) -> bool:
    root: Path = problem.table.path
    dependencies = {name for name in problem.listing if holds_dependencies(root / name)}
    own = (root / name for name in problem.listing if dependencies.isdisjoint(folders_above(name)))
    return any(holds_outputs(path) if path.is_dir() else is_machine_code(path) for path in own)
