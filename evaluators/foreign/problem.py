"""A problem from another engine's folder, and what its user must be told about it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skerry.evaluators.conduct.rules import FOR_PROMPTS
from skerry.evaluators.credentials import credentials_in
from skerry.evaluators.foreign.harness import Harness
from skerry.evaluators.foreign.layout import Layout, scan
from skerry.evaluators.foreign.served import Served
from skerry.evolve.code.syntax import is_prose
from skerry.evolve.config.loading import Layer, merge
from skerry.evolve.config.scoring_settings import Checks
from skerry.evolve.errors import listed
from skerry.evolve.problem import Problem

_READS_ENVIRONMENT = re.compile(r"\b(environ|getenv)\b")
_QUOTED_NAME = re.compile(r"""["']([A-Za-z]\w*)["'](?!\]\s*=[^=])""")
_SHELL_VARIABLE = re.compile(r"\$\{?([A-Za-z]\w*)")
_SET_IN_SANDBOX = re.compile(
    r"PATH|HOME|PWD|TMPDIR|LANG|LD_LIBRARY_PATH|PYTHON\w+|\w+_NUM_THREADS|OPENEVOLVE_CONFIG_PATH"
)


@dataclass(frozen=True, kw_only=True)
class ForeignProblem(Problem):
    """A problem read from another engine's folder. Its evaluator runs in the sandbox with the candidate."""

    layout: Layout
    harness: Harness
    unused: Sequence[str]  # These keys of the configuration are ignored.
    served: Served = field(default_factory=Served)

    @property
    def folder(self) -> Path:
        """The folder of which each evaluation gets a copy."""
        return self.harness.root

    @property
    def notices(self) -> list[str]:
        """Warn that the score can be forged, and name the files and settings that are ignored."""
        notices = [
            "This evaluator loads the candidate itself, so both run in the sandbox, "
            "and code that was written to evade the checks could forge its score."
        ]
        if self.layout.evaluator.with_name("Dockerfile").exists():
            notices.append("The evaluator's Dockerfile is not built, so its packages must be installed here.")
        config, others = self.layout.config, ", ".join(self.layout.other_configs())
        if others and not config:
            notices.append(f"No configuration is used, so the model is told no task. --config takes one of: {others}.")
        elif config and (others or "config" in self.layout.named):
            notices.append(
                f"The configuration is {config.name}." + (f" --config also takes: {others}." if others else "")
            )
        if self.unused:
            notices.append(f"These settings of the other engine are not used: {', '.join(self.unused)}.")
        return notices

    def notices_about(self, given: Mapping[str, Any]) -> list[str]:
        """Name what the user's own settings displace, and the environment variables that they do not pass on."""
        notices = []
        if displaced := self.served.displaced_by(given):
            notices.append(f"With the model or server that you named, these are not used: {', '.join(displaced)}.")
        read = {str(path) for path in given.get("sandbox", {}).get("read") or ()}
        private = [path for path in credentials_in(self.folder) if path.name != ".git" and str(path) not in read]
        if names := [str(path.relative_to(self.folder)) for path in private]:
            notices.append(
                f"These may hold keys, so the evaluator reads them only if sandbox.read names them: {listed(names)}."
            )
        granted = list(given.get("sandbox", {}).get("env") or ())
        if hidden := sorted(self._variables_read() - set(granted)):
            notices.append(
                f"The evaluator reads environment variables that are set here and hidden from it: {', '.join(hidden)}. "
                f"""To pass them on, also to candidates, add --set "sandbox.env={[*granted, *hidden]}"."""
            )
        return notices

    def rules(self, checks: Checks) -> str:
        return "" if is_prose(self.filename) else FOR_PROMPTS

    def defaults(self, given: Mapping[str, Any]) -> Layer:
        """Return the folder's settings. Its configured servers are dropped if the user names another model or URL."""
        return merge(self.served.beneath(given), self.settings)

    def _variables_read(self) -> set[str]:
        """Any quoted name counts in a file that reads the environment, since the name may be kept in a constant."""
        evaluator = self.layout.evaluator
        modules = [*evaluator.parent.glob("*.py"), *self.folder.glob("*.py"), *self.folder.glob("*/*.py")]
        names = set(_SHELL_VARIABLE.findall(scan(evaluator)) if evaluator.suffix == ".sh" else ())
        waiting = [evaluator, self.layout.program]
        for text in map(scan, waiting):
            names.update(_QUOTED_NAME.findall(text) if _READS_ENVIRONMENT.search(text) else ())
            words = set(re.findall(r"\w+", text))
            # A file may be imported or started by any that mentions it, or its package.
            mentioned = {path for path in modules if path.stem.replace("__init__", path.parent.name) in words}
            waiting += mentioned.difference(waiting)
        return {name for name in names if name in os.environ and not _SET_IN_SANDBOX.fullmatch(name)}
