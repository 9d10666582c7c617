"""The calls that made and then used each object of an editable class, by which any version can make it again."""

from collections.abc import Mapping
from typing import NamedTuple

from . import project
from .arguments import Call, History, Pickler

_MAX_STEPS, _MAX_BYTES = 400, 2**23


class Step(NamedTuple):
    """A pickled call. It is not exact if it takes another such object, whose copy is not the one that others hold."""

    data: bytes
    snapshots: dict[str, bool]
    is_exact: bool


class Life:
    """An object's history so far. Holding the object keeps its id from being used again."""

    def __init__(self, value: object, origin: Step) -> None:
        self._value, self._room = value, _MAX_BYTES
        self.calls, self.snapshots, self.is_exact = [origin.data], origin.snapshots, origin.is_exact
        self.mark()

    @property
    def is_full(self) -> bool:
        return len(self.calls) >= _MAX_STEPS

    def add(self, step: Step) -> None:
        """Note a call that is about to be made."""
        self.is_exact &= step.is_exact and len(step.data) <= self._room and not self.changed()
        if len(step.data) <= self._room:
            self.calls.append(step.data)
            self.snapshots, self._room = _merged(self.snapshots, step.snapshots), self._room - len(step.data)

    def mark(self) -> None:
        """Note the public attributes as the object's own code has left them."""
        self._marks = _marks(self._value)

    def changed(self) -> list[str]:
        """Name the public attributes that other code has set or grown since."""
        return [name for name, mark in _marks(self._value).items() if self._marks.get(name) != mark]


class LifePickler(Pickler):
    """Pickles objects as their histories, where those are known."""

    def __init__(self, constants: Mapping[int, str], lives: Mapping[int, Life]) -> None:
        super().__init__(constants)
        self._lives, self._has_history, self.is_exact = lives, False, True

    def step(self, call: Call) -> Step:
        """Pickle a call for a history."""
        data = self.dumps(call)
        return Step(data, self.snapshots, not (self.snapshots or self._has_history))

    def history_of(self, value: object) -> History | None:
        if not (life := self._lives.get(id(value))):
            return None
        self._has_history, self.is_exact = True, self.is_exact and life.is_exact and not life.is_full
        self.snapshots, attributes = _merged(self.snapshots, life.snapshots), project.attributes_of(value)
        return History(list(life.calls), {name: attributes[name] for name in life.changed()})


def _merged(first: Mapping[str, bool], second: Mapping[str, bool]) -> dict[str, bool]:
    return {name: first.get(name, False) or second.get(name, False) for name in (*first, *second)}


def _marks(value: object) -> dict[str, tuple[int, int]]:
    return {
        name: (id(item), len(item) if type(item) in (list, dict, set) else 0)
        for name, item in project.attributes_of(value).items()
        if name[0] != "_"
    }
