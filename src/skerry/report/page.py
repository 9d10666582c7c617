"""The page's data for any number of runs, and the single file that holds it."""

import json
import re
import time
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from skerry.evolve.errors import InputError
from skerry.evolve.store.lock import LOCK, is_locked
from skerry.evolve.store.reader import stored_record
from skerry.evolve.store.schema import DATABASE
from skerry.evolve.system.secrets import masked_json
from skerry.report.comparison import comparisons_in, curves_of
from skerry.report.overview import run_overview
from skerry.report.runs import labelled_runs, stamp

_ASSETS = Path(__file__).with_name("assets")
_STYLES = ("base.css", "sections.css", "panels.css")
_TOOLS = ("format.js", "elements.js", "diffs.js", "update.js", "address.js", "charts.js", "attempts.js")
_SECTIONS = ("result.js", "evidence.js", "progress.js", "effort.js", "methods.js", "comparison.js")
_SCRIPTS = (*_TOOLS, *_SECTIONS, "inspector.js", "search.js", "live.js", "main.js")
_MAX_ATTEMPTS, _MIN_ATTEMPTS, _MAX_BYTES = 8000, 100, 6_000_000  # The plotting library adds 5 MB.
_FIRST_WAIT = "the seed's evaluation"


def page_data(folders: Sequence[Path], *, live: bool = False) -> dict[str, Any]:
    """Collect each run's overview, and what compares them. The runs share one budget for the page's size."""
    began, runs, overviews = time.time(), labelled_runs(folders), []
    for arm, label, folder in runs:
        max_attempts = max(_MIN_ATTEMPTS, _MAX_ATTEMPTS // len(runs))
        if not live:
            overview = _overview(folder, max_attempts, _MAX_BYTES // len(runs))
        elif state := stamp(folder):
            overview = _remembered(folder, max_attempts, state)
        else:
            overview = _overview(folder, max_attempts)
        overviews.append({"label": label, "arm": arm, **overview})
    comparisons = comparisons_in(folders)
    curves = curves_of(overviews) if comparisons or len(runs) > 1 else []
    return {"live": live, "at": began, "runs": overviews, "curves": curves, "comparisons": comparisons}


def page_html(data: dict[str, Any]) -> str:
    """Build one HTML page that embeds its data, styles and scripts."""
    parts = {
        "style": "\n".join(map(_asset, _STYLES)),
        "plotly": _plotly_js(),
        "data": as_script_text(data),
        "script": "\n".join(map(_asset, _SCRIPTS)),
    }
    return re.sub(r"/\*(\w+)\*/", lambda match: parts[match[1]], _asset("page.html"))


def as_script_text(value: Any) -> str:
    """Serialise a value as JSON in which no text can close the HTML script element around it."""
    return masked_json(json.dumps(value, separators=(",", ":"), allow_nan=False)).replace("<", "\\u003c")


def _plotly_js() -> str:
    """A build copies it into the package. A clone that was never built takes it from the plotly package."""
    built = Path(__file__).with_name("plotly.min.js")
    return (built if built.exists() else files("plotly") / "package_data" / built.name).read_text(encoding="utf-8")


def _overview(folder: Path, max_attempts: int, max_bytes: int = 0) -> dict[str, Any]:
    """Describe one run. A live page gets no bytes. A run that has stored nothing still gets a page, which says so."""
    try:
        return run_overview(folder, max_attempts=max_attempts, max_bytes=max_bytes)
    except InputError as error:
        if max_bytes and not (folder / LOCK).exists():
            raise
        return {"empty": _why_empty(folder, error), "starting": is_locked(folder)}


def _why_empty(folder: Path, error: InputError) -> str:
    if not (folder / DATABASE).exists():
        return f"There is no run in {folder} yet."
    record = stored_record(folder)
    if is_locked(folder) and not record.has_problem:
        return f"The run is starting. Waiting: {record.waiting or _FIRST_WAIT}"
    return f"{error} {record.error or ''}".strip()


@lru_cache(1024)
def _remembered(folder: Path, max_attempts: int, state: object) -> dict[str, Any]:
    """Most runs of a live comparison have ended, and are read again only if their stamp changes."""
    return _overview(folder, max_attempts)


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
