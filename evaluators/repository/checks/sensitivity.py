"""Proving that the checks can fail, by breaking the original."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from skerry.evaluators.repository.checks.base import PASSED, Baseline, rejection
from skerry.evaluators.repository.parts.outline import Outline, parts_of
from skerry.evaluators.repository.parts.part import Part
from skerry.evaluators.repository.shell import Failed, Shell, Version
from skerry.evolve.code.trees import grammar_of
from skerry.evolve.errors import listed
from skerry.evolve.types import Evaluation, Outcome

_NONSENSE = "this is ( not a program\n"
_MAX_PROBED = 30
_FROZEN = "frozen functions"
_listed = partial(listed, limit=20)
_REMEDY = "Add a test that checks its result, or have the benchmark print a checksum of what it computes."


@dataclass(frozen=True)
class SensitivityCheck:
    """A candidate may change only functions whose breaking is noticed, since nothing vouches for the others.

    `passes` tells whether a version passes the other checks, and is given the name of its broken function.
    """

    outlines: Sequence[Outline]
    baseline: Baseline
    passes: Callable[[Version, str], bool]

    def run(self, candidate: Version, seed: Version, shell: Shell) -> Evaluation:
        for outline in self.outlines:
            kept = {part.code for part in parts_of(candidate.files[outline.file.name], outline.file.name)}
            for part in outline.functions:
                if part.code not in kept and self.is_unchecked(outline, part, seed, shell):
                    return rejection(
                        f"No test or output depends on {part.name} in {outline.file.name}, so it must stay as it is."
                    )
        names: list[str] = self.baseline.get(_FROZEN, list) if self.baseline.has(_FROZEN) else []
        return (
            Evaluation(Outcome.OK, feedback=f"Nothing checks these functions, so they must stay: {_listed(names)}.")
            if names
            else PASSED
        )

    def probe(self, seed: Version, shell: Shell) -> Evaluation:
        """Break each editable function in turn. The result is `invalid` if the search could not be believed."""
        functions = [(outline, part) for outline in self.outlines for part in outline.functions]
        if len(functions) > _MAX_PROBED:  # Any of the rest is broken when a candidate first changes it.
            checked = next((one for one in functions if not self.is_unchecked(*one, seed, shell)), None)
            functions = [one for one in functions if not checked or one is checked or one[0].is_named(one[1])]
        unchecked = [(outline, part) for outline, part in functions if self.is_unchecked(outline, part, seed, shell)]
        needed = (
            unchecked if len(unchecked) == len(functions) else [one for one in unchecked if one[0].is_named(one[1])]
        )
        if needed:
            names = _listed([f"{outline.file.name}:{part.name}" for outline, part in needed])
            return rejection(f"Nothing notices when {names} returns at once, so a wrong edit would win. {_REMEDY}")
        if not (frozen := self.baseline.get(_FROZEN, lambda: [part.name for _, part in unchecked])):
            return PASSED
        notice = f"Nothing notices when these functions are broken, so they are frozen: {_listed(frozen)}."
        return Evaluation(Outcome.OK, feedback=f"{notice} To let one be edited, add a test of it.")

    def probe_files(self, seed: Version, shell: Shell, *, is_timed: bool) -> Evaluation:
        """Put nonsense in the editable files. A build may hide an error in any one of its sources."""
        names = [outline.file.name for outline in self.outlines if not outline.is_frozen]
        for name in filter(grammar_of, names):
            if self.is_unused([name], seed, shell):
                return rejection(
                    f"Every command succeeds with nonsense in {name}, so code that does not compile could win. Make "
                    "`build` compile that file and fail when compiling does: take out any pipe or `|| true`, and turn "
                    "off any fallback. If the commands do not use the file, take it out of `edit`."
                )
        others = [name for name in names if not grammar_of(name)]
        if not others or not self.is_unused(others, seed, shell):
            return PASSED
        message = (
            f"Every command succeeds with nonsense in {_listed(others)}, so nothing checks a candidate. The "
            "commands may use an installed copy, or an old build that `build` should renew."
        )
        return rejection(message) if is_timed and others == names else Evaluation(Outcome.OK, feedback=message)

    def is_unused(self, names: Sequence[str], seed: Version, shell: Shell) -> bool:
        """Tell whether every command succeeds with nonsense in these files."""
        return bool(self._survives(dict.fromkeys(names, _NONSENSE), "", seed, shell))

    def is_unchecked(self, outline: Outline, part: Part, seed: Version, shell: Shell) -> bool:
        """Tell whether nothing notices when a function is broken."""
        name = f"{outline.file.name}:{part.name}"

        def find() -> bool:
            results = (self._survives({outline.file.name: text}, name, seed, shell) for text in part.broken())
            return next((result for result in results if result is not None), False)

        return self.baseline.get(f"unchecked {name} {part.lines}", find)

    def _survives(self, texts: dict[str, str], function: str, seed: Version, shell: Shell) -> bool | None:
        """Tell whether a broken version passes every check. It is None if that version does not build."""
        broken = Version({**seed.files, **texts})
        if not succeeds(partial(shell.enter, broken)):
            return None
        return self.passes(broken, function)


def succeeds(step: Callable[[], object]) -> bool:
    """Tell whether a step gets by without a failure that is the program's fault."""
    try:
        step()
    except Failed as failure:
        if not failure.is_the_programs_fault:
            raise
        return False
    return True
