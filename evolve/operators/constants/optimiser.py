"""SciPy's COBYQA, as an optimiser that is asked for one point at a time."""

from collections.abc import Mapping

import numpy as np

Point = tuple[float, ...]
_FINAL_RADIUS = 1e-3
_MAX_STEPS = 200


class _Untried(Exception):
    """The optimiser has come to a point whose loss is not known."""


def next_point(losses: Mapping[Point, float], dimensions: int) -> Point | None:
    """The next point to try, or None once the search has converged. It starts at 0, with steps of 1.

    The search is run again from the start over the known losses. Letting it wait for an evaluation would hold up
    every other fit, because SciPy runs only one COBYQA at a time.
    """
    from scipy.optimize import minimize  # It is slow to import, and most runs fit nothing.

    def loss(coordinates: np.ndarray) -> float:
        if (point := tuple(coordinates.tolist())) not in losses:
            raise _Untried(point)
        return losses[point]

    options = {"initial_tr_radius": 1.0, "final_tr_radius": _FINAL_RADIUS, "maxfev": _MAX_STEPS}
    try:
        with np.errstate(all="ignore"):
            minimize(loss, np.zeros(dimensions), method="COBYQA", options=options)  # type: ignore[call-overload]
    except _Untried as untried:
        point: Point = untried.args[0]
        return point
    return None
