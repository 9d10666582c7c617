"""Telling the code under judgement from what judges it: tests, benchmarks and their inputs."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePosixPath

from skerry.evaluators.credentials import start_of
from skerry.evaluators.dependencies import words_of
from skerry.evaluators.repository.changes.revision import Comparison
from skerry.evaluators.repository.edits import EditedFile
from skerry.evaluators.repository.overlay import folders_above
from skerry.evaluators.repository.parts.outline import Outline
from skerry.evaluators.repository.table import Repository
from skerry.evolve.code.trees import grammar_of
from skerry.evolve.errors import InputError

_OTHER_LANGUAGES = re.compile(
    r"(?i).*\.(pyx?|(ba|z|k)?sh|fish|ps1|awk|sed|jq|tcl|rb|p[lm]|lua|php|jl|r|m|f(90|95|03|08)?|cu|cs|fs|kts?|scala"
    r"|groovy|clj|swift|dart|zig|nim|d|hs|ml|erl|exs?|scm|rkt|lisp|s|asm)"
)
# These may say both how the code is built and how it is measured.
_RECIPE = re.compile(
    r"(?i)(GNU)?makefile|justfile|package\.json|CMakeLists\.txt|Cargo\.toml|pyproject\.toml|setup\.cfg"
)
_TEST_SETTINGS = re.compile(r"\.?pytest\.(ini|toml)|tox\.ini|(jest|vitest)\.config\.\w+|\.mocharc\.\w+")
_DEFINES_BENCHMARKS = re.compile(r"\*testing\.B\b|def test\w*\([^)]*\bbenchmark\b")
_IMPORT = re.compile(r"(?m)(?:^[ \t]*(?:import|from|(?:pub )?use|#include)|\brequire\()(.*)")
_MAX_SOURCE_BYTES = 2**20


def is_source(name: str) -> bool:
    """Tell whether a file is a program's text."""
    return bool(grammar_of(name) or _OTHER_LANGUAGES.fullmatch(name))


