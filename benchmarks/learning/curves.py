"""The study's curves as an SVG image, which a README can show."""

from collections.abc import Iterable, Mapping
from typing import Any

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 620, 20, 290
_COLOURS = ("#1f77b4", "#d95f02", "#777777")


def draw(curves: Mapping[str, Mapping[str, Any]]) -> str:
    """A line for each arm's score over its samples, in a band for its interval."""
    most = max(curve["at"][-1] for curve in curves.values())

    def x(samples: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * samples / most, 1)

    def y(score: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * score, 1)

    def points(samples: Iterable[float], scores: Iterable[float]) -> str:
        return " ".join(f"{x(at)},{y(score)}" for at, score in zip(samples, scores, strict=True))

    parts = ['<rect width="640" height="336" fill="white"/>']
    for share in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<path d="M{_LEFT} {y(share)}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(share) + 4}" text-anchor="end">{share:g}</text>')
        parts.append(f'<text x="{x(share * most)}" y="{_BOTTOM + 18}" text-anchor="middle">{share * most:,.0f}</text>')
    parts.append(f'<text x="{x(most / 2)}" y="{_BOTTOM + 38}" text-anchor="middle">Samples</text>')
    parts.append(f'<text transform="translate(15 {y(0.5)}) rotate(-90)" text-anchor="middle">Best score</text>')
    for index, ((arm, curve), colour) in enumerate(zip(curves.items(), _COLOURS, strict=True)):
        at = curve["at"]
        if curve["low"]:
            band = f"{points(at, curve['low'])} {points(at[::-1], curve['high'][::-1])}"
            parts.append(f'<polygon points="{band}" fill="{colour}" opacity="0.15"/>')
        parts.append(
            f'<polyline points="{points(at, curve["value"])}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts.append(f'<text x="{_RIGHT - 80}" y="{y(0.2) + 18 * index}" fill="{colour}">{arm}</text>')
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 336" width="640" style="font: 13px sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])
