"""Serving a pool's requests on the variants of a change."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from skerry.evaluators.reply import Reply
from skerry.evaluators.repository.changes.plan import AS_IT_IS, CHANGE, ORIGINAL
from skerry.evaluators.repository.changes.texts import changed_functions
from skerry.evaluators.repository.checks.base import PASSED
from skerry.evaluators.repository.checks.calls import Stage
from skerry.evaluators.repository.checks.referee import Referee
from skerry.evaluators.repository.checks.sensitivity import succeeds
from skerry.evaluators.repository.checks.text import ConductCheck
from skerry.evaluators.repository.parts.outline import Outline
from skerry.evaluators.repository.runner import Checkout, RepositoryRunner
from skerry.evaluators.repository.shell import Version
from skerry.evolve.types import Evaluation, Outcome

UNUSED_FILES, UNCHECKED_FUNCTIONS = "unused_files", "unchecked_functions"  # These are a probe's metrics.


class ChangeRunner(RepositoryRunner):
    """A runner that knows each version by its name."""

    def __init__(self, versions: Mapping[str, Version], checkout: Checkout, folder: Path, *arguments: Any) -> None:
        self._versions = versions
        super().__init__(checkout, folder, *arguments)
        is_private = partial(self._ignored.are_quoted_in, public=self._source)
        self._source = ORIGINAL
        self._referee: _ChangeReferee = _ChangeReferee(
            self._table,
            self._outlines,
            checkout.checks,
            versions[ORIGINAL],
            self._shell,
            self._baseline,
            None,
            is_private,
        )

    def evaluate(self, source: str, start: str | None, seed: int) -> Reply:
        if source != AS_IT_IS:
            return super().evaluate(source, start, seed)
        for step in ("test", "benchmark"):
            if command := getattr(self._table, step):
                self._shell.require(step, command, self._version(source), merged=True)
        return Reply(Evaluation(Outcome.OK, 0.0))

    def probe(self) -> Reply:
        """Name the changed files and functions whose breaking nothing notices."""
        return Reply(Evaluation(Outcome.OK, 0.0, self._referee.unchecked(self._version(CHANGE))))

    def _version(self, source: str) -> Version:
        return self._versions.get(source, self._versions[ORIGINAL])


class _ChangeReferee(Referee):
    """A person may change what nothing checks, and is told so. Tests need no guard, since the plan puts them back."""

    def check(self, candidate: Version) -> Evaluation:
        if (conduct := self._conduct(candidate)).outcome is not Outcome.OK:
            return conduct
        benchmark = self._benchmark if self.compares else []
        return self._all([*self._test, *self._calls(Stage.CANDIDATE), *benchmark], candidate)

    def unchecked(self, candidate: Version) -> dict[str, list[str]]:
        """Break each changed file of the original, and then each changed function of those that are used."""
        files, functions = [], []
        for outline in self._changed(candidate):
            name, text = outline.file.name, candidate.files[outline.file.name]
            if self._is_unused(name):
                files.append(name)
            functions += [
                f"{name}:{part.name}"
                for part in changed_functions(name, outline.file.original, text)
                if name in files or self._sensitivity.is_unchecked(outline, part, self._seed, self._shell)
            ]
        return {UNUSED_FILES: files, UNCHECKED_FUNCTIONS: functions}

    def _conduct(self, candidate: Version) -> Evaluation:
        """A file that no command uses cannot tamper with a measurement."""
        for name in (outline.file.name for outline in self._changed(candidate)):
            result = ConductCheck("").run(Version({name: candidate.files[name]}), self._seed, self._shell)
            if result.outcome is not Outcome.OK and not self._is_unused(name):
                return result
        return PASSED

    def _changed(self, candidate: Version) -> list[Outline]:
        return [one for one in self._sensitivity.outlines if candidate.files[one.file.name] != one.file.original]

    def _is_unused(self, name: str) -> bool:
        """An incremental build may overlook a header, so a whole build must also do without the file."""
        if not self._sensitivity.is_unused([name], self._seed, self._shell):
            return False
        return succeeds(partial(self._shell.enter, replace(self._seed, others={name: None})))
