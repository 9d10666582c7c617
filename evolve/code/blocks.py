"""The structure of a program's text: its files, its evolve blocks and the frozen frame around them.

A program of several files is still one text, in which a `### FILE: name` line opens each file.
"""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from skerry.evolve.code.markers import code_before_marker, marker_of, markers_of

MAX_SOURCE_CHARACTERS = 200_000
TRIPLE_QUOTES = ('"""', "'''")
_HEADER = re.compile(r"^### FILE: (\S.*)\n", re.MULTILINE)
_STATEMENT_HEAD = re.compile(r'\n("""|\w[\w *&]*+(?=[(:=])|(?:\w|#\w).*)')


class MarkerError(ValueError):
    """The markers do not pair up."""


def lines_of(text: str) -> list[str]:
    """Lines with their endings. Unlike str.splitlines, this keeps form feeds inside their line."""
    return io.StringIO(text, newline="\n").readlines()


def lines_holding(text: str, *parts: str) -> list[tuple[int, str]]:
    """The lines that hold any of the parts, with their offsets. This is far faster than reading every line."""
    lines = {}
    for part in parts:
        stop = text.find(part[0])  # One character is found much faster than several.
        while stop >= 0 and (found := text.find(part, stop)) >= 0:
            start, stop = text.rfind("\n", 0, found) + 1, text.find("\n", found) + 1 or len(text)
            lines[start] = text[start:stop]
    return sorted(lines.items())


def indent_of(line: str) -> str:
    """The spaces and tabs at the start of a line."""
    return line[: len(line) - len(line.lstrip(" \t"))]


def without_markers(text: str) -> str:
    """The text without its markers. Code that shares a line with one stays."""
    pieces, start = [], 0
    for offset, line, _ in _marker_lines(text):
        pieces += [text[start:offset], code_before_marker(line)]
        start = offset + len(line)
    return "".join(pieces) + text[start:]


def with_final_newline(text: str) -> str:
    """The text with a newline at its end, unless it is empty."""
    return text if text.endswith("\n") or not text else text + "\n"


def split_files(source: str, main: str) -> dict[str, str]:
    """The program's files by name. A text without file headers is the single file `main`."""
    if not _HEADER.match(source):
        return {main: source}
    _, *parts = _HEADER.split(source)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def join_files(files: Mapping[str, str]) -> str:
    """The files as one text, with a header above each if there are several."""
    if len(files) == 1:
        return next(iter(files.values()))
    return "".join(f"### FILE: {name}\n{with_final_newline(text)}" for name, text in files.items())


@dataclass(frozen=True, slots=True)
class Layout:
    """A text as `frame[0] + blocks[0] + frame[1] + ...`. Markers and headers belong to the frame."""

    frame: tuple[str, ...]
    blocks: tuple[str, ...]

    @classmethod
    def of(cls, source: str) -> "Layout":
        """The layout of a program. Raises MarkerError if its markers do not pair up."""
        if not _HEADER.match(source):
            parts = list(_alternating_parts(source))
        else:
            parts = [""]
            _, *files = _HEADER.split(source)
            for name, text in zip(files[::2], files[1::2], strict=True):
                first, *rest = _alternating_parts(text)
                parts[-1] += f"### FILE: {name}\n{first}"
                parts += rest
        return cls(tuple(parts[::2]), tuple(parts[1::2]))

    def filled(self, blocks: Sequence[str]) -> str:
        """The program with these blocks in place of its own."""
        pairs = zip(blocks, self.frame[1:], strict=True)
        return self.frame[0] + "".join(with_final_newline(block) + frozen for block, frozen in pairs)

    def spans(self) -> list[range]:
        """The character offsets of each block."""
        spans, offset = [], 0
        for frozen, block in zip(self.frame, self.blocks, strict=False):
            offset += len(frozen)
            spans.append(range(offset, offset + len(block)))
            offset += len(block)
        return spans


@lru_cache(256)  # The same parents and examples are shown again and again.
def editable_text(source: str) -> str:
    """The text that a rewrite must return: a lone block by itself, or else each block between its markers.

    A file without markers is given whole. A lone block keeps its markers if it is empty, or if it could be taken
    for a copy of the frozen text.
    """
    layout = Layout.of(source)
    if len(layout.blocks) == 1 and not _HEADER.match(source):
        (block,) = layout.blocks
        if block.strip() and not _statement_heads(block) & _statement_heads("".join(layout.frame)):
            return block
    return join_files({name: _marked_blocks(text) for name, text in split_files(source, "").items()})


def _statement_heads(text: str) -> set[str]:
    """How each unindented statement begins, such as `def f` or `N`."""
    return set(_STATEMENT_HEAD.findall("\n" + text))  # A newline is found much faster than a line's start.


def _marked_blocks(text: str) -> str:
    layout = Layout.of(text)
    if not any(layout.frame):
        return text
    parts = zip(layout.frame, layout.blocks, layout.frame[1:], strict=False)
    return "".join(lines_of(before)[-1] + block + lines_of(after)[0] for before, block, after in parts)


def _marker_lines(text: str) -> list[tuple[int, str, str]]:
    """The offset, the text and the marker of each line that has one."""
    lines = lines_holding(text, "EVOLVE-BLOCK-")
    if not all(marker_of(line) for _, line in lines):
        lines = lines_holding(text, "EVOLVE-BLOCK-", *TRIPLE_QUOTES)
    markers = markers_of([line for _, line in lines])
    return [(offset, line, marker) for (offset, line), marker in zip(lines, markers, strict=True) if marker]


@lru_cache(16)
def _alternating_parts(text: str) -> tuple[str, ...]:
    cuts = [0]
    for offset, line, marker in _marker_lines(text):
        inside = len(cuts) % 2 == 0
        if inside != (marker == "END"):
            number = text.count("\n", 0, offset) + 1
            raise MarkerError(f"line {number} has an EVOLVE-BLOCK-{marker} out of turn")
        if inside and offset == cuts[-1] and code_before_marker(line):
            number = text.count("\n", 0, offset) + 1
            raise MarkerError(f"the block that ends on line {number} is empty; put its markers on lines of their own")
        cuts.append(offset if inside else offset + len(line))
    if len(cuts) % 2 == 0:
        raise MarkerError("an EVOLVE-BLOCK-START has no EVOLVE-BLOCK-END; add one on a line of its own below the block")
    return tuple(text[start:stop] for start, stop in pairwise([*cuts, len(text)])) if cuts[1:] else ("", text, "")
