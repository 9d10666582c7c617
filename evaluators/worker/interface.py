"""Which of a program's functions give objects, as its seeds show.

A candidate that returned an object in place of data could answer each of the evaluator's questions as it liked. The
seeds are the user's own code, so they tell where an evaluator expects an object.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MAKERS = {"cls", "partial", "iter", "map", "filter", "zip", "enumerate", "reversed"}
_PLAIN_BASES = ("object", "ABC", "Generic", "Protocol", "Iterator", "Iterable", "Sequence", "Mapping", "MutableMapping")


class Interface(NamedTuple):
    """What the seeds define, by the names of their classes, functions and methods."""

    classes: frozenset[str] = frozenset()
    others: frozenset[str] = frozenset()  # These top-level names are functions or variables.
    makers: frozenset[str] = frozenset()  # These functions, methods, variables and attributes plainly give an object.
    unused_libraries: tuple[str, ...] = ()

    def is_class(self, name: str) -> bool:
        """Tell whether an evaluator means a class by this name. If the seeds lack it, a capital letter says so."""
        return name in self.classes or (name[:1].isupper() and name not in self.others)


@cache
def interface_of(sources: tuple[str, ...]) -> Interface:
    """Read the interface from the text of the seeds' files. Those that are not Python add nothing."""
    top: list[ast.AST] = []
    for source in sources:
        with suppress(SyntaxError, ValueError, RecursionError):
            top += _scope(ast.parse(source))
    classes = [node for node in top if isinstance(node, ast.ClassDef)]
    names = {node.name for node in classes}
    others = {node.name for node in top if isinstance(node, _FUNCTIONS)}
    others |= {node.id for node in top if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    kinds = {node.name for node in classes if not _may_be_data(node, names)}
    functions = [(node.name, node) for node in top if isinstance(node, _FUNCTIONS)]
    functions += [(f".{node.name}", node) for owner in classes for node in owner.body if isinstance(node, _FUNCTIONS)]
    makers: set[str] = set()
    while found := {name for name, node in functions if name not in makers and _gives_object(node, kinds | makers)}:
        makers |= found
    for node in (*top, *(inner for owner in classes for inner in ast.walk(owner))):
        match node:
            case ast.Assign([target], ast.Call(ast.Name(kind))) | ast.AnnAssign(target, _, ast.Call(ast.Name(kind))):
                is_global = isinstance(target, ast.Name) and node in top
                if kind in kinds | makers and (is_global or isinstance(target, ast.Attribute)):
                    makers.add(ast.unparse(target).removeprefix("self"))
    text = "".join(sources)
    unused = [library for library in ("pandas", "scipy") if text.strip() and library not in text]
    return Interface(frozenset(names), frozenset(others), frozenset(makers), tuple(unused))


def _scope(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a module or a function, without entering the functions and classes that it defines."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)):
            yield from _scope(child)


def _may_be_data(kind: ast.ClassDef, classes: set[str]) -> bool:
    """Tell whether a class has a base such as NamedTuple or list, or looks like a dataclass that is copied."""
    bases = {ast.unparse(base).partition("[")[0].rpartition(".")[2] for base in kind.bases}
    decorators = "".join(map(ast.unparse, kind.decorator_list))
    has_methods = any(isinstance(node, _FUNCTIONS) and not node.name.startswith("_") for node in kind.body)
    copied = "dataclass" in decorators and ("frozen=True" in decorators or not has_methods)
    return copied or not bases <= {*classes, *_PLAIN_BASES}


def _gives_object(function: ast.AST, makers: set[str]) -> bool:
    body = list(_scope(function))
    makers = makers | _MAKERS | {node.name for node in body if isinstance(node, ast.ClassDef)}
    variables = {"self"} | {node.name for node in body if isinstance(node, _FUNCTIONS)}

    def is_object(node: ast.AST | None) -> bool:
        match node:
            case ast.Name(name):
                return name in variables
            case ast.Call(ast.Name(name)):
                return name in makers
            case ast.Call(ast.Attribute(owner, name)):
                return f".{name}" in makers and is_object(owner)
            case ast.Tuple(items) | ast.List(items) | ast.Dict(_, items):
                return any(map(is_object, items))
            case ast.ListComp(item) | ast.DictComp(_, item):
                return is_object(item)
        return isinstance(node, ast.Lambda | ast.GeneratorExp)

    for node in body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                (variables.add if is_object(value) else variables.discard)(name)
            case ast.Yield() | ast.YieldFrom():
                return True
            case ast.Return(value) if is_object(value):
                return True
    return False
