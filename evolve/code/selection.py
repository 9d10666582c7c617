"""Choosing the code of a rewrite from a reply's fences, and the file that each belongs to."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import dropwhile

from skerry.evolve.code.blocks import editable_text, lines_of, split_files, with_final_newline, without_markers
from skerry.evolve.code.fences import PROSE_LABELS, Fence
from skerry.evolve.code.filenames import files_mentioned, name_alone
from skerry.evolve.code.markers import markers_of
from skerry.evolve.code.snippets import Snippet, Target, combined
from skerry.evolve.code.syntax import is_prose, language_of, try_python
from skerry.evolve.code.trees import grammar_of
from skerry.evolve.code.unified import no_file
from skerry.evolve.errors import NoEdit

NO_CODE = "the reply has neither a fenced program nor a SEARCH/REPLACE block"
_NOT_CODE = {"text", "txt", "plaintext", "output", "console", "bash", "sh", "shell", "json", "diff", "math", "latex"}
_SENTENCE = re.compile(r"\s*+$|[A-Z][a-z']*+[ ,!][^=;{}]*+$")
_TITLE = re.compile(r"^(?:#(?!include|import)|//|/\*|<!--|--|==).*\n", re.MULTILINE)
_target = lru_cache(8)(Target)


def rewrites_in(parent: str, fences: Sequence[Fence], main: str) -> dict[str, str]:
    """The new code for each file that the fences rewrite. Raises NoEdit."""
    targets = _targets(parent, main)
    snippets = _snippets(targets, fences, main)
    if not snippets:
        raise NoEdit(NO_CODE)
    chosen = {name: combined(targets[name], own) for name, own in snippets.items()}
    # A usage example that names no file must not replace one while the reply rewrites another.
    meant = {name: code for name, code in chosen.items() if any(each.named or each.defines for each in snippets[name])}
    return meant or chosen


def rewrites_beside(parent: str, fences: Sequence[Fence], main: str) -> dict[str, str]:
    """The new code for each file of which the fences beside a diff hold a new version. Raises NoEdit."""
    targets = _targets(parent, main)
    snippets = _snippets(targets, fences, main)
    return {
        name: combined(targets[name], own)
        for name, own in snippets.items()
        if any((each.defines or (each.is_titled and each.names)) and not each.is_old for each in own)
    }


def bare_code(parent: str, reply: str, main: str) -> str:
    """The code of a reply without fences, less any sentences around it. Raises NoEdit if it is not the program's."""
    lines = lines_of(reply.strip("`\n"))
    for _ in ("start", "end"):
        lines = list(dropwhile(_SENTENCE.match, lines))[::-1]
    code = with_final_newline("".join(lines))
    if split_files(code, "").keys() != {""} or {"START", "END"} <= set(markers_of(lines)):
        return code
    for name, target in _targets(parent, main).items():
        snippet = Snippet(target, code)
        if name.endswith(".py"):
            is_code = try_python(snippet.dedented) is not None
        else:
            is_code = bool(grammar_of(name)) and code.rstrip().endswith(("}", ";"))
        if is_code and (snippet.defines or (target.enclosing and snippet.returns)):
            return code
    raise NoEdit(NO_CODE)


def _targets(parent: str, main: str) -> dict[str, Target]:
    return {name: _target(text, name) for name, text in split_files(parent, main).items()}


def _snippets(targets: Mapping[str, Target], fences: Sequence[Fence], main: str) -> dict[str, list[Snippet]]:
    """The fences that may hold the program, by the file that they belong to."""
    snippets: dict[str, list[Snippet]] = {}
    default = main if main in targets else next(iter(targets))
    # A new function with no file named goes with the fence after it, which calls it.
    for number, fence in reversed(list(enumerate(fences))):
        for given, code in _sections(fence.code, targets):
            name, named = (given, True) if given else _file_of(fence._replace(code=code), targets, default)
            if not (given or may_hold(fence, name)) or not code.strip():
                continue
            if name not in targets:
                raise no_file(name, targets)
            if is_prose(name):
                _require_whole_text(targets, name, fences, number)
            if len(targets) > 1 and not given:
                code = _without_name(code, targets[name])
            snippet = Snippet(targets[name], code, fence.caption, named=named)
            snippet.is_titled = len(targets) > 1 and named and bool(given or name_alone(fence.caption, targets))
            snippets.setdefault(name, []).insert(0, snippet)
            default = name if (named or snippet.defines) and not is_prose(name) else default
    return snippets


