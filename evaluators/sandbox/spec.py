"""What a fork server is told when it starts, and what it tells about each candidate."""

import signal
from typing import NamedTuple

MEGABYTE = 2**20
CHANNEL = 3  # A candidate has its socket to the evaluator on this descriptor.
START, FINISH = b"s", b"f"
PROBE_SUFFIX = "-probe"
OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)  # No crash sends one of these.


class Spec(NamedTuple):
    """The limits and permissions that a fork server applies to every candidate. It is passed as JSON."""

    seconds: float
    evaluator_seconds: float
    memory_mb: int
    processes: int
    scratch_mb: int
    result_mb: int
    scratch: str
    directory: str  # Candidates start here, in the scratch folder or below it.
    links: dict[str, str]  # Each of these paths in the scratch folder is a link to granted data.
    variables: dict[str, str]
    command: list[str]  # If there is one, it replaces each confined process and serves the candidate.
    readable: list[str]
    listable: list[str]  # Python must list these folders to import from them.
    hidden: list[str]  # These paths are unreadable, even inside a readable folder.
    preload: list[str]
    network: bool
    gpu: bool
    disable: list[str]
    workspace: str = ""  # This folder is writable too, and is not emptied. Its parent is removed at the end.
    workspace_bytes: int = 0  # It may hold this much, and `scratch_mb` more.

    @property
    def probe_file(self) -> str:
        """The file beside the scratch folder that a candidate must not reach."""
        return self.scratch + PROBE_SUFFIX


class Report(NamedTuple):
    """What the supervisor saw of one candidate: the limit that it passed, its exit code and its last output."""

    breach: str | None  # This names the limit in Spec that the candidate passed.
    exit_code: int  # It is negative if a signal ended the process.
    output: str
    suspended: bool
    peak_memory: int = 0  # The largest of its processes held this many bytes.
    command_memory: int = 0  # This leaves out the first process. It is 0 if the others ended before they were seen.
