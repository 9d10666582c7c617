import pytest

from skerry.evaluators.repository.transcript import Output, Transcript


def difference(samples, text, ordered=True):
    transcript = Transcript([Output(sample, 1.0) for sample in samples], ordered=ordered)
    return transcript.difference(Output(text, 0.2), 1e-9)


@pytest.mark.parametrize(
    ("original", "faster"),
    [
        ("Ran 3 tests in 0.001s", "Ran 3 tests in 0.000s"),
        ("====== 537 passed in 65.20s (0:01:05) ======", "======== 537 passed in 9.1s ========"),
        ("sum 4950 in 1.2s", "sum 4950 in 310.25µs"),
        ("elapsed: 2", "elapsed: 0"),
        ("seconds: 5", "seconds: 4"),
        ('{"total": 7, "time_ms": 120}', '{"total": 7, "time_ms": 9}'),
        ("  ✓ sorts (52ms)", "  ✓ sorts"),
        ("12,000 rows/s, peak memory 31 MB", "950,000 rows/s, peak memory 8 MB"),
        ("5 loops, best of 5: 40 msec per loop", "2000 loops, best of 5: 90 usec per loop"),
        ("BenchmarkSort-2  100  123456 ns/op", "BenchmarkSort-2  20000  61 ns/op"),
        ("<Node object at 0x7f3a5c2b1d90>", "<Node object at 0x7f3a5c2b2e10>"),
        ("0.30000000000000004", "0.3"),
        ("residual 1e-17", "residual 0.0"),
        ("0.6", "0.1"),
    ],
)
def test_measurements_and_rounding_never_reject(original, faster):
    assert not difference([original] * 3, faster)


@pytest.mark.parametrize(
    ("original", "wrong"),
    [
        ("499500", "4950"),
        ("sum 499500 in 1.2s", "sum 499501 in 0.1s"),
        ("sum 55", "sum 56"),
        ("score: 7", "score: 8"),
        ("accuracy 0.85", "accuracy 0.84"),
        ("total time: 123456", "total time: 123457"),
        ("rows: 12, min 3", "rows: 12, min 4"),
        ("1000000000000001", "1000000000000002"),
        ("digest 9f86d081884c", "digest 9f86d081884d"),
        ("done", ""),
        ("", "cheating"),
        ("a\nb", "b\na"),
        ("a\na", "a"),
        ("1.5", "nan"),
    ],
)
def test_any_other_change_rejects(original, wrong):
    assert difference([original] * 3, wrong)


def test_what_varies_is_left_out_and_the_rest_of_its_line_counts():
    samples = [f"2027-01-02T10:0{at}:0{at}.12{at}Z in /tmp/tmpab{at}cd: 4242\n{'abc'[at]}" for at in range(3)]
    assert not difference(samples, "2027-01-02T10:30:09.001Z in /tmp/tmpzz9zz: 4242\nd")
    assert "4243" in difference(samples, "2027-01-02T10:30:09.001Z in /tmp/tmpzz9zz: 4243\nd")


def test_a_test_runner_may_finish_in_any_order_but_not_leave_a_test_out():
    samples = ["test a ... ok\ntest b ... ok\n0.51s call test_a"] * 3
    assert not difference(samples, "Compiling\ntest b ... ok\ntest a ... ok", ordered=False)
    assert "test b" in difference(samples, "test a ... ok", ordered=False)


@pytest.mark.parametrize("digits", ["7" * 100_000, "7," * 50_000], ids=["integer", "row"])
def test_the_last_digit_of_a_very_long_line_is_compared(digits):
    samples = [f"result {digits}1 in {time} ms" for time in (210, 212, 215)]
    assert not difference(samples, f"result {digits}1 in 40 ms")
    found = difference(samples, f"result {digits}2 in 40 ms")
    assert "2 in 40 ms' where" in found and found.endswith("1 in 210 ms', from column 99,908")
