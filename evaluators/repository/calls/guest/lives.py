"""The calls that made and then used each object of an editable class, by which any version can make it again."""

from collections.abc import Mapping
from typing import NamedTuple

from . import project
from .arguments import Call, History, Pickler

_MAX_STEPS, _MAX_BYTES, _MAX_INNER_BYTES, _MAX_HOLDERS = 400, 2**23, 4000, 4


class Step(NamedTuple):
    """A pickled call. It is not exact if it takes another such object, which may change unseen."""

    data: bytes
    snapshots: dict[str, bool]
    lives: list["Life"]  # These are of the objects that it takes.

    @property
    def is_exact(self) -> bool:
        return not (self.snapshots or self.lives)


class Life:
    """An object's history so far. Holding the object keeps its id from being used again."""

    def __init__(self, key: int, value: object, origin: Step) -> None:
        self.key, self._value, self._room = key, value, _MAX_BYTES
        self.holders: list[Life] = []  # These objects were given this one, and may depend on its later changes.
        self._hold(origin)
        self.calls, self.snapshots, self.is_exact = [origin.data], origin.snapshots, origin.is_exact
        self.mark()

    @property
    def is_full(self) -> bool:
        return len(self.calls) >= _MAX_STEPS

    @property
    def is_short(self) -> bool:
        return _MAX_BYTES - self._room < _MAX_INNER_BYTES

    def add(self, step: Step) -> None:
        """Note a call that is about to be made."""
        self._hold(step)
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

    def _hold(self, step: Step) -> None:
        for life in step.lives:
            if life is not self and self not in life.holders and len(life.holders) < _MAX_HOLDERS:
                life.holders.append(self)


class LifePickler(Pickler):
    """Pickles objects as their histories, where those are known."""

    def __init__(self, constants: Mapping[int, str], lives: Mapping[int, Life]) -> None:
        super().__init__(constants)
        self._lives, self._is_step, self.is_exact = lives, False, True
        self._met: list[Life] = []

    def step(self, call: Call) -> Step:
        """Pickle a call for a history."""
        self._is_step = True
        data = self.dumps(call)
        return Step(data, self.snapshots, self._met)

    def history_of(self, value: object) -> History | None:
        if not (life := self._lives.get(id(value))):
            return None
        self._met.append(life)
        self.is_exact = self.is_exact and life.is_exact and not life.is_full
        self.snapshots, attributes = _merged(self.snapshots, life.snapshots), project.attributes_of(value)
        # Objects that take each other would double their histories with each step.
        calls = life.calls[: 1 if self._is_step and not life.is_short else None]
        return History(life.key, calls, {name: attributes[name] for name in life.changed()})


def _merged(first: Mapping[str, bool], second: Mapping[str, bool]) -> dict[str, bool]:
    return {name: first.get(name, False) or second.get(name, False) for name in (*first, *second)}


def _marks(value: object) -> dict[str, tuple[int, int]]:
    return {
        name: (id(item), len(item) if type(item) in (list, dict, set) else 0)
        for name, item in project.attributes_of(value).items()
        if name[0] != "_"
    }
