"""The commonest rewrites, recognized by tests on their text that cost far less than reading the code."""

import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache, partial
from itertools import starmap

from skerry.evolve.code.blocks import Layout, MarkerError, indent_of, without_markers
from skerry.evolve.code.elisions import may_elide
from skerry.evolve.code.frozen import read_file
from skerry.evolve.code.statements import nested, statements_of
from skerry.evolve.code.syntax import has_parser

_MARGIN = re.compile(r"^[ \t]*+(?=[^\s#])", re.MULTILINE)
_HEAD = r"(?:import|from) [^\n(]*+(?:\([^)]*+\))?|(?:async )?def \w++(?:\(self)?|class \w++|\w++(?:, \w++)*+"
_KEYWORDS = {"def", "class", "import", "from", "as"}


def plain_rewrite(parent: str, code: str, filename: str) -> str | None:
    """The child if the code has every statement of the blocks, and all the frozen text or none. Otherwise None."""
    if not has_parser(filename) or "### FILE: " in parent or "### FILE: " in code or may_elide(parent, code):
        return None
    with suppress(MarkerError):
        old, new = Layout.of(parent), Layout.of(code)
        blocks = new.blocks
        if len(blocks) != len(old.blocks):
            return None
        if not any(new.frame):
            before, after = without_markers(old.frame[0]), without_markers(old.frame[1])
            if code.startswith(before) and code.endswith(after):
                blocks = (code[len(before) : len(code) - len(after)],)
        elif new.frame != old.frame and without_markers("".join(new.frame)).strip():
            return None
        is_whole = partial(_is_whole, old) if filename.endswith(".py") else partial(_has_same_outline, parent, filename)
        if all(starmap(is_whole, enumerate(blocks))):
            return old.filled(blocks)
    return None


def _has_same_outline(parent: str, filename: str, number: int, new: str) -> bool:
    """Whether a new block differs from the old only in lines that are indented below all its definitions."""
    outline, lines = _old_outline(parent, filename, number)
    return outline is not None and outline.findall(new) == lines and new.endswith("\n")


@lru_cache(16)
def _old_outline(parent: str, filename: str, number: int) -> tuple[re.Pattern[str] | None, list[str]]:
    file, _ = read_file(parent, filename)
    statements = [each for _, each in nested(list(statements_of(file.blocks[number])))]
    if not statements or not file.holds_definitions(number) or any(each.form.inner for each in statements):
        return None, []
    depth = max(len(indent_of(each.lines[0].text)) for each in statements)
    outline = re.compile(rf"\n[ \t]{{0,{depth}}}\S.*|\A.*")
    return outline, outline.findall(file.layout.blocks[number])


def _is_whole(layout: Layout, number: int, new: str) -> bool:
    """Whether a new block can stand as it is: it leaves nothing out, and has nothing that belongs elsewhere."""
    old, frozen = layout.blocks[number], "".join(layout.frame)
    first, given = _MARGIN.search(old), _MARGIN.search(new)
    if not first or not given or (margin := first[0]) != given[0] or not new.endswith("\n"):
        return False
    if margin and re.search(rf"\n(?!{margin})[ \t]*+\S", new):
        return False
    above = reversed(layout.frame[number].rsplit("\n", 200))
    header = next((line for line in above if _MARGIN.match(line) and not line.startswith(margin)), "") if margin else ""
    if re.match(r"\s*+(?:def|for|while) ", header):
        # Nothing is kept in a function's body, so it is enough that the block does not run on into frozen lines.
        return new.rstrip().rpartition("\n")[2] + "\n" not in layout.frame[number + 1][:2000]
    was, now, outside = (_heads(text, margin) for text in (old, new, frozen))
    if not was or now.keys() & outside.keys():
        return False
    if was.items() == now.items():
        return True
    if not was <= now:
        return False
    if margin:
        return all(head.endswith("(self") for head in now - was)
    # A new function that has a member's name may be meant as that member.
    added = set(re.findall(r"\w+", " ".join(head for head in now - was if ">" not in head))) - _KEYWORDS
    return not added or added.isdisjoint(
        ["__future__", "self", *re.findall(r"\w+", " ".join([*outside, *(head for head in was if ">" in head)]))]
    )


@lru_cache(16)
def _heads(text: str, margin: str) -> Counter[str]:
    """How each statement at the margin begins, and each member of a class among them."""
    heads = Counter(re.findall(f"\n{margin}(?=\\w)({_HEAD})", "\n" + text))
    for match in re.finditer(rf"\n{margin}class (\w++).*+", "\n" + text):
        end = re.compile(rf"\n{margin}[^\s#)]").search(text, match.end() - 1)
        body = text[match.end() : end.start() if end else len(text)]
        if (inner := _MARGIN.search(body)) and len(inner[0]) > len(margin):
            heads.update([f"{match[1]}>{head}" for head in _heads(body, inner[0]).elements()])
    return heads
