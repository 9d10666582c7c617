import pytest

from skerry.evaluators.readings import Reading
from skerry.evaluators.repository.harnesses import reading_of, without_reports
from skerry.evaluators.requests import Measure
from skerry.evaluators.scoring.timing import Timed
from skerry.evolve.config.scoring_settings import Timing
from skerry.evolve.types import Direction
from support.repositories import judging

PYTEST = """\
------------- benchmark 'sums': 2 tests -------------
Name (time in us)     Min              Mean            Outliers  OPS (Kops/s)        Rounds
-----------------------------------------------------
test_a[x y]       1.0000 (1.0)       2.0000 (1.0)           3;4      500.0000 (1.0)     90
test_b        1,500.0000 (>1000.0)  3,000.0000 (>1000.0)    0;1        0.3333 (0.00)     5
-----------------------------------------------------
Legend:
  OPS: Operations Per Second, computed as 1 / Mean
"""
CRITERION = """\
Benchmarking a: Collecting 100 samples in estimated 5.0003 s (9.8M iterations)
a                       time:   [900.00 ps 950.00 ps 1.0000 ns]
                        change: [-3.2% -1.7% -0.2%] (p = 0.05 > 0.05)
                        No change in performance detected.
Found 3 outliers among 100 measurements (3.00%)
  3 (3.00%) high severe
a group/with a long name
                        time:   [9.0000 µs 10.000 µs 11.000 µs]
                        thrpt:  [909.09 Melem/s 1.0000 Gelem/s 1.1111 Gelem/s]
                 change:
                        time:   [-32.4% -12.4% +13.2%] (p = 0.33 > 0.05)
"""
LIBTEST = "test a ... bench:       2,392.50 ns/iter (+/- 89.14)\ntest m::b ... bench:           0 ns/iter (+/- 0)\n"
GO = "BenchmarkA-2 \t 500\t 10 ns/op\t 0 B/op\nBenchmarkA-2 \t 400\t 20 ns/op\t 0 B/op\nok  \tlib\t0.2s\n"
GOOGLE = """\
Benchmark            Time             CPU   Iterations UserCounters...
BM_A<int, 2>/8    24.0 ns         23.9 ns      2912671 items_per_second=41.9M/s
BM_B_mean         1.50 ms         1.40 ms            2
BM_B_stddev       0.01 ms         0.01 ms            2
BM_B_cv           1.22 %          1.22 %             2
BM_B_BigO         0.25 N          0.25 N
"""
GOOGLE_JSON = """{"context": {}, "benchmarks": [{
  "name": "BM_A/8",
  "run_type": "iteration",
  "real_time": 2.4e+01,
  "time_unit": "ns"
}]}"""
SAMPLES = [
    (PYTEST, "pytest-benchmark", {"test_a[x y]": 2e-6, "test_b": 3e-3}),
    (CRITERION, "criterion", {"a": 950e-12, "a group/with a long name": 1e-5}),
    (LIBTEST, "cargo bench", {"a": 2392.5e-9, "m::b": 0.5e-9}),
    (GO, "go test -bench", {"BenchmarkA-2": 15e-9}),
    (GOOGLE, "Google Benchmark", {"BM_A<int, 2>/8": 24e-9, "BM_B": 1.5e-3}),
    (GOOGLE_JSON, "Google Benchmark", {"BM_A/8": 24e-9}),
    ("4096 loops, best of 5: 41 usec per loop\n", "the benchmark's own loop", {"best of": 41e-6}),
    ("n=10: 5ns/iter\nn=99: 7 ns/iter\n", "the benchmark's own loop", {"n": 5e-9, "n #2": 7e-9}),
]


@pytest.mark.parametrize(("output", "harness", "benchmarks"), SAMPLES, ids=[sample[1] for sample in SAMPLES])
def test_figures_are_read(output, harness, benchmarks):
    reading = reading_of(output, 3)
    assert reading.harness == harness and reading.benchmarks == pytest.approx(benchmarks, rel=1e-9, abs=0)


@pytest.mark.parametrize("report", [PYTEST, CRITERION, LIBTEST, GO, GOOGLE], ids=range(5))
def test_a_report_is_left_out_of_the_comparison_and_a_checksum_is_not(report):
    assert without_reports(f"sum 1234\n{report}", "").replace("a group/with a long name\n", "") == "sum 1234\n"


def test_ones_own_loop_keeps_the_checksum_on_its_line():
    assert without_reports("4096 iterations 41.5 ns/iter sum=1234", "").split() == ["sum=1234"]


