"""A three-way merge of two programs, definition by definition. No function is ever a blend of two versions."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from skerry.evolve.changes.definitions import Definition, Definitions, Key, definitions_in, leaves
from skerry.evolve.changes.statements import WORD
from skerry.evolve.code.blocks import Layout, join_files, split_files

_EMPTY = re.compile(r"= *(?:\{\}|\[\]|None|null|(?:new )?[\w.]+\(\w*\));?\s*$")

Name = tuple[str, str]  # a file, and a name that it defines


def merge(base: str, ours: str, theirs: str, filename: str) -> str:
    """Our program with their changes to the base. Where both changed one definition, ours stands."""
    for name in sorted(set(_clashes(base, ours, theirs, filename))):
        free = next(new for number in count(2) if (new := f"{name}_{number}") not in ours + theirs)
        theirs = re.sub(rf"\b{re.escape(name)}\b", free, theirs)
    return _Merge(base, ours, theirs, filename).result()


class _Merge:
    """Merges again until every name that is in use is defined, and no helper is left that has lost its users."""

    def __init__(self, base: str, ours: str, theirs: str, filename: str) -> None:
        self._sources, self._filename = (base, ours, theirs), filename
        self._helpers = _used(theirs, filename) - _names(base, filename) - _names(ours, filename)
        self._orphans: set[Name] = set()
        self._wanted: set[str] = set()  # One side removed these, and the other side's changes use them.

    def result(self) -> str:
        base, ours, theirs = (set(WORD.findall(source)) for source in self._sources)
        self._wanted = base & (ours ^ theirs) & set(WORD.findall(self._files()))
        while True:
            merged = self._files()
            unused = (self._helpers & _names(merged, self._filename)) - _used(merged, self._filename)
            if unused <= self._orphans:
                return merged
            self._orphans |= unused

    def _files(self) -> str:
        bases, files, others = (split_files(source, self._filename) for source in self._sources)
        for file, text in files.items():
            layouts = [Layout.of(one) for one in (bases.get(file, ""), text, others.get(file, text))]
            if len({len(layout.blocks) for layout in layouts}) == 1:
                versions = zip(*(layout.blocks for layout in layouts), strict=True)
                blocks = (self._merged(*(definitions_in(block, file) for block in three)) for three in versions)
                files[file] = layouts[1].filled(["".join(one.text for one in block.values()) for block in blocks])
        return join_files(files)

    def _merged(self, base: Definitions, ours: Definitions, theirs: Definitions) -> Definitions:
        chosen = {key: self._chosen(base.get(key), ours.get(key), theirs.get(key)) for key in ours | theirs}
        merged = {key: one for key in _order(base, ours, theirs) if (one := chosen[key])}
        # What began a block has no blank line above it, and needs one if it now follows something.
        first = [next(iter(side.values())).head for side in (ours, theirs) if side]
        for key, one in list(merged.items())[1:]:
            if one.head in first and one.head[0] != "\n" and one.text.count("\n") > 1:
                is_wide = one.filename.endswith(".py") and one.head[0] != " "
                merged[key] = replace(one, head="\n" * (1 + is_wide) + one.head)
        return merged

    def _chosen(self, base: Definition | None, ours: Definition | None, theirs: Definition | None) -> Definition | None:
        if not base:
            return ours or (theirs if theirs and (theirs.filename, theirs.name) not in self._orphans else None)
        if not ours or not theirs:
            is_ours = ours and not _are_alike(base, ours)
            return ours or theirs if is_ours or base.name in self._wanted else None
        if _are_alike(base, theirs):
            return ours
        if base.members and ours.members and theirs.members:
            frame = theirs if ours.head.split() == base.head.split() != theirs.head.split() else ours
            return replace(frame, members=self._merged(base.members, ours.members, theirs.members))
        return theirs if _are_alike(base, ours) else ours


def _order(base: Definitions, ours: Definitions, theirs: Definitions) -> list[Key]:
    """What they added follows what it followed in their program, and any imports that we added there."""
    order, place = list(ours), 0
    imports = {key for key, one in ours.items() if one.is_import and key not in base and key not in theirs}
    for key in theirs:
        if key in ours:
            place = order.index(key) + 1
            continue
        while place < len(order) and order[place] in imports:
            place += 1
        order.insert(place, key)
        place += 1
    return order


def _are_alike(one: Definition, other: Definition) -> bool:
    return one.text == other.text or one.essence == other.essence


def _clashes(base: str, ours: str, theirs: str, filename: str) -> Iterator[str]:
    """The names that both sides brought for purposes of their own, such as `_helper` or `_CACHE`."""
    old, our_leaves, their_leaves = set(WORD.findall(base)), _leaves(ours, filename), _leaves(theirs, filename)
    new = {(one.filename, one.name): one for one in our_leaves if one.name and one.name not in old}
    for one in their_leaves:
        if not (namesake := new.get((one.filename, one.name))) or one.is_import or not WORD.fullmatch(one.name):
            continue
        our_users, their_users = (
            {user.essence for user in side if one.name in user.words and user.name != one.name}
            for side in (our_leaves, their_leaves)
        )
        can_be_shared = _are_alike(one, namesake) and not _EMPTY.search(one.text)  # Two caches must stay two.
        if their_users and our_users.isdisjoint(their_users) and not can_be_shared:
            yield one.name


def _leaves(source: str, filename: str) -> list[Definition]:
    blocks = ((file, block) for file, text in split_files(source, filename).items() for block in Layout.of(text).blocks)
    return [leaf for file, block in blocks for leaf in leaves(definitions_in(block, file))]


def _names(source: str, filename: str) -> set[Name]:
    """What a program's blocks define, each with its file."""
    return {(one.filename, one.name) for one in _leaves(source, filename) if one.name}


def _used(source: str, filename: str) -> set[Name]:
    """Those of its names that another of its definitions mentions."""
    used = {word for one in _leaves(source, filename) for word in one.words - {one.name}}
    return {(file, name) for file, name in _names(source, filename) if name in used}
