"""The dots and comments, such as `# ... existing code ...`, by which a reply leaves old code as it is."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from skerry.evolve.code.blocks import indent_of
from skerry.evolve.code.frozen import quoted
from skerry.evolve.code.statements import Line, Statement, moved
from skerry.evolve.errors import NoEdit

_CODE = r"(?:code|implementation|logic|body|methods?|functions?|class(?:es)?|file|members|fields|helpers|imports|loop)"
_DOTS = r"(?:\.\.\.|…)"
_SAYS_SO = re.compile(
    rf"^\W*{_DOTS}|\b(?:unchanged|unmodified|omitted|elided|snip|no changes?|not changed|as before|as[ -]is)\b"
    r"|\b(?:remains?|stays?|is|are|kept) (?:exactly )?the same\W*$|\bsame as (?:before|above|(?:in )?(?:the )?original)"
    rf"|\b(?:existing|original|previous|remaining|other|rest of(?: the| your)?|same) (?:\w+ )?{_CODE}"
    rf"(?:\W*$| here| goes| {_DOTS})"
    rf"|^\W*(?:the )?(?:same|rest|everything else)\W*$|^\W*(?:keep |the )?(?:existing|rest of)\b.*{_DOTS}"
)
_COMMENT = re.compile(r"(?:#|//|/\*|(?<!\S)--)(.*)")
_COMMENTS = {"#": re.compile("#.*"), "/": re.compile("/[/*].*"), "-": re.compile("-- .*"), '"': re.compile('""".*')}
_ONLY_DOTS = re.compile(r"(?:\.\.\.|…)[,;]?")
_EMPTY = r"(?:\.\.\.|…|pass|todo!\(\)|unimplemented!\(\))?;?"
_STUB = re.compile(rf"(?:[:=]{_EMPTY}|\{{{_EMPTY}\}}|=[\[(]{_EMPTY}[\])]);?$")
_MAX_WORDS = 14
_MAX_COMPARED_PAIRS = 4_000_000


def may_elide(old: str, new: str) -> bool:
    """A quick test of two texts. If it is false, the new one has no elision of its own."""
    if ("..." in new and new.count("...") > old.count("...")) or "…" in new:
        return True
    return any(map(_says_so, _comments(new) - _comments(old)))


@lru_cache(16)
def _comments(text: str) -> frozenset[str]:
    return frozenset(
        comment for start, pattern in _COMMENTS.items() if start in text for comment in pattern.findall(text)
    )


def is_elision(line: Line) -> bool:
    """Whether the line stands for code that is not shown."""
    if line.code:
        return _ONLY_DOTS.fullmatch(line.code) is not None or (line.code == "pass" and _has_remark(line))
    return _COMMENT.match(line.text.lstrip()) is not None and _has_remark(line)


def is_stub(new: Statement, old: Statement, *, elides: bool = False) -> bool:
    """Whether a definition only names an old one, as `def f(x): ...` does.

    In a reply that `elides` other code, an empty body may mean either, and raises NoEdit.
    """
    if not new.names or not (stub := _STUB.search(new.key[-40:])) or _STUB.search(old.key[-40:]):
        return False
    first = new.lines[0]
    body = [line for line in new.lines if line.code and line.depth == first.depth and line.level > first.level]
    if not first.form and not all(_ONLY_DOTS.fullmatch(line.code) or line.code == "pass" for line in body):
        return False
    decorators = {line.key for line in new.lines if line.code.startswith(("@", "#["))}
    is_marked = "..." in stub[0] or "…" in stub[0] or stub[0] == ":" or any(map(_has_remark, new.lines))
    is_unclear = elides and not is_marked and new.kind == "function"
    if is_unclear or (is_marked and not decorators <= {line.key for line in old.lines}):
        raise _unclear(new.lines[-1])
    return is_marked


def expanded(old: Sequence[Line], new: Sequence[Line]) -> list[Line]:
    """The new lines with the old code in place of each elision. Raises NoEdit if it is unclear which code that is."""
    known = {line.text.strip() for line in old}
    fresh = [(number, line) for number, line in enumerate(new) if line.text.strip() not in known]
    for _, line in fresh:
        if re.search(r"(?:\.\.\.|…)[\])}]*[,;]?$|\{ ?\}", line.code) and not is_elision(line) and _has_remark(line):
            raise _unclear(line)
    if not (gaps := {number for number, line in fresh if is_elision(line)}):
        return list(new)
    if len(old) * len(new) > _MAX_COMPARED_PAIRS:
        raise _unclear(new[min(gaps)])
    was = [number for number, line in enumerate(old) if line.code]
    now = [number for number, line in enumerate(new) if line.code and number not in gaps]
    matcher = SequenceMatcher(None, [old[n].key for n in was], [new[n].key for n in now], autojunk=False)
    lines = list(new)
    for tag, start, stop, first, last in reversed(matcher.get_opcodes()):
        around = range(now[first - 1] + 1 if first else 0, now[last] if last < len(now) else len(new))
        if tag in ("delete", "replace") and (inside := sorted(gaps.intersection(around))):
            if tag == "replace":
                raise _unclear(new[inside[0]])
            left_out = old[was[start - 1] + 1 if start else 0 : was[stop - 1] + 1]
            lines[inside[0] : inside[-1] + 1] = _fitted(left_out, new[inside[0]])
            gaps -= set(inside)
        elif tag == "insert" and (inside := sorted(gaps.intersection(around))) and len(was) > len(now) - (last - first):
            raise _unclear(new[inside[0]])
    # A comment where nothing is missing only describes the code beside it, but dots must stand for something.
    dots = [new[number] for number in sorted(gaps) if "..." in new[number].text or "…" in new[number].text]
    if dots and sum(bool(line.code) for line in lines) < len(was):
        raise _unclear(dots[0])
    return lines


def _fitted(lines: Sequence[Line], gap: Line) -> list[Line]:
    """In Python, old code that would have to move to another depth may not be what the elision means."""
    if not gap.form and moved(lines, indent_of(gap.text)) != list(lines):
        raise _unclear(gap)
    return list(lines)


def _has_remark(line: Line) -> bool:
    comment = _COMMENT.search(line.text)
    return comment is not None and not line.in_string and _says_so(comment[1])


def _says_so(comment: str) -> bool:
    return comment.count(" ") <= _MAX_WORDS and _SAYS_SO.search(comment[:200].lower()) is not None


def _unclear(line: Line) -> NoEdit:
    return NoEdit(f"it is unclear which code {quoted(line.text)} stands for; write each changed definition in full")
