"""Charging a benchmark's repeated calls what they would cost if the program had not seen them before.

A run is logged. If it repeats a call and gets the same answer, the benchmark is rehearsed in a fresh sandbox, where
each distinct call is timed once and counted as often as the log holds it. A small call goes first, so that what a
program builds once for all inputs, such as a table, is charged once.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

# Repeats that took this many times their first call did other work, such as a stateful object's, and that time stands.
_MAX_EXCESS = 4

Function = tuple[int, str, str | None]  # The origin of its object, the operation, and a name.


class Call(NamedTuple):
    """The fingerprints of one call and of its answer. A command, such as `push(5)`, has no answer to remember."""

    request: int
    answer: int
    is_command: bool


class Entry(NamedTuple):
    """One request of the benchmark: a single call, or all those of a `map`."""

    function: Function
    owner: int  # This is the number of the object that was called.
    calls: Sequence[Call]
    has_arguments: bool
    seconds: float
    is_timed: bool


class Repeats:
    """The functions that a logged run called again with the same input, and with the same answer."""

    def __init__(self, log: Sequence[Entry]) -> None:
        self.log = log
        entries: dict[Function, list[Entry]] = defaultdict(list)
        for entry in log:
            entries[entry.function].append(entry)
        self._entries = {function: own for function, own in entries.items() if _has_repeats(own)}
        counts = Counter(call for own in self._entries.values() for one in own if one.is_timed for call in one.calls)
        # For each entry that holds a call for the first time, this maps the call's place to how often it is timed.
        self.weights: dict[int, dict[int, int]] = {}
        for index, entry in enumerate(log):
            if entry.function in self._entries:
                firsts = {place: counts.pop(call) for place, call in enumerate(entry.calls) if call in counts}
                if firsts:
                    self.weights[index] = firsts

    def owners(self, function: Function) -> int:
        """Count the objects on which a method was timed. Each of them may have had to prepare itself."""
        return len({entry.owner for entry in self._entries[function] if entry.is_timed})

    def requests(self, function: Function) -> set[int]:
        """The fingerprints of all the calls of a function."""
        return {call.request for entry in self._entries[function] for call in entry.calls}

    def correction(self, fresh: dict[Function, float]) -> float:
        """The seconds to add to the run, given what these functions' calls cost in a rehearsal."""
        total = 0.0
        for function, seconds in fresh.items():
            taken = sum(entry.seconds for entry in self._entries[function] if entry.is_timed)
            if taken < _MAX_EXCESS * seconds:
                total += seconds - taken
        return total


def _has_repeats(entries: Sequence[Entry]) -> bool:
    seen: set[Call] = set()
    found = False
    for entry in entries:
        for call in entry.calls:
            found |= entry.is_timed and call in seen and not call.is_command
            seen.add(call)
    # A function such as `pop()` takes its input from its object's state, so equal answers are chance.
    return found and (len(seen) == 1 or any(entry.has_arguments for entry in entries))