class Roles:
    """What each file of a change is for."""

    def __init__(self, table: Repository, comparison: Comparison) -> None:
        self._table, self._differences, self._tracked = table, comparison.differences, comparison.tracked
        self._commands = f"{table.test} {table.benchmark} {table.holdout}"

    def is_yardstick(self, name: str) -> bool:
        """Tell whether a file is a test, a benchmark, or an input that only they read."""
        if self._is_named_like_a_test(name):
            is_program = name in self._tracked and self._is_run(name) and self._is_whole_program(name)
            return not is_program and not self._is_library(name)
        if is_source(name):
            return name not in self._tracked and self._is_run(name) and not self._is_whole_program(name)
        return not self.drives(name) and self._is_input(name)

    def is_needed_by_both(self, name: str) -> bool:
        """Tell whether a new yardstick is one without which the commands could not run on the revision."""
        words = re.findall(r"[\w-]+", f"{self._commands} {self._table.build}")
        if self._is_run(name) or PurePosixPath(name).stem in words:
            return True
        if is_source(name) and self._is_benchmark(name) not in self._kinds_in_revision:
            return True
        run = [other for other in self._differences if other not in self._tracked and self._is_run(other)]
        return any(_mentions(self._text(other), name) for other in run if other != name)

    def drives(self, name: str) -> bool:
        """Tell whether a file that is not a yardstick may still decide how much work the commands do."""
        is_recipe = bool(_RECIPE.fullmatch(PurePosixPath(name).name))
        return is_recipe or (self._is_run(name) and (is_source(name) or self._text(name).startswith("#!")))

    def require_an_original(self, name: str) -> None:
        """Refuse a new program that a command runs, since the revision has nothing to compare it with."""
        if name not in self._tracked and is_source(name) and self._is_run(name):
            raise InputError(f"The commands run {name}, which the revision does not have. Commit its original first.")

    def readers_of(self, name: str) -> list[str]:
        """The revision's code that mentions a data file."""
        return [one for one in self._code if PurePosixPath(name).name in self._text(one)]

    def _is_named_like_a_test(self, name: str) -> bool:
        is_settings = bool(_TEST_SETTINGS.fullmatch(PurePosixPath(name).name))
        return is_settings or Outline(EditedFile(name, ""), self._table).is_frozen

    def _is_library(self, name: str) -> bool:
        """A package's `spec` folder or `test_utils.py` is code like any other if the package imports it."""
        folders = [one for one in folders_above(name) if self._is_named_like_a_test(f"{one}/file")]
        if folders and ("/" not in folders[0] or "test" in PurePosixPath(folders[0]).name):
            return False
        return not self._is_run(name) and PurePosixPath(folders[0] if folders else name).stem in self._imported

    def _is_benchmark(self, name: str) -> bool:
        return "bench" in name.lower() or bool(_DEFINES_BENCHMARKS.search(self._text(name)))

    def _is_run(self, name: str) -> bool:
        module = name.removesuffix(".py").removesuffix("/__main__").replace("/", ".")
        words = {word.removeprefix("./") for word in words_of([self._commands])}
        is_module = name.endswith(".py") and f"-m {module} " in f"{self._commands} "
        return name in words or is_module or (name not in self._tracked and self._is_compiled_and_run(name))

    def _is_compiled_and_run(self, name: str) -> bool:
        """A command names a compiled program without its folder or its suffix, as in `--example NAME`."""
        path = PurePosixPath(name.removesuffix("/main.rs"))
        is_program = path.parent.name in ("examples", "benches") or name in words_of([self._table.build])
        return is_source(name) and is_program and path.stem in re.findall(r"[\w-]+", self._commands)

    def _is_whole_program(self, name: str) -> bool:
        """A script that uses no other code of the repository holds the very code that it measures."""
        if not name.endswith((".py", ".js", ".mjs", ".cjs")) or name not in self._table.benchmark:
            return False
        text = self._text(name)
        others = {part.partition(".")[0] for one in self._code if one != name for part in one.split("/")}
        return others.isdisjoint(re.findall(r"[\w-]+", text)) and not re.search(r"""["']\.\.?(/|["'])""", text)

    def _is_input(self, name: str) -> bool:
        if self._text(name).startswith("#!") or any(not self._is_run(reader) for reader in self.readers_of(name)):
            return False
        scripts = [one for one in self._sources({*self._tracked, *self._differences}) if self._is_run(one)]
        texts = [f" {self._commands} ", *(self._text(one) for one in scripts if self.is_yardstick(one))]
        is_read_by_code = any(_mentions(self._text(one), name) for one in self._code if not self._is_run(one))
        return not is_read_by_code and any(_mentions(text, name) for text in texts)

    @cached_property
    def _code(self) -> list[str]:
        return [name for name in self._sources(self._tracked) if not self._is_named_like_a_test(name)]

    @cached_property
    def _imported(self) -> set[str]:
        lines = (line for name in self._code if not self._is_run(name) for line in _IMPORT.findall(self._text(name)))
        return {word for line in lines for word in re.findall(r"\w+", line)}

    @cached_property
    def _kinds_in_revision(self) -> set[bool]:
        """For each test or benchmark of the revision, whether it is a benchmark."""
        return {self._is_benchmark(name) for name in self._sources(self._tracked) if self._is_named_like_a_test(name)}

    def _sources(self, names: Iterable[str]) -> list[str]:
        return sorted(filter(is_source, names))

    def _text(self, name: str) -> str:
        """The revision's text, or else the new one."""
        if difference := self._differences.get(name):
            content = difference.old or difference.new
            return (content and content.text) or ""
        return start_of(self._table.path / name, _MAX_SOURCE_BYTES)


def _mentions(text: str, name: str) -> bool:
    """A text names a file by its own name, as a module, or by a folder that holds it."""
    path = PurePosixPath(name)
    if path.name in text or (is_source(name) and re.search(rf"\b{re.escape(path.stem)}\b", text)):
        return True
    quoted = "|".join(rf"""["'/]{folder}["'/]| {folder}/""" for folder in map(re.escape, folders_above(name)))
    return bool(quoted and re.search(quoted, text))
