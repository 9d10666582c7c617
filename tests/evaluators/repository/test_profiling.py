"""Profiles of real commands in the sandbox, the functions that are chosen from them, and what prompts show."""

import shutil
import subprocess

import pytest

import skerry
from skerry.catalog import find_problem
from skerry.engine.profiling import choose_edits
from skerry.evaluators.repository.profiling.profile import Frame, Function, Profile, Sample, add_up
from skerry.evaluators.repository.profiling.showing import Showing
from skerry.evaluators.repository.profiling.sources import Sources
from skerry.evaluators.requests import TakeProfile
from skerry.evolve.errors import InputError
from skerry.evolve.store.reader import reading
from support.repositories import judging, write_repository
from support.tools import write_files

LIBRARY = """\
import time

from tables import PAUSE


def first(name):
    time.sleep(4 * PAUSE)
    return name.upper()


def second(name):
    time.sleep(PAUSE)
    return name.lower()


def cold():
    return 1
"""
TABLES = "PAUSE = 0.04\nUNUSED = 'never shown'\n"
BENCH = "import lib\n\nprint(lib.first('Oslo'), lib.second('Oslo'))\n"
PYTHON = {"lib.py": LIBRARY, "tables.py": TABLES, "bench.py": BENCH}
SLOW = pytest.mark.slow


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


def profile_of(folder, files, edit="lib.py", **table):
    with judging(folder, files, edit, **table) as judge:
        result = judge.ask(TakeProfile(judge.problem.seeds[0]))
    assert result.metrics, result.feedback
    return Profile.from_json(result.metrics)


def hottest_line(function):
    return max(function.lines, key=lambda line: line[1])[0]


def choose(folder, files, **table):
    said = []
    manifest = {"repository": {"path": str(write_files(folder / "repo", files)), **table}}
    return choose_edits(folder / "problem", manifest, {}, said.append), "\n".join(said)


@pytest.mark.parametrize(
    "benchmark",
    [
        "PYTHONPATH=. python -m bench",
        pytest.param("sh run.sh", marks=SLOW),
        pytest.param("python -m pytest -q test_speed.py", marks=SLOW),
        pytest.param("python bench_thread.py", marks=SLOW),
        pytest.param("python bench_fork.py", marks=SLOW),
    ],
)
def test_python_is_profiled_by_function_and_line_however_it_is_started(tmp_path, benchmark):
    start = "import lib, {0}\none = {0}.{1}(target=lib.first, args=['Oslo'])\none.start()\none.join()\n"
    files = PYTHON | {"run.sh": "mkdir x && cd x && python ../bench.py\n"}
    files["test_speed.py"] = "import lib\n\n\ndef test_it():\n    lib.first('Oslo')\n"
    files["bench_thread.py"] = start.format("threading", "Thread")
    files["bench_fork.py"] = start.format("multiprocessing", "Process")
    hot = profile_of(tmp_path, files, benchmark=benchmark).functions[0]
    assert (hot.entry, hottest_line(hot)) == ("lib.py:first", "time.sleep(4 * PAUSE)")
    assert hot.calls == [[("name: str of 4", "'Oslo'")]]


def test_a_line_without_a_call_gets_its_own_time(tmp_path):
    library = "def distinct(words):\n    seen = []\n    for word in words:\n        if word not in seen:\n"
    library += "            seen.append(word)\n    return seen\n"
    profile = profile_of(tmp_path, {"lib.py": library, "bench.py": "import lib\n\nlib.distinct(range(5000))\n"})
    assert hottest_line(profile.functions[0]) == "if word not in seen:"


@SLOW
@needs("node")
def test_node_is_profiled_by_line(tmp_path):
    library = "exports.total = function total(n) {\n  let sum = 0\n"
    library += "  for (let i = 0; i < n; i++) sum += i % 7\n  return sum\n}\n"
    files = {"lib.js": library, "bench.js": "console.log(require('./lib').total(2e8))\n"}
    profile = profile_of(tmp_path, files, "lib.js", benchmark="node bench.js")
    assert profile.functions[0].name.endswith("total") and hottest_line(profile.functions[0]).startswith("for")
    assert profile.drivers == [("bench.js", 1)]


@SLOW
@needs("valgrind")
@pytest.mark.parametrize("flags", ["-O2", "-O2 -Wl,--strip-debug"])
def test_c_is_profiled_with_its_library_calls_although_the_build_has_no_debug_information(tmp_path, flags):
    library = '#include <stdio.h>\nint digits(int n) {\n  char text[40];\n  return sprintf(text, "%g", n / 7.0);\n}\n'
    main = "int digits(int);\nint main(void) {\n  int sum = 0;\n"
    main += "  for (int i = 0; i < 3000; i++) sum += digits(i);\n  return !sum;\n}\n"
    build = f"cc {flags} lib.c main.c -o program"
    profile = profile_of(tmp_path, {"lib.c": library, "main.c": main}, "lib.c", build=build, benchmark="./program")
    (hot,) = profile.functions
    assert hot.entry == "lib.c:digits" and hot.self_share > 0.8
    assert "strip" in flags or ("sprintf" in hottest_line(hot) and profile.drivers == [("main.c", 4)])


@SLOW
def test_the_hot_functions_that_something_checks_are_chosen(tmp_path):
    files = PYTHON | {
        "lib.py": f"{LIBRARY}\n\ndef rest():\n    time.sleep(PAUSE)\n",
        "bench.py": f"{BENCH}lib.rest()\n",
    }
    edit, said = choose(tmp_path, files, benchmark="python bench.py")
    assert edit == ["lib.py:first", "lib.py:second"]
    assert "left alone: rest" in said and "a speedup of roughly" in said


