"""Recognising installed dependencies and build outputs, which commands need although git ignores them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from skerry.evaluators.credentials import looks_random, secrets_in, start_of

_DEPENDENCIES = re.compile(
    r"node_modules|bower_components|jspm_packages|\.yarn|vendor|third[_-]?party|_?deps|subprojects|Pods|vcpkg_installed"
    r"|site-packages|__pypackages__|\.eggs|\.pixi|.*\.(egg|egg-info|dist-info)"
)
_OUTPUTS = re.compile(
    r"[._]?build([._-].*|dir)?|cmake-build-.*|_skbuild|dist|dist-newstyle|target|obj|zig-out|CMakeFiles|classes"
    r"|\.libs|\.deps|\.next|gen|_*generated_*"
)
_OUTPUT_MARKS = ("CMakeCache.txt", "build.ninja", ".rustc_info.json")
_COMPILED = re.compile(
    r".*\.(so(\.\d+)*|pyd|dylib|dll|node|wasm|o|obj|a|lib|lo|la|d|mod|class|jar|rlib|cubin|ptx|mo|egg-link)"
    r"|(Cargo|poetry|uv|yarn|Gemfile|composer)\.lock|package-lock\.json|pnpm-lock\.yaml|go\.sum|\.pnp\..*"
)
_GENERATED = re.compile(
    r"_*version_*\.(py|h|txt|js|ts)|VERSION|.*_pb2(_grpc)?\.pyi?|.*\.pb\.\w+|.*\.tab\.[ch]|lex\.yy\.c|parsetab\.py"
    r"|.*[._](generated|gen)\.\w+|config\.status|libtool"
)
_HEADER = re.compile(r"(?i)do not (edit|modify)|@generated|auto(matically)?[ -]?generated|generated (automatically|by)")
_SOURCES_OF = {".js": (".ts", ".tsx"), ".c": (".pyx", ".y", ".l"), ".cpp": (".pyx",), ".h": (".y",)}
_TRANSPILED = re.compile(r"(^|/)(lib|out|esm|cjs)/.*\.([cm]?js|d\.ts)$")
_SETTINGS = re.compile(r"(?i)(.*[._-])?(settings|local)([._-].*)?")  # People fill these in, whatever made them.
_MACHINE_CODE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_HEADER_BYTES = 400


def is_environment(folder: Path) -> bool:
    """Tell whether a folder is a virtual environment."""
    return os.path.exists(folder / "pyvenv.cfg")


def holds_dependencies(folder: Path) -> bool:
    """Tell whether a folder is one that a package manager fills."""
    return bool(_DEPENDENCIES.fullmatch(folder.name)) or is_environment(folder) or os.path.isdir(folder / "conda-meta")


def holds_outputs(folder: Path) -> bool:
    """Tell whether a folder is one that a build fills."""
    return bool(_OUTPUTS.fullmatch(folder.name)) or any(os.path.exists(folder / mark) for mark in _OUTPUT_MARKS)


def is_built_in_place(root: Path, name: str) -> bool:
    """Tell whether a tool made this file among the sources. Settings are often made from a template, with keys."""
    path = root / name
    if _COMPILED.fullmatch(path.name) or (os.access(path, os.X_OK) and is_machine_code(path)):
        return True
    sources = [Path(f"{path}.in"), *(path.with_suffix(suffix) for suffix in _SOURCES_OF.get(path.suffix, ()))]
    is_generated = (
        _GENERATED.fullmatch(path.name)
        or _TRANSPILED.search(name)
        or (not _SETTINGS.fullmatch(path.stem) and (any(map(os.path.exists, sources)) or _has_header(path)))
    )
    return bool(is_generated) and not any(map(looks_random, secrets_in(path)))


def is_machine_code(path: Path) -> bool:
    """Tell whether a file is a compiled program or library."""
    with suppress(OSError):
        if os.path.isfile(path):
            with path.open("rb") as file:
                return file.read(4) in _MACHINE_CODE
    return False


def _has_header(path: Path) -> bool:
    is_code = path.suffix in (".py", ".c", ".h", ".cc", ".cpp", ".hpp", ".rs", ".go", ".java", ".js", ".ts", ".cmake")
    return (is_code or path.name == "Makefile") and bool(_HEADER.search(start_of(path, _HEADER_BYTES)))
