"""Syntax trees of the languages other than Python, from tree-sitter."""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from pathlib import PurePath

from tree_sitter import Language, Node, Parser

_GRAMMARS = {
    "c": ".c",
    "cpp": ".h .cc .cpp .cxx .hh .hpp .cu",
    "go": ".go",
    "java": ".java",
    "javascript": ".js .mjs .cjs .jsx",
    "rust": ".rs",
    "typescript": ".ts .mts .cts",
}


def grammar_of(filename: str) -> str | None:
    """Name the grammar that parses a file, if there is one."""
    suffix = PurePath(filename).suffix.lower()
    return next((name for name, suffixes in _GRAMMARS.items() if suffix in suffixes.split()), None)


def parse_tree(text: str, grammar: str) -> Node:
    """Parse a text. What does not parse becomes an error node, and raises nothing."""
    return _parser(grammar).parse(text.encode(errors="replace")).root_node


def walk(root: Node, enters: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """Yield the nodes in the order of the text, without those beneath one that is not entered."""
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        if enters(node):
            waiting += reversed(node.children)


def text_of(node: Node | None) -> str:
    """The text of a node, which is empty for a missing one."""
    return (node.text or b"").decode(errors="replace") if node else ""


def tokens_of(root: Node) -> str:
    """The code of a node without comments, and with one space between tokens. A string is one token."""

    def has_parts(node: Node) -> bool:
        return bool(node.children) and "comment" not in node.type and "string" not in node.type

    leaves = (node for node in walk(root, has_parts) if not has_parts(node) and "comment" not in node.type)
    return " ".join(filter(None, (text_of(leaf).strip() for leaf in leaves)))


@cache
def _parser(grammar: str) -> Parser:
    module = import_module(f"tree_sitter_{grammar}")
    return Parser(Language(module.language_typescript() if grammar == "typescript" else module.language()))
