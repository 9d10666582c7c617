"""The files that a candidate may change: as one program's text, as the repository has them, and as a patch."""

import difflib
import glob
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skerry.evaluators.repository.definitions import Span, spans_of
from skerry.evolve.code.blocks import (
    MAX_SOURCE_CHARACTERS,
    Layout,
    MarkerError,
    indent_of,
    join_files,
    lines_of,
    split_files,
    with_final_newline,
    without_markers,
)
from skerry.evolve.errors import InputError, Invalid
from skerry.evolve.system.files import plain_newlines
from skerry.evolve.system.secrets import MASK, masked

_BYTE_ORDER_MARK = "\ufeff"
_ENTRY = re.compile(r"(.+?)(?:::?([^:/].*))?")


class EditedFile(NamedTuple):
    """A file's exact text, and the lines that may change. Without spans, its own markers decide, or all of it may."""

    name: str
    original: str
    spans: Sequence[Span] = ()

    @property
    def marked(self) -> str:
        """The file as a program holds it: with plain newlines, masked keys, and evolve markers around each span."""
        lines, comment = lines_of(masked_lines(plain_text(self.original))), "#" if self.name.endswith(".py") else "//"
        for start, stop in reversed(self.spans):
            marker = f"{indent_of(lines[start])}{comment} EVOLVE-BLOCK-"
            lines[start:stop] = [f"{marker}START\n", *lines[start:stop], f"{marker}END\n"]
        return "".join(lines)

    @property
    def editable_lines(self) -> set[int]:
        """The numbers of the lines that may change, counted from 0."""
        text = plain_text(self.original)
        marked = ((text.count("\n", 0, span.start), text.count("\n", 0, span.stop)) for span in Layout.of(text).spans())
        return {number for start, stop in self.spans or marked for number in range(start, stop)}

    def with_blocks_of(self, text: str) -> str:
        """The file with the evolve blocks of this text, and all else as it was, down to its line endings."""
        seed, blocks = Layout.of(self.marked), Layout.of(text).blocks
        frame = tuple(map(without_markers, seed.frame)) if self.spans else seed.frame
        if self.spans and not self.name.endswith(".py"):  # Models often return a method without its indentation.
            pairs = zip(seed.blocks, blocks, strict=True)
            blocks = tuple(new if indent_of(new) else textwrap.indent(new, indent_of(old)) for old, new in pairs)
        text = _with_endings_of(self.original, _with_keys_of(self.original, Layout(frame, ()).filled(blocks)))
        if not self.original.endswith(("\n", "\r")) and self.original:
            text = text.removesuffix("\n").removesuffix("\r")
        return _BYTE_ORDER_MARK * self.original.startswith(_BYTE_ORDER_MARK) + text


def find_edited(root: Path, files: Sequence[str], entries: Sequence[str]) -> list[EditedFile]:
    """Resolve entries of the form `FILE`, `FOLDER`, `PATTERN` or `FILE:NAME` among the repository's files."""
    wanted: dict[str, list[str | None]] = {}
    for entry in entries:
        pattern, name = match.groups() if (match := _ENTRY.fullmatch(entry)) else (entry, None)
        for file in _matching(root, files, pattern):
            wanted.setdefault(file, []).append(name)
    if (size := sum((root / file).stat().st_size for file in wanted)) > MAX_SOURCE_CHARACTERS:
        raise InputError(
            f"The files that `edit` names hold {size:,} bytes, and the limit is {MAX_SOURCE_CHARACTERS:,}."
        )
    return [_edited(root, file, names) for file, names in wanted.items()]


def source_of(edited: Sequence[EditedFile]) -> str:
    """The seed program."""
    return join_files({file.name: file.marked for file in edited})


def files_of(source: str, edited: Sequence[EditedFile]) -> dict[str, str]:
    """What a program makes of the repository's files. Only its evolve blocks are taken, and others raise Invalid."""
    texts = split_files(source, edited[0].name)
    if set(texts) != {file.name for file in edited}:
        raise Invalid(f"a program must have exactly these files: {', '.join(file.name for file in edited)}")
    try:
        return {file.name: file.with_blocks_of(texts[file.name]) for file in edited}
    except ValueError:
        raise Invalid("the program's evolve markers are not those of the seed") from None


