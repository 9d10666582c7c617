"""Adds calls to code as it is compiled, so that exceptions are seen without a tracer, which would slow it down."""

import ast
import re
from collections.abc import Collection

RAISED, RETURNED, CAUGHT = "__skerry_raised__", "__skerry_returned__", "__skerry_caught__"
_COMPILER = re.compile(r"jit|vectorize|stencil|cfunc|compile|overload|numba")  # These read the function's bytecode.
_PROTOCOLS = (
    "__getattr__",
    "__getattribute__",
    "__getitem__",
    "__delitem__",
    "__missing__",
)  # These answer by raising.


def instrument_candidate(tree: ast.Module, entries: Collection[str]) -> ast.Module:
    """Have each function report an exception that leaves it, and those named in `entries` also their return."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and _COMPILER.search(ast.unparse(node.func))]
    compiled = {argument.id for call in calls for argument in call.args if isinstance(argument, ast.Name)}
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    # A report of each return would slow a function that the program calls in its own loops.
    used = {getattr(node, "id", getattr(node, "attr", "")) for function in functions for node in ast.walk(function)}
    entries = {name for name in entries if name not in used and not name.startswith("__")}
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            if node.name in compiled or node.name in _PROTOCOLS or _COMPILER.search(decorators):
                continue
        waiting += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            start = int(ast.get_docstring(node) is not None)
            if body := node.body[start:]:
                handler = ast.ExceptHandler(None, None, [_call(RAISED), ast.Raise(None, None)])
                guarded = ast.Try(body, [handler], [], [_call(RETURNED)] if node.name in entries else [])
                node.body[start:] = [ast.copy_location(guarded, body[0])]
    return ast.fix_missing_locations(tree)


def instrument_evaluator(tree: ast.Module) -> ast.Module:
    """Have each `except` clause report what it has caught."""
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef) and _COMPILER.search(
            " ".join(map(ast.unparse, function.decorator_list))
        ):
            return tree
    for node in ast.walk(tree):
        if isinstance(node, ast.ExceptHandler):
            node.body.insert(0, _call(CAUGHT))
    return ast.fix_missing_locations(tree)


def _call(name: str) -> ast.stmt:
    return ast.Expr(ast.Call(ast.Name(name, ast.Load()), [], []))
