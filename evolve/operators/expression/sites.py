"""The arithmetic expressions in a program's editable code, and what is in scope at each."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from skerry.evolve.code.editable import PythonFile, files_of, number_in, parsed

ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)
FUNCTIONS = ("sin", "cos", "exp", "tanh", "sqrt", "log", "abs")
# Where a program imports several of these, the first serves. The functions of `math` take no arrays.
_MODULES = ("torch", "jax.numpy", "cupy", "numpy", "math")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NOT_NUMBERS = (ast.List, ast.Tuple, ast.Dict, ast.Set, ast.JoinedStr, ast.Lambda, *_COMPREHENSIONS)
_MAX_NODES = 600  # Copying and printing a tree both recurse.


@dataclass(frozen=True)
class Site:
    """A whole arithmetic expression."""

    python: PythonFile
    node: ast.expr

    @cached_property
    def text(self) -> str:
        """The start of the expression, by which it can be recognised in a relative of this program."""
        start, stop = (offset - self.python.file.start for offset in self.python.span(self.node))
        return self.python.file.text[start : min(stop, start + 80)]

    def replaced(self, source: str, expression: ast.expr) -> str:
        """The program with another expression in this one's place."""
        start, stop = self.python.span(self.node)
        loose = isinstance(self.python.parents[self.node], ast.stmt | ast.Call | ast.keyword | ast.Tuple | ast.List)
        text = ast.unparse(expression)
        return source[:start] + (text if loose else f"({text})") + source[stop:]

    def functions(self) -> dict[str, str]:
        """The common numeric functions that can be called here, each with the way to write it."""
        found: dict[str, dict[str, str]] = {}
        for node in ast.walk(self.python.tree):
            if isinstance(node, ast.Import | ast.ImportFrom) and self._sees(node):
                for module, name, written in _functions_from(node):
                    found.setdefault(module, {})[name] = written
        return {"abs": "abs"} | {name: text for one in _MODULES[::-1] for name, text in found.get(one, {}).items()}

    def variables(self) -> list[str]:
        """The expression's own operands, and the names in scope that nothing shows to be other than numbers."""
        scope = next((one for one in self.python.ancestors(self.node) if isinstance(one, _SCOPES)), self.python.tree)
        uses = [node for node in ast.walk(scope) if isinstance(node, ast.Name)]
        numeric = {node.id for node in uses if is_arithmetic(self.python.parents[node])}
        other = {node.id for node in uses if _shows_no_number(node, self.python.parents[node])} - numeric
        names = (name for name in self._names_in_scope() if name not in (*other, "self", "cls", "_"))
        return sorted({*names, *map(ast.unparse, _operands(self.node))})

    def _names_in_scope(self) -> Iterator[str]:
        for outer in self.python.ancestors(self.node):
            if isinstance(outer, _SCOPES):
                yield from (one.arg for one in (*outer.args.posonlyargs, *outer.args.args, *outer.args.kwonlyargs))
            for loop in [outer] if isinstance(outer, ast.For) else getattr(outer, "generators", ()):
                if loop.iter not in (self.node, *self.python.ancestors(self.node)):
                    yield from _names_in(loop.target)
            if isinstance(outer, ast.ClassDef):
                continue
            for statement in ast.iter_child_nodes(outer):
                if not isinstance(statement, ast.Assign | ast.AnnAssign) or not statement.value:
                    continue
                if self._sees(statement) and (not isinstance(outer, ast.Module) or _is_formula(statement.value)):
                    yield from _assigned_names(statement)

    def _sees(self, statement: ast.stmt) -> bool:
        """Whether the statement has run by the time that this expression does."""
        holder, ancestors = self.python.parents[statement], list(self.python.ancestors(self.node))
        deferred = holder is self.python.tree and any(isinstance(one, _SCOPES) for one in ancestors)
        return holder in ancestors and (deferred or (statement.end_lineno or 0) < self.node.lineno)


@lru_cache(16)
def sites_of(source: str, main: str) -> list[Site]:
    """The editable arithmetic expressions, and the returned names and numbers from which one could grow."""
    return [
        Site(python, node)
        for python in filter(None, map(parsed, files_of(source, main)))
        for node, parent in python.parents.items()
        if isinstance(node, ast.expr) and _is_site(node, parent) and python.is_quantity(node)
        if sum(1 for _ in ast.walk(node)) < _MAX_NODES
    ]


def is_arithmetic(node: ast.AST) -> bool:
    """Whether the node adds, multiplies, negates or the like, or calls a common numeric function."""
    match node:
        case ast.BinOp(left=left, op=op, right=right):
            return isinstance(op, ARITHMETIC) and not _is_no_number(left) and not _is_no_number(right)
        case ast.UnaryOp(op=ast.USub()):
            return number_in(node) is None
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[_], keywords=[]):
            return name in (*FUNCTIONS, "fabs")
    return False


def arguments_of(node: ast.expr) -> list[ast.expr]:
    """What an arithmetic node works on. Any other node has no arguments."""
    if not is_arithmetic(node):
        return []
    children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return children[1:] if isinstance(node, ast.Call) else children


def size_of(node: ast.expr) -> int:
    """How many operations and operands an expression has."""
    return 1 + sum(map(size_of, arguments_of(node)))


def _is_site(node: ast.expr, parent: ast.AST) -> bool:
    if is_arithmetic(parent) or getattr(getattr(parent, "func", None), "id", "") == "range":
        return False
    returned = isinstance(parent, ast.Return) or (isinstance(parent, ast.Lambda) and node is parent.body)
    plain = isinstance(node, ast.Name | ast.Subscript | ast.Call) or number_in(node) is not None
    return is_arithmetic(node) or (returned and plain)


def _operands(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        yield node
    for argument in arguments_of(node):
        yield from _operands(argument)


def _is_formula(node: ast.expr) -> bool:
    return is_arithmetic(node) or number_in(node) is not None


def _is_no_number(node: ast.expr) -> bool:
    """Whether it is a string or a collection, or a chain of operations that starts with one."""
    while isinstance(node, ast.BinOp):
        node = node.left
    return isinstance(node, _NOT_NUMBERS) or (isinstance(node, ast.Constant) and number_in(node) is None)


def _shows_no_number(name: ast.Name, parent: ast.AST) -> bool:
    match parent:
        case ast.Call(func=user) | ast.Subscript(value=user) | ast.For(iter=user) | ast.comprehension(iter=user):
            return user is name
        case ast.Assign(value=value):
            return _is_no_number(value)
    return isinstance(parent, ast.Attribute) and parent.attr not in ("shape", "size", "dtype")


def _assigned_names(statement: ast.Assign | ast.AnnAssign) -> Iterator[str]:
    for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
        yield from _names_in(target)


def _names_in(target: ast.expr) -> Iterator[str]:
    return (node.id for node in ast.walk(target) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))


def _functions_from(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str, str]]:
    """The module, the name and the spelling of each function that an import gives."""
    package = statement.module or "" if isinstance(statement, ast.ImportFrom) else ""
    for alias in statement.names:
        module, written = f"{package}.{alias.name}".lstrip("."), alias.asname or alias.name
        for name in FUNCTIONS:
            if module in _MODULES and (module, name) != ("math", "abs"):
                yield module, name, f"{written}.{name}"
            elif alias.name in (name, "*"):
                yield package, name, alias.asname or name
