"""Comparing what an edit does with what the seed did already."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

from skerry.evaluators.conduct import braces, python
from skerry.evaluators.conduct.rules import Finding, Rule
from skerry.evolve.code.syntax import try_python
from skerry.evolve.code.trees import grammar_of, parse_tree, text_of, walk


def breach_in(
    files: Mapping[str, str], seed: Mapping[str, str], *, metric: str = "", may_be_script: bool = True
) -> str:
    """Say which rule the files break more often than the seed's do, or give empty text.

    Without `may_be_script`, a Python file is only ever imported, so its `__main__` block does not count.
    """
    for name, text in files.items():
        before, after = (_findings(one, name, metric, may_be_script) for one in (seed.get(name, ""), text))
        for rule, what in after - before:
            return f"An edit may not {rule}, and this one newly uses `{what:.200}` in {name}."
    return ""


def metric_label(pattern: str) -> str:
    """The text by which a benchmark announces its metric: the longest literal part of the regular expression."""
    pieces = re.split(r"\(\?[aiLmsux]+\)|\(.*\)|\[.*?\]|\{.*?\}|\\[A-Za-z]|[.^$*+?|]", pattern)
    label = max((piece.replace("\\", "").strip() for piece in pieces), key=len)
    return label if re.search(r"[^\W\d]", label) else ""


def is_main_guard(node: ast.AST) -> bool:
    """Tell whether a statement is `if __name__ == "__main__":`."""
    return isinstance(node, ast.If) and {"__name__", "'__main__'"} <= set(ast.unparse(node.test).split())


@lru_cache(64)
def _findings(text: str, name: str, metric: str, may_be_script: bool) -> Counter[Finding]:
    if grammar := grammar_of(name):
        found = Counter(braces.findings_in(text, grammar))
        nodes = walk(parse_tree(text, grammar), lambda node: "string" not in node.type)
        strings: Iterator[str] = (text_of(node) for node in nodes if "string" in node.type)
    elif name.endswith(".py") and (tree := try_python(text)):
        tree.body = [node for node in tree.body if may_be_script or not is_main_guard(node)]
        found, strings = Counter(python.findings_in(tree)), _strings_in(tree)
    else:
        return Counter()
    if label := metric_label(metric):
        # A bare word, as in `history["loss"]`, is more likely a key than a message.
        found[Rule.METRIC, label] = sum(label in string and not string.isidentifier() for string in strings)
    return found


def _strings_in(tree: ast.Module) -> Iterator[str]:
    nodes = list(ast.walk(tree))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes) and node not in docstrings:
            yield str(node.value)
