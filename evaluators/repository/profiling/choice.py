"""Choosing the functions that a search should work on."""

from collections.abc import Sequence

from skerry.evaluators.repository.profiling.profile import Function

_MAX_FUNCTIONS, _CHARACTERS = 14, 11_000
_MIN_SELF_SHARE, _MIN_CALLERS_SHARE = 0.002, 0.2
_CALLERS_WEIGHT = 0.05


def hottest(functions: Sequence[Function]) -> list[Function]:
    """The functions that matter most, as far as a prompt has room. The first is taken whatever its length.

    Those that are only warm come too, since they are hot after the first gains. So do callers, since the cure for a
    hot function is often to call it less.
    """
    worthy = [one for one in functions if one.self_share >= _MIN_SELF_SHARE or one.share >= _MIN_CALLERS_SHARE]
    chosen: list[Function] = []
    room = _CHARACTERS
    for function in sorted(worthy, key=lambda one: -one.self_share - _CALLERS_WEIGHT * one.share):
        if len(chosen) < _MAX_FUNCTIONS and (function.characters <= room or function.self_share >= 0.2 or not chosen):
            chosen.append(function)
            room -= function.characters
    return sorted(chosen, key=lambda one: -one.self_share)