def _sections(code: str, targets: Mapping[str, Target]) -> list[tuple[str, str]]:
    """The parts of a fence, each with the file that a comment above it names, if one does."""
    if len(targets) < 2 and not code.startswith("### FILE: "):
        return [("", code)]
    titles = []
    for match in _TITLE.finditer(code):
        title = (
            match[0].removeprefix("### FILE: ").strip() if "### FILE: " in match[0] else name_alone(match[0], targets)
        )
        names = files_mentioned(title or "", targets)
        is_old = any(f"\n{match[0]}" in target.text.partition("\n")[2] for target in targets.values())
        is_file = title and ("### FILE: " in match[0] or language_of(title) in map(language_of, targets))
        if title and is_file and not is_old and (len(names) < 2 or match.start()):
            titles.append((names[0] if len(names) == 1 else title, match))
    stops = [*(match.start() for _, match in titles), len(code)]
    sections = [("", code[: stops[0]])]
    for (name, match), stop in zip(titles, stops[1:], strict=True):
        is_own = name in targets and editable_text(targets[name].text).startswith(match[0])
        sections.append((name, code[match.start() if is_own else match.end() : stop]))
    if sum(bool(text) for _, text in sections) > 1:  # The blank lines between two files belong to neither.
        return [
            (name, text if "### FILE: " in code else with_final_newline(text.strip("\n"))) for name, text in sections
        ]
    return sections


def _file_of(fence: Fence, targets: Mapping[str, Target], default: str) -> tuple[str, bool]:
    """The file that a fence belongs to, and whether the reply names it."""
    if len(targets) == 1:
        return default, False
    titles = [name for line in (fence.code.partition("\n")[0], fence.caption) if (name := name_alone(line, targets))]
    for text in (fence.info, *titles):
        if len(names := files_mentioned(text, targets)) == 1:
            return names[0], True
    # A sentence may mention a file that the code only uses, so what the code defines counts for more.
    mentioned = files_mentioned(fence.caption, targets) or files_mentioned(fence.lead, targets)
    candidates = [name for name in targets if may_hold(fence, name)] or [default]
    shared = {name: Snippet(targets[name], fence.code).shared_names for name in candidates}
    best = max(candidates, key=lambda name: (shared[name], name in mentioned, name == default))
    own = Snippet(targets[best], fence.code)
    foreign = own.functions - targets[best].all_names - targets[best].names
    is_tied = (
        shared[best]
        and list(mentioned) != [best]
        and sum(own.functions <= targets[name].names for name in candidates) > 1
        and own.functions
    )
    if is_tied or (shared[best] and any(foreign & targets[name].functions for name in candidates)):
        raise NoEdit("it is unclear which file a fence belongs to; give each file in a fence under its name")
    if titles and not shared[best] and language_of(titles[0]) == language_of(best):
        return titles[0], True
    return best, best in mentioned and not own.is_usage


def may_hold(fence: Fence, filename: str) -> bool:
    """Whether the fence's label allows it to hold code for the file."""
    label, language = fence.label, language_of(filename)
    if label in (language, filename.lower()):
        return True
    is_own = label in (language_of(filename), filename.rpartition(".")[2])
    return label in PROSE_LABELS if is_prose(filename) else is_own or label not in _NOT_CODE


def _without_name(code: str, target: Target) -> str:
    """The code without a first line that only names its file, unless the file has such a line."""
    first, _, rest = code.partition("\n")
    names_file = files_mentioned(name_alone(first) or "", [target.name])
    return rest if names_file and not editable_text(target.text).startswith(first) else code


def _require_whole_text(targets: Mapping[str, Target], name: str, fences: Sequence[Fence], number: int) -> None:
    """Raises NoEdit if a fence of a text program may be only a fragment, cut off by a fence inside the text."""
    fence, text = fences[number], without_markers(targets[name].text)
    fragment = not fence.closed and fence.delimiter in fence.code
    for first, second in zip(fences[max(number - 1, 0) :], fences[max(number, 1) : number + 2], strict=False):
        # The delimiters around an inner fence without a label look like the end of one fence and the start of another.
        is_old = any(each.code.strip() and Snippet(targets[name], each.code).is_whole_copy for each in (first, second))
        apart = (is_old and second.caption.endswith(":")) or files_mentioned(name_alone(second.caption) or "", targets)
        fragment = fragment or (not second.info and second.delimiter[0] == first.delimiter[0] and not apart)
    if "```" in text:
        outside = {line.strip() for line in lines_of(fence.lead) if len(line.strip()) > 8}
        fragment = fragment or not outside.isdisjoint(line.strip() for line in lines_of(text))
    if fragment:
        raise NoEdit("it is unclear where the text starts and ends; put all of it in one fence of four backticks")