def test_time_outside_the_repository_stops_the_choice(tmp_path):
    files = PYTHON | {"bench.py": "import lib, time\n\ntime.sleep(0.2)\nlib.cold()\n"}
    with pytest.raises(InputError, match=r"lies outside the repository.*% in bench.py"):
        choose(tmp_path, files, benchmark="python bench.py")


def test_a_language_without_a_profiler_needs_edit(tmp_path):
    with pytest.raises(InputError, match="--edit"):
        choose(tmp_path, {"lib.rb": "def slow; end\n"}, benchmark="ruby lib.rb")


def test_only_the_repositorys_own_functions_get_time(tmp_path):
    code = "def work():\n    pass\n"
    files = dict.fromkeys(["classes/lib.py", "tests/util.py", "vendor/dep.py", "api_pb2.py", "ignored.py"], code)
    files |= {"made.py": f"{code}# Generated by a tool. Do not edit.\n", "timer.py": f"{code}import lib\n"}
    sources = Sources(write_files(tmp_path, files), sorted(set(files) - {"ignored.py"}), "python timer.py", "")
    samples = [Sample(0.1, [Frame(name, 2, "work")]) for name in files]
    samples.append(Sample(0.2, [Frame("vendor/dep.py", 2, "work"), *[Frame("classes/lib.py", 2, "work")] * 2]))
    (own,) = add_up("test", samples, sources).functions
    assert (own.file, own.share, own.self_share) == ("classes/lib.py", pytest.approx(0.3), pytest.approx(0.3))


def showing_of(folder, files, edit, **table):
    problem = find_problem(write_repository(folder, files, edit, **table))
    hot = Function("lib.py", "first", 0.8, 0.8, 80, [("time.sleep(4 * PAUSE)", 0.8)])
    return Showing(problem, 5000), problem.seeds[0], Profile("test", 0.8, [hot], [], [("bench.py", 3)])


def test_the_reference_has_the_benchmark_and_the_tables_in_use_even_without_a_profile(tmp_path):
    reference = showing_of(tmp_path, PYTHON, "lib.py:first")[0].reference(None)
    assert BENCH in reference and "PAUSE = 0.04" in reference and "never shown" not in reference


def test_a_table_that_the_hot_code_reads_through_an_attribute_is_shown(tmp_path):
    library = "import tables\n\n\nclass A:\n    def first(self):\n        return self._PAUSE\n"
    assert "PAUSE = 0.04" in showing_of(tmp_path, PYTHON | {"lib.py": library}, "lib.py:A.first")[0].reference(None)


@pytest.mark.parametrize(
    ("holdout", "is_shown"),
    [("python other.py", True), ("python bench.py 7", True), ("python bench.py --other", False)],
)
def test_no_holdout_and_no_ignored_file_is_shown(tmp_path, holdout, is_shown):
    files = PYTHON | {"other.py": "import lib\n\nPAUSE = 'held out'\n", ".gitignore": "tables.py\n"}
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    showing, _, profile = showing_of(tmp_path, files, "lib.py:first", holdout=holdout, include="tables.py")
    reference = showing.reference(profile)
    assert "held out" not in reference and "0.04" not in reference and (BENCH in reference) == is_shown


def test_arguments_are_withheld_beside_an_ignored_file(tmp_path):
    files = PYTHON | {"bench.py": "import lib\n\nlib.first(open('names').read()[:5])\n"}
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    profile = profile_of(tmp_path, files | {"names": "Alice Smith", ".gitignore": "names\n"}, include="names")
    assert profile.functions[0].calls == [[("name: str of 5", "")]]


def test_a_long_program_is_shown_as_its_hot_code_its_tables_and_its_changes(tmp_path):
    cold = "".join(f"\n\ndef cold_{number}():\n    return {number}\n" for number in range(600))
    showing, seed, profile = showing_of(tmp_path, PYTHON | {"lib.py": LIBRARY + cold}, ["lib.py", "tables.py"])
    excerpt = showing.excerpt(seed.replace("return 300\n", "return 300 + 0\n"), profile)
    assert "def first(name):\n    time.sleep(4 * PAUSE)\n" in excerpt and "### FILE: tables.py\nPAUSE = 0.04" in excerpt
    assert "300 + 0" in excerpt and len(excerpt) < 600
    assert "PAUSE = " not in showing.reference(profile)


@SLOW
def test_the_profile_follows_the_best_program_and_survives_a_resume(tmp_path, monkeypatch):
    monkeypatch.setattr("skerry.engine.profiles._REST", 0)
    prompts = []

    def model(prompt):
        prompts.append(prompt[-1]["content"])
        return "<<<<<<< SEARCH\n    time.sleep(4 * PAUSE)\n=======\n>>>>>>> REPLACE"

    problem = write_repository(tmp_path, PYTHON, ["lib.py:first", "lib.py:second"])
    for samples in (1, 2):
        skerry.run(problem, tmp_path / "run", model=model, samples=samples, concurrency=1)
    assert "%  time.sleep(4 * PAUSE)" in prompts[0] and BENCH in prompts[0]
    with reading(tmp_path / "run") as run:
        before, after = (run.record.profiles[key] for key in ("before", "after"))
    assert [one["functions"][0]["name"] for one in (before, after)] == ["first", "second"] and after["attempt"] > 0
    assert "- second in lib.py" in prompts[-1]
