"""Putting one rewrite together from the pieces of code that a reply gives for a file."""

import re
from collections.abc import Sequence

from skerry.evolve.code.blocks import with_final_newline
from skerry.evolve.code.frozen import MarkedFile
from skerry.evolve.code.markers import markers_of
from skerry.evolve.code.statements import Line, definition_of, indented, read_lines, statements_of
from skerry.evolve.code.syntax import is_prose

_WORD = re.compile(r"\w+")
_CALL = re.compile(r"\b(\w++) ?\(")
_OLD = re.compile(
    r"(?:^|[.,;(] ?)\W*+(?:(?:and|here is|here's|this is|this was|the|your|my) )*+"
    r"(?:original|old|previous(?:ly)?|before)\b(?![^.]*\b(?:new|now|so|but)\b)[^.]*+\W*+$",
    re.IGNORECASE,
)


class Target:
    """What the blocks of one of the parent's files define."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.name = text, name
        file = MarkedFile(text, name)
        marked = range(len(file.blocks) if any(file.frame) else 0)
        headers = [definition_of(file.lines[number]) for block in marked for number in file.headers(block)]
        own = [] if is_prose(name) else [each for block in file.blocks for each in statements_of(block)]
        self.enclosing = {name for _, names in headers for name in names}
        self.functions = {name for each in own if each.kind == "function" for name in each.names} | self.enclosing
        self.names = {name for each in own if each.kind != "import" for name in each.names} | self.enclosing
        self.all_names = {name for each in statements_of(file.lines) if each.kind != "import" for name in each.names}
        self.key, self.blocks_key = _key(file.lines), "".join(map(_key, file.blocks))


class Snippet:
    """A piece of code from a reply, and how it relates to the file that it may belong to."""

    def __init__(self, target: Target, code: str, caption: str = "", *, named: bool = False) -> None:
        lines = read_lines(code, target.name)
        markers = markers_of([line.text for line in lines])
        statements = [] if is_prose(target.name) else list(statements_of(lines))
        key = _key([line for line, marker in zip(lines, markers, strict=True) if line.code or not marker])
        self.code, self.named, self.dedented = code, named, with_final_newline(indented(lines, ""))
        self.words = {word for line in lines for word in _WORD.findall(line.code)}
        self.names = {name for each in statements if each.kind != "import" for name in each.names}
        self.shared_names = len(self.names & (target.names | target.all_names))
        self.returns = any(each.lines[0].code.startswith("return ") for each in statements)
        self.only_imports = bool(statements) and all(each.kind == "import" for each in statements)
        self.only_functions = bool(statements) and all(each.kind in ("import", "function") for each in statements)
        self.has_function = any(each.kind == "function" and each.names & target.functions for each in statements)
        calls = {
            name
            for each in statements
            if each.kind != "function"
            for line in each.lines
            for name in _CALL.findall(line.code)
        }
        self.is_usage = bool(calls & target.functions) and not (self.has_function or self.returns or any(markers))
        self.defines = any(markers) or (bool(self.names & target.names) and not self.is_usage)
        self.is_whole_copy = key in (target.key, target.blocks_key)
        self.called_old = _OLD.search(caption[-200:]) is not None
        self.is_old = self.called_old or self.is_whole_copy or (bool(statements) and key in target.key)


def combined(target: Target, snippets: Sequence[Snippet]) -> str:
    """The last new version of the program, with the other snippets that it needs or that complete it."""
    chosen = [max(reversed(snippets), key=_rank)]
    names, words = set(chosen[0].names), set(chosen[0].words)
    rest = [each for each in reversed(snippets) if each is not chosen[0] and not each.is_usage]

    def belongs(snippet: Snippet) -> bool:
        if snippet.names & names or (snippet.is_old and snippet.is_whole_copy):
            return False
        needed = (snippet.names & words) - (target.all_names - target.names)
        return (
            bool(needed) or snippet.only_imports or (snippet.defines and bool(snippet.names) and not snippet.called_old)
        )

    while extra := next(filter(belongs, rest), None):
        rest.remove(extra)
        chosen.append(extra)
        names |= extra.names
        words |= extra.words
    if len(chosen) == 1:
        return chosen[0].code
    # New definitions go first, since C and statements at the top level of Python need them before their use.
    ordered = sorted((each for each in snippets if each in chosen), key=lambda each: each.defines or each is chosen[0])
    return "\n".join(each.dedented for each in ordered)


def _rank(snippet: Snippet) -> tuple[bool, ...]:
    is_program = snippet.defines or not (snippet.is_usage or snippet.only_functions)
    is_new = not snippet.is_old
    return is_program, snippet.defines and is_new, snippet.returns and is_new, snippet.has_function, is_new


def _key(lines: Sequence[Line]) -> str:
    return "".join(line.key for line in lines)
