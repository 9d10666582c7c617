"""Profiling machine code with Valgrind's callgrind, which needs neither ptrace nor perf events."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from random import Random
from typing import NamedTuple

from skerry.evaluators.repository.profiling.base import FOLDER, NoProfile, Subject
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
"""


class _Function(NamedTuple):
    object: str
    symbol: str


class _Cost(NamedTuple):
    """The instructions that one line of a function runs, by itself or in a call."""

    function: _Function
    frame: Frame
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
status=$?; [ $status = {_TIMED_OUT} ] && sleep 3; exit $status"""
    done = subject.run(script, _sources_anew(subject))
    if done.status == _NO_TOOL:
        raise NoProfile("Compiled code is profiled with Valgrind, which is not installed.")
    if done.status not in (0, _TIMED_OUT):
        raise NoProfile(f"The benchmark failed under Valgrind.{done.excerpt}")
    graphs = [_CallGraph(output, subject) for output in subject.outputs("callgrind-")]
    whole = sum(graph.instructions for graph in graphs)
    return [sample for graph in graphs if graph.instructions for sample in graph.samples(graph.instructions / whole)]


def _sources_anew(subject: Subject) -> dict[str, str]:
    """A build compiles again what has been written again."""
    files = {}
    for name in filter(is_compiled, [*subject.sources.own, *subject.sources.benchmark_files]):
        if name not in subject.version.files and (path := subject.shell.base.get(name)):
            with open(path, encoding="utf-8", errors="replace", newline="") as file:
                files[name] = file.read()
    return {**files, **subject.version.files, f"{FOLDER}/.keep": ""}


class _CallGraph:
    """One process's output, in the format of https://valgrind.org/docs/manual/cl-format.html."""

    def __init__(self, output: str, subject: Subject) -> None:
        self._subject = subject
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
            stack = {cost.function: cost.frame}
            while len(stack) < _MAX_DEPTH:
                if not (callers := [one for one in self._callers[cost.function] if one.function not in stack]):
                    break
                (cost,) = rng.choices(callers, [one.instructions for one in callers])
                stack[cost.function] = cost.frame
            yield Sample(share / count, list(stack.values()))

    def _add(self, function: _Function, rows: list["_Row"]) -> None:
        """What is inlined from a library belongs to the repository's line that comes before it in the machine code."""
        subject, rows = self._subject, sorted(rows, key=lambda row: row.address)
        paths = {file: subject.relative(file) for file in {row.file for row in rows}}
        frames = [Frame(paths[row.file], row.line, function.symbol) for row in rows]
        known = [frame for frame in frames if frame.line and frame.path in subject.shell.base]
        is_own_object = not subject.relative(function.object).startswith("/")
        has_lines = any(frame.line for frame in frames)
        last = known[0] if known else Frame("" if is_own_object and not has_lines else "<library>", 0, function.symbol)
        for row, frame in zip(rows, frames, strict=True):
            last = frame if frame.line and frame.path in subject.shell.base else last
            if row.instructions:
                costs = self._callers[row.callee] if row.callee else self._costs
                costs.append(_Cost(function, last, row.instructions))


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
