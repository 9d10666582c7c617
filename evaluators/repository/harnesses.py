"""Reading the figures that benchmark harnesses print. A harness runs for a set time, so its wall time says nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from statistics import median
from typing import NamedTuple

from skerry.evaluators.readings import Reading

_SECONDS_IN = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0}
_NUMBER = r"\d[\d,]*(?:\.\d+)?(?:[eE][-+]?\d+)?"
_UNIT = r"[pnuµμm]?s(?:ecs?)?"
_TIME = rf"(?P<value>{_NUMBER}) ?(?P<unit>{_UNIT})"
PER_ITERATION = re.compile(rf"(?<![A-Za-z]){_UNIT}(?: ?/ ?| per )(?:iter(?:ation)?|op|call|loop)\b")
_MARK = re.compile(rf"{PER_ITERATION.pattern}|time: +\[\d|Name \(time in|\"real_time\":")
_SAVED_REPORT = re.compile(r'(?s)\s*\{.*"(machine_info|context)":.*"benchmarks":')

Figure = tuple[str, float]  # A benchmark's name, and the seconds for one iteration.


class _Harness(NamedTuple):
    name: str
    figures: Callable[[str], Iterator[Figure]]
    report: str  # This matches each line, or block of lines, that depends on the figures.
    repeats: bool = False  # A name that comes again is the same benchmark.


def reading_of(output: str, seconds: float, *, trusts_own_loop: bool = True) -> Reading:
    """Read a run of a benchmark command, which may have used several harnesses or none."""
    if not (found := _found_in(output, trusts_own_loop=trusts_own_loop)):
        return Reading(seconds)
    times, seen = defaultdict(list), Counter[str]()
    for harness, figures in found:
        for name, figure in figures:
            seen[name] += 1
            times[name if harness.repeats or seen[name] == 1 else f"{name} #{seen[name]}"].append(figure)
    return Reading(
        seconds,
        harness=" and ".join(harness.name for harness, _ in found),
        benchmarks={name: median(figures) for name, figures in times.items()},
        marks=seen.total() + len(_MARK.findall(output)),
    )


def without_reports(text: str, output: str) -> str:
    """Take out of a text what the harnesses in a command's whole `output` say, which differs for a faster program."""
    if _SAVED_REPORT.match(text):
        return ""
    for harness, _ in _found_in(f"{output}\n{text}"):
        # One's own loop may print a checksum on the same line.
        text = re.sub(harness.report if harness is _OWN_LOOP else rf"(?m)^(?:{harness.report}).*\n?", "", text)
    return text


def _found_in(output: str, *, trusts_own_loop: bool = True) -> list[tuple[_Harness, list[Figure]]]:
    for harnesses in (_HARNESSES, [_OWN_LOOP] if trusts_own_loop else []):
        if found := [(one, figures) for one in harnesses if (figures := list(one.figures(output)))]:
            return found
    return []


def _seconds(value: str, unit: str) -> float:
    """A figure that was rounded to 0 counts as half of its last digit."""
    number = Decimal(value.replace(",", ""))
    return float(number or Decimal(5).scaleb(number.adjusted() - 1)) * _SECONDS_IN[unit.partition("s")[0]]


def _matching(pattern: str, output: str) -> Iterator[Figure]:
    for match in re.finditer(pattern, output, re.MULTILINE):
        yield match["name"].strip(), _seconds(match["value"], match["unit"])


def _pytest_benchmark(output: str) -> Iterator[Figure]:
    """The mean is read where it is shown, since a median would hide work that is put off to a few calls."""
    for unit, header, rows in re.findall(rf"(?m)^Name \(time in ({_UNIT})\)(.*)\n-+\n((?:[^-\n].*\n)+)", output):
        columns = re.sub(r" \(\w*ops/s\)", "", header).split()
        place = next((columns.index(name) for name in ("Mean", "Median", "Min") if name in columns), None)
        for row in rows.splitlines():
            name, *cells = re.sub(r" \((>?[\d,]+\.\d+|inf)\)(?= |$)", "", row).rsplit(maxsplit=len(columns))
            if place is not None and len(cells) == len(columns) and re.fullmatch(_NUMBER, cells[place]):
                yield name, _seconds(cells[place], unit)


def _criterion(output: str) -> Iterator[Figure]:
    """A long name has a line of its own. The middle one of the three times is the estimate."""
    if "time: " in output:
        yield from _matching(
            rf"^(?P<name>\S.{{0,300}}?)\n? +time: +\[{_NUMBER} {_UNIT} {_TIME} {_NUMBER} {_UNIT}\]", output
        )


