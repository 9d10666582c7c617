"""What the model is told about a repository, beside the files that it edits."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os.path import commonpath
from pathlib import Path, PurePosixPath

from skerry.evaluators.repository.edits import EditedFile
from skerry.evaluators.repository.table import Repository
from skerry.evolve.code.blocks import Layout
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.syntax import language_of
from skerry.evolve.code.trees import grammar_of
from skerry.evolve.errors import InputError
from skerry.evolve.prompting.outline import definitions_used
from skerry.evolve.system.files import read_text

_MAX_OUTLINES, _OUTLINE_CHARACTERS, _MAX_SHOWN_BYTES = 4, 1200, 50_000
IMPORT = re.compile(r"^[ \t]*+(?:import|from|use|mod|#include|.*\brequire\()(.*)", re.MULTILINE)


def describe(table: Repository, files: Sequence[str], edited: Sequence[EditedFile], goal: str) -> str:
    """The user's `goal` or else a default, the commands, the files in `show`, and outlines of imported files."""
    if not goal and table.benchmark:
        goal = "Improve the benchmark's result." if table.metric else "Make the code faster, and keep its behaviour."
    facts = [f"You are editing {', '.join(file.name for file in edited)} in a repository, and no other file."]
    if table.test:
        facts.append(f"`{table.test}` must pass.")
    if table.benchmark:
        how = f"prints the score, as `{table.metric}`" if table.metric else "is timed against the original code"
        facts.append(f"`{table.benchmark}` {how}.")
    shown = [_section(name, "", read_text(table.path / name, _MAX_SHOWN_BYTES)) for name in table.show]
    blocks = "".join(block for file in edited for block in Layout.of(file.marked).blocks)
    outlines = []
    # Prompts for a timed repository choose by its profile, where its language has a parser.
    unparsed = [
        file for file in edited if not (table.is_timed and (file.name.endswith(".py") or grammar_of(file.name)))
    ]
    others = sorted(set(files) - {*table.show, *(file.name for file in edited)})
    for name in imported_by({file.name: file.original for file in unparsed}, others):
        with suppress(InputError):
            outline = definitions_used(read_text(table.path / name), blocks, _OUTLINE_CHARACTERS, name)
            if outline:
                outlines.append(_section(name, " in outline", outline))
    shown += outlines[:_MAX_OUTLINES]
    return "\n\n".join(filter(None, [goal, " ".join(facts), *shown]))


def _section(name: str, how: str, text: str) -> str:
    return f"For reference, this is {name}{how}:\n\n{fenced(text, language_of(name))}"


def imported_by(texts: Mapping[str, str], files: Sequence[str]) -> list[str]:
    """For each name in a line that imports, the nearest of the `files` with that name and language."""
    found: list[str] = []
    for importer, text in texts.items():
        words = re.findall(r"\w[\w-]*", " ".join(IMPORT.findall(text)))
        suffixes = (PurePosixPath(importer).suffix, ".h", ".hpp")
        wanted = {word + suffix for word in words for suffix in suffixes}
        matches = [name for name in files if name.rpartition("/")[2] in wanted]
        for name in sorted(matches, key=lambda name: -len(commonpath([name, importer]))):
            if (base := Path(name).name) in wanted and name not in texts and name not in found:
                wanted.remove(base)
                found.append(name)
    return found
