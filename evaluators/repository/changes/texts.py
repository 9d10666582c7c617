"""What a change does to one source file."""

import difflib
from collections.abc import Sequence

from skerry.evaluators.repository.edits import EditedFile, plain_text
from skerry.evaluators.repository.parts.outline import parts_of
from skerry.evaluators.repository.parts.part import Part, Role
from skerry.evolve.code.blocks import lines_of


def changed_functions(name: str, old: str, new: str) -> list[Part]:
    """The original's functions that are changed or gone."""
    kept = {(part.name, part.code) for part in parts_of(new, name)}
    return [part for part in parts_of(old, name) if part.role is Role.FUNCTION and (part.name, part.code) not in kept]


def edited_file(name: str, old: str, new: str) -> EditedFile:
    """Mark the lines whose calls are compared.

    Public functions that change by themselves must each answer as before. Any other change may be to an agreement
    among the file's own parts, so then only the calls that enter the file count.
    """
    functions, before = changed_functions(name, old, new), lines_of(plain_text(old))
    inside = {line for part in functions for line in part.lines}
    steps = difflib.SequenceMatcher(None, before, lines_of(plain_text(new))).get_opcodes()
    lost = {line for step, start, stop, *_ in steps if step != "equal" for line in range(start, stop)}
    are_public = all(part.name.isidentifier() and not part.name.startswith("_") for part in functions)
    if name.endswith(".py") and functions and are_public and not any(before[line].strip() for line in lost - inside):
        return EditedFile(name, old, [(part.lines.start, part.lines.stop) for part in functions])
    return EditedFile(name, old, [(0, len(before))])


def with_original(parts: Sequence[Part], name: str, old: str, new: str) -> str:
    """The new text with these parts of the old one put back, and without any test that the old one lacks."""
    kinds = {(part.role, part.name) for part in parts}
    theirs = [part for part in parts_of(new, name) if (part.role, part.name) in kinds or part.role is Role.TEST]
    if sorted(part.code for part in theirs) == sorted(part.code for part in parts):
        return new
    before, after, waiting = lines_of(plain_text(old)), lines_of(plain_text(new)), list(parts)
    replacements = []
    for part in sorted(theirs, key=lambda part: part.lines.start):
        if same := next((one for one in waiting if one.name == part.name), None):
            waiting.remove(same)
            replacements.append((part.lines, _lines(before, same)))
        elif "doctest" in part.name and name.endswith(".py"):  # A docstring may be its function's whole body.
            replacements.append((part.lines, [line.replace(">>>", "") for line in _lines(after, part)]))
        else:
            replacements.append((part.lines, []))
    for lines, text in reversed(replacements):
        after[lines.start : lines.stop] = text
    dropped = (part for part in waiting if "doctest" not in part.name and not before[part.lines.start][0].isspace())
    return "".join([*after, *(line for part in dropped for line in _lines(before, part))])


def _lines(lines: list[str], part: Part) -> list[str]:
    return lines[part.lines.start : part.lines.stop]