def _libtest(output: str) -> Iterator[Figure]:
    return _matching(rf"^test (?P<name>.+?) \.\.\. (?:.*\n)??bench: +{_TIME}/iter", output)


def _go(output: str) -> Iterator[Figure]:
    """What a benchmark prints comes between its name and its figure. Several packages may use one name."""
    pattern = rf"^(?P<name>Benchmark\S*)\s(?:(?!Benchmark).*\n)*?[ \t]*\d+\t *{_TIME}/op"
    head, *parts = re.split(r"(?m)^pkg: (.*)\n", output)
    yield from _matching(pattern, head)
    for package, text in zip(parts[::2], parts[1::2], strict=True):
        prefix = f"{package}." if len(parts) > 2 else ""
        yield from ((prefix + name, figure) for name, figure in _matching(pattern, text))


def _google_benchmark(output: str) -> Iterator[Figure]:
    """Read its table, its JSON or its CSV. Of the statistics over repetitions, only the mean is a time to compare."""
    forms = {
        r"^Benchmark +Time +CPU": rf"^(?P<name>\S.{{0,300}}?) +{_TIME} +{_NUMBER} {_UNIT} +\d",
        r'^ *"run_type":': rf'"name": "(?P<name>.*)",[^{{}}]*?"real_time": (?P<value>{_NUMBER}),[^{{}}]*?'
        rf'"time_unit": "(?P<unit>{_UNIT})"',
        r"^name,iterations,real_time": rf'^"(?P<name>.*?)",\d+,(?P<value>{_NUMBER}),{_NUMBER},(?P<unit>{_UNIT}),',
    }
    for header, pattern in forms.items():
        if re.search(header, output, re.MULTILINE):
            for name, figure in _matching(pattern, output):
                if not name.endswith(("_median", "_stddev", "_cv")):
                    yield name.removesuffix("_mean"), figure


def _own_loop(output: str) -> Iterator[Figure]:
    """A line such as `lookup: 41 ns/iter` is named by its words, since its other numbers may vary."""
    for line in filter(PER_ITERATION.search, output.splitlines()):
        if match := re.search(rf"(?<![\w.,])(?P<value>{_NUMBER}) ?(?=(?P<unit>{_UNIT})){PER_ITERATION.pattern}", line):
            words = re.findall(r"\b[^\W\d]\w*", re.sub(rf"\b{_NUMBER} ?({_UNIT}|loops?)\b", "", line[: match.start()]))
            yield " ".join(words) or "benchmark", _seconds(match["value"], match["unit"])


_HARNESSES = (
    _Harness(
        "pytest-benchmark",
        _pytest_benchmark,
        r"Name \(time in.*\n-+\n(?:[^-\n].*\n)+|-+ benchmark|-{9}|Legend:|  (?:Outliers|OPS):|Saved benchmark data",
    ),
    _Harness(
        "criterion",
        _criterion,
        r"Benchmarking |.*\b(?:time|thrpt|change): +\[| +change:|Found \d+ outliers| +\d+ \(.*%\) (?:low|high) "
        r"| +(?:No change in|Change within|Performance has)|Warning: Unable to complete|.* took zero time"
        r"|(?:slope|mean|median) +\[",
    ),
    _Harness("cargo bench", _libtest, r".*bench: +\d"),
    _Harness("go test -bench", _go, r"Benchmark|.*\d ns/op|cpu: |ok\s", repeats=True),
    _Harness(
        "Google Benchmark",
        _google_benchmark,
        rf'.* {_NUMBER} (?:{_UNIT}|%) +{_NUMBER} (?:{_UNIT}|%)|\S+_(?:BigO|RMS) |".*",\d*,|Benchmark +Time|-{{9}}'
        r"|\d{4}-\d\d-\d\d|Run on \(|Load Average:|\*\*\*WARNING",
        repeats=True,
    ),
)
_COUNT = r"(?i:iter(?:ation)?s?|loops?|runs?|rounds?|reps|calls?|ops)"
_OWN_LOOP = _Harness(
    "the benchmark's own loop",
    _own_loop,
    rf"(?<![\w.,])(?:\d+[ \t]+)?{_NUMBER} ?{PER_ITERATION.pattern}|\b{_NUMBER} {_COUNT}\b|\b{_COUNT}[=: ]+{_NUMBER}",
)
