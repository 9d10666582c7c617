"""Serving a request for a profile, with the profilers that suit the repository's languages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from skerry.evaluators.reply import Reply
from skerry.evaluators.repository.profiling.base import NoProfile, Subject
from skerry.evaluators.repository.profiling.callgrind import sample_machine_code
from skerry.evaluators.repository.profiling.node import sample_node
from skerry.evaluators.repository.profiling.profile import Profile, Sample, add_up
from skerry.evaluators.repository.profiling.python import sample_python
from skerry.evaluators.repository.profiling.sources import Sources, is_compiled
from skerry.evaluators.repository.runner import Checkout, RepositoryRunner
from skerry.evaluators.repository.shell import Failed
from skerry.evaluators.requests import TakeProfile
from skerry.evolve.code.trees import grammar_of
from skerry.evolve.types import Evaluation, Outcome

_ENOUGH = 0.5  # No further profiler is tried once one has found this much of the time.
_NONE_SUITS = "There are profilers for Python, JavaScript, C, C++, Rust and Go, and none saw the benchmark run."


class Profiler(NamedTuple):
    """A tool, the files that it can see into, and how it is run."""

    name: str
    suits: Callable[[str], bool]
    sample: Callable[[Subject], list[Sample]]


_PROFILERS = (
    Profiler("Python stack samples", lambda name: name.endswith(".py"), sample_python),
    Profiler("Node's profiler", lambda name: grammar_of(name) in ("javascript", "typescript"), sample_node),
    Profiler("callgrind", is_compiled, sample_machine_code),
)


class ProfilingRunner(RepositoryRunner):
    """A repository's runner that can also take profiles, each in about `seconds` at most."""

    def __init__(self, seconds: float, checkout: Checkout, folder: Path, *arguments: Any) -> None:
        super().__init__(checkout, folder, *arguments)
        self._seconds, self._snapshot = seconds, checkout.snapshot

    def profile(self, request: TakeProfile) -> Reply:
        table, version, ignored = self._table, self._version(request.source), self._ignored.ignored
        files = [name for name, path in self._shell.base.items() if path and name not in ignored]
        files = [name for name in files if not (self._snapshot / name).is_symlink()]
        sources = Sources(self._snapshot, files, table.benchmark, table.holdout, version.files)
        self._shell.enter(version)  # A build that fails is no fault of a profiler.
        reasons: list[str] = []
        profiles = list(_profiles(Subject(table, self._shell, version, sources, self._seconds), request.tool, reasons))
        best = max(profiles, key=lambda profile: profile.inside, default=None)
        if best and (best.functions or not reasons):
            self._withhold(best)
            return Reply(Evaluation(Outcome.OK, metrics=asdict(best)))
        self._shell.require("benchmark", table.benchmark, version, merged=True)
        return Reply(Evaluation(Outcome.OK, feedback="\n".join(reasons) or _NONE_SUITS))

    def _withhold(self, profile: Profile) -> None:
        """Arguments may be made of anything in an ignored file, so beside one only their types and sizes are shown."""

        def is_private(value: str) -> bool:
            return bool(self._ignored.included) or self._ignored.are_quoted_in(value, public="")

        for function in profile.functions:
            function.calls = [
                [(shape, "" if is_private(value) else value) for shape, value in call] for call in function.calls
            ]


def _profiles(subject: Subject, tool: str, reasons: list[str]) -> Iterator[Profile]:
    for profiler in _suitable(subject.sources.own, tool):
        try:
            samples = profiler.sample(subject)
        except NoProfile as reason:
            reasons.append(str(reason))
        except Failed as failure:
            if not failure.is_the_programs_fault:
                raise
            reasons.append(f"With {profiler.name}: {failure.reply.result.feedback}")
        else:
            if samples:
                yield (profile := add_up(profiler.name, samples, subject.sources))
                if profile.inside >= _ENOUGH:
                    return


def _suitable(files: Sequence[str], tool: str) -> list[Profiler]:
    return [one for one in _PROFILERS if tool in ("", one.name) and any(map(one.suits, files))]
