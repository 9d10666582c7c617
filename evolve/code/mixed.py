"""Replies that hold a diff and more besides. Every part takes effect, or the reply is refused."""

from collections.abc import Hashable, Sequence
from contextlib import suppress

from skerry.evolve.code.additions import with_needed
from skerry.evolve.code.blocks import join_files, split_files
from skerry.evolve.code.diffs import apply_edits
from skerry.evolve.code.elisions import expanded, may_elide
from skerry.evolve.code.fences import Fence
from skerry.evolve.code.matching import Edit
from skerry.evolve.code.rewrites import apply_rewrites, restore_frozen
from skerry.evolve.code.selection import may_hold, rewrites_beside
from skerry.evolve.code.snippets import leaves_of
from skerry.evolve.code.statements import read_lines, statements_of, text_of
from skerry.evolve.code.syntax import is_prose
from skerry.evolve.code.unified import Patch, no_file
from skerry.evolve.errors import NoEdit

MAX_DEFINING_FENCES = 20


def with_all_parts(parent: str, edits: Sequence[Edit], patch: Patch, fences: Sequence[Fence], main: str) -> str:
    """The child, given a reply's SEARCH/REPLACE blocks, its patch, and its other fences."""
    old = split_files(parent, main)
    if unknown := patch.added.keys() - old.keys():
        raise no_file(min(unknown), old)
    code = [fence for fence in fences if not is_prose(main) or len(old) > 1 or not edits]
    rewrites = (rewrites_beside(parent, code[:MAX_DEFINING_FENCES], main) if code else {}) | patch.added
    try:
        edited = _patched(parent, edits, patch)
        if any(may_elide(each.search, each.replacement) for each in (*edits, *patch.hunks)):
            edited = _without_elisions(old, edited, main)
        child = restore_frozen(parent, edited, main)
    except NoEdit:
        # A diff in front of the program "in full" only illustrates it.
        if not edits and len(old) == 1 and rewrites and _is_illustrated(patch, rewrites[main]):
            return apply_rewrites(parent, rewrites, main)
        raise
    if not fences and not rewrites:
        return child
    files = split_files(child, main)
    for name in files:
        if files[name] == old[name]:
            files[name] = _rewritten(parent, name, rewrites[name], main) if name in rewrites else old[name]
            continue
        if name in rewrites:
            rewritten = _rewritten(parent, name, rewrites[name], main)
            by_diff, by_rewrite = _changed(old[name], files[name], name), _changed(old[name], rewritten, name)
            if not edits and by_diff <= by_rewrite and rewritten != old[name]:
                files[name] = rewritten
                continue
            if not by_rewrite <= by_diff:
                raise NoEdit(f"the reply changes {name} both by a diff and by a rewrite; give the whole change one way")
        for fence in reversed(fences[:MAX_DEFINING_FENCES]):
            if may_hold(fence, name) and not is_prose(name):
                files[name] = with_needed(files[name], name, fence.code)
    return child if files == split_files(child, main) else join_files(files)


def _patched(parent: str, edits: Sequence[Edit], patch: Patch) -> str:
    searched = apply_edits(parent, edits, "SEARCH block")
    if edits and patch.hunks:
        with suppress(NoEdit):
            if apply_edits(parent, patch.hunks, "hunk") == searched:
                return searched  # The reply gives the same change in both forms.
    return apply_edits(searched, patch.hunks, "hunk")


def _is_illustrated(patch: Patch, code: str) -> bool:
    added = {line.strip() for hunk in patch.hunks for line in hunk.replacement.split("\n") if line not in hunk.search}
    return added <= {line.strip() for line in code.split("\n")}


def _without_elisions(old: dict[str, str], edited: str, main: str) -> str:
    """A replacement, too, may say `# ... existing code ...` for lines that its search holds."""
    files = split_files(edited, main)
    elided = [name for name in files if name in old and not is_prose(name) and may_elide(old[name], files[name])]
    for name in elided:
        files[name] = text_of(expanded(read_lines(old[name], name), read_lines(files[name], name)))
    return join_files(files) if elided else edited


def _rewritten(parent: str, name: str, code: str, main: str) -> str:
    return split_files(apply_rewrites(parent, {name: code}, main), main)[name]


def _changed(old: str, new: str, name: str) -> set[Hashable]:
    """The old definitions that differ in the new text."""
    was, now = (leaves_of(list(statements_of(read_lines(text, name)))) for text in (old, new))
    return {leaf for leaf, key in was.items() if now.get(leaf) != key}
