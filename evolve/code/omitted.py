"""Keeping the old definitions that a rewrite leaves out or marks as unchanged."""

import re
from collections.abc import Sequence
from itertools import takewhile

from skerry.evolve.code.blocks import TRIPLE_QUOTES, Layout, with_final_newline
from skerry.evolve.code.elisions import expanded, is_elision, is_stub, may_elide
from skerry.evolve.code.frozen import MarkedFile, quoted
from skerry.evolve.code.leftovers import kept_of
from skerry.evolve.code.members import housed
from skerry.evolve.code.ordering import in_order
from skerry.evolve.code.pairing import paired
from skerry.evolve.code.statements import (
    Line,
    Statement,
    defined_by,
    margin_of,
    moved,
    read_lines,
    read_statements,
    statements_of,
)
from skerry.evolve.code.syntax import is_prose
from skerry.evolve.errors import NoEdit

_BLANK = Line("\n", "", 0, in_string=False)


def with_omitted(file: MarkedFile, text: str, others: str) -> str:
    """The file's new text with the old code that it leaves out. `others` is the text of the other files."""
    layout = Layout.of(text)
    if is_prose(file.name) or len(layout.blocks) != len(file.blocks):
        return text
    blocks = list(layout.blocks)
    for number, (was, now) in enumerate(zip(file.layout.blocks, layout.blocks, strict=True)):
        if was == now:
            continue
        if file.holds_definitions(number):
            outside = "\n".join([others, *layout.frame, *blocks[:number], *blocks[number + 1 :]])
            merger = _Merger(file.name, outside, elides=may_elide(was, now))
            old, new = ((read_lines(each, file.name), read_statements(each, file.name)) for each in (was, now))
            lines = merger.merged(*old, *new, in_class=bool(file.headers(number)))
        elif may_elide(was, now):  # In the body of a function, a statement that is left out is deleted.
            lines = expanded(file.blocks[number], read_lines(now, file.name))
        else:
            continue
        blocks[number] = "".join(with_final_newline(line.text) for line in lines)
    return layout.filled(blocks)


class _Merger:
    """Merges a new version of a block, or of the body of a class, into the old one."""

    def __init__(self, filename: str, outside: str, *, elides: bool) -> None:
        self._filename, self._outside, self._elides = filename, outside, elides

    def merged(
        self,
        before: Sequence[Line],
        old: Sequence[Statement],
        given: Sequence[Line],
        new: Sequence[Statement],
        *,
        in_class: bool,
    ) -> Sequence[Line]:
        after = housed(old, given, in_class=in_class)
        if gaps := self._elides and _gaps(before, after):
            after = [line for number, line in enumerate(after) if number not in gaps]
        new = new if after is given else list(statements_of(after))
        pairs = paired(old, new)
        if not pairs and not in_class:
            _require_no_fragment(before, new)
        versions = {each: self._version(each, pairs[each]) if each in pairs else each.lines for each in new}
        taken = set(pairs.values())
        missing = [each for each in old if each not in taken]
        whole = (
            [each if versions[each] is each.lines else Statement(0, versions[each], each.form) for each in new]
            if missing
            else []
        )
        kept = kept_of(missing, whole, pairs, self._outside, is_partial=in_class or bool(gaps), filename=self._filename)
        if not kept:
            return [
                *(line for each in new for line in (*each.lead, *versions[each])),
                *after[new[-1].stop if new else 0 :],
            ]
        margin = margin_of(before)
        margins = {each: margin_of(pairs[each].lines) if each in pairs else margin for each in new}
        placed = {
            each: _under(pairs.get(each), each, moved(versions[each], margins[each]), margins[each]) for each in new
        }
        changed = {
            placed[each]: pairs[each].words if each in pairs else set()
            for each in new
            if each not in pairs or each.key != pairs[each].key
        }
        order = [placed.get(each) or kept[each] for each in _interleaved(old, new, pairs, kept)]
        order = in_order(order, changed, self._filename)
        top, _ = _split_lead(old[0])
        first = next((placed[each] for each in pairs if pairs[each] is old[0]), old[0])
        return [*top, *_joined(order, first, top), *before[old[-1].stop :]]

    def _version(self, new: Statement, old: Statement) -> Sequence[Line]:
        if new.key == old.key and not self._elides:
            return new.lines
        if is_stub(new, old, elides=self._elides):
            return moved(old.lines, margin_of(new.lines))
        if old.body and new.body:
            body = self.merged(old.body, old.members, new.body, new.members, in_class=True)
            # A class that leaves out members may leave out its bases too.
            is_bare = new.lines[0].key == f"class{min(new.names)}:" and len(list(statements_of(body))) > len(
                new.members
            )
            shell = Statement(0, moved(old.lines, margin_of(new.lines)), old.form) if is_bare else new
            return shell.around(moved(body, margin_of(new.body)))
        lines = expanded(old.lines, new.lines) if self._elides else new.lines
        had, has = (
            each.form.inner | defined_by(one for one in each.members if one.kind == "function") for each in (old, new)
        )
        if (lost := had - has) and lines == list(new.lines) and (new.form.is_class or new.form.inner):
            raise NoEdit(
                f"{quoted(new.lines[0].text)} leaves out {min(lost)}; give it in full, or use a SEARCH/REPLACE block"
            )
        return lines


