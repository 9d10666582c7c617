"""Where calls enter the editable Python code, read from its text."""

import ast
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from skerry.evaluators.repository.edits import plain_text
from skerry.evaluators.repository.parts.outline import Outline, parts_of
from skerry.evaluators.repository.parts.part import Part, Role
from skerry.evaluators.repository.parts.python import Function, functions_in
from skerry.evaluators.repository.working_copy import Tree
from skerry.evolve.code.syntax import parse_python, try_python

_DESCRIPTOR = re.compile(r"(\w+\.)?(staticmethod|classmethod|\w*property|abstractmethod|setter)")
# A compiler needs the function itself, and Python calls the others at moments when an object is not whole.
_UNWATCHED_DECORATOR = re.compile(r"jit\b|vectorize|cfunc|overload|\.register|\.deleter")
_UNWATCHED = (
    "__new__",
    "__del__",
    "__init_subclass__",
    "__set_name__",
    "__getattr__",
    "__getattribute__",
    "__setattr__",
)
_MAX_LITERAL_CHARACTERS, _MAX_LITERALS = 24, 500


class ClassText(NamedTuple):
    """What decides the state of a class's instances."""

    constructor: list[str]
    methods: list[str]
    attributes: set[str]


def module_of(name: str, tree: Tree) -> tuple[str, str]:
    """A Python file's module name, and the folder from which that name is imported."""
    path = PurePosixPath(name)
    packages = [folder for folder in path.parents[:-1] if f"{folder}/__init__.py" in tree]
    root = packages[-1].parent if packages else PurePosixPath("src" if name.startswith("src/") else ".")
    return ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"), str(root)


class Boundary:
    """The editable Python files of a repository."""

    def __init__(self, outlines: Sequence[Outline], tree: Tree) -> None:
        self._outlines = [one for one in outlines if one.file.name.endswith(".py") and not one.is_frozen]
        self.modules = {one.file.name: module_of(one.file.name, tree)[0] for one in self._outlines}
        self.roots = list(dict.fromkeys(module_of(name, tree)[1] for name in self.modules))
        self._originals = {one.file.name: plain_text(one.file.original) for one in self._outlines}

    def instrumented(self, folder: str) -> tuple[dict[str, str], set[str]]:
        """The files with the recorder from `folder` on each function of the boundary, and those functions' names."""
        texts, watched = {}, set()
        recorder = f"(__import__('sys').path.append({folder!r}) or __import__('skerry_calls.recorder').recorder)"
        for outline in self._outlines:
            tree, lines = parse_python(self._originals[name := outline.file.name]), _watched_lines(outline)
            for qualified, function in functions_in(tree):
                decorators = list(map(ast.unparse, function.decorator_list))
                is_barred = function.name in _UNWATCHED or any(map(_UNWATCHED_DECORATOR.search, decorators))
                if function.lineno - 1 in lines and not is_barred:
                    watched.add(label := f"{name}:{qualified}")
                    call = f"{recorder}.watch{(label, *_target(self.modules[name], qualified, decorators))!r}"
                    place = max((at + 1 for at, one in enumerate(decorators) if _DESCRIPTOR.fullmatch(one)), default=0)
                    function.decorator_list.insert(place, ast.parse(call, mode="eval").body)
            for qualified, node in _classes_in(tree).items():
                if node.lineno - 1 in outline.file.editable_lines and _is_dataclass_with_methods(node):
                    names = f"{name}:{qualified}.__init__", f"{self.modules[name]}:{qualified}"
                    node.decorator_list.insert(0, ast.parse(f"{recorder}.watch_dataclass{names!r}", mode="eval").body)
            texts[name] = ast.unparse(tree) + "\n"
        return texts, watched

    def open_classes(self) -> list[str]:
        """Name the classes whose constructor or whole text is editable, so that their private state may change."""
        found = []
        for outline in self._outlines:
            editable = outline.file.editable_lines
            for name, node in _classes_in(parse_python(self._originals[outline.file.name])).items():
                constructors = [one for one in node.body if isinstance(one, Function) and one.name == "__init__"]
                if any(one.lineno - 1 in editable for one in (node, *constructors)):
                    found.append(f"{self.modules[outline.file.name]}:{name}")
        return found

    def classes(self, files: Mapping[str, str]) -> dict[str, ClassText]:
        """Describe the classes of a version."""
        return {
            f"{module}:{name}": text
            for file, module in self.modules.items()
            for name, text in _class_texts(files[file]).items()
        }

    def literals(self) -> list[Any]:
        """The short texts and small numbers that the code mentions, at which its behaviour is likely to turn."""
        nodes = (node for text in self._originals.values() for node in ast.walk(parse_python(text)))
        values = dict.fromkeys(node.value for node in nodes if isinstance(node, ast.Constant))
        texts = [one for one in values if isinstance(one, str) and 0 < len(one) <= _MAX_LITERAL_CHARACTERS]
        return [*texts[:_MAX_LITERALS], *(one for one in values if type(one) is int and one <= 1000)]


def _watched_lines(outline: Outline) -> set[int]:
    """An editable table has no calls of its own, so the functions that use it stand in for it."""
    tables = {part.name for part in outline.constants}

    def uses_a_table(part: Part) -> bool:
        return part.role is Role.FUNCTION and not tables.isdisjoint(re.findall(r"\w+", part.code))

    users = filter(uses_a_table, parts_of(outline.file.original, outline.file.name))
    return {line for part in (*outline.functions, *users) for line in part.lines}


def _target(module: str, qualified: str, decorators: Sequence[str]) -> tuple[str, str]:
    owner, _, name = qualified.rpartition(".")
    if not owner or "staticmethod" in decorators:
        return "function", f"{module}:{qualified}"
    if name == "__init__":
        return "new", f"{module}:{owner}"
    if name.startswith("__") and not name.endswith("__"):
        name = f"_{owner.rpartition('.')[2].lstrip('_')}{name}"
    if any(one.endswith(".setter") for one in decorators):
        return "set", name
    return "get" if any(one.endswith("property") for one in decorators) else "method", name


def _classes_in(parent: ast.AST, prefix: str = "") -> dict[str, ast.ClassDef]:
    found: dict[str, ast.ClassDef] = {}
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.ClassDef):
            found |= {prefix + node.name: node} | _classes_in(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.If | ast.Try):
            found |= _classes_in(node, prefix)
    return found


def _is_dataclass_with_methods(node: ast.ClassDef) -> bool:
    methods = {member.name for member in node.body if isinstance(member, Function)}
    return (
        bool(methods) and "__init__" not in methods and "dataclass" in str(list(map(ast.unparse, node.decorator_list)))
    )


@lru_cache(256)
def _class_texts(text: str) -> dict[str, ClassText]:
    tree = try_python(plain_text(text))
    return {name: _text_of(node) for name, node in _classes_in(tree).items()} if tree else {}


def _text_of(node: ast.ClassDef) -> ClassText:
    def builds(member: ast.stmt) -> bool:
        return isinstance(member, ast.AnnAssign) or getattr(member, "name", "") in (
            "__init__",
            "__post_init__",
            "__new__",
        )

    stored = (one for one in ast.walk(node) if isinstance(one, ast.Attribute) and isinstance(one.ctx, ast.Store))
    constructor = [*node.bases, *filter(builds, node.body)]
    return ClassText(
        list(map(ast.unparse, constructor)), list(map(ast.unparse, node.body)), {one.attr for one in stored}
    )
