"""Small SVG drawings. Coordinates run from 0 to 1, with y upward."""

from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
from numpy.typing import ArrayLike

INK, FAINT = "#2f7fb8", "#8a96a3"
_SIZE = 400


def picture(shapes: Iterable[str], caption: str = "") -> str:
    """Wrap shapes in a complete SVG document, with the caption below them."""
    label = f'<text x="200" y="422" text-anchor="middle" font-size="13" fill="{FAINT}">{escape(caption)}</text>'
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="-10 -10 420 440" font-family="sans-serif">'
        f"{''.join(shapes)}{label}</svg>"
    )


def circle(x: float, y: float, radius: float, opacity: float = 1) -> str:
    """Return a circle centred on (x, y). The opacity applies to its fill and not to its outline."""
    centre = f'cx="{x * _SIZE:.2f}" cy="{(1 - y) * _SIZE:.2f}" r="{radius * _SIZE:.2f}"'
    return f'<circle {centre} fill="{INK}" fill-opacity="{opacity}" stroke="{INK}"/>'


def box(x: float, y: float, width: float, height: float, fill: str = INK) -> str:
    """Return a filled rectangle whose lower left corner is at (x, y)."""
    corner = f'x="{x * _SIZE:.2f}" y="{(1 - y - height) * _SIZE:.2f}"'
    return f'<rect {corner} width="{width * _SIZE:.2f}" height="{height * _SIZE:.2f}" fill="{fill}"/>'


def line(points: ArrayLike, colour: str = INK) -> str:
    """Return an open polyline through the (x, y) points, in their order."""
    path = " ".join(f"{x * _SIZE:.1f},{(1 - y) * _SIZE:.1f}" for x, y in np.asarray(points))
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>'


def frame() -> str:
    """Return a faint outline of the unit square."""
    return line([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], FAINT)


def steps(heights: ArrayLike, caption: str) -> str:
    """Plot a step function as a whole picture. With more steps than pixels, neighbouring steps are averaged."""
    values = np.asarray(heights, float)
    values = np.array([part.mean() for part in np.array_split(values, min(len(values), _SIZE))])
    zero, *levels = _unit(np.append(0, values))
    edges = np.linspace(0, 1, len(values) + 1)
    outline = np.column_stack([np.repeat(edges, 2)[1:-1], np.repeat(levels, 2)])
    return picture([line([(0, zero), (1, zero)], FAINT), line(outline)], caption)


def scatter(pairs: ArrayLike, across: str, upward: str) -> str:
    """Plot (x, y) pairs on one common scale, with the diagonal. `across` and `upward` name the two axes."""
    dots = [circle(x, y, 0.008, 0.5) for x, y in _unit(np.asarray(pairs, float))]
    return picture([frame(), line([(0, 0), (1, 1)], FAINT), *dots], f"{upward} against {across}")


def grid(cells: Sequence[Sequence[int]], caption: str) -> str:
    """Draw a square table as a whole picture, in which 0 is an empty cell and each other number has a colour."""
    side = 1 / len(cells)
    boxes = [
        box(column * side, 1 - (row + 1) * side, side, side, INK if cell == 1 else f"hsl({cell * 137 % 360},50%,60%)")
        for row, cells_of_row in enumerate(cells)
        for column, cell in enumerate(cells_of_row)
        if cell
    ]
    return picture([*boxes, frame()], caption)


def _unit(values: np.ndarray) -> np.ndarray:
    scaled: np.ndarray = (values - values.min()) / (np.ptp(values) or 1)
    return scaled
