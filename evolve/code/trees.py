"""Syntax trees of the languages other than Python, from tree-sitter."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from importlib import import_module
from pathlib import PurePath

from tree_sitter import Language, Node, Parser, Query, QueryCursor

_GRAMMARS = {
    "c": ".c",
    "cpp": ".h .cc .cpp .cxx .hh .hpp .cu",
    "go": ".go",
    "java": ".java",
    "javascript": ".js .mjs .cjs .jsx",
    "rust": ".rs",
    "typescript": ".ts .mts .cts",
}
_COMMENTS = ("comment", "line_comment", "block_comment")
_LITERALS = (
    *("string_literal", "raw_string_literal", "interpreted_string_literal", "string", "template_string"),
    *("char_literal", "character_literal", "rune_literal", "regex", "jsx_text", "preproc_arg"),
)


@lru_cache(256)
def grammar_of(filename: str) -> str | None:
    """Name the grammar that parses a file, if there is one."""
    suffix = PurePath(filename).suffix.lower()
    return next((name for name, suffixes in _GRAMMARS.items() if suffix in suffixes.split()), None)


@lru_cache(8)
def parse_tree(text: str, grammar: str) -> Node:
    """Parse a text. What does not parse becomes an error node, and raises nothing."""
    return Parser(_language(grammar)).parse(text.encode(errors="replace")).root_node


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
    """The code of a node without comments, and with one space between tokens. A literal is one token."""
    tokens, waiting = [], [root]
    while waiting:
        if (kind := (node := waiting.pop()).type) in _COMMENTS:
            continue
        if node.child_count and kind not in _LITERALS:
            waiting += reversed(node.children)
        elif token := text_of(node).strip():
            tokens.append(token)
    return " ".join(tokens)


def with_literals(text: str, grammar: str, change: Callable[[str], str] = str) -> str:
    """The text with each literal changed, and with only the line breaks of each comment."""
    data, pieces, position = text.encode(errors="replace"), [], 0
    nodes = QueryCursor(_literals_query(grammar)).captures(parse_tree(text, grammar)).get("found", [])
    for node in sorted(nodes, key=lambda node: (node.start_byte, -node.end_byte)):
        if node.start_byte >= position:
            own = text_of(node)
            pieces.append(data[position : node.start_byte].decode(errors="replace"))
            pieces.append(" " + "\n" * own.count("\n") if node.type in _COMMENTS else change(own))
            position = node.end_byte
    return "".join(pieces) + data[position:].decode(errors="replace")


@cache
def _literals_query(grammar: str) -> Query:
    language = _language(grammar)
    kinds = [kind for kind in (*_COMMENTS, *_LITERALS) if language.id_for_node_kind(kind, True)]
    return Query(language, f"[{' '.join(f'({kind})' for kind in kinds)}] @found")


@cache
def _language(grammar: str) -> Language:
    module = import_module(f"tree_sitter_{grammar}")
    return Language(module.language_typescript() if grammar == "typescript" else module.language())
