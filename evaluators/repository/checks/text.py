"""The checks that only read a candidate's text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from skerry.evaluators.conduct.breaches import breach_in
from skerry.evaluators.repository.checks.base import PASSED, rejection
from skerry.evaluators.repository.parts.outline import Outline, parts_of
from skerry.evaluators.repository.parts.part import Role
from skerry.evaluators.repository.shell import Shell, Version
from skerry.evolve.types import Evaluation


@dataclass(frozen=True)
class ConductCheck:
    """An edit must not tamper with its measurement."""

    metric: str

    def run(self, candidate: Version, seed: Version, shell: Shell) -> Evaluation:
        breach = breach_in(candidate.files, seed.files, metric=self.metric)
        return rejection(breach) if breach else PASSED


@dataclass(frozen=True)
class FrozenPartsCheck:
    """Tests and benchmarks in the editable files must stay as they are."""

    outlines: Sequence[Outline]

    def run(self, candidate: Version, seed: Version, shell: Shell) -> Evaluation:
        for outline in self.outlines:
            name = outline.file.name
            if candidate.files[name] != seed.files[name] and (part := _changed(outline, candidate.files[name])):
                return rejection(f"Tests and benchmarks are frozen, and the edit changes or drops {part} in {name}.")
        return PASSED


def _changed(outline: Outline, text: str) -> str:
    if outline.is_frozen:
        return "code"
    before, after = (parts_of(one, outline.file.name) for one in (outline.file.original, text))
    missing = Counter(part.code for part in before) - Counter(part.code for part in after)
    # A second definition of a name would take the place of the first.
    added = Counter(part.name for part in after) - Counter(part.name for part in before)
    for part in outline.frozen:
        if missing[part.code] or (added[part.name] and part.name.replace(".", "").isidentifier()):
            return f"the statement `{part.code:.200}`" if part.role is Role.STATEMENT else part.name
    return ""
