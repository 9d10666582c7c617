"""Putting the methods that a reply gives alone back into their classes."""

import re
from collections.abc import Collection, Sequence

from skerry.evolve.code.frozen import quoted
from skerry.evolve.code.statements import Line, Statement, defined_by, margin_of, moved, nested, statements_of, trimmed
from skerry.evolve.errors import NoEdit


def housed(
    old: Sequence[Statement], lines: Sequence[Line], editable: Collection[Statement] = (), *, in_class: bool = False
) -> Sequence[Line]:
    """The lines with each stray member inside its old class, and each class given once. Raises NoEdit.

    If several classes have a member of a name, one that is `editable` is meant.
    """
    if not (classes := [each for each in old if each.body]):
        return lines
    new = list(statements_of(lines))
    homes = _homes(old, classes, new, editable)
    if in_class:
        # A reply that puts a method in the outer class may mean to add it there.
        if strays := [each for each in homes if not each.form.is_class]:
            raise _homeless(strays[0])
    else:
        open_classes = [one for one in classes if any(member in editable for _, member in nested(one.members))]
        homes |= _companions(old, [*set(homes.values())] or open_classes or classes, new, homes)
    return _gathered(new, homes, classes, lines, editable)


def _homes(
    old: Sequence[Statement], classes: Sequence[Statement], new: Sequence[Statement], editable: Collection[Statement]
) -> dict[Statement, Statement]:
    """The class of each new statement that is a version of a member."""
    homes, shown = {}, {(each.names, each.form.role) for each in new}
    members = [(one, member) for one in classes for _, member in nested(one.members)]
    for each in (each for each in new if each.names and each.kind != "import"):
        is_stray = each.form.is_method and each.lines[0].level == (0, 0)
        namesakes = [(one, member) for one, member in members if (member.names, member.kind) == (each.names, each.kind)]
        namesakes = [(one, member) for one, member in namesakes if is_stray or (one.names, one.form.role) not in shown]
        beside = [one for one in old if (one.names, one.form.is_method) == (each.names, each.form.is_method)]
        found = {one for one, member in namesakes if member in editable}
        if any(one in editable or one.key == each.key for one in beside) or (beside and not found):
            continue
        if len(found := found or {one for one, member in namesakes if _is_version(each, member)}) > 1:
            raise _homeless(each)
        if found:
            (homes[each],) = found
    return homes


def _is_version(new: Statement, member: Statement) -> bool:
    first = new.lines[0]
    if first.form:
        return new.form.is_method == member.form.is_method
    return (
        new.form.is_method
        or new.form.is_class
        or first.level > (0, 0)
        or (new.kind == "function" and new.header.key == member.header.key)
    )


def _companions(
    old: Sequence[Statement], hosts: Sequence[Statement], new: Sequence[Statement], homes: dict[Statement, Statement]
) -> dict[Statement, Statement]:
    """A new method or attribute goes to the class of the members beside it, or else to the only class."""
    code, own = "\n".join(each.code for each in new if each in homes or each.form.is_method), defined_by(old)
    attributes = set(re.findall(r"\b(?:self|cls|this)\.(\w+)", code))
    strays = [each for each in new if each not in homes and each.names.isdisjoint(own) and each.kind != "import"]
    strays = [
        each
        for each in strays
        if (homes and each.names & attributes) or (each.form.is_method and not _is_free(each, new))
    ]
    if strays and len(hosts) > 1:
        raise _homeless(strays[0])
    return dict.fromkeys(strays, hosts[0])


def _is_free(function: Statement, new: Sequence[Statement]) -> bool:
    """A Python function that takes `self` is no method if it is used by its bare name."""
    bare = re.compile(rf"(?<![\w.]){re.escape(min(function.names))}\b")
    return not function.lines[0].form and any(each is not function and bare.search(each.code) for each in new)


def _gathered(
    new: Sequence[Statement],
    homes: dict[Statement, Statement],
    classes: Sequence[Statement],
    lines: Sequence[Line],
    editable: Collection[Statement],
) -> Sequence[Line]:
    groups: dict[Statement, list[Statement]] = {}
    for each in new:
        same = [one for one in classes if each.body and (one.names, one.form.role) == (each.names, each.form.role)]
        groups.setdefault(homes.get(each) or (same[0] if len(same) == 1 else each), []).append(each)
    if not homes and len(groups) == len(new):
        return lines
    result: list[Line] = []
    for home, group in groups.items():
        if len(group) == 1 and group[0] not in homes:
            result += [*group[0].lead, *group[0].lines]
            continue
        margin = margin_of(home.body)
        parts = [moved([*each.lead, *each.lines] if each in homes else each.body, margin) for each in group]
        body = trimmed([line for part in parts for line in part])
        header = next((each for each in group if each not in homes), None)
        shell = header or home
        body = list(housed(home.members, body, editable, in_class=header is not None))
        result += [*(header.lead if header else ()), *shell.around(moved(body, margin_of(shell.body)))]
    return result


def _homeless(statement: Statement) -> NoEdit:
    return NoEdit(f"it is unclear which class {quoted(statement.header.text)} belongs to; give it inside its class")
