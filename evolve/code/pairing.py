"""Telling which old statement each statement of a reply is a new version of."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from skerry.evolve.code.frozen import quoted
from skerry.evolve.code.statements import Statement, defined_by
from skerry.evolve.errors import NoEdit

_CONDITIONAL = re.compile(r"# ?(?:if|el|endif)")


def paired(old: Sequence[Statement], new: Sequence[Statement]) -> dict[Statement, Statement]:
    """The old version of each new statement that has one. Raises NoEdit if a definition could replace several."""
    was, now = ([each.key for each in side if _CONDITIONAL.match(each.code)] for side in (old, new))
    if was != now:  # One `#endif` is like another, so they pair only if all do.
        new = [each for each in new if not _CONDITIONAL.match(each.code)]
    pairs: dict[Statement, Statement] = {}
    left, waiting = list(old), list(new)
    for trait in (_text, _header, _members, _signature, _arity, _family):
        olds = _grouped(left if waiting else [], trait)
        for key, news in _grouped(waiting, trait).items():
            if len(olds[key]) == len(news) or trait is _text or (trait is _family and len(news) > len(olds[key])):
                pairs.update(zip(news, olds[key], strict=False))
        taken = set(pairs.values())
        left, waiting = [each for each in left if each not in taken], [each for each in waiting if each not in pairs]
    _require_settled(left, waiting, pairs)
    for later, earlier in pairs.items():
        is_overloaded = later.form.signature != earlier.form.signature and not later.form.role
        if is_overloaded and sum(each.names == earlier.names and not each.form.role for each in old) > 1:
            raise _ambiguous(later)
    return pairs


def _grouped(
    statements: Sequence[Statement], trait: Callable[[Statement], Hashable]
) -> dict[Hashable, list[Statement]]:
    groups = defaultdict(list)
    for each in statements:
        if key := trait(each):
            groups[key].append(each)
    return groups


def _name(each: Statement) -> Hashable:
    return (
        each.names and each.kind != "import" and (each.names, each.form.role, each.form.signature, each.form.is_class)
    )


def _text(each: Statement) -> Hashable:
    return each.key


def _header(each: Statement) -> Hashable:
    return each.kind == "function" and not each.form.is_class and (each.names, each.form.role, each.header.key)


def _members(each: Statement) -> Hashable:
    return each.form.is_class and (each.names, each.form.role, frozenset(one.names for one in each.members))


def _signature(each: Statement) -> Hashable:
    return _name(each) or (each.kind == "other" and each.head)


def _arity(each: Statement) -> Hashable:
    signature = each.form.signature
    return signature.startswith("(") and (each.names, each.form.role, signature.count(";"), signature == "()")


def _family(each: Statement) -> Hashable:
    """An overload with another number of parameters is a new one."""
    is_plain = each.names and each.kind != "import" and not each.form.signature
    return is_plain and (each.names, each.form.role)


def _require_settled(left: Sequence[Statement], new: Sequence[Statement], pairs: dict[Statement, Statement]) -> None:
    """A class that is defined in several places is known by its members. For a function there is no more to go by."""
    for each in new:
        if each.kind != "function":
            continue
        rivals = [
            one for one in left if any(test(one) and test(one) == test(each) for test in (_name, _arity, _family))
        ]
        if each.form.is_class:
            rivals = [one for one in rivals if defined_by(one.members) & defined_by(each.members)]
        elif "(" in each.header.key and any(
            line.key == each.header.key for one in left if one.names != each.names for line in one.lines[1:]
        ):
            raise _ambiguous(each)  # It is inside another function, or where macros have hidden it from the parser.
        if each.form.is_class and len(rivals) == 1 and rivals[0] not in pairs.values():
            pairs[each] = rivals[0]
        elif rivals:
            raise _ambiguous(each)


def _ambiguous(statement: Statement) -> NoEdit:
    return NoEdit(
        f"it is unclear which definition {quoted(statement.header.text)} replaces; use a SEARCH/REPLACE block"
    )
