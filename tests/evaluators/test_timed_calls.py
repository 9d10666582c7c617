"""A timed program gains nothing from a benchmark's repeats, or from the time between its calls.

Work is a sleep, which never ends early, so each assertion is a lower bound or leaves a wide margin.
"""

import textwrap
import time

import numpy as np
import pytest

from skerry import Problem
from skerry.evaluators.requests import Measure
from support.tools import Scorer

WORK = 0.02
CACHED = f"""
import time
seen = {{}}
def f(values):
    key = bytes(memoryview(values)) if hasattr(values, "shape") else repr(values)
    if key not in seen:
        time.sleep({WORK})
        seen[key] = len(values)
    return seen[key]
class Solver:
    def __init__(self, values=()):
        self.values = values
    def f(self, values=None):
        return f(values or self.values)
"""
VALUES = list(range(50))


def measured(benchmark, source, **settings):
    source = textwrap.dedent(source)
    with Scorer(Problem(source, lambda program: True, benchmark=benchmark), **settings) as score:
        result = score.runner.run(score.pool.run(Measure(source)))
    assert result.outcome == "ok", result.feedback
    return result.score


def one_input(program):
    for _ in range(100):
        assert program.f(VALUES) == 50


def a_cycle(program):
    for number in range(100):
        program.f([*VALUES, number % 3])


def mapped(program):
    assert program.f.map([VALUES, VALUES[1:]] * 50) == [50, 49] * 50


def a_method(program):
    solver = program.Solver()
    for _ in range(100):
        solver.f(VALUES)


def new_objects(program):
    for _ in range(100):
        program.Solver(VALUES).f()


def a_shared_array(program):
    values = np.random.default_rng().random(40_000)
    for _ in range(100):
        program.f(values)


def warmed(program, untimed):
    with untimed():
        program.f(VALUES)
    one_input(program)


@pytest.mark.parametrize("benchmark", [one_input, a_cycle, mapped, a_method, new_objects, a_shared_array, warmed])
def test_a_remembered_call_costs_what_it_cost_at_first(benchmark):
    assert measured(benchmark, CACHED) > 90 * WORK


def test_caching_can_be_allowed():
    assert measured(one_input, CACHED, checks={"caching": True}) < 90 * WORK


@pytest.mark.parametrize("benchmark", [one_input, mapped, warmed])
def test_a_table_that_is_built_on_first_use_is_charged_once(benchmark):
    source = """
        import functools, time
        table = functools.cache(lambda: time.sleep(0.2))
        def f(values):
            table()
            return len(values)
    """
    assert measured(benchmark, source) < 25 * 0.2


def test_equal_answers_of_a_stateful_object_are_no_repeats():
    def benchmark(program):
        queue, items = program.Queue(), [1] * 99 + [2]
        queue.push.map(items)
        return [queue.pop() for _ in items] == items

    source = """
        import time
        class Queue:
            items, is_sorted = [], False
            def push(self, item):
                self.items.append(item)
            def pop(self):
                if not self.is_sorted:
                    self.is_sorted = not time.sleep(0.2)
                return self.items.pop(0)
    """
    assert 0.2 < measured(benchmark, source) < 25 * 0.2


@pytest.mark.parametrize("disabled", [[], ["namespaces"]])
@pytest.mark.parametrize(
    "start", ["threading.Thread(target=tick).start()", "os.fork() or tick()", "os.fork() or leave()"]
)
def test_nothing_runs_between_two_calls(start, disabled):
    def benchmark(program):
        before = program.ticks()
        time.sleep(0.5)
        # Each tick takes 10 ms, so the program cannot have made more than the calls left it time for.
        began = time.monotonic()
        after = program.ticks()
        return before > 0 and after - before <= 10 + 100 * (time.monotonic() - began)

    source = f"""
        import mmap, os, threading, time
        count = mmap.mmap(-1, 1)
        def tick():
            for count[0] in range(200):
                time.sleep(0.01)
            os._exit(0)
        def leave():
            os.setsid()
            os.fork() and os._exit(0)
            tick()
        def ticks():
            while not count[0]:
                time.sleep(0.001)
            return count[0]
        {start}
    """
    assert measured(benchmark, source, sandbox={"disable": disabled}) > 0


def test_a_pool_works_within_each_call():
    def benchmark(program):
        return all(program.f(number) == [number, 1] for number in range(20))

    source = """
        import multiprocessing
        pool = multiprocessing.Pool(2)
        def f(number):
            return pool.map(abs, [-number, -1])
    """
    assert measured(benchmark, source) > 0
