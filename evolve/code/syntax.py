"""What the engine reads from code without running it."""

import ast
import hashlib
import re
import warnings
from functools import lru_cache
from pathlib import PurePath

from skerry.evolve.code.blocks import split_files

_LANGUAGES = {".py": "python", ".rs": "rust", ".js": "javascript", ".jl": "julia", ".sh": "bash"}
_SLASH_COMMENTED = {".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".rs", ".go", ".java", ".js", ".ts", ".swift"}
_PROSE = {"", ".md", ".markdown", ".txt", ".text", ".rst", ".prompt", ".j2", ".jinja"}
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_C_TOKEN = re.compile(rf"//[^\n]*|/\*.*?(?:\*/|\Z)|({_STRING}|\w+|[-+&|<>=!]+|\S)", re.DOTALL)
_TOP_LEVEL = re.compile(r"(?<=\n)(?=(?:def|class|async) |@|\w+ = )")
_MAX_PARTS_JOINED = 8
_EMPTY_MODULE = ast.dump(ast.Module([ast.Pass()], []))


def language_of(filename: str) -> str:
    """The name that follows a Markdown fence."""
    suffix = PurePath(filename).suffix.lower()
    return _LANGUAGES.get(suffix, suffix.lstrip("."))


def is_c_like(filename: str) -> bool:
    """Whether the file's language has braces, and comments that begin with a slash."""
    return PurePath(filename).suffix.lower() in _SLASH_COMMENTED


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
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.update([node.module], (f"{node.module}.{alias.name}" for alias in node.names))
    return modules


def fingerprint(source: str, main: str, *, verbatim: bool = False) -> str:
    """A hash that ignores comments and layout, unless `verbatim`. Raises SyntaxError for Python that does not parse.

    Runs store these hashes, of programs and of evaluators, so no release may change their values.
    """
    essence = "\0".join(_essence(text, name) for name, text in split_files(source, main).items())
    return hashlib.blake2b((source if verbatim else essence).encode(errors="replace"), digest_size=12).hexdigest()


def _essence(text: str, filename: str) -> str:
    suffix = PurePath(filename).suffix.lower()
    if suffix == ".py":
        try:
            return _dump_by_parts(text) or ast.dump(_without_docstrings(parse_python(text, filename)))
        except (RecursionError, ValueError):  # too deep, or an integer too long, to print
            return text
    if suffix in _SLASH_COMMENTED:
        return " ".join(token for token in _C_TOKEN.findall(text) if token)
    return "\n".join(line.rstrip() for line in text.split("\n") if line.strip())


def _dump_by_parts(text: str) -> str | None:
    """The dump of the whole module, from cached dumps of its parts, so that a small edit parses little.

    A cut inside a string or a bracket leaves a part that does not parse, and it is then joined to the next.
    """
    dumps: list[str] = []
    waiting: list[str] = []
    for part in _TOP_LEVEL.split(text):
        waiting.append(part)
        if (dump := _dump_of_part("".join(waiting), is_first=not dumps)) is not None:
            dumps.append(dump)
            waiting.clear()
        elif len(waiting) > _MAX_PARTS_JOINED:
            return None
    return _EMPTY_MODULE.replace("Pass()", body) if not waiting and (body := ", ".join(filter(None, dumps))) else None


@lru_cache(4096)
def _dump_of_part(text: str, *, is_first: bool) -> str | None:
    """Only the first part can hold the module's docstring."""
    if not (tree := try_python(text)):
        return None
    tree.body[:0] = [] if is_first else [ast.Pass()]
    return ", ".join(map(ast.dump, _without_docstrings(tree).body[0 if is_first else 1 :]))


def _without_docstrings(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        documented = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        if isinstance(node, documented) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    return tree
