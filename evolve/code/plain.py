"""The commonest rewrites of Python, recognized by tests on their text that cost far less than reading the code."""

import re
from collections import Counter
from contextlib import suppress
from functools import lru_cache

from skerry.evolve.code.blocks import Layout, MarkerError, without_markers
from skerry.evolve.code.elisions import may_elide

_MARGIN = re.compile(r"^[ \t]*+(?=[^\s#])", re.MULTILINE)
_HEAD = r"(?:import|from) [^\n(]*+(?:\([^)]*+\))?|(?:async )?def \w++(?:\(self)?|class \w++|\w++(?:, \w++)*+"
_KEYWORDS = {"def", "class", "import", "from", "as"}


def plain_rewrite(parent: str, code: str) -> str | None:
    """The child if the code has every statement of the blocks, and all the frozen text or none. Otherwise None."""
    if "### FILE: " in parent or "### FILE: " in code or may_elide(parent, code):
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
        if all(_is_whole(old, number, block) for number, block in enumerate(blocks)):
            return old.filled(blocks)
    return None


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
    if not was or not was <= now or now & outside:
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
    heads = Counter(re.findall(f"\n{margin}({_HEAD})", "\n" + text))
    if any(head.startswith("class ") for head in heads):
        for name, body in re.findall(
            rf"\n{margin}class (\w++).*+((?:\n(?:{margin}[ \t)].*+|[ \t]*+#.*+|(?=\n)))*+)", "\n" + text
        ):
            if inner := _MARGIN.search(body):
                heads.update(f"{name}>{head}" for head in _heads(body, inner[0]).elements())
    return heads
