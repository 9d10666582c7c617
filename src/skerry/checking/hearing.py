"""Checking and timing the variants of a change."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from skerry.checking.judgement import Judgement, Ruling
from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.repository.built import holds_dependencies, holds_outputs, is_machine_code
from skerry.evaluators.repository.changes.kind import ChangeProblem
from skerry.evaluators.repository.changes.plan import AS_IT_IS, CHANGE, OLD_DRIVERS, ORIGINAL
from skerry.evaluators.repository.changes.roles import is_source
from skerry.evaluators.repository.changes.runner import UNCHECKED_FUNCTIONS, UNUSED_FILES
from skerry.evaluators.repository.overlay import folders_above
from skerry.evaluators.requests import AUDITS, Audit, Evaluate, Measure, Probe, WorkerRequest
from skerry.evaluators.scoring.timing import Timed
from skerry.evidence import coverage
from skerry.evidence.figures import ratio
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError, listed
from skerry.evolve.speedups import REMEMBERED, REMEMBERED_SHARE
from skerry.evolve.types import Evaluation, Outcome, Owner
from skerry.scoring import say_once

_TRIES = 3
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".rs", ".go", ".java", ".ts", ".pyx")
_HEADERS = (".h", ".hh", ".hpp")


class _Failed(Exception):
    """The change does not pass. The arguments are the ruling and the reason."""


class Hearing:
    """The checks and the timings of one change, which fill in its judgement."""

    def __init__(
        self, problem: ChangeProblem, settings: Settings, pool: LocalPool, found: Judgement, say: Callable[[str], None]
    ) -> None:
        self._problem, self._plan, self._pool, self._found, self._say = problem, problem.plan, pool, found, say
        self._timed = Timed(pool, ORIGINAL, settings.timing, problem.goal, say_once(say))
        self._precision = settings.timing.precision

    async def hold(self) -> None:
        """Run them until one fails."""
        try:
            await self._judge()
        except _Failed as failure:
            self._found.verdict, self._found.reason = failure.args

    async def _judge(self) -> None:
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
        elif self._plan.drivers:
            self._found.notes.append(f"Only {listed(self._plan.drivers)} changed, and so the workload may have.")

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
        self._pass(found.timing)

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
        remembered = {name: metrics[name] for name in (REMEMBERED, REMEMBERED_SHARE) if name in metrics}
        result = await self._timed.retime(version, remembered, holdout=holdout)
        if result.owner is not Owner.CANDIDATE:
            raise InputError(f"The change could not be timed. {result.feedback}")
        return _require(result).metrics

    def _slowdown(self, metrics: Mapping[str, Any], holdout: bool) -> str:
        name, speedup = "the holdout" if holdout else "the benchmark", metrics["speedup"]
        if regression := metrics.get("regression"):
            name, speedup = regression, metrics["benchmarks"][regression]["speedup"]
        elif metrics["speedup_interval"][1] >= 1 or speedup * (1 + self._precision) >= 1:
            return ""
        return f"It is slower: {name} takes {ratio(1 / speedup)} as long."

    def _pass(self, timing: Mapping[str, Any]) -> None:
        is_faster = timing["speedup_interval"][0] > 1 and timing["speedup"] > 1 + self._precision
        speed = f"is {ratio(timing['speedup'])} as fast" if is_faster else "is not measurably slower"
        self._found.verdict = Ruling.FASTER if is_faster else Ruling.SAME
        self._found.reason = f"It behaves the same where it was compared, and {speed}."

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
        if timing["speedup"] < (self._found.timing or timing)["speedup"]:  # A smaller workload is no gain.
            self._found.timing = timing
            self._pass(timing)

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
        probe, commands = (await self._on_original(Probe())).metrics, self._found.commands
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
            raise InputError(f"The change could not be judged. The original code failed: {result.feedback}")
        return result

    async def _run(self, request: WorkerRequest) -> Evaluation:
        for _ in range(_TRIES):
            if (result := await self._pool.run(request)).owner is not Owner.MACHINE:
                break
        if result.owner is not Owner.CANDIDATE:
            raise InputError(f"The change could not be judged. {result.feedback}")
        return result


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
