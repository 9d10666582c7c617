"""What the engine reads from code without running it."""

import ast
import hashlib
import re
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import Any

from skerry.evolve.code.blocks import split_files
from skerry.evolve.code.trees import grammar_of, parse_tree, tokens_of

_LANGUAGES = {".py": "python", ".rs": "rust", ".js": "javascript", ".jl": "julia", ".sh": "bash"}
_PROSE = {"", ".md", ".markdown", ".txt", ".text", ".rst", ".prompt", ".j2", ".jinja"}
_TOP_LEVEL = re.compile(r"\n(?=(?:def|class|async) |@|\w+ = )")
_MAX_PARTS_JOINED = 8
_MEANINGLESS_FIELDS = {"ctx", "kind", "type_comment", "type_ignores"}


def language_of(filename: str) -> str:
    """The name that follows a Markdown fence."""
    suffix = PurePath(filename).suffix.lower()
    return _LANGUAGES.get(suffix, suffix.lstrip("."))


def has_parser(filename: str) -> bool:
    """Whether the definitions in the file's language can be found."""
    return filename.endswith(".py") or grammar_of(filename) is not None


@lru_cache(256)
def is_prose(filename: str) -> bool:
    """Whether the file holds plain text, such as a prompt, and not code."""
    return PurePath(filename).suffix.lower() in _PROSE


def parse_python(text: str, filename: str = "program.py") -> ast.Module:
    """Like ast.parse, but silent, and every failure is a SyntaxError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, filename)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "the code is nested too deeply") from None


def try_python(text: str) -> ast.Module | None:
    """The syntax tree of the text, or None if it does not parse."""
    try:
        return parse_python(text)
    except SyntaxError:
        return None


def imported_modules(text: str) -> set[str]:
    """Everything that the text may import. For `from a import b` that is both `a` and `a.b`."""
    modules: set[str] = set()
    tree = try_python(text)
    if not tree:
        return modules
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.update([node.module], (f"{node.module}.{alias.name}" for alias in node.names))
    return modules


def fingerprint(source: str, main: str, *, verbatim: bool = False) -> str:
    """A hash that ignores comments and layout, unless `verbatim`. Raises SyntaxError for Python that does not parse.

    Runs store these hashes, of programs and of evaluators, so they are the same under every Python, and a release
    that changes them needs a migration.
    """
    essence = "\0".join(_essence(text, name) for name, text in split_files(source, main).items())
    return hashlib.blake2b((source if verbatim else essence).encode(errors="replace"), digest_size=12).hexdigest()


def _essence(text: str, filename: str) -> str:
    suffix = PurePath(filename).suffix.lower()
    if suffix == ".py":
        try:
            return _dump_by_parts(text) or "".join(map(dump, without_docstrings(parse_python(text, filename)).body))
        except (RecursionError, ValueError):  # too deep, or an integer too long, to print
            return text
    if grammar := grammar_of(filename):
        return tokens_of(parse_tree(text, grammar))
    return "\n".join(line.rstrip() for line in text.split("\n") if line.strip())


def _dump_by_parts(text: str) -> str | None:
    """The dump of the whole module, from cached dumps of its parts, so that a small edit parses little.

    A cut inside a string or a bracket leaves a part that does not parse, and it is then joined to the next.
    """
    dumps: list[str] = []
    waiting: list[str] = []
    cuts = [0, *(newline.end() for newline in _TOP_LEVEL.finditer(text)), len(text)]
    for start, stop in pairwise(cuts):
        waiting.append(text[start:stop])
        if (dumped := _dump_of_part("".join(waiting), is_first=not dumps)) is not None:
            dumps.append(dumped)
            waiting.clear()
        elif len(waiting) > _MAX_PARTS_JOINED:
            return None
    return None if waiting else "".join(dumps)


@lru_cache(4096)
def _dump_of_part(text: str, *, is_first: bool) -> str | None:
    """Only the first part can hold the module's docstring."""
    if not (tree := try_python(text)):
        return None
    tree.body[:0] = [] if is_first else [ast.Pass()]
    return "".join(map(dump, without_docstrings(tree).body[0 if is_first else 1 :]))


def dump(node: Any) -> str:
    """A syntax tree as text. Unlike that of `ast.dump`, it is the same under every Python.

    Empty fields are left out, because those that a new Python adds are empty in the code of an older one.
    """
    if isinstance(node, list):
        return f"[{','.join(map(dump, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.Constant | ast.MatchSingleton):
        return f"({node.value!a})"
    if isinstance(node, ast.JoinedStr):
        return f"f{dump(list(_pieces(node)))}"
    fields = [f"{name}={dump(value)}" for name in _meaningful(node._fields) if (value := getattr(node, name, None))]
    return f"{type(node).__name__}({','.join(fields)})"


@cache
def _meaningful(fields: tuple[str, ...]) -> list[str]:
    return sorted(set(fields) - _MEANINGLESS_FIELDS)


def _pieces(string: ast.JoinedStr) -> Iterator[object]:
    """Pythons differ in where they cut the plain text of an f-string, and in how they wrap a format."""
    for is_text, nodes in groupby(string.values, lambda node: isinstance(node, ast.Constant)):
        if is_text:
            yield from filter(None, ["".join(vars(node)["value"] for node in nodes)])
            continue
        for fields in map(vars, nodes):
            spec = fields.get("format_spec") or ast.Constant("")
            wrapped = spec if isinstance(spec, ast.JoinedStr) else ast.JoinedStr([spec])
            yield [fields["value"], fields["conversion"], wrapped]


def without_docstrings(tree: ast.Module) -> ast.Module:
    """Remove the docstrings from a tree, and return it."""
    for node in ast.walk(tree):
        documented = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        if isinstance(node, documented) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    return tree
