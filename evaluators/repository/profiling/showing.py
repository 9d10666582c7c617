"""What prompts show of a timed repository: the benchmark, the hot code, what that uses, and where its time goes."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from functools import cached_property

from skerry.evaluators.repository.description import IMPORT
from skerry.evaluators.repository.listing import regular_files
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.repository.profiling.choice import hottest
from skerry.evaluators.repository.profiling.excerpts import Found, Lines, Neighbourhood, with_gaps
from skerry.evaluators.repository.profiling.profile import Function, Profile
from skerry.evaluators.repository.profiling.sources import Sources
from skerry.evolve.code.blocks import Layout, editable_text, lines_of, split_files
from skerry.evolve.code.fences import fenced
from skerry.evolve.code.syntax import language_of

_MAX_WHOLE_PROGRAM, _BENCHMARK_CHARACTERS, _HELPER_CHARACTERS = 12_000, 2500, 6500
_MAX_FUNCTIONS, _MAX_DETAILED, _MIN_SHARE, _MAX_VALUE, _MAX_LINE = 10, 6, 0.01, 90, 120
_COLD_WEIGHT, _CONTEXT_LINES = 0.03, 3


class Showing:
    """Puts one problem's profiles into words."""

    def __init__(self, problem: RepositoryProblem, frozen_characters: int) -> None:
        self._problem, self._seed = problem, problem.seeds[0]
        self._files = [name for name in regular_files(problem.listing) if name not in problem.listing.ignored]
        self._shows_frozen_text = sum(map(len, Layout.of(self._seed).frame)) <= frozen_characters
        self._is_long = len(editable_text(self._seed)) > _MAX_WHOLE_PROGRAM

    def reference(self, profile: Profile | None) -> str:
        """The benchmark, and what the seed's hot code uses and cannot edit."""
        sources, texts = self._sources(self._seed), self._texts(self._seed)
        known = {name: self._known(text) for name, text in texts.items()}
        known |= {name: set(range(len(lines_of(sources.text(name))))) for name in self._problem.table.show}
        sections = [
            f"This is {name}, which the benchmark runs:\n\n{fenced(text, language_of(name))}"
            for name, text in _benchmark(sources, profile, known)
        ]
        near = Neighbourhood(sources, [*_files_in(profile), *texts])
        hot = self._hot(near, texts, profile)
        is_excerpted = self._is_long and hot
        if is_excerpted:  # The excerpt has the helpers in the edited files, and they count against the same budget.
            known |= {name: {line for one in hot if one.file == name for line in one.lines} for name in texts}
        sections += [
            f"From {name}:\n\n{fenced(with_gaps(sources.text(name), lines), language_of(name))}"
            for name, lines in near.used_by(hot, profile, known, _HELPER_CHARACTERS).items()
            if not (is_excerpted and name in texts)
        ]
        heading = "# For reference\n\nThis code cannot change. `...` stands for lines that are left out."
        return "\n\n".join([heading, *sections]) if sections else ""

    def excerpt(self, source: str, profile: Profile) -> str:
        """Of a long program, its hot code, what that uses, and what has changed. A short one needs no excerpt."""
        if not self._is_long:
            return ""
        sources, texts, seeds = self._sources(source), self._texts(source), self._texts(self._seed)
        near = Neighbourhood(sources, [*(name for name in _files_in(profile) if name in texts), *texts])
        if not (hot := self._hot(near, texts, profile)):
            return ""
        kept: Lines = {name: _changed(seeds.get(name, ""), text) for name, text in texts.items()}
        for found in hot:
            kept[found.file] |= {*found.lines, *near.headers_above(found)}
        for name, lines in near.used_by(hot, profile, kept, _HELPER_CHARACTERS).items():
            kept.get(name, set()).update(lines)
        shown = {
            name: with_gaps(texts[name], lines | _signposts(texts[name]), is_editable=True)
            for name, lines in kept.items()
            if lines
        }
        return "".join((f"### FILE: {name}\n" if len(texts) > 1 else "") + text for name, text in shown.items())

    def times(self, source: str, profile: Profile, whose: str) -> str:
        """Where the time goes in `whose` program. Only the lines that this source still has are quoted."""
        sources, texts = self._sources(source), self._texts(source)
        editable = {
            f"{name}:{one.name}"
            for name, text in texts.items()
            for lines in [_editable(text)]
            for one in sources.definitions(name)
            if one.span[0] in lines
        }
        lines = [f"Where the benchmark's time goes in {whose}, from {profile.tool}. A line's share includes its calls."]
        worthy = (one for one in profile.functions if max(one.self_share, one.share / 20) >= _MIN_SHARE)
        for rank, function in zip(range(_MAX_FUNCTIONS), worthy, strict=False):
            is_editable = function.entry in editable
            lines.append(
                f"- {function.name} in {function.file}: {function.self_share:.0%} itself, "
                f"{function.share:.0%} in all{'' if is_editable else ' (not editable)'}"
            )
            if is_editable and rank < _MAX_DETAILED:
                lines += _details(function, texts[function.file])
        return "\n".join(lines) if lines[1:] else ""

    def _hot(self, near: Neighbourhood, texts: Mapping[str, str], profile: Profile | None) -> dict[Found, float]:
        """The editable definitions that a prompt shows, each with a weight."""
        editable = {name: _editable(text) for name, text in texts.items()}
        found = [one for one in near.found if one.lines.start in editable.get(one.file, ())]
        entries = {one.entry for one in found}
        functions = [one for one in profile.functions if one.entry in entries] if profile else []
        weights = {one.entry: _COLD_WEIGHT + one.self_share for one in hottest(functions)}
        default = 0 if self._is_long and weights else _COLD_WEIGHT
        hot = {one: weights.get(one.entry, default) for one in found}
        return {one: weight for one, weight in hot.items() if weight} if weights or not self._is_long else {}

    def _known(self, text: str) -> set[int]:
        return set(range(len(lines_of(text)))) if self._shows_frozen_text else _editable(text)

    def _texts(self, source: str) -> dict[str, str]:
        return split_files(source, self._problem.filename)

    def _sources(self, source: str) -> Sources:
        return self._original.with_texts(self._texts(source))

    @cached_property
    def _original(self) -> Sources:
        return Sources(
            self._problem.table.path, self._files, self._problem.table.benchmark, self._problem.table.holdout
        )


