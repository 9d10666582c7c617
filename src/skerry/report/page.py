"""The page's data for any number of runs, and the single file that holds it."""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from skerry.compare.layout import runs_in
from skerry.compare.statistics import estimate
from skerry.evolve.errors import InputError
from skerry.evolve.store.lock import LOCK
from skerry.evolve.store.reader import reading
from skerry.report.attempts import as_script_text
from skerry.report.overview import run_overview

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("elements.js", "charts.js", "inspector.js", "sections.js", "main.js")
_MAX_ATTEMPTS, _MAX_BYTES, _CURVE_POINTS = 4000, 8_000_000, 65  # The plotting library adds 5 MB.


def labelled_runs(folders: Sequence[Path]) -> list[tuple[str, str, Path]]:
    """List the arm, a label and the folder of every run in these run folders or comparison folders."""
    found = [(arm, runs, folder) for folder in folders for arm, runs in runs_in(folder).items()]
    names = [arm for arm, _, _ in found]
    runs = []
    for name, paths, folder in found:
        arm = name if names.count(name) == 1 else str(folder if paths == [folder] else folder / name)
        runs += [(arm, arm if paths == [folder] else f"{arm}, {path.name}", path) for path in paths]
    if not runs:
        raise InputError("No run has begun in these folders.")
    return runs


def page_data(folders: Sequence[Path]) -> dict[str, Any]:
    """Collect each run's overview and each arm's median curve. The runs share one budget for the page's size."""
    runs = labelled_runs(folders)
    overviews = [{"label": label, "arm": arm, **_overview(folder, len(runs))} for arm, label, folder in runs]
    return {"runs": overviews, "curves": _curves([run for run in overviews if "status" in run])}


def page_html(data: dict[str, Any], *, live: bool = False) -> str:
    """Build one HTML page that embeds its data, styles and scripts. A `live` page polls its server for new data."""
    parts = {
        "style": _asset("style.css"),
        "plotly": (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
        "data": as_script_text(data | {"live": live}),
        "script": "\n".join(map(_asset, _SCRIPTS)),
    }
    return re.sub(r"/\*(\w+)\*/", lambda match: parts[match[1]], _asset("page.html"))


def _overview(folder: Path, run_count: int) -> dict[str, Any]:
    """Describe one run. A run that failed before it stored anything still gets a page, which says so."""
    try:
        with reading(folder):
            pass
    except InputError as error:
        if not (folder / LOCK).exists():
            raise
        return {"empty": str(error)}
    return run_overview(folder, max_attempts=max(50, _MAX_ATTEMPTS // run_count), max_bytes=_MAX_BYTES // run_count)


def _curves(overviews: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Compute the median best-so-far score of each arm's runs, with a bootstrap interval."""
    curves = []
    for arm in dict.fromkeys(run["arm"] for run in overviews) if len(overviews) > 1 else ():
        if not (runs := [run for run in overviews if run["arm"] == arm and run["records"]]):
            continue
        first = max(run["records"][0][0] for run in runs)  # Without a seed, the runs have a score only from here on.
        last = max(first, min(run["last"] for run in runs))
        samples = np.unique(np.linspace(first, last, _CURVE_POINTS).round())
        records = [np.array(run["records"]).T for run in runs]
        bests = np.array([scores[np.searchsorted(ids, samples, "right") - 1] for ids, scores in records])
        points = [estimate(column, np.median, resamples=1000) for column in bests.T]
        curves.append({"arm": arm, "runs": len(runs), "samples": samples.tolist(), "points": points})
    return curves


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
