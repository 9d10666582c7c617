"""What a fork server is told when it starts, and what it tells about each candidate."""

from typing import NamedTuple

MEGABYTE = 2**20
START, FINISH = b"s", b"f"


class Spec(NamedTuple):
    seconds: float
    memory_mb: int
    processes: int
    scratch_mb: int
    result_mb: int
    scratch: str
    readable: list[str]
    hidden: list[str]  # unreadable, even inside a readable folder
    preload: list[str]
    network: bool
    gpu: bool
    disable: list[str]


class Report(NamedTuple):
    breach: str | None  # the name of the limit in Spec that the candidate passed
    exit_code: int  # negative for a signal
    output: str
