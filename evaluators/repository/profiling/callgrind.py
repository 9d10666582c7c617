"""Profiling machine code with Valgrind's callgrind, which needs neither ptrace nor perf events."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from operator import attrgetter
from pathlib import Path
from random import Random
from typing import NamedTuple

from skerry.evaluators.repository.profiling.base import NoProfile, Subject
from skerry.evaluators.repository.profiling.profile import Frame, Sample
from skerry.evaluators.repository.profiling.sources import is_compiled

_SAMPLES, _MAX_DEPTH = 5000, 60
_NO_TOOL, _TIMED_OUT = 97, 124
_COMPILERS = "*/cc,*/c++,*gcc*,*/g++*,*clang*,*/ld,*/as,*/rustc,*/rustdoc,*/build-script-*"
_NAME = re.compile(r"(\w+)=\((\d+)\) ?(.*)")
_TABLES = {"fl": "file", "fi": "file", "fe": "file", "cfi": "file", "cfl": "file", "ob": "object", "cob": "object"}
# A build's own flags cannot be overridden, but GCC looks for its compiler proper in COMPILER_PATH.
_WITH_LINES = """\
for name in cc1 cc1plus; do
  real=$(gcc -print-prog-name=$name 2>/dev/null)
  [ -x "$real" ] && printf '#!/bin/sh\\nexec "%s" "$@" -g\\n' "$real" > {0}/$name && chmod +x {0}/$name
done
export COMPILER_PATH={0} CCC_OVERRIDE_OPTIONS='# +-gdwarf-4'
export CARGO_PROFILE_RELEASE_DEBUG=true CARGO_PROFILE_RELEASE_STRIP=none
export CARGO_PROFILE_BENCH_DEBUG=true CARGO_PROFILE_BENCH_STRIP=none
export GODEBUG=asyncpreemptoff=1  # Callgrind cannot follow the signals by which Go preempts.
"""
# Callgrind knows only the innermost of the lines that were inlined at an address, and addr2line knows them all.
_FIND_LINES = """\
cd {0} && awk -v root="${{PWD%/*}}/" '
  /^c?ob=/ {{ id = FILENAME substr($1, index($1, "(")); if (NF > 1) names[id] = substr($0, length($1) + 2) }}
  /^ob=/ {{ object = names[id] }}
  /^0x/ && index(object, root) == 1 && !seen[object $1]++ {{
    if (!(object in files)) {{ files[object] = "addresses-" ++count; print object > files[object] }}
    print $1 > files[object]
  }}' callgrind-*
for file in addresses-*; do
  {{ read -r object; echo "$object"; addr2line -a -i -e "$object"; }} < "$file" > "lines-$file"
done 2>/dev/null
"""
_Lines = dict[tuple[str, int], list[tuple[str, int]]]  # By object and address, from the innermost line outwards.


class _Function(NamedTuple):
    object: str
    symbol: str


class _Cost(NamedTuple):
    """The instructions that one line of a function runs, by itself or in a call."""

    function: _Function
    frames: Sequence[Frame]
    instructions: int


def sample_machine_code(subject: Subject) -> list[Sample]:
    """Build with debug information, which changes no instruction, and count the benchmark's instructions."""
    table, folder = subject.table, shlex.quote(subject.output)
    callgrind = (
        f"valgrind -q --tool=callgrind --trace-children=yes --trace-children-skip='{_COMPILERS}' --separate-recs=1 "
        f"--dump-instr=yes --compress-pos=no --callgrind-out-file={folder}/callgrind-%p"
    )
    script = f"""\
command -v valgrind >/dev/null || exit {_NO_TOOL}
{_WITH_LINES.format(folder)}
sh -c {shlex.quote(table.build)} || exit
limit=$(command -v timeout) && limit="$limit -k 20 {subject.seconds:.0f}"
$limit {callgrind} sh -c {shlex.quote(table.benchmark)}
status=$?; [ $status = {_TIMED_OUT} ] && sleep 3
{_FIND_LINES.format(folder)}
exit $status"""
    done = subject.run(script, _sources_anew(subject))
    if done.status == _NO_TOOL:
        raise NoProfile("Compiled code is profiled with Valgrind, which is not installed.")
    if done.status not in (0, _TIMED_OUT):
        raise NoProfile(f"The benchmark failed under Valgrind.{done.excerpt}")
    lines = _lines_in(subject.outputs("lines-"))
    graphs = [_CallGraph(output, lines, subject) for output in subject.outputs("callgrind-")]
    whole = sum(graph.instructions for graph in graphs)
    return [sample for graph in graphs if graph.instructions for sample in graph.samples(graph.instructions / whole)]


