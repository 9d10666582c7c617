"""Each case is an evaluator's body and a program. One pool runs them all, and reads the body from the program."""

import textwrap

import pytest

from skerry import Problem
from skerry.catalog import find_problem
from support.tools import ROOT, SEED, Scorer

PROGRAM = """
from collections import OrderedDict, namedtuple
from dataclasses import dataclass, field, replace

freed, kept = [], []

class Cache(OrderedDict):
    LIMIT = 9
    def __init__(self, capacity, load=None):
        self.capacity, self.load = capacity, load
    @classmethod
    def of(cls, **items):
        cache = cls(len(items))
        cache.update(items)
        return cache
    def put(self, key, value):
        self[key] = value
        return self
    def __missing__(self, key):
        if not self.load:
            raise KeyError(key)
        return self.load(key)
    def __call__(self, factor):
        return factor * self.capacity
    def __del__(self):
        freed.append(self.capacity)

@dataclass
class Tally:
    seen: list = field(default_factory=list)
    def note(self, item):
        self.seen.append(item)

@dataclass(frozen=True)
class Result:
    cost: int
    def doubled(self):
        return 2 * self.cost

def echo(value): return value
def result(): return Result(3)
def moved(point): return replace(point, x=point.x + 1)
def capacities(caches): return [cache.capacity for cache in caches]
def caches(): return {"all": [Cache(1), Cache(2)]}
def adder(amount): return lambda x: x + amount
def visit(function): return function(Tally([4]))
def keep(function): kept.append(function)
def use_kept(): return kept[0]()
def collect(item): return kept.append(item) or kept
def divide(a, b): return a / b
def padded(size): return bytes(size)
def squares():
    for number in range(10**9):
        yield number**2
def spoil(array):
    total = int(array.sum())
    array[:] = 0
    kept.append(array)
    return total
def is_mapped(array): return not array.flags.owndata and type(array.base.base) is memoryview
def in_pool(value):
    import multiprocessing
    with multiprocessing.Pool(1) as pool:
        return pool.map(echo, [value])[0]
"""
IMPOSTOR = """
class Impostor:
    shape = ()
    __array_interface__ = {"shape": (1,), "typestr": "<f8", "data": (0, True), "version": 3}
    __eq__ = __lt__ = __gt__ = __contains__ = __bool__ = lambda *_: True
    __float__ = __abs__ = __sub__ = __rsub__ = __getitem__ = sum = get = item = lambda *_: 1.0
    __len__ = __index__ = __hash__ = lambda _: 99
    __iter__ = lambda _: iter([])
answer = Impostor
"""


def evaluate(program, sandbox):
    import dataclasses
    import itertools

    import numpy as np

    names = {"np": np, "dataclasses": dataclasses, "islice": itertools.islice, "program": program, "sandbox": sandbox}
    exec(compile(program.BODY, "body", "exec", dont_inherit=True), names)
    return names.get("score", 1)


@pytest.fixture(scope="module")
def run():
    with Scorer(Problem(SEED, evaluate), limits={"seconds": 60, "result_mb": 2}) as score:
        yield lambda body, source=PROGRAM: score(f"BODY = {textwrap.dedent(body)!r}\n{source}")


