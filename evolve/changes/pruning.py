"""The smallest edit that keeps a winner's gain.

Checks may be weak, and a change that only keeps the program right never pays. So what looks like one is not tried.
"""

import keyword
import re
import sys
from collections.abc import Callable, Collection
from functools import cached_property

from skerry.evolve.changes.ablation import Ablation
from skerry.evolve.changes.cached_evaluator import CachedEvaluator
from skerry.evolve.changes.definitions import definitions_in
from skerry.evolve.changes.splitting import Changes, changes_between
from skerry.evolve.changes.statements import IMPORT, WORD, Lines, is_container
from skerry.evolve.code.blocks import lines_of

_MAX_CHANGES = 64
_WRITTEN = re.compile(
    r"(?:\.|->|\bglobal |\bdel )(\w+)(?=\s*(?:[-+]?=(?!=)|\+\+|\[|\n))|"
    r"\b(\w++)(?=\[.*\]\s*=(?!=)|\.\w*(?i:clear|pop|add|append|insert|push|remove|discard|delete|set|update|reset)\w*\()|"
    r"^[ \t]+(\w+)(?=\s*(?:[-+]?=(?!=)|\+\+).*;)",
    re.MULTILINE,
)
_LASTING = re.compile(r"(?:\.|->)\w+|^\w[^(=\n]*[=;]|^[ \t]*(?:static|private) [^(=\n]*[=;]", re.MULTILINE)
_GUARD = re.compile(r"\b(?:if|try|with|raise|throw|assert\w*|defer|del|global|nonlocal|break|continue)\b")
_VARIABLE = re.compile(r"\b[^\W\d]\w*\b(?!\()")
_NO_VARIABLES = {*keyword.kwlist, "self", "this", "let", "const", "var", "mut", "int"}


class _WholeDefinitions(Changes):
    """Each function is as the winner has it, or as the seed has it."""

    def shortens(self, number: int) -> bool:
        return False  # A removal makes a patch longer too.

    def can_revert(self, numbers: Collection[int]) -> bool:
        """What writes to new state, as the clearing of a cache does, stays while any other change has that state."""
        kept = set[str]().union(*(self._names[number - 1] for number in self.numbers if number not in numbers))
        return not any(self._state[number - 1] & kept for number in numbers)

    def looks_idle(self, number: int) -> bool:
        """A timing that finds no difference takes longest, so new code that nothing mentions is spared one."""
        change = self._changes[number - 1]
        names = [one.name for one in definitions_in(self._new(change), self._filename).values()]
        elsewhere = WORD.findall(self._winner[: change.start] + self._winner[change.stop :])
        is_unused = all(name and not name.startswith("__") and name not in elsewhere for name in names)
        return is_unused and not change.old.strip() and self.can_revert({number})

    def _opens(self, statement: Lines) -> bool:
        return is_container(statement)

    @cached_property
    def _state(self) -> list[set[str]]:
        """For each change, the new names that it writes to and that outlive a call."""
        lasting = set(WORD.findall(" ".join(_LASTING.findall(self._winner))))
        written = (set(map("".join, _WRITTEN.findall(self._new(change)))) for change in self._changes)
        return [names & novel & lasting for names, novel in zip(written, self._names, strict=True)]


class _LoneStatements(Changes):
    """Within a function that pays, a statement may go if it guards nothing and shares no variable with a change."""

    def shortens(self, number: int) -> bool:
        return False

    def can_revert(self, numbers: Collection[int]) -> bool:
        return self._lone.issuperset(numbers)

    @cached_property
    def _lone(self) -> set[int]:
        modules = {word for line in lines_of(self._winner) if IMPORT.match(line) for word in WORD.findall(line)}
        texts = {number: (one.old, self._new(one)) for number, one in enumerate(self._changes, 1)}
        variables = {
            number: set(_VARIABLE.findall(" ".join(pair))) - _NO_VARIABLES - modules for number, pair in texts.items()
        }

        def is_tied(number: int, other: int) -> bool:
            return bool(variables[number] & variables[other] or self.relatedness(number, other))

        return {
            number
            for number, (_, new) in texts.items()
            if new.strip()
            and not _GUARD.search(new)
            and not any(is_tied(number, other) for other in texts if other != number)
        }


async def pruned(
    seed: str, winner: str, filename: str, evaluator: CachedEvaluator, deadline: float
) -> tuple[str, bool]:
    """The winner without the changes that do not pay, and whether there was time to try all of them."""
    bar, source, is_complete = await evaluator.measure(winner), winner, True
    for splitting in (_WholeDefinitions, _LoneStatements):
        changes = splitting(seed, source, filename, _MAX_CHANGES)
        ablation = Ablation(changes, evaluator, bar, sys.maxsize, deadline)
        await ablation.drop_dead_weight()
        source, is_complete = changes.without(ablation.reverted), is_complete and ablation.is_complete
        if evaluator.loss(measured := await evaluator.measure(source), bar) < 0:
            bar = measured
    return _with_layout_of(seed, source, evaluator.are_alike), is_complete


def _with_layout_of(seed: str, source: str, are_alike: Callable[[str, str], bool]) -> str:
    """Put back the seed's comments, blank lines and formatting, but keep the gap that follows new code."""
    changes = list(changes_between(seed, source, lambda _: True))
    ends_of_new_code = {
        change.stop for change in changes if not change.old.strip() and source[change.start : change.stop].strip()
    }
    for start, stop, old in reversed(changes):
        if start not in ends_of_new_code and are_alike(source, tidier := source[:start] + old + source[stop:]):
            source = tidier
    return source
