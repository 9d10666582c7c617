"""Rewrites: the evolve blocks alone, or with any part of the frozen text repeated around them."""

from collections.abc import Mapping, Sequence

from skerry.evolve.code.additions import split_class_body, with_additions
from skerry.evolve.code.annotations import with_postponed_annotations
from skerry.evolve.code.blocks import (
    Layout,
    indent_of,
    join_files,
    lines_of,
    split_files,
    with_final_newline,
    without_markers,
)
from skerry.evolve.code.elisions import is_elision
from skerry.evolve.code.frozen import FrozenCode, MarkedFile, read_file
from skerry.evolve.code.markers import markers_of
from skerry.evolve.code.omitted import with_omitted
from skerry.evolve.code.placement import Placement, unplaced
from skerry.evolve.code.statements import (
    Line,
    defined_by,
    definition_of,
    indented,
    margin_of,
    nested,
    read_lines,
    read_statements,
    statements_of,
    text_of,
    trimmed,
)
from skerry.evolve.code.syntax import is_prose, try_python
from skerry.evolve.code.unified import no_file
from skerry.evolve.code.unmarked import find_block
from skerry.evolve.errors import NoEdit


def apply_rewrites(parent: str, rewrites: Mapping[str, str], main: str, *, partial: bool = True) -> str:
    """The parent with the blocks of the named files taken from their new code. Raises NoEdit.

    If the code may be `partial`, the old definitions that it leaves out stay.
    """
    files = split_files(parent, main)
    for name, code in rewrites.items():
        if name not in files:
            raise no_file(name, files)
        file, _ = read_file(files[name], name)
        text = _rewritten(files[name], name, code) if any(file.frame) else without_markers(code)
        others = "\n".join(text for other, text in files.items() if other != name)
        files[name] = with_omitted(file, text, others) if partial else text
        files[name] = with_postponed_annotations(file, files[name], code)
    return with_final_newline(join_files(files))


def restore_frozen(parent: str, edited: str, main: str) -> str:
    """An edited program with the parent's frozen text put back, and the additions to it moved into the blocks.

    Raises NoEdit if frozen code was changed or removed, or if nothing else is left of the edit.
    """
    if Layout.of(edited).frame == Layout.of(parent).frame:
        return edited
    old_files, files = split_files(parent, main), split_files(edited, main)
    if list(files) != list(old_files):
        raise NoEdit("the edit changes a ### FILE line, which is outside the evolve block")
    for name, text in files.items():
        (file, frozen), given = read_file(old_files[name], name), MarkedFile(text, name)
        if file.layout.frame == given.layout.frame:
            continue
        if len(file.blocks) != len(given.blocks) or not (any(file.frame) and any(given.frame)):
            raise NoEdit("the edit adds or removes markers, which are outside the evolve block")
        additions = [frozen.additions_in(part) for part in given.frame]
        for copy, original, added in zip(given.frame, file.frame, additions, strict=True):
            frozen.require_whole(copy, original, added)
        blocks = with_additions(file, frozen, given.layout.blocks, additions)
        files[name] = with_postponed_annotations(file, file.layout.filled(blocks), text)
    if files == old_files:
        raise NoEdit("the edit changes only text outside the evolve block")
    return join_files(files)


def _rewritten(text: str, name: str, code: str) -> str:
    file, frozen = read_file(text, name)
    markers = sum(marker is not None for marker in markers_of(lines_of(code)))
    frame: Sequence[Sequence[Line]]
    blocks: Sequence[Sequence[Line]]
    if markers == 2 * len(file.blocks):
        given = MarkedFile(code, file.name)
        frame, blocks = [[line for line in part if not is_elision(line)] for part in given.frame], given.blocks
    elif _can_place_by_name(file, without_markers(code)):
        return _placed_by_name(file, frozen, without_markers(code))
    elif len(file.blocks) == 1 and markers < 2:
        parts = find_block(file, frozen, without_markers(code))
        frame, blocks = [parts.before, parts.after], [parts.block]
    else:
        texts = list(file.layout.blocks)
        for block, piece in _pieces(file, code, markers).items():
            (texts[block],) = Layout.of(_rewritten(_with_one_block(file.layout, block), name, piece)).blocks
        return file.layout.filled(texts)
    split = [split_class_body(file, number, block) for number, block in enumerate(blocks)]
    blocks, outer = [rest for _, rest in split], [*(lines for lines, _ in split), []]
    additions = [frozen.additions_in(part) + frozen.additions_in(more) for part, more in zip(frame, outer, strict=True)]
    texts = with_additions(file, frozen, _indented_to_fit(file, blocks), additions)
    if not any(text.strip() for text in texts):
        raise NoEdit("the rewrite leaves the evolve block empty")
    return file.layout.filled(texts)


