"""What the profilers share."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from skerry.evaluators.repository.profiling.sources import Sources
from skerry.evaluators.repository.shell import Finished, Shell, Version
from skerry.evaluators.repository.table import Repository

FOLDER = ".skerry-profile"  # Profilers write here, in the working copy.
_MAX_BYTES = 2**28


class NoProfile(Exception):
    """A profiler has nothing to tell, and the message says why."""


@dataclass(frozen=True)
class Subject:
    """A version whose benchmark is to be profiled, in at most about `seconds`."""

    table: Repository
    shell: Shell
    version: Version
    sources: Sources
    seconds: float

    @property
    def output(self) -> str:
        """The absolute path of FOLDER."""
        return str(self.shell.folder / FOLDER)

    def run(self, script: str, files: Mapping[str, str]) -> Finished:
        """Run a script in the sandbox, with further files laid over the version."""
        return self.shell.run(f"exec 2>&1\nmkdir -p {FOLDER}\n{script}", self.version, files=files)

    def outputs(self, prefix: str) -> Iterator[str]:
        """The texts that the latest script left in FOLDER, under names with this prefix."""
        for name in sorted(self.shell.written()):
            if name.startswith(f"{FOLDER}/{prefix}"):
                yield (self.shell.read(name, _MAX_BYTES) or b"").decode(errors="replace")

    def relative(self, path: str) -> str:
        """A path as the repository knows it, if it lies inside."""
        return os.path.normpath(path).removeprefix(f"{self.shell.folder}/") if path else ""
