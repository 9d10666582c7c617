"""Which files a score may depend on, where nobody sees them being read: by a C library, or by another process.

A file counts if code names it, or if it lies among the problem's files and is not of a kind that people and tools
leave there in passing.
"""

import ast
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath

from skerry.evaluators.hashing import is_users_file
from skerry.evolve.code.syntax import imported_modules, try_python, without_docstrings
from skerry.evolve.store.schema import DATABASE

_MAX_SCRIPT_BYTES, _MAX_PATH_CHARACTERS = 2**20, 1000
_WORD = re.compile(r"[\w./*~+-]+")
_COMMENT = re.compile(r"^[ \t]*(#(?!include)|//).*", re.MULTILINE)
_SCRIPTS = {".py", ".sh", ".js", ".mjs", ".r", ".jl", ".rb", ".pl", ".c", ".cpp", ".rs", ".go", ".toml", ".yaml", ""}
_SCRATCH = re.compile(
    r"(?i).*(~|\.sw[a-p]|\.bak|\.orig|\.rej|\.tmp|\.pyc|\.pid|-wal|-shm|-journal)|\.?#.*|4913|\.ds_store|node_modules"
    r"|run\.(db|lock)|(.*[._-])?(py)?(cache[ds]?|memo)_*(\.\w+)?"
)
_DOCUMENT = re.compile(r"(?i)(readme|notes?|todo|changelog|licen[cs]e)(\.(md|rst|txt))?|rank-\d+\..*")
_OUTPUT = re.compile(
    r"(?i)(?!.*(expected|golden|reference))"
    r"(.*[._-])?(logs?|out|outputs?|results?|runs|exports?|reports?|te?mp|wandb|adapters|inbox|explain)([._-].*)?"
)
_AT_THE_TOP = re.compile(r"(?i)\.git\w*|docs?|traces\.jsonl|.*\.(md|rst|pdf|html|svg|ipynb|patch|diff|err|prof)")
_FOLDER_MARKS = (DATABASE, "pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt")


def is_scratch(path: Path) -> bool:
    """Tell whether this is a cache, an editor's leftover, a run or an environment, which is no data even if named."""
    return bool(_SCRATCH.fullmatch(path.name)) or any(os.path.exists(path / mark) for mark in _FOLDER_MARKS)


def is_document(relative: PurePath) -> bool:
    """Tell whether a path in a project is for people. Deeper down, a page or a patch may well be a test's input."""
    return bool(_DOCUMENT.fullmatch(relative.name) or _AT_THE_TOP.fullmatch(relative.parts[0]))


def is_output(relative: PurePath) -> bool:
    """Tell whether a path in a project is named as logs, results and exports are."""
    return bool(_OUTPUT.fullmatch(relative.parts[0]))


def words_of(texts: Iterable[str]) -> set[str]:
    """All that may be a path in these texts: each whole text, and each of its words."""
    short = [text for text in texts if len(text) < _MAX_PATH_CHARACTERS and "\0" not in text]
    return {*short, *(word for text in short for word in _WORD.findall(text))} - {""}


def words_in(script: Path) -> set[str]:
    """All that may be a path in a script, apart from its comments. A file of any other kind has no words."""
    with suppress(OSError):
        if script.suffix.lower() in _SCRIPTS and script.stat().st_size <= _MAX_SCRIPT_BYTES:
            text = script.read_text(encoding="utf-8-sig", errors="replace")
            if script.suffix != ".py" or not (tree := try_python(text)):
                return words_of(_WORD.findall(_COMMENT.sub("", text)))
            constants = [node.value for node in ast.walk(without_docstrings(tree)) if isinstance(node, ast.Constant)]
            modules = {f"{module.replace('.', '/')}.py" for module in imported_modules(text)}
            return words_of(value for value in constants if isinstance(value, str)) | modules
    return set()


def named_paths(words: set[str], folders: Iterable[Path]) -> tuple[set[Path], set[str]]:
    """Find what the words name, and what the scripts among that name in turn. Returns the paths and all the words.

    A path is often joined from several words, so each folder that is found is searched too.
    """
    found: set[Path] = set()
    words, bases, tried = set(words), set(folders), dict[Path, set[str]]()
    while waiting := [base for base in bases if len(tried.setdefault(base, set())) < len(words)]:
        for base in waiting:
            fresh, tried[base] = words - tried[base], set(words)
            for path in _existing(base, fresh) - found:
                found.add(path)
                if not path.is_dir():
                    words |= words_in(path)
                    bases.add(path.parent)
                elif not base.is_relative_to(path):
                    bases.add(path)
    return found, words


def _existing(base: Path, words: set[str]) -> set[Path]:
    paths = (os.path.abspath(os.path.join(base, os.path.expanduser(word))) for word in words if word.strip("./"))
    existing = [Path(path) for path in paths if os.path.isfile(path) or os.path.isdir(path)]
    return {path for path in existing if is_users_file(path) and not is_scratch(path)}
