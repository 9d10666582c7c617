"""Sharing the statements of a rewrite without markers out among the evolve blocks, by what they define."""

import re
from collections.abc import Sequence

from skerry.evolve.code.additions import is_misplaced_future, require_order
from skerry.evolve.code.elisions import is_elision, is_stub
from skerry.evolve.code.frozen import FrozenCode, MarkedFile, frozen_change, quoted
from skerry.evolve.code.members import housed
from skerry.evolve.code.ordering import needed_at_once
from skerry.evolve.code.pairing import paired
from skerry.evolve.code.statements import Line, Statement, defined_by, docstring_end, moved, nested, statements_of
from skerry.evolve.errors import NoEdit

# These do their work only if they come before an import.
_SETTING = re.compile(r"os\.environ|sys\.path|# ?define (?:_[A-Z_]*SOURCE|NDEBUG)")


class Placement:
    """The new lines of each block that a rewrite touches, and its additions to each frozen part. Raises NoEdit."""

    def __init__(self, file: MarkedFile, frozen: FrozenCode, lines: Sequence[Line]) -> None:
        self._file, self._frozen = file, frozen
        self.blocks: dict[int, list[Line]] = {}
        self.additions: list[list[Statement]] = [[] for _ in file.frame]
        if docstring_end(file.lines[: file.spans[0].start]) and not docstring_end(file.blocks[0]):
            lines = lines[docstring_end(lines) :]
        inside = {id(line) for block in file.blocks for line in block}
        self._editable = {each for _, each in nested(file.statements) if id(each.lines[0]) in inside}
        self._share(file.statements, housed(file.statements, lines, self._editable), 0, None)

    def _share(self, old: Sequence[Statement], lines: Sequence[Line], offset: int, parent: Statement | None) -> None:
        """Places the statements of the file, or of a class whose members begin on line `offset`."""
        file, new = self._file, list(statements_of(lines))
        pairs = paired(old, new)
        inside = range(offset, offset + len(parent.body) + 1) if parent else range(len(file.lines) + 1)
        owner = {each: self._block_at(offset + each.start) for each in old}
        own = [n for n, span in enumerate(file.spans) if span.start in inside and not self._is_under(old, offset, n)]
        if len(file.blocks) > 1 and not pairs and not parent:
            raise unplaced(file)
        for number, each in enumerate(new):
            was = pairs.get(each)
            if was and (block := owner[was]) is not None:
                self._add(block, each)
            elif was and (each.kind != "other" or each.key == was.key or self._repeats_frozen(pairs, owner)):
                self._compare(each, was, offset)
            else:
                neighbours = [*new[number + 1 :], *reversed(new[:number])]
                blocks = [owner[pairs[one]] for one in neighbours if one in pairs]
                self._place_new(each, new[number + 1 :], [n for n in blocks if n is not None], own, parent)
        if new and (last := owner.get(pairs.get(new[-1], new[-1]))) is not None:
            self.blocks[last] += lines[new[-1].stop :]

    def _block_at(self, line: int) -> int | None:
        return next((number for number, span in enumerate(self._file.spans) if line in span), None)

    def _is_under(self, old: Sequence[Statement], offset: int, block: int) -> bool:
        return any(
            offset + each.start <= line < offset + each.stop for each in old for line in self._file.headers(block)
        )

    def _repeats_frozen(self, pairs: dict[Statement, Statement], owner: dict[Statement, int | None]) -> bool:
        """A statement that only begins like a frozen one is a changed copy if other frozen ones are repeated."""
        return any(owner[old] is None and new.key == old.key for new, old in pairs.items())

    def _add(self, block: int, each: Statement) -> None:
        frozen = {line.text for part in self._file.frame for line in part if line.text.strip()}
        own = {line.text for line in self._file.blocks[block]}
        lead = [line for line in each.lead if line.text not in frozen or line.text in own]
        self.blocks.setdefault(block, []).extend(moved([*lead, *each.lines], self._file.margin(block)))

    def _compare(self, new: Statement, old: Statement, offset: int) -> None:
        """A frozen statement must be as it was, though a class may have blocks in it and may leave members out."""
        has_block = any(self._is_under([old], offset, n) for n in range(len(self._file.spans)))
        if (new.key == old.key and not has_block) or is_stub(new, old):
            return
        if not (old.body and new.body):
            raise frozen_change(self._frozen.first_change(new.lines))
        header, given = (_key(each.lines[: each.form.body.start]) for each in (old, new))
        if given != header and not (given.endswith(":") and "(" not in given and "@" not in given):
            raise frozen_change(self._frozen.first_change(new.lines))
        body = new.body[docstring_end(new.body) :]
        self._share(
            old.members,
            housed(old.members, body, self._editable, in_class=True),
            offset + old.start + old.form.body.start,
            old,
        )

    def _place_new(
        self, each: Statement, after: Sequence[Statement], near: list[int], own: list[int], parent: Statement | None
    ) -> None:
        """New code goes with the next known definition, which is the likeliest to use it."""
        file, first = self._file, each.lines[0]
        if is_elision(first) or is_misplaced_future(file, 0, each):
            return
        if not parent and (self._frozen.redefined_by(each) - self._editable_names()) and not each.form.signature:
            raise frozen_change(self._frozen.first_change(each.lines))
        if _SETTING.match(first.code) and any(one.kind == "import" and one.key in self._frozen.keys for one in after):
            raise NoEdit(f"{quoted(first.text)} must come before the imports, which are outside the evolve block")
        if not own:
            if parent or each.kind == "other":
                raise frozen_change(first)
            self.additions[0].append(each)
            return
        if (
            sum(
                not each.names.isdisjoint(defined_by(statements_of(block)))
                for block in map(file.blocks.__getitem__, own)
            )
            > 1
        ):
            raise unplaced(file)
        block = self._block_for(each, near, own)
        if not parent:
            require_order(file, block, each)
        if each.kind == "import" and not parent and each.names & self._frozen.names:
            self.additions[0].append(each)
        else:
            self._add(block, each)

    def _block_for(self, each: Statement, near: list[int], own: list[int]) -> int:
        if each.kind == "import":
            return own[0]
        # It must come no later than the first block that uses it, unless it needs something that comes later still.
        block = min((n for n in near if n in own), default=own[0]) if each.names else next(iter(near), own[0])
        needed = needed_at_once(each, self._file.name) - each.names
        last = max((one.start for one in self._file.statements if one.names & needed), default=0)
        return next((n for n in own if n >= block and self._file.spans[n].stop > last), block)

    def _editable_names(self) -> set[str]:
        return {name for block in self._file.blocks for each in statements_of(block) for name in each.names}


def unplaced(file: MarkedFile) -> NoEdit:
    """The error for a rewrite whose names do not say which block it is for."""
    return NoEdit(f"the rewrite must keep the markers of all {len(file.blocks)} evolve blocks of {file.name}")


def _key(lines: Sequence[Line]) -> str:
    return "".join(line.key for line in lines)