def _can_place_by_name(file: MarkedFile, code: str) -> bool:
    """Code with no name that the file knows can only be meant for a class's one block as it is."""
    if not all(map(file.holds_definitions, range(len(file.blocks)))):
        return False
    known = defined_by(each for _, each in nested(file.statements))
    return (
        len(file.blocks) > 1
        or not file.headers(0)
        or not known.isdisjoint(defined_by(read_statements(code, file.name)))
    )


def _placed_by_name(file: MarkedFile, frozen: FrozenCode, code: str) -> str:
    placement = Placement(file, frozen, read_lines(code, file.name))
    if not placement.blocks:
        raise NoEdit(f"the rewrite has no code for an evolve block of {file.name}")
    texts = [with_final_newline(text_of(trimmed(placement.blocks.get(n, old)))) for n, old in enumerate(file.blocks)]
    texts = [text if n in placement.blocks else file.layout.blocks[n] for n, text in enumerate(texts)]
    return file.layout.filled(with_additions(file, frozen, texts, placement.additions))


def _pieces(file: MarkedFile, code: str, markers: int) -> dict[int, str]:
    """The code for each block, told by the names that it defines. Raises NoEdit if they do not settle it."""
    names = [
        defined_by(statements_of(block))
        | {name for header in file.headers(number) for name in definition_of(file.lines[header]).names}
        for number, block in enumerate(file.blocks)
    ]
    lines = read_lines(without_markers(code), file.name)
    owned = [(each, [n for n, own in enumerate(names) if own & each.names]) for each in statements_of(lines)]
    owned = [(each, owners) for each, owners in owned if owners]
    if not owned or markers > 2 * len(names) or any(len(owners) > 1 for _, owners in owned) or is_prose(file.name):
        raise unplaced(file)
    pieces, start = dict[int, str](), 0
    for each, (block,) in owned:
        # New code goes with the next known definition, which is the likeliest to use it.
        stop = len(lines) if each is owned[-1][0] else each.stop
        piece = text_of(lines[start:stop])
        pieces[block], start = pieces[block] + piece if block in pieces else piece.lstrip("\n"), stop
    return pieces


def _with_one_block(layout: Layout, block: int) -> str:
    """The text with the markers of every other block removed."""
    text, span = layout.filled(layout.blocks), layout.spans()[block]
    start, stop = text.rfind("\n", 0, span.start - 1) + 1, text.find("\n", span.stop) + 1 or len(text)
    return without_markers(text[:start]) + text[start:stop] + without_markers(text[stop:])


def _indented_to_fit(file: MarkedFile, blocks: Sequence[Sequence[Line]]) -> list[str]:
    """The blocks at the margins of the old ones, in a language where indentation has a meaning."""
    texts = [with_final_newline(text_of(block)) for block in blocks]
    moved = [number for number, block in enumerate(blocks) if margin_of(block) != file.margin(number)]
    # In a string or between brackets, any indentation will do.
    moved = [number for number in moved if not file.lines[file.spans[number].start].depth]
    if not moved or not file.name.endswith((".py", ".yaml", ".yml")):
        return texts
    # The body of a statement may choose its own indentation.
    if all(_opens_a_body(file, number, blocks[number]) for number in moved) and try_python(file.layout.filled(texts)):
        return texts
    for number in moved:
        texts[number] = with_final_newline(indented(blocks[number], file.margin(number)))
    return texts


def _opens_a_body(file: MarkedFile, number: int, block: Sequence[Line]) -> bool:
    above = [line for line in file.frame[number] if line.code]
    return bool(above) and above[-1].code.endswith(":") and margin_of(block) > indent_of(above[-1].text)