def _benchmark(sources: Sources, profile: Profile | None, known: Lines) -> Iterator[tuple[str, str]]:
    """A long file is shown around the lines from which the time is spent, or else from its start."""
    drivers, room = profile.drivers if profile else [], _BENCHMARK_CHARACTERS
    for name in dict.fromkeys([*(name for name, _ in drivers), *sources.benchmark_files]):
        lines = lines_of(sources.text(name))
        centres = [line - 1 for file, line in drivers if file == name] or [0]
        unknown = [number for number in range(len(lines)) if number not in known.get(name, ())]
        if sources.may_show(name) and room > _BENCHMARK_CHARACTERS / 10:
            kept = set()
            for number in sorted(unknown, key=lambda number: min(abs(number - centre) for centre in centres)):
                if (room := room - len(lines[number])) < 0:
                    break
                kept.add(number)
            if kept:
                yield name, with_gaps(sources.text(name), kept)


def _details(function: Function, text: str) -> Iterator[str]:
    for line, share in function.lines:
        if line and line in text:
            yield f"    {share:4.0%}  {line:.{_MAX_LINE}}"
    for call in function.calls:
        arguments = (shape + (f" = {_clipped(value)}" if value else "") for shape, value in call)
        yield f"    arguments seen: {'; '.join(arguments)}"


def _clipped(value: str) -> str:
    return value if len(value) <= _MAX_VALUE else f"{value[:_MAX_VALUE]}..."


def _editable(text: str) -> set[int]:
    spans = Layout.of(text).spans()
    return {line for span in spans for line in range(text.count("\n", 0, span.start), text.count("\n", 0, span.stop))}


def _changed(before: str, after: str) -> set[int]:
    opcodes = SequenceMatcher(None, lines_of(before), lines_of(after)).get_opcodes() if before != after else []
    changes = (
        range(start - _CONTEXT_LINES, stop + _CONTEXT_LINES) for tag, *_, start, stop in opcodes if tag != "equal"
    )
    return set().union(*changes)


def _signposts(text: str) -> set[int]:
    """Imports tell which names exist, and markers what may change."""
    lines = enumerate(lines_of(text))
    return {
        number for number, line in lines if (IMPORT.match(line) and not line[0].isspace()) or "EVOLVE-BLOCK" in line
    }


def _files_in(profile: Profile | None) -> list[str]:
    return [function.file for function in profile.functions] if profile else []
