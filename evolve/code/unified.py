"""Unified diffs and OpenAI's apply_patch format. Hunks are found by their text, as line numbers are often wrong."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from skerry.evolve.code.blocks import lines_holding, lines_of, with_final_newline
from skerry.evolve.code.fences import Fence
from skerry.evolve.code.filenames import files_mentioned, name_alone
from skerry.evolve.code.frozen import quoted
from skerry.evolve.code.matching import Edit
from skerry.evolve.errors import NoEdit

_ACTION = r"\*\*\* (?:Update File|Add File|Delete File|Move to):"
_START = re.compile(rf"^(?:@@(?: |$)|--- .*\n\+\+\+ |diff --git |\*\*\* Begin Patch|{_ACTION})", re.MULTILINE)
_FILE = re.compile(
    rf"^(?P<action>{_ACTION})(?P<path>.*)\n"
    r"|^(?:diff --git .*\n(?:(?:index|new file|deleted file) .*\n)*)?--- (?P<old>.*)\n\+\+\+ (?P<new>.*)\n"
    r"|^diff --git .* (?P<git>\"?b/.*)\n(?:index .*\n)?",
    re.MULTILINE,
)
_HUNK = re.compile(r"^(@@.*\n(?:@@.*\n)*)", re.MULTILINE)
_HUNK_LINE = re.compile(r"@@(?: -[\d,]++ \+(\d{1,9})[\d,]*+)?(?:[ .]*+@@)?(.*)")
_ENVELOPE = re.compile(
    r"^\*\*\* (?:Begin Patch|End of File).*\n"
    r"|^\*\*\* End Patch(?s:.*?)(?=^\*\*\* |^--- .*\n\+\+\+ |^diff --git |^@@|\Z)",
    re.MULTILINE,
)
_BULLET = re.compile(r"[-+] [\w*`\[]|---+$")


class Patch(NamedTuple):
    """The hunks of a reply, and the files that it gives whole."""

    hunks: list[Edit]
    added: dict[str, str]


def is_unified(fence: Fence) -> bool:
    """Whether the fence holds a diff, perhaps as the input of an `apply_patch` command."""
    code = fence.code.lstrip()
    code = code.partition("\n")[2] if code.startswith(("apply_patch", "git apply", "%%bash")) else code
    return fence.label in ("diff", "patch", "udiff") or _START.match(code) is not None


def patch_in(reply: str, fences: Sequence[Fence], files: Mapping[str, str]) -> Patch:
    """All that a reply's diffs change, whether they are fenced or not. Raises NoEdit."""
    patch = Patch([], {})
    tail = reply.rpartition(fences[-1].delimiter)[2] * fences[-1].closed if fences else reply
    for fence in [*fences, Fence(tail, "", "", "", closed=True)]:
        if lines_holding(fence.lead, "@@", "+++ ", "*** ") and (start := _START.search(fence.lead)):
            _read(fence.lead[start.start() :], fence.lead[: start.start()], files, patch, fenced=False)
        if is_unified(fence):
            start = _START.search(fence.code) if "*** Begin Patch" in fence.code else None
            _read(fence.code[start.start() if start else 0 :], fence.lead, files, patch, fenced=True)
    return patch


def _read(diff: str, lead: str, files: Mapping[str, str], patch: Patch, *, fenced: bool) -> None:
    diff, caption = _ENVELOPE.sub("", with_final_newline(diff)), lead.rstrip().rpartition("\n")[2]
    headers = list(_FILE.finditer(diff))
    stops = [*(header.start() for header in headers), len(diff)]
    named = files_named(name_alone(caption, files), files)
    patch.hunks.extend(_hunks(diff[: stops[0]], named, files_mentioned(caption, files), files, fenced=fenced))
    for header, stop in zip(headers, stops[1:], strict=True):
        section, action = diff[header.end() : stop], header["action"] or ""
        path = header["path"] or re.sub(r'^("?)b/', r"\1", header["new"] or header["git"] or "")
        path = path.strip().partition("\t")[0]
        if "Delete" in action or "Move" in action or path == "/dev/null":
            raise NoEdit("a reply cannot delete or move a file")
        if "Add" in action or (header["old"] or "").startswith("/dev/null"):
            if len(names := files_mentioned(path, files)) != 1 and (len(files) > 1 or len(headers) > 1):
                raise no_file(path, files)
            patch.added[names[0] if names else path] = _sides(_HUNK.sub("", section), files, fenced=fenced)[1]
        else:
            patch.hunks.extend(_hunks(section, files_named(path, files), [], files, fenced=fenced))


def files_named(title: str | None, files: Mapping[str, str]) -> list[str]:
    """The files that a title may mean. A lone file goes by any name. Raises NoEdit if it means none."""
    if not title or len(files) == 1:
        return []
    if not (names := files_mentioned(title, files)):
        raise no_file(title, files)
    return names


def no_file(name: str, files: Mapping[str, object]) -> NoEdit:
    """The error for a reply that names a file which the program lacks."""
    return NoEdit(f"the program has no file {name[:80]}; its files are {', '.join(files)}")


def _hunks(diff: str, named: list[str], likely: list[str], files: Mapping[str, str], *, fenced: bool) -> Iterator[Edit]:
    hunks = ["", *_HUNK.split(diff)]
    for header, body in zip(hunks[::2], hunks[1::2], strict=True):
        search, replacement = _sides(body, files, fenced=fenced)
        parts = _HUNK_LINE.findall(header)
        # The number in the new file is the one that holds once the earlier hunks have been applied.
        line = next((int(number) for number, _ in parts if number), None)
        anchors = [anchor for _, text in parts if (anchor := text.strip(" @"))]
        if search != replacement:
            yield Edit(search, replacement, named or likely, bool(named), line, anchors)


def _sides(body: str, files: Mapping[str, str], *, fenced: bool) -> tuple[str, str]:
    old, new = [], []
    lines = lines_of(body.rstrip("\n") + "\n")
    for line in lines if fenced else _before_prose(lines, files):
        # Models often leave out the space in front of an unchanged line.
        sign, text = line[0], line[1:] if line[0] in " +-" else line
        if sign not in "+\\":
            old.append(text)
        if sign not in "-\\":
            new.append(text)
    while old and new and old[-1] == new[-1] == "\n":
        del old[-1], new[-1]
    return "".join(old), "".join(new)


def _before_prose(lines: Sequence[str], files: Mapping[str, str]) -> Sequence[str]:
    """A hunk outside a fence ends at a sentence or a list, neither of which is a line of the program."""
    known = {line.strip() for text in files.values() for line in text.split("\n")}
    for number, line in enumerate(lines):
        is_list = (
            _BULLET.match(line) and line[1:].strip() not in known and (line[0] == "-" or lines[number - 1] == "\n")
        )
        if is_list or (line[0] not in " +-\\\n" and line.strip() not in known):
            if any(rest[0] in "+-" and not _BULLET.match(rest) for rest in lines[number:]):
                raise NoEdit(f"it is unclear whether the diff ends at {quoted(line)}; put it in a fence")
            return lines[:number]
    return lines