def _gaps(before: Sequence[Line], lines: Sequence[Line]) -> set[int]:
    """The numbers of the new elisions between the statements."""
    known = {line.text for line in before}
    inside = {n for each in statements_of(lines) if not is_elision(each.lines[0]) for n in range(each.start, each.stop)}
    return {n for n, line in enumerate(lines) if n not in inside and line.text not in known and is_elision(line)}


def _require_no_fragment(before: Sequence[Line], new: Sequence[Statement]) -> None:
    """Raises NoEdit for some lines of a function, which a reply gives without saying where they go."""
    level = next((line.level for line in before if line.code), (0, 0))
    inner = {re.split(r"[(=]", line.key)[0] for line in before if line.code and line.level > level}
    if inner and not any(each.kind == "function" for each in new):
        for first in (each.lines[0] for each in new):
            if first.level > level or first.code.startswith("return ") or re.split(r"[(=]", first.key)[0] in inner:
                raise NoEdit(
                    f"{quoted(first.text)} is only a part of a function; give all of it, or a SEARCH/REPLACE block"
                )


def _interleaved(
    old: Sequence[Statement],
    new: Sequence[Statement],
    pairs: dict[Statement, Statement],
    kept: dict[Statement, Statement],
) -> list[Statement]:
    """Each new version takes the place of its old one, and other new code goes before the next version in the reply."""
    imports = list(takewhile(lambda each: each.kind == "import" or each.form.role == "global", old))
    guard = next((each.start for each in old if "__main__" in each.head), old[-1].stop)
    places = {each: (float(each.start), 0) for each in kept}
    reached, waiting = -1, list[Statement]()
    for number, each in enumerate(new):
        start = pairs[each].start if each in pairs else -1
        if each not in pairs and (each.kind == "import" or each.form.role == "global"):
            is_first = "__future__" in each.head or not imports
            places[each] = (-1 if is_first else imports[-1].start + 0.1, number)
        elif each in pairs and each.kind == "import":
            places[each] = (start, number)
        elif each in pairs and (each.kind == "function" or start > reached):  # Steps keep the reply's order.
            places |= {one: (start, new.index(one)) for one in waiting} | {each: (start, number)}
            reached, waiting = reached if each.kind == "function" else start, []
        else:
            waiting.append(each)
    last = max((places[each][0] for each in pairs if each in places and each.kind != "import"), default=guard - 0.5)
    for each in waiting:
        rebound = [one.start for one in kept if one.kind == "value" and one.names & each.names]
        last = max([last, *rebound, guard - 0.5 if each.kind == "other" else 0])
        places[each] = (last + 0.1, new.index(each))
    return sorted(places, key=places.__getitem__)


def _split_lead(statement: Statement) -> tuple[Sequence[Line], Sequence[Line]]:
    """The lines above a statement, in two parts: the rest, and the comments that belong to it."""
    own = list(
        takewhile(
            lambda line: line.text.strip() and not line.text.rstrip().endswith(TRIPLE_QUOTES), reversed(statement.lead)
        )
    )
    cut = len(statement.lead) - len(own)
    return statement.lead[:cut], statement.lead[cut:]


def _under(old: Statement | None, new: Statement, lines: Sequence[Line], margin: str) -> Statement:
    """The new statement under its own comments, or else those of the old one."""
    comments = [
        line._replace(text=margin + line.text.removeprefix(margin_of(new.lines))) for line in _split_lead(new)[1]
    ]
    space, own = _split_lead(old) if old else ([line for line in new.lead if not line.text.strip()][:2], ())
    form = new.form._replace(body=range(0)) if len(lines) != len(new.lines) else new.form
    if not old and not space and new.kind == "function":
        space = [_BLANK]
    return Statement(0, lines, form, [*space, *(comments or own)])


def _joined(order: Sequence[Statement], first: Statement | None, top: Sequence[Line]) -> list[Line]:
    """The lines of the statements. The text above the old first one stays at the top, wherever that one goes."""
    lines: list[Line] = []
    for each in order:
        lead = list(each.lead)
        if top and len(lead) >= len(top) and all(one is other for one, other in zip(top, lead, strict=False)):
            lead = lead[len(top) :]
        if not lines:
            lead = lead[len(list(takewhile(lambda line: not line.text.strip(), lead))) :]
        elif each is first and each.kind == "function" and not (lead and not lead[0].text.strip()):
            lead = [_BLANK, *lead]
        lines += [*lead, *each.lines]
    return lines