def _sources_anew(subject: Subject) -> dict[str, str]:
    """A build compiles again what has been written again."""
    files = {}
    for name in filter(is_compiled, subject.sources.files):
        if name not in subject.version.files and (path := subject.shell.base.get(name)):
            with suppress(UnicodeDecodeError):
                files[name] = Path(path).read_bytes().decode()
    return {**files, **subject.version.files}


class _CallGraph:
    """One process's output, in the format of https://valgrind.org/docs/manual/cl-format.html."""

    def __init__(self, output: str, lines: _Lines, subject: Subject) -> None:
        self._subject, self._lines, self._relative = subject, lines, cache(subject.relative)
        self._costs: list[_Cost] = []
        self._callers: dict[_Function, list[_Cost]] = defaultdict(list)
        for function, rows in _rows_by_function(output).items():
            self._add(function, rows)
        self.instructions = sum(cost.instructions for cost in self._costs)

    def samples(self, share: float) -> Iterator[Sample]:
        """Callgrind keeps no stacks, so they are drawn: each caller by its part of the callee's instructions."""
        rng, count = Random(0), max(1, round(_SAMPLES * share))
        totals = list(accumulate(cost.instructions for cost in self._costs))
        for cost in rng.choices(self._costs, cum_weights=totals, k=count):
            stack = {cost.function: cost.frames}
            while len(stack) < _MAX_DEPTH:
                if not (callers := [one for one in self._callers[cost.function] if one.function not in stack]):
                    break
                (cost,) = rng.choices(callers, [one.instructions for one in callers])
                stack[cost.function] = cost.frames
            yield Sample(share / count, [frame for frames in stack.values() for frame in frames])

    def _add(self, function: _Function, rows: list["_Row"]) -> None:
        has_only_symbol = not any(row.line for row in rows) and not self._relative(function.object).startswith("/")
        elsewhere = [Frame("" if has_only_symbol else "<library>", 0, function.symbol)]
        for row in filter(attrgetter("instructions"), rows):
            places = self._lines.get((function.object, row.address)) or [(row.file, row.line)]
            frames = [Frame(self._relative(file), line, function.symbol) for file, line in places]
            costs = self._callers[row.callee] if row.callee else self._costs
            own = [frame for frame in frames if frame.path in self._subject.shell.base]
            costs.append(_Cost(function, own or elsewhere, row.instructions))


def _lines_in(outputs: Iterable[str]) -> _Lines:
    lines: _Lines = defaultdict(list)
    for output in outputs:
        (object, *rows), address = output.split("\n"), 0
        for row in rows:
            if re.fullmatch("0x[0-9a-f]+", row):
                address = int(row, 16)
            elif match := re.match(r"(.+):([1-9]\d*)", row):
                lines[object, address].append((match[1], int(match[2])))
    return lines


class _Row(NamedTuple):
    address: int
    file: str
    line: int
    instructions: int
    callee: _Function | None


def _rows_by_function(output: str) -> dict[_Function, list[_Row]]:
    rows: dict[_Function, list[_Row]] = defaultdict(list)
    names: dict[tuple[str, str], str] = {}
    now: dict[str, str] = defaultdict(str)
    callee = None
    for line in output.splitlines():
        if line.startswith("0x") and len(numbers := line.split()) == 3:
            row = _Row(int(numbers[0], 16), now["fl"], int(numbers[1]), int(numbers[2]), callee)
            rows[_Function(now["ob"], now["fn"])].append(row)
            callee = None
        elif line.startswith("calls="):
            callee = _Function(now.pop("cob", now["ob"]), now["cfn"])
        elif match := _NAME.match(line):
            key, id, name = match.groups()
            now["fl" if key in ("fi", "fe") else key] = names.setdefault((_TABLES.get(key, "function"), id), name)
    return rows
