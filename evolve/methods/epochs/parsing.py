"""Finding the tests or the scorer in the code that a model wrote. None of it runs here."""

import ast
import sys
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from typing import TypeGuard

from skerry.evolve.code.syntax import try_python

MAX_TEST_CHARACTERS, MAX_SCORER_CHARACTERS = 2000, 20_000
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "pytest"}
_RUNNERS = ("test", "print(", "unittest.", "pytest.main(")
_MAX_BROKEN_LINES = 8


def names_in(source: str) -> set[str]:
    """The functions and classes that a program defines."""
    if not (tree := try_python(source)):
        return set()
    return {node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def tests_in(blocks: Sequence[str], names: Collection[str]) -> list[str]:
    """Each assertion, test function or test method as a script of its own, behind the statements that prepare it."""
    tests, setup = list[str](), list[str]()
    for node, text in _statements([part for block in blocks for part in _split_at_cut(block)], names):
        if _is_test(node) and (assertions := _only_assertions(node)):
            tests += ("\n".join([*setup, assertion]) for assertion in assertions)
        elif _is_test(node):
            tests.append("\n".join([*setup, text, f"{node.name}()"]))
        elif isinstance(node, ast.ClassDef) and any(map(_is_test, node.body)):
            tests += ("\n".join([*setup, script]) for script in _methods_of(node))
        elif not isinstance(node, ast.FunctionDef | ast.ClassDef) and _holds(node, ast.Assert):
            tests.append("\n".join([*setup, text]))
        elif not (isinstance(node, ast.Expr) and text.startswith(_RUNNERS)):
            setup.append(text)
    return [test for test in dict.fromkeys(tests) if len(test) <= MAX_TEST_CHARACTERS]


def scorer_in(blocks: Sequence[str], names: Collection[str]) -> str | None:
    """The last block that defines `score`, without any statement that would try it out."""
    for block in reversed(blocks):
        kept = [text for node, text in _statements([block], {*names} - {"score"}) if not isinstance(node, ast.Expr)]
        if "score" in names_in(scorer := "\n".join(kept)) and len(scorer) <= MAX_SCORER_CHARACTERS:
            return scorer
    return None


def ignores_program(scorer: str) -> bool:
    """Whether `score` leaves its argument unused, as when a model tests a copy of the program that it wrote itself."""
    for node in reversed(_parsed(scorer)):
        match node:
            case ast.FunctionDef(name="score", args=ast.arguments(args=[program, *_])):
                return not any(isinstance(inner, ast.Name) and inner.id == program.arg for inner in ast.walk(node))
    return False


def _is_test(node: ast.stmt) -> TypeGuard[ast.FunctionDef]:
    return isinstance(node, ast.FunctionDef) and node.name.startswith("test")


def _only_assertions(test: ast.FunctionDef) -> list[str]:
    """A function that only lists assertions is split, or one wrong value would have all the others dropped with it."""
    body = test.body[ast.get_docstring(test) is not None :]
    is_list = not test.args.args and all(isinstance(node, ast.Assert) for node in body)
    return list(map(ast.unparse, body)) if is_list else []


def _methods_of(suite: ast.ClassDef) -> Iterator[str]:
    """For each test of a class, the class without its other tests, and a call that raises if this one fails."""
    is_unittest = any(ast.unparse(base).endswith("TestCase") for base in suite.bases)
    for method in filter(_is_test, suite.body):
        alone = copy(suite)
        alone.body = [node for node in suite.body if node is method or not _is_test(node)]
        call = f"({method.name!r}).debug()" if is_unittest else f"().{method.name}()"
        yield f"{ast.unparse(alone)}\n{suite.name}{call}"


def _split_at_cut(block: str) -> list[str]:
    """A reply that was cut off still holds whole tests before its broken end, with the lines that prepare them."""
    lines = block.splitlines()
    for count in range(len(lines), max(0, len(lines) - _MAX_BROKEN_LINES), -1):
        if try_python(start := "\n".join(lines[:count])):
            return [start, "\n".join(lines[count:])]
    return [block]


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
