"""The parts of a file in C, C++, Rust, Go, Java or JavaScript."""

import re
from collections.abc import Iterator
from functools import partial

from tree_sitter import Node

from skerry.evaluators.repository.parts.part import BENCHMARK_NAME, Part, Role
from skerry.evolve.code.declarations import FUNCTIONS, prefixes_of
from skerry.evolve.code.trees import parse_tree, text_of, tokens_of, walk

_CONSTANTS = ("preproc_def", "const_item", "static_item", "const_declaration", "declaration", "lexical_declaration")
_TEST_MARK = re.compile(r"# \[ (cfg \( (all \( )?test\b|(\w+ :: )*(test|bench|rstest)\b)|@ (\w*Test|Benchmark)\b")
_TEST_NAME = re.compile(r"_?tests?(_|$)|run_?[tT]ests|self_?[tT]est|(Test|Example|Fuzz)[A-Z_]|(TYPED_)?TEST(_|$)")
_TEST_CALL = re.compile(
    r"(describe|it|test|suite|bench|assert|BENCHMARK\w*|TEST_CASE)( \. \w+)* \(|if \( import \. meta \. vitest"
)
_MAIN_GUARD = re.compile(r"if \( [^{;]*(require \. main|module \. parent|import \. meta \. (main|url))")


def parts_of(text: str, grammar: str) -> Iterator[Part]:
    """Yield the parts of a text, as far as it parses."""
    root = parse_tree(text, grammar)

    def is_container(node: Node) -> bool:
        return node.type not in FUNCTIONS and not _is_test(node)

    for node in walk(root, is_container):
        name = _name_of(node)
        if _is_test(node):
            yield _part(Role.TEST, name or text_of(node).partition("\n")[0][:60], node)
        elif node.type in FUNCTIONS and name and node.child_by_field_name("body"):
            role = Role.DRIVER if name == "main" else Role.FUNCTION
            yield _part(role, name, node)._replace(broken=partial(_broken, text, node, grammar))
        elif node.parent == root and node.type in _CONSTANTS and name:
            yield _part(Role.CONSTANT, name, node)
        elif node.parent == root and _drives(node):
            yield _part(Role.DRIVER, "the top-level code", node)
    for node in walk(root):
        if node.type == "expression_statement" and not any(child.type in FUNCTIONS for child in walk(node)):
            yield _part(Role.STATEMENT, "", node)
    if grammar == "rust":
        yield from _doctests(root)


def _is_test(node: Node) -> bool:
    if node.type in ("preproc_ifdef", "preproc_if"):
        condition = text_of(node.child_by_field_name("name") or node.child_by_field_name("condition"))
        return bool(re.search("TEST|BENCH", condition)) and not text_of(node).startswith("#ifndef")
    if node.type in ("expression_statement", "if_statement"):
        return bool(_TEST_CALL.match(tokens_of(node)))
    marks = [*prefixes_of(node), *(child for child in node.children if child.type == "modifiers")]
    if node.type != "attribute_item" and any(_TEST_MARK.search(tokens_of(mark)) for mark in marks):
        return True
    if node.type not in FUNCTIONS:
        return False
    # `test_bit(set, index)` may be the very function that is to be made faster.
    asserts = _TEST_NAME.match(name := _name_of(node)) and re.search(r"(?i)assert|expect|check|fail", text_of(node))
    return bool(asserts or BENCHMARK_NAME.match(name) or re.search(r"\*testing\.[TBF]\)", text_of(node)))


def _drives(node: Node) -> bool:
    if node.type in ("for_statement", "while_statement", "for_in_statement"):
        return True
    return bool(node.type in ("if_statement", "expression_statement") and _MAIN_GUARD.match(tokens_of(node)))


def _name_of(node: Node) -> str:
    if name := node.child_by_field_name("name"):
        return text_of(name)
    if inner := node.child_by_field_name("declarator"):
        return _name_of(inner) or text_of(inner).partition("(")[0].strip("&* ")
    if node.type in _CONSTANTS and node.named_children:
        return _name_of(node.named_children[0])
    if node.type in FUNCTIONS and (parent := node.parent):  # A JavaScript function is named by what holds it.
        return text_of(next(filter(None, map(parent.child_by_field_name, ("name", "left", "key"))), None))
    return ""


def _part(role: Role, name: str, node: Node) -> Part:
    nodes = [*prefixes_of(node), node]
    lines = range(nodes[0].start_point.row, node.end_point.row + bool(node.end_point.column))
    return Part(role, name, lines, " ".join(map(tokens_of, nodes)))


def _doctests(root: Node) -> Iterator[Part]:
    opening, lines = 0, list[str]()
    for node in walk(root):
        if node.type == "doc_comment" and (lines or "```" in text_of(node)):
            opening = opening if lines else node.start_point.row
            lines.append(text_of(node).strip())
            if "".join(lines).count("```") > 1:
                yield Part(Role.TEST, "a doctest", range(opening, node.start_point.row + 1), "\n".join(lines))
                lines = []


def _broken(text: str, function: Node, grammar: str) -> list[str]:
    """A wrong result proves more than a crash, which serves only if the first text does not build."""
    data, body = text.encode(), function.child_by_field_name("body")
    assert body
    if not text_of(body).startswith("{"):
        return [(data[: body.start_byte] + b"undefined" + data[body.end_byte :]).decode()]
    head, rest = data[: body.start_byte + 1].decode(), data[body.start_byte + 1 :].decode()
    return [f"{head} {statement} {rest}" for statement in _early_returns(function, grammar)]


def _early_returns(function: Node, grammar: str) -> list[str]:
    kind = text_of(function.child_by_field_name("type"))
    is_pointer = text_of(function.child_by_field_name("declarator")).startswith("*")
    if grammar == "rust":
        return ["if true { return Default::default(); }", "if true { panic!(); }"]
    if grammar == "go":
        return ["if true { return };", "if true { return 0 };", 'if true { panic("") };']
    if grammar == "java":
        value = {"void": "", "": "", "boolean": "false"}.get(kind, "0" if kind.isalpha() and kind.islower() else "null")
        return [f"if (true) return {value};"]
    if grammar in ("javascript", "typescript") or (kind in ("void", "") and not is_pointer):
        return ["if (1) return;"]
    zero = "0" if is_pointer else f"({kind}){{0}}" if grammar == "c" else "{}"
    return [f"if (1) return {zero};", "if (1) __builtin_trap();"]
