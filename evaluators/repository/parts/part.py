"""One part of a source file."""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

BENCHMARK_NAME = re.compile(r"(?i)(run_?)?bench(mark)?s?(_|$)|(?-i:Benchmark[A-Z])|BM_")


class Role(Enum):
    """What a part is there for."""

    FUNCTION = auto()
    TEST = auto()  # A test or a benchmark.
    DRIVER = auto()  # What runs when the file is a program.
    CONSTANT = auto()
    STATEMENT = auto()  # A simple statement that holds a string, and so may print something.


class Part(NamedTuple):
    """A definition or a statement."""

    role: Role
    name: str
    lines: range  # They count from 0.
    code: str  # It is the same for parts that differ only in comments and layout.
    broken: Callable[[], Sequence[str]] = tuple  # Texts of the file in which this function does not do its work.
