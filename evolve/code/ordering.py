"""Putting definitions before the statements that need them."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from skerry.evolve.code.statements import Statement
from skerry.evolve.code.trees import grammar_of

_NAME = re.compile(r'"[^"]*+"|\.\w++|\w++ ?=(?!=)|(\w++)')  # A string, an attribute or a keyword uses no name.
_FILLED = re.compile(r"(?m)(?:^|[:;{)] )(\w++)(?:\.\w++ ?[(=]|\[.*\] ?\S{0,2}=(?!=)| ?[-+*|]=)")


def needed_at_once(statement: Statement, filename: str) -> set[str]:
    """The names that must be defined above the statement."""
    grammar = grammar_of(filename)
    if grammar in ("go", "java", "rust") or statement.kind == "import":
        return set()
    code = statement.code
    if statement.kind == "function" and grammar not in ("c", "cpp"):
        # The body of a function looks its names up only when it is called.
        code = "" if grammar else _evaluated_header(statement)
    members = {name for each in statement.members for name in needed_at_once(each, filename)}
    local = set(re.findall(r"\w+", " ".join(re.findall(r"\b(?:for|lambda) ([\w, ]*?)(?: in |:)", code))))
    return (
        (set(_NAME.findall(code)) | members)
        - local
        - {"", *(name for each in statement.members for name in each.names)}
    )


def _evaluated_header(statement: Statement) -> str:
    """The decorators, bases, annotations and defaults of a Python definition."""
    first = statement.lines[0]
    header = " ".join(
        line.code
        for line in takewhile(lambda line: line.depth > first.depth or line.level == first.level, statement.lines)
    )
    decorators, _, rest = header.partition("class " if statement.form.is_class else "def ")
    rest = re.sub(r"^\w+", "", rest.rpartition(":")[0])
    return decorators + (rest if statement.form.is_class else re.sub(r"[(,][ *]*\w+", ",", rest))


def filled_by(statement: Statement) -> set[str]:
    """The names of the tables that a statement, such as a loop, adds to."""
    return set(_FILLED.findall(statement.code)) if statement.kind == "other" else set()


def in_order(statements: Sequence[Statement], changed: Mapping[Statement, set[str]], filename: str) -> list[Statement]:
    """The statements, with what a changed one newly needs moved above it. `changed` has the old words of each."""
    done: dict[Statement, None] = {}
    seen: set[Statement] = set()
    providers: dict[str, list[Statement]] = {}
    for each in statements:
        for name in each.names | filled_by(each):
            providers.setdefault(name, []).append(each)

    def add(each: Statement, *, is_moved: bool, is_run: bool) -> None:
        seen.add(each)
        if is_moved or each in changed:
            needed = each.words if is_run else needed_at_once(each, filename)
            for name in sorted(needed.intersection(providers) - (set() if is_moved else changed[each])):
                if providers[name][0] not in seen:
                    for provider in providers[name]:
                        if provider not in seen:
                            add(provider, is_moved=True, is_run=is_run or each.kind != "function")
        done[each] = None

    for each in statements:
        if each not in seen:
            add(each, is_moved=False, is_run=False)
    return list(done)
