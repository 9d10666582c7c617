"""Deciding which of the statements that a rewrite leaves out stay. Every definition does."""

import re
from collections.abc import Mapping, Sequence

from skerry.evolve.code.frozen import quoted
from skerry.evolve.code.ordering import filled_by
from skerry.evolve.code.statements import Statement, defined_by, read_lines, text_of
from skerry.evolve.errors import NoEdit

_NOT_A_STEP = re.compile(r"#|if __name__|\W*$|(?:public|private|protected):|\W*use.strict")


def kept_of(
    missing: Sequence[Statement],
    new: Sequence[Statement],
    pairs: Mapping[Statement, Statement],
    outside: str,
    *,
    is_partial: bool,
    filename: str,
) -> dict[Statement, Statement]:
    """The missing statements that stay, each with what it becomes. Raises NoEdit if that is unclear.

    `outside` is the rest of the program. `is_partial` says that the reply is known to leave code out.
    """
    if not missing:
        return {}
    given = {name for each in new if not each.form.role.startswith("impl") for name in each.names}
    changed = {name for now, was in pairs.items() if now.key != was.key for name in now.names}
    left = [each for each in missing if each.kind != "import" and not _is_superseded(each, new)]
    if not is_partial and any(map(_is_action, new)):
        left = _outside_the_script(left, new, outside)
    for each in [each for each in left if filled_by(each) & changed and filled_by(each) <= given]:
        if is_partial or any(one.kind == "function" for one in left):
            raise NoEdit(f"it is unclear whether {quoted(each.lines[0].text)} stays; give it, or remove it by a diff")
        left.remove(each)
    kept = {each: _prototype(each, pairs, filename) if each.form.role == "prototype" else each for each in left}
    if not (imports := [each for each in missing if each.kind == "import"]):
        return kept
    used = set(re.findall(r"\w+", outside)).union(*(each.words for each in (*left, *new) if each.kind != "import"))
    was_used = set[str]().union(*(each.words for each in (*missing, *pairs.values()) if each.kind != "import"))
    for each in imports:
        if rest := _import_without(each, given, was_used - used):
            kept[each] = rest
    return kept


def _is_superseded(old: Statement, new: Sequence[Statement]) -> bool:
    """Whether its names now mean something else, as when a function becomes a table."""
    if (
        old.form.role
        or old.form.signature
        or (old.form.is_class and any(each.form.is_class for each in new if each.names == old.names))
    ):
        return False
    return bool(old.names) and old.names <= {name for each in new if not each.form.role for name in each.names}


def _is_action(statement: Statement) -> bool:
    return statement.kind == "other" and not _NOT_A_STEP.match(statement.code) and not filled_by(statement)


def _outside_the_script(left: Sequence[Statement], new: Sequence[Statement], outside: str) -> list[Statement]:
    """A reply with steps of its own replaces the old steps, but for those that make what it still uses."""
    steps = [each for each in left if (each.kind == "other" and not _NOT_A_STEP.match(each.code)) or _is_variable(each)]
    words = set(re.findall(r"\w+", outside)).union(*(each.words for each in (*left, *new) if each not in steps))
    while needed := [each for each in steps if (each.names | filled_by(each)) & words - defined_by(new)]:
        steps = [each for each in steps if each not in needed]
        words = words.union(*(each.words for each in needed))
    return [each for each in left if each not in steps]


def _is_variable(statement: Statement) -> bool:
    return statement.kind == "value" and "(" in statement.code and not any(map(str.isupper, statement.names))


def _prototype(old: Statement, pairs: Mapping[Statement, Statement], filename: str) -> Statement:
    """A prototype follows its function's header."""
    for now, was in pairs.items():
        header, old_header = (each.key.partition("{")[0] for each in (now, was))
        is_own = (was.names, was.form.signature) == (old.names, old.form.signature) and not now.form.role
        if is_own and header != old_header and not filename.endswith("ts"):
            lines = read_lines(text_of(now.lines).partition("{")[0].rstrip() + ";\n", filename)
            return Statement(old.start, lines, old.form, old.lead)
    return old


def _import_without(old: Statement, given: set[str], unneeded: set[str]) -> Statement | None:
    """The import, unless the reply repeats it or has made it needless. Go refuses to compile either."""
    spare = old.names & (given | unneeded)
    if spare == old.names and spare:
        return None
    if not spare or not old.lines[0].form:
        return old
    words = [old.names.intersection(re.findall(r"\w+", line.code)) for line in old.lines]
    lines = [line for line, own in zip(old.lines, words, strict=True) if not (own and own <= spare)]
    if any(own & given and not own <= spare for own in words):
        raise NoEdit(f"the reply imports only a part of {quoted(old.lines[0].text)} again; give all of it, or none")
    return Statement(old.start, lines, old.form, old.lead)
