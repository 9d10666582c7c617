"""The attempts that a report's file holds: all of them in brief, and as many in full as its budget allows."""

import base64
import json
import zlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from random import Random
from typing import Any, NamedTuple

from skerry.evolve.store import summaries
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.reporting import AttemptRow
from skerry.report.attempts import detail
from skerry.report.failures import Cause, listed_kinds, rarest_first

_BEST_COUNT, _MAX_ANCESTORS = 100, 16
# Links, and then failures, may fill the room up to these shares. The rest keeps some scores for the charts to show.
_SHARE_AFTER_LINKS, _SHARE_AFTER_FAILURES = 0.4, 0.85
_COMPRESSION = 3  # Higher levels take twice the time to save a tenth.
# Texts compress far better than this, but take time to read, and the browser holds them unpacked beside the briefs.
_TEXT_PER_BYTE, _BRIEF_CHARACTERS = 4, 160
_as_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Archive(NamedTuple):
    """What the page unpacks when an attempt is opened or searched for. Both texts are JSON, deflated, in base64."""

    briefs: str  # a list of values for each field of an attempt's row
    details: str  # a line for each attempt that is held in full
    whole_feedback: bool  # If not, a brief has only the line of its feedback that names the cause.


def archive_of(
    run: Reader,
    rows: Sequence[AttemptRow],
    causes: Mapping[int, Cause],
    linked: Sequence[int],
    *,
    max_attempts: int,
    max_bytes: int,
) -> tuple[Archive, set[int]]:
    """Pack a run's attempts, and give the ids of those held in full. `linked` are those that the page links to."""
    max_characters = max(max_bytes, _TEXT_PER_BYTE * max_bytes - _BRIEF_CHARACTERS * len(rows))
    packer = _Packer(run, max_attempts, max_bytes // 2, max_characters)
    packer.fill(linked, _SHARE_AFTER_LINKS)
    packer.fill(rarest_first(causes), _SHARE_AFTER_FAILURES)
    packer.fill(_by_priority(run, rows, linked), 1)
    details, held = packer.finish(), packer.held
    whole_feedback = sum(len(row.feedback) for row in rows) <= max_bytes
    briefs = _pack_briefs(rows, causes, held.union(linked), max_bytes - len(details), whole_feedback=whole_feedback)
    return Archive(briefs, details, whole_feedback), held


def _by_priority(run: Reader, rows: Sequence[AttemptRow], linked: Sequence[int]) -> Iterator[int]:
    """The linked attempts, the best, and then the rest in random order. Each brings its ancestors, its own links."""
    parents, chosen = {row.id: row.parents for row in rows}, dict.fromkeys(linked)
    yield from list(chosen)
    for id in chain(linked, summaries.best_ids(run, _BEST_COUNT), Random(0).sample(list(parents), len(parents))):
        for member in _with_ancestors(id, parents, chosen):
            if member not in chosen:
                chosen[member] = None
                yield member


def _with_ancestors(id: int, parents: Mapping[int, str], chosen: Container[int]) -> list[int]:
    """An attempt after its nearest ancestors that are not yet chosen, so that no cut parts it from them."""
    family = [id]
    for member in family:
        if len(family) < _MAX_ANCESTORS:
            family += [one for one in json.loads(parents.get(member, "[]")) if one not in chosen and one not in family]
    return sorted(family)


class _Packer:
    """Packs attempts in full, within a number of them, of bytes, and of characters before compression."""

    def __init__(self, run: Reader, max_attempts: int, max_bytes: int, max_characters: int) -> None:
        self.held: set[int] = set()
        self._run, self._compressor = run, zlib.compressobj(_COMPRESSION)
        self._max_attempts, self._max_bytes, self._max_characters = max_attempts, max_bytes, max_characters
        self._packed, self._characters = bytearray(), 0

    def fill(self, ids: Iterable[int], share: float) -> None:
        """Add attempts in order, until this share of the room is used."""
        for id in ids:
            if self._share_used() >= share:
                return
            if id not in self.held and (attempt := detail(self._run, id)):
                line = f"{_as_json(attempt)}\n".encode()
                self._packed += self._compressor.compress(line)
                self._characters += len(line)
                self.held.add(id)

    def finish(self) -> str:
        return base64.b64encode(self._packed + self._compressor.flush()).decode()

    def _share_used(self) -> float:
        in_base64 = 4 * len(self._packed) / 3
        return max(
            len(self.held) / self._max_attempts, in_base64 / self._max_bytes, self._characters / self._max_characters
        )


def _pack_briefs(
    rows: Sequence[AttemptRow],
    causes: Mapping[int, Cause],
    needed: Container[int],
    max_bytes: int,
    *,
    whole_feedback: bool,
) -> str:
    """Pack a brief of every attempt. If they do not fit, the earliest that nothing needs are left out."""
    dropped = 0
    while True:
        kept = [*(row for row in rows[:dropped] if row.id in needed), *rows[dropped:]]
        text = _as_json(_columns(kept, causes, whole_feedback=whole_feedback))
        packed = base64.b64encode(zlib.compress(text.encode(), _COMPRESSION)).decode()
        if len(packed) <= max_bytes or dropped == len(rows):
            return packed
        dropped = len(rows) - int(0.9 * (len(rows) - dropped) * max(0, max_bytes) / len(packed))


def _columns(rows: Sequence[AttemptRow], causes: Mapping[int, Cause], *, whole_feedback: bool) -> dict[str, Any]:
    """Columns compress several times better than rows."""
    columns: dict[str, Any] = {name: [row[at] for row in rows] for at, name in enumerate(AttemptRow._fields)}
    own = [causes.get(row.id) for row in rows]
    if not whole_feedback:
        del columns["feedback"]
    listed = listed_kinds(causes)
    kinds = [listed[cause.kind] if cause else None for cause in own]
    messages = [cause.message if cause else None for cause in own]
    return columns | {"kind": kinds, "cause": messages}