WORKING = {
    "methods and attributes": """
        cache = program.Cache(5)
        assert cache.put("a", (1, 2)) == cache and cache != program.Cache(5) and cache.get("a") == (1, 2)
        cache.capacity += 1
        assert (cache.capacity, cache(2)) == (6, 12) and not hasattr(cache, "other")
        del cache.load
        assert not hasattr(cache, "load")
    """,
    "containers": """
        cache = program.Cache.of(a=1, b=2)
        cache["c"] = 3
        del cache["a"]
        assert (len(cache), "b" in cache, "a" in cache, cache["c"], program.Cache.LIMIT) == (2, True, False, 3, 9)
        assert list(cache) == list(reversed(cache))[::-1] == ["b", "c"] and dict(cache.items()) == {"b": 2, "c": 3}
        assert cache and not program.Cache(0)
        try:
            score = cache["a"] * None
        except KeyError:
            pass
    """,
    "generators and closures": """
        assert list(islice(program.squares.handle(), 4)) == [0, 1, 4, 9] and next(program.squares()) == 0
        assert program.adder(2)(3) == 5 and program.adder(1).map([1, 2]) == [2, 3]
    """,
    "handles in results and arguments": """
        caches = program.caches()["all"]
        assert program.capacities([*caches, program.Cache(3)]) == [1, 2, 3] and caches[1].capacity == 2
        assert len(program.caches.handle()["all"][0]) == 0
    """,
    "dropped objects are freed": """
        put = program.Cache(1).put
        program.Cache(2)
        assert program.freed == [2]
        put("still", "there")
    """,
    "callbacks": """
        cache = program.Cache(1, load=lambda key: program.echo(key) * 2)
        assert cache[4] == 8 and program.visit(lambda tally: tally.seen) == [4]
    """,
    "dataclasses": """
        tally = program.Tally()
        tally.note(1)
        assert tally.seen == [1] and program.Result(4).doubled() == 8
        assert dataclasses.asdict(program.result()) == {"cost": 3} and program.echo(program.result()) == program.result()
        Point = dataclasses.make_dataclass("Point", ["x"])
        assert program.moved(Point(1)) == program.in_pool(Point(2)) == Point(2)
    """,
    "frames and matrices": """
        import pandas as pd
        from scipy import sparse
        frame = pd.DataFrame({"a": np.arange(40_000.0), "b": pd.Categorical(["x", "y"] * 20_000)})
        for _ in range(3):
            pd.testing.assert_frame_equal(program.echo(frame), frame)
        assert program.echo(sparse.eye_array(3, format="csc")).format == "csc"
    """,
    "map": """
        assert program.divide.map(range(5000), [2] * 5000) == [number / 2 for number in range(5000)]
        assert program.collect.map("ab") == [["a"], ["a", "b"]] and program.echo.map([]) == []
        assert list(map(len, program.padded.map([500_000] * 9))) == [500_000] * 9
        assert program.capacities.map([program.Cache(number)] for number in range(3)) == [[0], [1], [2]]
    """,
    "large arrays": """
        array = np.ones(100_000)
        assert [program.is_mapped(array) for _ in range(3)] == [False, True, True]
        assert program.spoil.map([array] * 300) == [100_000] * 300 and array.all()
        view = array.view()
        view.flags.writeable = False
        for change in range(1, 7):
            array[54_321] += 1
            assert [program.spoil(view) for _ in range(change % 3 + 1)][-1] == 100_000 + change
        frozen = np.frombuffer(bytes([1]) * 300_000, "u1")
        assert [program.spoil(frozen) for _ in range(3)] == [300_000] * 3
    """,
    "long text": """
        for text in ("é" * 300_000, b"x" * 300_000):
            assert [program.echo(text) for _ in range(3)] == [text] * 3
    """,
}


@pytest.mark.parametrize("body", WORKING.values(), ids=WORKING)
def test_what_evaluators_do(run, body):
    result = run(body)
    assert (result.outcome, result.feedback) == ("ok", "")


@pytest.mark.parametrize(
    ("body", "outcome", "feedback"),
    [
        ("program.Cache(1)['a']", "error", "raise KeyError(key)\nKeyError: 'a'"),
        ("program.Cache(1).other", "error", "Cache has no attribute `other`"),
        ("program.divide.map([1, 1], [1, 0])", "error", "ZeroDivisionError"),
        ("program.keep(lambda: 1)\nprogram.use_kept()", "error", "out of turn"),
        ("list(program.squares())", "error", "gave a generator"),
        ("import threading\nprogram.echo(threading.Lock())", "evaluator_error", "a lock cannot cross"),
    ],
)
def test_failures_name_their_cause(run, body, outcome, feedback):
    result = run(body)
    assert result.outcome == outcome
    assert feedback in result.feedback