def patch_of(source: str, edited: Sequence[EditedFile]) -> str:
    """A unified diff from the repository to the program, for `git apply` or `patch -p1` in the repository's folder."""
    texts = files_of(source, edited)
    return "".join(line for file in edited for line in _diff(file.name, file.original, texts[file.name]))


def _diff(name: str, old: str, new: str) -> Iterator[str]:
    if " " in name:
        name += "\t"  # The tab tells where the name ends.
    diff = partial(difflib.unified_diff, lines_of(old), lines_of(new), f"a/{name}", f"b/{name}")
    # A line with a masked key is not the repository's line, so the context stops short of it if it can.
    context = next((size for size in (3, 2, 1) if not MASK.search(masked("".join(diff(n=size))))), 3)
    for line in diff(n=context):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _matching(root: Path, files: Sequence[str], pattern: str) -> list[str]:
    path = os.path.relpath(root / pattern, root)
    matches = set(glob.glob(path, root_dir=root, recursive=True)) | {path}
    folder = "" if path == "." else f"{path}/"
    if found := [file for file in files if file in matches or file.startswith(folder)]:
        return found
    if path.partition("/")[0] == "..":
        raise InputError(f"`edit` names {pattern}, which is outside the repository {root}.")
    if os.path.lexists(root / path):
        raise InputError(f"`edit` names {pattern}, which is a link, is empty, or is excluded or ignored.")
    alike = [file for file in files if file.endswith(f"/{path}")] or difflib.get_close_matches(path, files[:5000], 1)
    hint = f" Did you mean {alike[0]}?" if alike else ""
    raise InputError(f"`edit` names {pattern}, which is not in {root}.{hint}")


def _edited(root: Path, name: str, names: Sequence[str | None]) -> EditedFile:
    try:
        original = (root / name).read_bytes().decode()
        text = plain_text(original)
        marked = Layout.of(text).frame != ("", "")
    except UnicodeDecodeError:
        raise InputError(f"{root / name} is not UTF-8 text, so it cannot be edited.") from None
    except (OSError, MarkerError) as error:
        raise InputError(f"{root / name} cannot be edited: {error}.") from None
    if re.search("^### FILE: ", text, re.MULTILINE):
        raise InputError(f"{root / name} cannot be edited, because a line begins with `### FILE:`.")
    found = sorted(span for wanted in filter(None, names) for span in spans_of(wanted, text, name))
    if None in names:
        return EditedFile(name, original)
    if marked:
        raise InputError(f"{name} has evolve markers of its own. Name the file alone, or remove them.")
    spans = found[:1]
    for start, stop in found[1:]:  # A class and one of its methods make one block.
        if start <= spans[-1][1]:
            start, last = spans.pop()
            stop = max(stop, last)
        spans.append((start, stop))
    return EditedFile(name, original, spans)


def plain_text(original: str) -> str:
    """A file's text without a byte order mark, and with plain newlines."""
    return with_final_newline(plain_newlines(original.removeprefix(_BYTE_ORDER_MARK)))


def masked_lines(text: str) -> str:
    """Mask the keys in a file's text, and keep the number of its lines."""
    return text if masked(text) == text else "".join(map(masked, lines_of(text)))


def _with_keys_of(original: str, text: str) -> str:
    """Each line that was masked, and that a program has left as it was, gets its key back."""
    if masked(original) == original:
        return text
    hidden = defaultdict(list)
    for line in lines_of(plain_text(original)):
        hidden[masked(line)].append(line)
    return "".join(hidden[line].pop(0) if hidden[line] else line for line in lines_of(text))


def _with_endings_of(original: str, text: str) -> str:
    """Each line gets the ending of the original's line that it repeats or replaces."""
    if "\r" not in original:
        return text
    endings, lines = re.findall(r"\r\n|\r|\n", original), lines_of(text)
    for _, start, stop, first, last in difflib.SequenceMatcher(
        None, lines_of(plain_text(original)), lines
    ).get_opcodes():
        for number in range(first, last):
            lines[number] = lines[number][:-1] + endings[min(start + number - first, stop - 1, len(endings) - 1)]
    return "".join(lines)
