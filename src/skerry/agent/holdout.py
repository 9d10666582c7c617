"""The files of a repository's holdout, which are left out of an agent's copy."""

import re
from contextlib import suppress
from pathlib import Path

from skerry.evaluators.dependencies import named_paths, words_in, words_of
from skerry.evaluators.repository.listing import regular_files
from skerry.evaluators.repository.problem import RepositoryProblem


def holdout_files(problem: RepositoryProblem) -> set[Path]:
    """What only the holdout's command names, and what its scripts name that no other script does."""
    table, root = problem.table, problem.table.path
    if not table.holdout:
        return set()
    words, other_words = _words(root, table.holdout), _words(root, f"{table.build} {table.test} {table.benchmark}")
    needed = {root / file.name for file in problem.edited} | _named(root, other_words)
    own = {path for path in _named(root, words) if not _holds_any(path, needed)}
    needed |= named_paths(other_words, [root])[0] - own
    used = named_paths(words, [root])[0]
    further = {path for path in used - own if path.is_file() and path not in needed}
    # The repository may reach a module in ways that no command shows, so any mention of it keeps it.
    others = [root / name for name in regular_files(problem.listing) if root / name not in own | further]
    while further and others:
        mentioned = set().union(*map(_mentions, others))
        others = [path for path in further if path.name == "__init__.py" or _name(path) in mentioned]
        further.difference_update(others)
    return own | further


def _words(root: Path, command: str) -> set[str]:
    """The words of a command, and of the recipes of make and npm that it names. Each may also be a module."""
    words, recipes = words_of([command]), []
    for name, pattern in (("Makefile", r"^{}\s*:.*(?:\n\t.*)*"), ("package.json", r'^\s*"{}"\s*:\s*".*')):
        with suppress(OSError):
            text = (root / name).read_text(errors="replace")
            recipes += [found for word in words for found in re.findall(pattern.format(re.escape(word)), text, re.M)]
    words |= words_of(recipes)
    return words | {f"{word.replace('.', '/')}.py" for word in words}


def _named(root: Path, words: set[str]) -> set[Path]:
    return {path for path in (root / word for word in words) if path.is_relative_to(root) and _exists(path)}


def _exists(path: Path) -> bool:
    with suppress(OSError):  # A whole command is too long for a name.
        return ".." not in path.parts and path.exists()
    return False


def _holds_any(path: Path, others: set[Path]) -> bool:
    return any(other.is_relative_to(path) for other in others)


def _name(path: Path) -> str:
    return path.stem if path.suffix == ".py" else path.name


def _mentions(script: Path) -> set[str]:
    """Any word of a module may be a relative import."""
    words = {Path(word).name for word in words_in(script)}
    with suppress(OSError):
        if script.suffix == ".py":
            words.update(re.findall(r"\w+", script.read_text(errors="replace")))
    return words
