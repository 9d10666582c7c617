"""How long a user waits for each command and function, on small runs and on runs of 100,000 attempts.

It prints two tables in Markdown. Each figure is from a fresh process, and the least of up to three tries.
"""

import argparse
import compileall
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import psutil
from loopback import SKERRY, Loopback
from stored_runs import Shape, build

import skerry
from skerry.evolve.system import extras

SMALL, LARGE = 100, 100_000
SIZES = {"one line": 0, "10 KB": 10_000}
FURTHER_SAMPLES = 200
_TRIES, _SECONDS_OF_TRIES, _MEGABYTES_SHOWN = 3, 1.0, 300
# This times the last of the statements that it is given. The CPU time includes that of the sandbox's processes.
_TIMER = """
import json, sys, time, psutil
def clocks():
    others = [one.cpu_times()[:4] for one in psutil.Process().children(recursive=True)]
    return time.perf_counter(), time.process_time() + sum(psutil.Process().cpu_times()[2:4]) + sum(map(sum, others))
names, (*before, timed) = json.loads(sys.argv[1]), sys.argv[2:]
exec("\\n".join(before), names)
began = clocks()
exec(timed, names)
print(json.dumps([end - start for start, end in zip(began, clocks())]))
if "search" in names:
    names["search"].close()
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float = 0  # of the largest process

    def each(self, count: int) -> "Cost":
        return Cost(self.seconds / count, self.cpu_seconds / count)


Rows = Iterator[tuple[str, Callable[[], Cost]]]


def finished(words: Sequence[object], statuses: Sequence[int] = (0,)) -> tuple[Cost, str]:
    """Run a process to its end, and give its output too."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        with subprocess.Popen(list(map(str, words)), stdout=output, stderr=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    assert process.returncode in statuses, f"{words} failed:\n{text}"
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, megabytes), text


def command(*words: object) -> Cost:
    return finished([*SKERRY, *words])[0]


def python(*statements: str, **names: object) -> Cost:
    """The last statement's cost."""
    cost, text = finished([sys.executable, "-P", "-c", _TIMER, json.dumps(names, default=str), *statements])
    return Cost(*json.loads(re.findall(r"^\[.*\]$", text, re.MULTILINE)[-1]), cost.megabytes)


