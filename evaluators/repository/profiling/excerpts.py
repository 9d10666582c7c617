"""Choosing the lines that an engineer would read beside the hot code: its tables, its types and its small helpers."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, groupby
from typing import NamedTuple

from skerry.evaluators.repository.definitions import Definition
from skerry.evaluators.repository.description import IMPORT, imported_by
from skerry.evaluators.repository.profiling.profile import Function, Profile
from skerry.evaluators.repository.profiling.sources import Sources, is_compiled
from skerry.evolve.code.blocks import indent_of, lines_of

Lines = dict[str, set[int]]  # The numbers of each file's lines, counted from 0.

_MAX_FILES, _DEPTH, _FADING = 60, 3, 0.4
_MIN_WEIGHT = 0.002
_MAX_CHARACTERS, _MAX_TABLE_CHARACTERS, _FIRST_LINES, _GAP_CHARACTERS = 1400, 3600, 6, 40
_WORD = re.compile(r"[^\W\d]\w*")
_PROSE = re.compile(r'''"""[\s\S]*?"""|/\*[\s\S]*?\*/|(?<!\S)(?://|# ).*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*\'''')
_COMMENT = re.compile(r"\s*(# |#$|//|/\*|\* |\*/|$)")
_ATTRIBUTE = re.compile(r"\b(?:self|this)\.(\w+)")
_REGISTRATION = re.compile(r"""^\w[\w.]*\(['"]([A-Z]\w+)['"].*(?:\n[ \t}].*)*""", re.MULTILINE)
_CONSTRUCTORS = ("__init__", "constructor", "new")


class Found(NamedTuple):
    """A definition and its file."""

    file: str
    definition: Definition

    @property
    def lines(self) -> range:
        """Their numbers count from 0."""
        return range(*self.definition.span)

    @property
    def entry(self) -> str:
        """Its name in `edit`."""
        return f"{self.file}:{self.definition.name}"

    @property
    def scope(self) -> str:
        """The name of the definition around it, if there is one."""
        return self.definition.name.rpartition(".")[0]

    @property
    def is_function(self) -> bool:
        """The other kinds are classes and constants."""
        return self.definition.kind == "function"


class Neighbourhood:
    """The definitions in some files, and in those that they import."""

    def __init__(self, sources: Sources, files: Iterable[str]) -> None:
        self._sources = sources
        near = list(dict.fromkeys(files))
        for _ in range(2):
            near += imported_by({name: sources.text(name) for name in near}, sources.own)
        self._texts = {name: lines_of(sources.text(name)) for name in near[:_MAX_FILES]}
        self.found = [Found(name, one) for name in self._texts for one in sources.definitions(name)]
        registered = [Found(name, one) for name in self._texts for one in _registered(sources.text(name))]
        self._preamble = cache(self._words_before_definitions)
        self._by_name: dict[str, list[Found]] = defaultdict(list)
        functions = {(one.file, one.definition.name) for one in self.found if one.definition.kind == "function"}
        for one in [*self.found, *registered]:
            scope, _, name = one.definition.name.rpartition(".")
            if (one.file, scope) not in functions:
                self._by_name[name].append(one)

    def used_by(self, hot: Mapping[Found, float], profile: Profile | None, known: Lines, budget: int) -> Lines:
        """The lines that matter most to the `hot` code, which has weights, without those that are `known` already."""
        chosen: Lines = defaultdict(set)
        for found in self._ranked(hot, {one.entry: one for one in profile.functions} if profile else {}):
            wanted = set(self._shown_of(found)) - known.get(found.file, set()) - chosen[found.file]
            cost = len(self._text(found, wanted)) + _GAP_CHARACTERS
            if self._text(found, wanted).strip() and cost <= budget:
                chosen[found.file] |= wanted | self.headers_above(found)
                budget -= cost
        return {file: numbers for file, numbers in chosen.items() if numbers}

    def headers_above(self, found: Found) -> set[int]:
        """The first lines of the classes around a definition."""
        around = (one for one in self._sources.definitions(found.file) if found.lines.start in range(*one.span))
        return {self._header(Found(found.file, one))[-1] for one in around if one != found.definition}

    def _ranked(self, hot: Mapping[Found, float], ran: Mapping[str, Function]) -> list[Found]:
        """Weight flows from code to the names that it uses, and is shared where several definitions have a name."""
        weights, front = dict(hot), dict(hot)
        for _ in range(_DEPTH):
            reached: dict[Found, float] = defaultdict(float)
            for user, weight in front.items():
                for used, likelihood in chain(self._named_by(user, ran), self._state_of(user)):
                    reached[used] = max(reached[used], _FADING * weight * likelihood)
            front = {one: weight for one, weight in reached.items() if weight > max(_MIN_WEIGHT, weights.get(one, 0))}
            weights |= front
        return sorted(weights, key=lambda one: -weights[one] / (300 + len(self._text(one, self._shown_of(one)))) ** 0.3)

    def _named_by(self, user: Found, ran: Mapping[str, Function]) -> Iterator[tuple[Found, float]]:
        """An attribute often holds the table of the same name, but for an underscore."""
        code = _PROSE.sub(" ", self._text(user, user.lines if user.is_function else self._shown_of(user)))
        code += "".join(f" .{name}" for name in re.findall(r"\._(\w+)", code) if name.isupper())
        for word in dict.fromkeys(_WORD.findall(code)):
            named = [one for one in self._by_name.get(word, ()) if self._may_be_meant(one, user, code)]
            for one in named:
                is_idle = one.is_function and one.entry not in ran
                yield one, (2 if one.definition.kind == "constant" else 0.4 if is_idle else 1) / len(named)

    def _may_be_meant(self, found: Found, user: Found, code: str) -> bool:
        """A local variable must not be taken for a member of some class, or for a name that was never imported."""
        name = found.definition.name.rpartition(".")[2]
        is_dotted = bool(re.search(rf"(\.|::|->){re.escape(name)}\b", code))
        if found.scope:
            is_reachable = found.is_function or found.scope == user.scope or found.scope in code
            return (is_dotted and is_reachable) or (found.scope == user.scope and is_compiled(found.file))
        if found.file == user.file or is_compiled(found.file):
            return True
        if IMPORT.match(self._texts[found.file][found.lines.start]):
            return False
        return name in self._preamble(user.file) or (
            is_dotted and (found.is_function or name.lstrip("_")[:1].isupper())
        )

    def _words_before_definitions(self, file: str) -> set[str]:
        """These hold the names that a file imports."""
        first = next((one.span[0] for one in self._sources.definitions(file) if one.kind != "constant"), None)
        lines = [*self._texts[file][:first], *filter(IMPORT.match, self._texts[file])]
        return set(_WORD.findall(_PROSE.sub(" ", "".join(lines))))

    def _state_of(self, user: Found) -> Iterator[tuple[Found, float]]:
        """A method's class, its constructor, and the methods that set what it reads."""
        owner = user.definition.name if user.definition.kind == "class" else user.scope
        attributes = "|".join(set(_ATTRIBUTE.findall(self._text(user, user.lines)))) if user.is_function else ""
        if owner:
            for one in self.found:
                if one.file == user.file and one.scope == owner and one.is_function:
                    sets = attributes and re.search(rf"\.({attributes})( = |\.append\()", self._text(one, one.lines))
                    if sets or one.definition.name.rpartition(".")[2] in _CONSTRUCTORS:
                        yield one, 0.7
                elif one.definition.name == user.scope and one.definition.kind == "class":
                    yield one, 0.7

    def _shown_of(self, found: Found) -> Sequence[int]:
        """A long table loses its comments and then its end, and any other long definition all but its start."""
        lines, kind = self._texts[found.file], found.definition.kind
        if len(self._text(found, found.lines)) <= _MAX_CHARACTERS:
            return found.lines
        if found.is_function:
            return self._header(found)
        code = [number for number in found.lines if not _COMMENT.match(lines[number])]
        members = (one.span[0] for one in self._sources.definitions(found.file) if one.kind == "function")
        stop = next((start for start in members if start in found.lines[1:]), found.lines.stop)
        code = [number for number in code if number < stop]
        if len(self._text(found, code)) <= (_MAX_CHARACTERS if kind == "class" else _MAX_TABLE_CHARACTERS):
            return code
        return code[:_FIRST_LINES]

    def _header(self, found: Found) -> range:
        lines = self._texts[found.file]
        ends = (number for number in found.lines if lines[number].rstrip().endswith((":", "{")))
        return range(found.lines.start, next(ends, found.lines.start) + 1)

    def _text(self, found: Found, numbers: Iterable[int]) -> str:
        return "".join(self._texts[found.file][number] for number in numbers)


def _registered(text: str) -> Iterator[Definition]:
    """A table may be filled by calls such as `define("NUMBER", ...)`."""
    for match in _REGISTRATION.finditer(text):
        start = text.count("\n", 0, match.start())
        yield Definition(match[1], "constant", (start, start + match[0].count("\n") + 1))


def with_gaps(text: str, kept: Collection[int], *, is_editable: bool = False) -> str:
    """The kept lines, exactly as they are, with `...` for the others. Only editable text needs that for a comment."""
    lines, shown = lines_of(text), []
    for keep, numbers in groupby(range(len(lines)), lambda number: number in kept):
        run = [lines[number] for number in numbers]
        first = next(filter(str.strip, run), None)
        if keep or first is None:
            shown += run
        elif is_editable or not all(map(_COMMENT.match, run)):
            shown.append(f"{indent_of(first)}...\n")
    return "".join(shown)
