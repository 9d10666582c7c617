"""Text for a terminal. What users and models wrote can neither move the cursor nor pass for markup."""

import re
import sys

from skerry.evolve.system.secrets import masked

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Mask secrets, and escape the control and text-direction characters that could alter a terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), masked(str(text)))


def say(text: object = "") -> None:
    """Print a line to standard output at once, with control characters escaped."""
    print(printable(text), flush=True)


def warn(text: object) -> None:
    """Print a line to standard error at once, with control characters escaped."""
    print(printable(text), file=sys.stderr, flush=True)


def number(value: float | None) -> str:
    """Format a number to ten significant digits, and a missing one as a dash."""
    return "-" if value is None else f"{value:.10g}"


def plural(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 gain" and "1,200 gains"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    """Format a number of seconds as H:MM:SS."""
    minutes, whole = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{whole:02d}"


def table(rows: list[list[str]]) -> str:
    """Lay the rows out in columns two spaces apart, as plain text in which no cell is wrapped or cut."""
    # They are slow to import, and `skerry --help` draws no table.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2, 0, 0))
    for row in rows:
        grid.add_row(*(Text(_measurable(cell)) for cell in row))
    lines = Console(width=sys.maxsize, height=sys.maxsize).render_lines(grid, pad=False)
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)


def _measurable(cell: str) -> str:
    """Escape control characters and normalise tabs and line breaks, at which rich would drop or cut text."""
    return "\n".join(printable(cell).expandtabs().splitlines())