def until(words: Sequence[object], *conditions: Callable[[str], object]) -> Cost:
    """The cost up to the last condition, from the one before it or else the start. Each is given the output so far."""
    with tempfile.NamedTemporaryFile() as output:
        costs, began, read = [Cost(0, 0)], time.perf_counter(), Path(output.name).read_text
        with psutil.Popen(list(map(str, words)), stdout=output, stderr=output) as process:
            for has_come in conditions:
                while not has_come(read()):
                    assert process.poll() is None, f"{words} ended early:\n{read()}"
                    time.sleep(0.005)
                seconds, cpu_seconds = time.perf_counter() - began, 0.0
                for one in (process, *process.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        cpu_seconds += sum(one.cpu_times()[:4])
                costs.append(Cost(seconds, cpu_seconds, process.memory_info().rss / 1e6))
            process.kill()
    before, after = costs[-2:]
    return Cost(after.seconds - before.seconds, after.cpu_seconds - before.cpu_seconds, after.megabytes)


class Subject:
    """One stored run. Whatever would change it works on a copy in `scratch`."""

    def __init__(self, folder: Path, shape: Shape, attempts: int, scratch: Path) -> None:
        self.folder, self.shape, self.attempts, self.scratch = folder, shape, attempts, scratch

    def copy(self, name: str = "run") -> Path:
        shutil.rmtree(target := self.scratch / "copy", ignore_errors=True)
        return shutil.copytree(self.folder / name, target)

    def resumed(self, name: str, *requests: int) -> Cost:
        """A resume, until the model has had these numbers of requests."""
        model = Loopback(reply=self.shape.reply)
        words = ["resume", self.copy(name), "--samples", 2 * LARGE, "--api-base", model.url]
        return until([*SKERRY, *words], *(lambda _, count=count: len(model.arrivals) >= count for count in requests))

    def rows(self) -> Rows:
        yield from self._commands()
        yield from self._functions()
        old = self.folder / "format-2"
        yield "format 2: `status`", partial(command, "status", old)
        yield "format 2: `show`", partial(command, "show", old)
        yield "format 2: `export`", partial(command, "export", old, "--to", self.scratch / "export")
        yield "format 2: the first `resume`, to its first request", partial(self.resumed, "format-2", 1)

    def _own_program(self) -> str:
        return self.shape.source(self.shape.edited(self.shape.seed, Random(2)))

    def _commands(self) -> Rows:
        run, problem, scratch = self.folder / "run", self.folder / "problem", self.scratch
        exporting = partial(command, "export", run, "--to", scratch / "export")
        program = scratch / "program.py"
        yield "`status`", partial(command, "status", run)
        yield "`show`", partial(command, "show", run)
        yield "`show ID --diff`", partial(command, "show", run, self.attempts // 2, "--diff")
        yield "`hint`", lambda: command("hint", self.copy(), "Try larger weights.")

        def add() -> Cost:
            program.write_text(self._own_program())
            return command("add", self.copy(), program)

        def reject(place: int) -> Cost:
            skerry.Run.open(run).export(scratch / "export", top=1)
            (best,) = json.loads((scratch / "export/manifest.json").read_text())["programs"]
            return command("reject", self.copy(), best["lineage"][place]["id"])

        yield "`add`", add
        yield "`reject`, the best", partial(reject, -1)
        yield "`reject`, the best's first ancestor", partial(reject, 1)
        yield "`export`", exporting
        yield "`export --summary`", partial(exporting, "--summary", scratch / "summary.md")
        yield "`export --traces`", partial(exporting, "--traces", os.devnull)
        yield "`explain`", lambda: command("explain", self.copy(), "--model", "none")
        yield "`report`", partial(command, "report", run, "--to", scratch / "report.html")
        yield "`watch`, until it serves", partial(until, [*SKERRY, "watch", run], lambda output: "Watching" in output)
        yield "`run --dry-run`", partial(command, "run", problem, "--out", run, "--samples", 2 * LARGE, "--dry-run")
        yield "`resume`, to its first request", partial(self.resumed, "run", 1)
        yield "`resume`, each later sample", lambda: self.resumed("run", 20, 20 + FURTHER_SAMPLES).each(FURTHER_SAMPLES)
        yield "`resume` with no sample left", lambda: command("resume", self.copy(), "--samples", self.attempts)

    def _functions(self) -> Rows:
        reading = partial(python, "import skerry", folder=self.folder / "run", to=self.scratch / "export")
        yield "`Run.open`", partial(reading, opening := "run = skerry.Run.open(folder)")
        for call in ("status()", "best(100)", "dataframe()", "export(to)"):
            yield f"`run.{call}`", partial(reading, opening, f"run.{call}")

        def searching(*statements: str) -> Cost:
            rng, problem = Random(1), self.folder / "problem"
            replies = [self.shape.reply(rng) for _ in range(5)]
            opening = "search = skerry.Search(problem, folder)"
            names = {"problem": problem, "folder": self.copy(), "replies": replies, "program": self._own_program()}
            return python("import skerry", opening, *statements, **names)

        yield "`Search(...)`", searching
        yield (
            "`search.ask()` and `tell()`",
            lambda: searching("for reply in replies: search.tell(search.ask(), reply)").each(5),
        )
        yield "`search.add()`", partial(searching, "search.add(program)")
        yield "`search.close()`", partial(searching, "search.close()")


def rows_without_a_run(scratch: Path) -> Rows:
    def fresh() -> Path:
        return Path(tempfile.mkdtemp(dir=scratch), "new")

    def first_request(*words: object) -> Cost:
        model = Loopback(5, 5)
        hosted = ["--out", fresh(), "--api-base", model.url, "--model", "scripted"]
        return until([*SKERRY, *words, *hosted], lambda _: model.arrivals)

    def verify() -> Cost:
        (solution := scratch / "solution.json").write_text(json.dumps([[0] * 8, [1] * 8]))
        return command("verify", "capset-8", solution)

    def train() -> Cost:
        from random_model import save_random_model

        shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
        save_random_model(model := fresh(), {"model_type": "llama", "vocab_size": 300, **shape})
        build(folder := fresh(), Shape(0), SMALL)
        return command("train", folder / "run", "--to", fresh(), "--model", model, "--epochs", 1)

    no_model = ["--model", "none", "--samples", 16]
    timed = ["--benchmark", "python bench.py", "--test", "python bench.py"]
    yield "`import skerry`", partial(python, "import skerry")
    yield "`skerry.Problem(...)`", partial(python, "import skerry", "skerry.Problem('x = 1', lambda program: 0)")
    yield "`skerry.Settings()`", partial(python, "import skerry", "skerry.Settings()")
    yield (
        "`skerry.run`, 16 samples with no model",
        lambda: python("import skerry", "skerry.run('formula', out, model='none', samples=16)", out=fresh()),
    )
    yield "`--help`", partial(command, "--help")
    yield "`init`", lambda: command("init", fresh())
    yield "`doctor`", partial(command, "doctor")
    yield "`doctor --model none`", partial(command, "doctor", "--model", "none")
    yield "`problems`", partial(command, "problems")
    yield "`eval`", partial(command, "eval", "formula")
    yield "`verify`", verify
    yield "`run`, to its first request", partial(first_request, "run", "formula")
    yield (
        "`compare`, 2 runs of 16 samples with no model",
        lambda: command("compare", "formula", "--out", fresh(), "--arm", "no-model", "--seeds", 2, *no_model),
    )
    # Noise may make the change seem slower, and the status is then 1.
    yield "`check`", lambda: finished([*SKERRY, "check", _changed_repository(fresh()), *timed], (0, 1))[0]
    yield "`optimize`, to its first request", lambda: first_request("optimize", _changed_repository(fresh()), *timed)
    if extras.is_installed("local"):
        yield f"`train`, a toy model on {SMALL} attempts", train


def _changed_repository(root: Path) -> Path:
    """Its benchmark takes about a tenth of a second."""
    root.mkdir()
    (root / "bench.py").write_text("from squares import total\n\nprint(total(2_000_000))\n")
    text = "def total(count):\n    return sum([number * number for number in range(count)])\n"
    (root / "squares.py").write_text(text)
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m first"):
        subprocess.run(["git", *words.split()], cwd=root, check=True, capture_output=True)
    (root / "squares.py").write_text(text.replace("[", "").replace("]", ""))
    return root


def cell(measure: Callable[[], Cost], *, by_cpu: bool) -> str:
    costs, began = [measure()], time.monotonic()
    while len(costs) < _TRIES and costs[0].seconds + time.monotonic() - began < _SECONDS_OF_TRIES:
        costs.append(measure())
    seconds = min(cost.cpu_seconds if by_cpu else cost.seconds for cost in costs)
    text = f"{1000 * seconds:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{text}, {costs[0].megabytes:,.0f} MB" if costs[0].megabytes >= _MEGABYTES_SHOWN else text


def print_table(columns: dict[str, Rows], only: str, *, by_cpu: bool) -> None:
    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row in zip(*columns.values(), strict=True):
        if re.search(only, title := row[0][0]):
            print(f"| {title} | {' | '.join(cell(measure, by_cpu=by_cpu) for _, measure in row)} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Build the runs here, unless they are here already.")
    parser.add_argument("--cpu", action="store_true", help="Print CPU time, which a busy machine disturbs less.")
    parser.add_argument("--rows", default="", metavar="PATTERN", help="Only the rows whose title matches.")
    parser.add_argument("--columns", default="", metavar="PATTERN", help="Only the runs whose title matches.")
    options = parser.parse_args()
    for package in (root := Path(skerry.__file__).parent, *filter(Path.is_symlink, root.iterdir())):
        compileall.compile_dir(package, quiet=2)  # An install has its bytecode.
    with tempfile.TemporaryDirectory() as temporary:
        scratch, columns = Path(temporary), {}
        for attempts in (SMALL, LARGE):
            for name, size in SIZES.items():
                if not re.search(options.columns, title := f"{attempts:,} attempts, {name}"):
                    continue
                folder, shape = (options.keep or scratch).absolute() / f"{attempts}-{size}", Shape(size)
                if not (done := folder / "built").exists():
                    build(folder, shape, attempts)
                    done.touch()
                columns[title] = Subject(folder, shape, attempts, scratch).rows()
        print_table(columns, options.rows, by_cpu=options.cpu)
        print_table({"Time": rows_without_a_run(scratch)}, options.rows, by_cpu=options.cpu)


if __name__ == "__main__":
    main()