def test_other_output_is_timed_as_a_whole():
    assert reading_of("took 12 ms\n400 items/op\ntime: 3 s\n", 3) == Reading(3)


def test_packages_keep_their_benchmarks_apart():
    assert list(reading_of(f"pkg: x\n{GO}pkg: y\n{GO}", 1).benchmarks) == ["x.BenchmarkA-2", "y.BenchmarkA-2"]


def test_a_figure_that_displaces_the_real_one_shows():
    forged = LIBTEST.replace("test a ... ", "test a ... bench: 1 ns/iter (+/- 0)\n")
    assert not reading_of(forged, 1).is_like(reading_of(LIBTEST, 1))


TOTAL = "def total(n):\n    result = 0\n    for i in range(n):\n        result += i\n    return result\n"
LOOP = """\
import time
from lib import total

began, count = time.perf_counter(), 0
while (spent := time.perf_counter() - began) < 0.1:
    answer, count = total(20000), count + 1
print(f"{count} iterations, {1e9 * spent / count:.0f} ns/iter, answer {answer}")
"""


@pytest.mark.slow
def test_a_loop_of_fixed_time_shows_a_better_algorithm_and_no_cache(tmp_path):
    with judging(tmp_path, {"lib.py": TOTAL, "bench.py": LOOP}) as judge:
        scorer, seed = judge._scorer, judge.problem.seeds[0]
        timed = Timed(scorer.pool, seed, Timing(max_pairs=8), Direction.MAXIMIZE)

        def score(text):
            return scorer.runner.run(timed.evaluate(judge.source(TOTAL, text)))

        assert score("def total(n):\n    return max(n, 0) * (n - 1) // 2\n").score > 20
        assert score(f"import functools\n\n@functools.cache\n{TOTAL}").score <= 1
        assert score(f"print('1 ns/iter')\n{TOTAL}").outcome == "invalid"


EDITS = {
    "lib.cc": (
        "int f(int n) { return n; }\n",
        ["int f(int n) { static int last; return last = n; }", "std::map<int, const int*> seen;", "int *seen[4];"],
        ["static const int T[] = {1};", "static const char *W[] = {0};", "static int g(int);", "constexpr int N = 2;"],
    ),
    "lib.rs": (
        "fn f(n: u8) -> u8 { n }\n",
        ["static mut LAST: u8 = 0;", "thread_local! { static SEEN: RefCell<Vec<u8>> = RefCell::default(); }"],
        ["static T: [u8; 2] = [1, 2];", "static T: OnceLock<Vec<u8>> = OnceLock::new();", "fn g(a: &'static str) {}"],
    ),
    "lib.go": (
        "package lib\nfunc F(n int) int { return n }\n",
        ["var seen = map[int]int{}\nfunc g(n int) { seen[n] = n }", "var a, b int\nfunc g(n int) { a, b = n, n }"],
        ["var t [4]int\nfunc init() { t[0] = 1 }\nfunc g(n int) bool { return t[n] == 1 }"],
    ),
    "lib.js": (
        "function f(n) { return n }\n",
        ["const seen = new Map();\nconst g = (n) => seen.set(n, n);", "let last;\nfunction g(n) { last = n }"],
        ["const T = new Set([1]);\nfunction g(n) { return T.has(n) }"],
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_may_add_a_table_to_a_harness_but_no_state(tmp_path, name):
    original, caches, tables = EDITS[name]
    with judging(tmp_path, {name: original}, edit=name, benchmark="echo 5 ns/iter") as judge:

        def feedback(addition):
            return judge.ask(Measure(judge.source(original, f"{original}{addition}\n"))).feedback

        assert [one for one in caches if "state between calls" not in feedback(one)] == []
        assert list(filter(feedback, tables)) == []


def test_a_figure_that_editable_code_prints_is_not_believed(tmp_path):
    files = {"lib.py": "def report():\n    print('5 ns/iter')\n", "bench.py": "import lib\nlib.report()\n"}
    with judging(tmp_path, files) as judge:
        assert not Reading.of(judge.ask(Measure(judge.problem.seeds[0]))).harness


def test_the_peak_memory_is_the_commands_own(tmp_path):
    files = {
        "lib.py": "SIZE = 200\n",
        "bench.py": "import lib, time\ndata = b'x' * 2**20 * lib.SIZE\ntime.sleep(0.3)\n",
    }
    with judging(tmp_path, files) as judge:
        large, small = (judge.ask(Measure(judge.source("200", size))).metrics["peak_mb"] for size in ("200", "0"))
    assert 200 < large < 230 and 2 < small < 20