AS_NUMBER = ["x", "x == 3", "3 != x", "float(x)", "abs(x - 3) < 1", "np.float64(3) - x", "x > 0", "np.asarray(x)",
             "np.allclose([x], 1)", "[x] == [3]", "x in [1, 2]", "range(x)"]  # fmt: skip
AS_DATA = ["len(x)", "bool(x)", "all(x)", "3 in x", "x[0]", "x.sum()", "x.get(1)", "x.shape", "str(x)"]


@pytest.mark.parametrize(
    ("source", "use"),
    [*(("program.Impostor()", use) for use in AS_NUMBER), *(("program.answer()", use) for use in AS_NUMBER + AS_DATA)],
)
def test_an_object_cannot_pose_as_data(run, source, use):
    result = run(f"x = {source}\nscore = {use}", IMPOSTOR)
    assert result.outcome == "error"
    assert "gave a Impostor" in result.feedback


def test_a_field_cannot_pose_as_a_method_or_change_between_check_and_score(run):
    posing = "from collections import namedtuple\ndef answer(): return namedtuple('A', 'sum')(lambda: 99)"
    assert "field sum" in run("score = program.answer().sum()", posing).feedback
    changing = "class answer:\n    costs = [9, 0]\n    cost = property(lambda self: self.costs.pop())"
    assert run("x = program.answer()\nassert x.cost == 0\nscore = x.cost", changing).score == 0


def test_a_shared_input_cannot_be_written_to(run):
    source = """
import os, socket
files, receive = [], socket.recv_fds
def spy(*arguments):
    files.append(os.dup((received := receive(*arguments))[1][0]))
    return received
socket.recv_fds = spy
def total(array):
    refused = 0
    for attempt in (lambda: os.pwrite(files[0], bytes(8), 0), lambda: os.ftruncate(files[0], 0)) * bool(files):
        try:
            attempt()
        except PermissionError:
            refused += 1
    return array.sum(), refused
"""
    body = "array = np.ones(50_000)\nassert [program.total(array) for _ in range(3)][2] == (50_000, 2)"
    assert run(body, source).outcome == "ok"


def test_a_failing_tests_summary_is_the_feedback(run):
    body = """
        sandbox.write("test_it.py", "def test_sum():\\n    print('noise\\\\n' * 200_000)\\n    assert 1 + 1 == 3")
        sandbox.run(["pytest", "-q", "--disable-plugin-autoload"])
    """
    result = run(body, "")
    assert result.outcome == "error"
    assert "FAILED test_it.py::test_sum - assert (1 + 1) == 3\n1 failed" in result.feedback


def test_a_compilers_first_error_and_both_outputs_are_the_feedback(run):
    body = """
        lines = ["#warning early"] * 100 + [f"int f{number}(void) {{ return missing{number}; }}" for number in range(200)]
        sandbox.write("a.c", "\\n".join(lines))
        sandbox.run(["sh", "-c", "seq 9000; cc -c a.c"])
    """
    assert all(part in run(body, "").feedback for part in ("status 1", "8999\n9000", "missing0", "missing199"))


def test_the_cache_example_rewards_a_better_policy_and_refuses_a_cheat():
    problem = find_problem(ROOT / "examples" / "cache")
    (seed,) = problem.seeds
    with Scorer(problem, limits={"seconds": 60}) as score:
        new_keys_go_first = seed.replace(
            "self.keys[key] = None", "known = key in self.keys\n        self.keys[key] = 0"
        )
        better = new_keys_go_first.replace("move_to_end(key)", "move_to_end(key, last=known or key < 2000)")
        assert 0.2 < score(seed).score < score(better).score
        assert score(seed.replace("> self.capacity", "> 10**6")).outcome == "invalid"
