"""The structure of a program's text: its files, its evolve blocks and the frozen frame around them.

A program of several files is still one text, in which a `### FILE: name` line opens each file.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from skerry.evolve.code.markers import code_before_marker, markers_of

MAX_SOURCE_CHARACTERS = 200_000
_HEADER = re.compile(r"^### FILE: (\S.*)\n", re.MULTILINE)
_STATEMENT_HEAD = re.compile(r'^(?:"""|\w[\w *&]*+(?=[(:=])|(?:\w|#\w).*)', re.MULTILINE)


class MarkerError(ValueError):
    """The markers do not pair up."""


def lines_of(text: str) -> list[str]:
    """Lines with their endings. Unlike str.splitlines, this keeps form feeds inside their line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def indent_of(line: str) -> str:
    """The spaces and tabs at the start of a line."""
    return line[: len(line) - len(line.lstrip(" \t"))]


def without_markers(text: str) -> str:
    """The text without its markers. Code that shares a line with one stays."""
    lines = lines_of(text)
    return "".join(
        code_before_marker(line) if marker else line for line, marker in zip(lines, markers_of(lines), strict=True)
    )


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
            parts = _alternating_parts(source)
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
    return set(_STATEMENT_HEAD.findall(text))


def _marked_blocks(text: str) -> str:
    layout = Layout.of(text)
    if not any(layout.frame):
        return text
    parts = zip(layout.frame, layout.blocks, layout.frame[1:], strict=False)
    return "".join(lines_of(before)[-1] + block + lines_of(after)[0] for before, block, after in parts)


def _alternating_parts(text: str) -> list[str]:
    if "EVOLVE-BLOCK-" not in text:
        return ["", text, ""]
    parts: list[list[str]] = [[]]
    lines = lines_of(text)
    for number, (line, marker) in enumerate(zip(lines, markers_of(lines), strict=True), 1):
        inside = len(parts) % 2 == 0
        match marker:
            case None:
                parts[-1].append(line)
            case "START" if not inside:
                parts[-1].append(line)
                parts.append([])
            case "END" if inside and not parts[-1] and code_before_marker(line):
                raise MarkerError(
                    f"the block that ends on line {number} is empty; put its markers on lines of their own"
                )
            case "END" if inside:
                parts.append([line])
            case _:
                raise MarkerError(f"line {number} has an EVOLVE-BLOCK-{marker} out of turn")
    if len(parts) % 2 == 0:
        raise MarkerError("an EVOLVE-BLOCK-START has no EVOLVE-BLOCK-END; add one on a line of its own below the block")
    return ["".join(part) for part in parts] if len(parts) > 1 else ["", text, ""]
