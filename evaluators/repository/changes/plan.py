"""The versions of a repository that are run to judge a change.

The change is judged by the revision's tests and benchmarks, so that editing those cannot help it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from skerry.evaluators.repository.calls.boundary import module_of
from skerry.evaluators.repository.changes.revision import Comparison, Content, Difference
from skerry.evaluators.repository.changes.roles import Roles, is_source
from skerry.evaluators.repository.changes.texts import edited_file, with_original
from skerry.evaluators.repository.edits import EditedFile
from skerry.evaluators.repository.parts.outline import Outline, parts_of
from skerry.evaluators.repository.parts.part import Role
from skerry.evaluators.repository.table import Repository

# A request names a version where a search's has a program's text.
ORIGINAL = "the revision\n"
CHANGE = "the change, with the revision's tests and benchmarks\n"
OLD_DRIVERS = "the change, also with the revision's scripts and recipes\n"
AS_IT_IS = "the working tree\n"
_MAX_PARSED_BYTES = 2**21


class Variant(NamedTuple):
    """The revision with these texts in its edited files, and with the working tree's state of the `others`."""

    texts: Mapping[str, str]
    others: Sequence[str]


@dataclass
class Plan:
    """The variants to run, and the files by their part in them."""

    table: Repository
    comparison: Comparison
    edited: list[EditedFile] = field(default_factory=list)
    held: list[str] = field(default_factory=list)  # The change is judged without its tests in these.
    shared: list[str] = field(default_factory=list)  # These are new, and the revision is given them too.
    renamed: list[str] = field(default_factory=list)
    drivers: list[str] = field(default_factory=list)
    variants: dict[str, Variant] = field(default_factory=dict)


def plan_for(table: Repository, comparison: Comparison) -> Plan:
    """Sort the files of a change. A variant that would repeat an earlier one is left out."""
    plan, roles, texts, others = Plan(table, comparison), Roles(table, comparison), dict[str, str](), list[str]()
    for name, difference in comparison.differences.items():
        if roles.is_yardstick(name):
            (plan.shared if not difference.old and roles.is_needed_by_both(name) else plan.held).append(name)
            continue
        roles.require_an_original(name)
        if pair := _source_texts(name, difference):
            plan.edited.append(edited_file(name, *pair))
            tests = [part for part in parts_of(pair[0], name) if part.role is Role.TEST]
            texts[name] = with_original(tests, name, *pair)
        (plan.held if pair and texts[name] != pair[1] else others).append(name)
    for file in _watchers(plan, roles, others):
        plan.edited.append(file)
        texts[file.name] = file.original
    for file, forwarding in _renamed(plan, others):
        plan.edited.append(file)
        texts[file.name] = forwarding
        plan.renamed.append(file.name)
        others.remove(file.name)
    originals = {file.name: file.original for file in plan.edited}
    plan.table = table.model_copy(update={"edit": tuple(originals)})  # None of these is then taken for a test.
    variants = {ORIGINAL: Variant(originals, []), CHANGE: Variant(texts, others)}
    variants[OLD_DRIVERS] = _with_old_drivers(plan, roles, variants[CHANGE])
    for name, variant in variants.items():
        if variant not in plan.variants.values():
            plan.variants[name] = variant
    if plan.held or plan.renamed:
        plan.variants[AS_IT_IS] = Variant(originals, [*others, *plan.held, *plan.renamed])
    return plan


def _source_texts(name: str, difference: Difference) -> tuple[str, str] | None:
    old, new = (_parsable(content) for content in difference)
    return (old, new) if is_source(name) and old and new is not None else None


def _parsable(content: Content | None) -> str | None:
    return content.text if content and len(content.data) <= _MAX_PARSED_BYTES else None


def _watchers(plan: Plan, roles: Roles, others: Sequence[str]) -> list[EditedFile]:
    """Python files whose calls show a change that lies elsewhere: in data that they read, or in a moved module."""
    differences, texts = plan.comparison.differences, {}
    for name in others:
        old, new = differences[name]
        if old and not new and f"{name.removesuffix('.py')}/__init__.py" in others:
            texts[name] = old.text
        elif old and not is_source(name):
            readers = (one for one in roles.readers_of(name) if one.endswith(".py") and one not in differences)
            texts |= {one: Content((plan.table.path / one).read_bytes(), "").text for one in readers}
    return [edited_file(name, text, text) for name, text in texts.items() if text]


def _renamed(plan: Plan, others: Sequence[str]) -> list[tuple[EditedFile, str]]:
    """Python modules whose functions have all moved, each with a text that forwards the recorded calls to them.

    A moved class would differ from the original by its module's name, so a module with a class is left alone.
    """
    differences, watched = plan.comparison.differences, {file.name for file in plan.edited}
    tree = dict.fromkeys([*plan.comparison.tracked, *others])
    modules = {name: differences[name] for name in others if name.endswith(".py") and name not in watched}
    added = {name: _functions_in(name, _parsable(new) or "") for name, (old, new) in modules.items() if not old}
    found = []
    for name, (old, new) in modules.items():
        if new or not (text := _parsable(old)) or re.search(r"(?m)^[ \t]*class ", text):
            continue
        functions = _functions_in(name, text)
        if home := next((other for other, own in added.items() if functions and functions <= own), None):
            forwarding = f"from {module_of(home, tree)[0]} import {', '.join(sorted(functions))}\n"
            found.append((edited_file(name, text, text), forwarding))
    return found


def _functions_in(name: str, text: str) -> set[str]:
    return {part.name for part in parts_of(text, name) if part.role is Role.FUNCTION}


def _with_old_drivers(plan: Plan, roles: Roles, change: Variant) -> Variant:
    """A script, a recipe or a `main` may hold both code and workload, so a change is tried with and without its own."""
    differences = plan.comparison.differences
    changed = [name for name in differences if name in change.others or name in change.texts]
    whole = [name for name in changed if differences[name].old and roles.drives(name)]
    if not any(is_source(name) for name in changed if name not in whole):
        whole = []
    texts = dict(change.texts)
    for file in plan.edited:
        entire = file._replace(spans=[(0, file.original.count("\n") + 1)])
        frozen = Outline(entire, plan.table).frozen
        if file.name in plan.renamed:
            continue
        if file.name in whole:
            texts[file.name] = file.original
        elif any(part.role is Role.DRIVER for part in frozen):
            texts[file.name] = with_original(frozen, file.name, file.original, texts[file.name])
    plan.drivers = sorted({*whole, *(name for name in texts if texts[name] != change.texts[name])})
    return Variant(texts, [name for name in change.others if name not in plan.drivers])
