"""Finding the tests or the scorer in the code that a model wrote. None of it runs here."""

import ast
import sys
from collections.abc import Collection, Iterator, Sequence

from skerry.evolve.code.syntax import try_python

MAX_TEST_CHARACTERS, MAX_SCORER_CHARACTERS = 2000, 20_000
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "pytest"}


def names_in(source: str) -> set[str]:
    """The functions and classes that a program defines."""
    tree = try_python(source)
    return {node.name for node in (tree.body if tree else ()) if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def tests_in(blocks: Sequence[str], names: Collection[str]) -> list[str]:
    """Each assertion or test function as a script of its own, behind the statements that prepare for it."""
    tests, setup = [], list[str]()
    for node, text in _statements(blocks, names):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            tests.append("\n".join([*setup, text, f"{node.name}()"]))
        elif not isinstance(node, ast.FunctionDef | ast.ClassDef) and _holds(node, ast.Assert):
            tests.append("\n".join([*setup, text]))
        elif not (isinstance(node, ast.Expr) and text.startswith(("test", "print("))):
            setup.append(text)
    return [test for test in dict.fromkeys(tests) if len(test) <= MAX_TEST_CHARACTERS]


def scorer_in(blocks: Sequence[str], names: Collection[str]) -> str | None:
    """The last block that defines `score`, without any statement that would try it out."""
    for block in reversed(blocks):
        kept = [text for node, text in _statements([block], {*names} - {"score"}) if not isinstance(node, ast.Expr)]
        if "score" in names_in(scorer := "\n".join(kept)) and len(scorer) <= MAX_SCORER_CHARACTERS:
            return scorer
    return None


def _statements(blocks: Sequence[str], names: Collection[str]) -> Iterator[tuple[ast.stmt, str]]:
    """Models often repeat the program, or import it under a name of their own. Either would hide the real one."""
    for node in (node for block in blocks for node in _parsed(block)):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) if name in names:
                continue
            case ast.ImportFrom(module=module) if (module or "").partition(".")[0] not in _LIBRARIES:
                continue
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
                continue
        try:
            yield node, ast.unparse(node)
        except (RecursionError, ValueError):
            continue


def _parsed(block: str) -> list[ast.stmt]:
    """Where the whole does not parse, as in prose or a reply that was cut off, single lines may."""
    if tree := try_python(block):
        return tree.body
    lines = (line.strip() for line in block.splitlines())
    trees = (try_python(line) for line in lines if line.startswith(("assert ", "import ", "from ")))
    return [node for tree in trees if tree for node in tree.body]


def _holds(node: ast.AST, kind: type) -> bool:
    return any(isinstance(inner, kind) for inner in ast.walk(node))
