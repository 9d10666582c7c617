"""Which parts of the editable files may change, and which must stay."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath

from skerry.evaluators.conduct.breaches import metric_label
from skerry.evaluators.repository.edits import EditedFile, plain_text
from skerry.evaluators.repository.parts import braces, python
from skerry.evaluators.repository.parts.part import Part, Role
from skerry.evaluators.repository.table import Repository
from skerry.evolve.code.trees import grammar_of

_TEST_FILE = re.compile(
    r"(^|/)(__)?(tests?|spec|bench(es|marks?)?)(__)?/|(^|/)(tests?|conftest|bench(marks?)?)[_.][^/]*$"
    r"|[_.](tests?|spec|bench)\.\w+$|Tests?\.java$"
)


@lru_cache(64)
def parts_of(text: str, filename: str) -> Sequence[Part]:
    """List the parts of a file. A language without a parser has none."""
    if grammar := grammar_of(filename):
        return list(braces.parts_of(plain_text(text), grammar))
    return list(python.parts_of(plain_text(text))) if filename.endswith(".py") else []


class Outline:
    """An editable file of a repository: its `frozen` parts, and the `functions` that a candidate may change."""

    def __init__(self, file: EditedFile, table: Repository) -> None:
        self.file, self._table = file, table
        editable = file.editable_lines
        self._parts = [part for part in parts_of(file.original, file.name) if not editable.isdisjoint(part.lines)]
        # A file that `edit` names by itself is meant to change, whatever it is called.
        is_meant = any(PurePosixPath(entry.partition(":")[0]) == PurePosixPath(file.name) for entry in table.edit)
        self.is_frozen = bool(_TEST_FILE.search(file.name)) and not is_meant
        self.frozen = [] if self.is_frozen else self._frozen_parts()
        callables = [part for part in self._parts if part.broken is not tuple and part not in self.frozen]
        self.functions = [] if self.is_frozen else callables
        self.constants = [part for part in self._parts if part.role is Role.CONSTANT and part not in self.frozen]

    def is_named(self, part: Part) -> bool:
        """Tell whether `edit` names this part itself."""
        last = re.split("[.:]", part.name)[-1]
        return any(":" in entry and re.split("[.:]", entry)[-1] == last for entry in self._table.edit)

    def _frozen_parts(self) -> list[Part]:
        frozen = [part for part in self._parts if part.role is Role.TEST]
        if label := metric_label(self._table.metric):
            prints = re.compile(rf"""["'`].*{re.escape(label)}""")
            frozen += [part for part in self._parts if part.role is Role.STATEMENT and prints.search(part.code)]
        if self._table.is_timed and any(part.role is Role.FUNCTION for part in self._parts):
            frozen += [part for part in self._parts if part.role is Role.DRIVER and self._is_run(part)]
        frozen = [part for part in frozen if not self.is_named(part)]
        return frozen + self._constants_for(frozen)

    def _is_run(self, driver: Part) -> bool:
        """A library's top-level loop fills a table, and that of a script which a command names is the benchmark."""
        path, table = PurePosixPath(self.file.name), self._table
        words = re.findall(r"[\w.]+", f"{table.test} {table.benchmark} {table.holdout}")
        is_script = path.name in words or ".".join(path.with_suffix("").parts) in words
        return is_script or driver.name != "the top-level code"

    def _constants_for(self, frozen: Sequence[Part]) -> list[Part]:
        """Find the constants, such as a benchmark's size, that only frozen parts use."""
        unused = [part for part in self._parts if part.role is Role.CONSTANT and not self.is_named(part)]
        free = [part for part in parts_of(self.file.original, self.file.name) if part.role is Role.FUNCTION]
        wanted, needed = (
            {word for part in parts for word in re.findall(r"\w+", part.code)} for parts in (frozen, free)
        )
        functions = {part.name for part in free}
        return [part for part in unused if part.name in wanted - needed - functions]
