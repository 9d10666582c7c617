"""The parts of a Python file."""

import ast
import copy
import doctest
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from skerry.evaluators.conduct.breaches import is_main_guard
from skerry.evaluators.repository.parts.part import BENCHMARK_NAME, Part, Role
from skerry.evolve.code.syntax import parse_python, try_python

Function = ast.FunctionDef | ast.AsyncFunctionDef

_DECLARATIONS = (Function, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)


def parts_of(text: str) -> Iterator[Part]:
    """Yield the parts of a text. One that does not parse has none."""
    if not (tree := try_python(text)):
        return
    functions = list(functions_in(tree))
    for number, (name, function) in enumerate(functions):
        yield _part(_role_of(name, function), name, function)._replace(broken=partial(_broken, text, number))
    for statement in tree.body:
        yield from _top_level(statement, {name.partition(".")[0] for name, _ in functions})
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | Function):
            yield from _doctests(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            yield _part(Role.STATEMENT, "", node)


def functions_in(parent: ast.AST, prefix: str = "") -> Iterator[tuple[str, Function]]:
    """Yield the functions and methods that a module defines, with their qualified names."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, Function):
            yield prefix + node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from functions_in(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With) and not is_main_guard(node):
            yield from functions_in(node, prefix)


def _role_of(name: str, function: Function) -> Role:
    # `test_primality(n)` may be the very function that is to be made faster.
    asserts = not function.args.args or re.search(r"assert|raises", ast.unparse(function))
    is_test = re.match(r"Test\w*\.|\w*Test(s|Case)?\.", name) or (
        re.match(r"test(_|[A-Z]|$)", function.name) and asserts
    )
    if is_test or BENCHMARK_NAME.match(function.name):
        return Role.TEST
    return Role.DRIVER if name == "main" else Role.FUNCTION


def _top_level(statement: ast.stmt, own: set[str]) -> Iterator[Part]:
    match statement:
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            yield _part(Role.CONSTANT, name, statement)
        case ast.Assert():
            yield _part(Role.TEST, "a top-level assertion", statement)
        case _ if is_main_guard(statement):
            yield _part(Role.DRIVER, "the __main__ block", statement)
        case _ if not isinstance(statement, _DECLARATIONS):
            used = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
            if used & (own | {"print"}):
                yield _part(Role.DRIVER, "the top-level code", statement)


def _doctests(node: ast.Module | ast.ClassDef | Function) -> Iterator[Part]:
    with suppress(ValueError):  # Its indentation is not that of a doctest.
        if examples := doctest.DocTestParser().get_examples(ast.get_docstring(node) or ""):
            code = "".join(f"{example.source}{example.want}{example.options}" for example in examples)
            name = f"the doctest of {getattr(node, 'name', 'the module')}"
            yield _part(Role.TEST, name, node.body[0])._replace(code=code)


def _part(role: Role, name: str, node: ast.stmt) -> Part:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    if isinstance(node, Function) and ast.get_docstring(node) is not None:
        node = copy.copy(node)
        node.body = node.body[1:] or [ast.Pass()]
    return Part(role, name, range(first - 1, node.end_lineno or first), ast.unparse(node))


def _broken(text: str, number: int) -> list[str]:
    tree = parse_python(text)
    _, function = list(functions_in(tree))[number]
    function.body.insert(ast.get_docstring(function) is not None, ast.Return())
    return [ast.unparse(tree) + "\n"]
