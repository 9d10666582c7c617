"""How the pools serve another engine's folder."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evaluators.hashing import text_hash
from skerry.evaluators.kinds import Feature, WorkerSetup
from skerry.evaluators.native.kind import NativeKind
from skerry.evolve.config.sandbox_settings import Sandbox
from skerry.evolve.config.settings import Settings
from skerry.evolve.problem import Problem


class ForeignKind(NativeKind):
    """A problem whose evaluator runs in the sandbox. Its folder may hold keys, so a run keeps no copy."""

    problem: ForeignProblem
    supports = frozenset({Feature.RAY})
    holds_evaluator = False

    @property
    def secrets(self) -> Sequence[Path]:
        return self.problem.layout.secrets()

    @contextmanager
    def prepare(self, settings: Settings) -> Iterator[WorkerSetup]:
        harness = self.problem.harness
        grants = settings.sandbox.model_copy(update={"read": (*settings.sandbox.read, harness.root, *harness.packages)})
        setup = self._setup(settings.model_copy(update={"sandbox": grants}), harness, driver=harness.files())
        granted = set(self.secrets).intersection(settings.sandbox.read)  # A file of answers may be named as a key is.
        yield replace(setup, hidden=[path for path in setup.hidden if path not in granted])

    def data_names(self, grants: Sandbox) -> dict[str, Path]:
        """The driver provides the folder's own files."""
        names = super().data_names(grants)
        return {name: path for name, path in names.items() if not path.is_relative_to(self.problem.folder)}

    def digest(self) -> dict[str, str]:
        options = json.dumps(dict(self.problem.harness.options), sort_keys=True, default=str)
        return super().digest() | {"evaluator's configuration": text_hash(options)}

    def notices(self, given: Mapping[str, Any]) -> list[str]:
        return [*super().notices(given), *self.problem.notices_about(given)]

    def with_evaluator_at(self, path: Path) -> Problem:
        return replace(self.problem, evaluate=path, harness=replace(self.problem.harness, evaluator=path))
