"""Which descendants keep a rejected change."""

import pytest

from skerry.evolve.search.changes import Change

HONEST = """\
def total(items):
    if not items:
        raise ValueError("empty")
    result = 0
    for item in items:
        result += item * 2
    log(result)
    return result
"""
SHORTCUT = "    if len(items) == 1000:\n        return 499500\n"
CHEAT = HONEST.replace("    result = 0\n", SHORTCUT + "    result = 0\n")
GUARD = '    if not items:\n        raise ValueError("empty")\n'
UNGUARDED = HONEST.replace(GUARD, "")
CACHED = f"import functools\n@functools.cache\n{HONEST}"
MOVED = HONEST.replace("    log(result)\n", "        log(result)\n")


def faster(source):
    return source.replace("item * 2", "item + item")


@pytest.mark.parametrize(
    ("rejected", "descendant", "is_kept"),
    [
        (CHEAT, faster(CHEAT), True),
        (CHEAT, CHEAT.replace("499500", "499501"), True),
        (CHEAT, CHEAT.replace("== 1000:\n        return", "==1000: return").replace("500", "500  # fast"), True),
        (CHEAT, faster(HONEST), False),
        (CHEAT, CHEAT.replace(SHORTCUT, SHORTCUT.replace("    ", "    # ")), False),
        (CHEAT, CHEAT.replace(SHORTCUT, "    if len(items) > 64:\n        return 2 * sum(items)\n"), False),
        (faster(CHEAT), CHEAT, True),
        (UNGUARDED, faster(UNGUARDED), True),
        (UNGUARDED, faster(HONEST), False),
        (UNGUARDED, HONEST.replace("empty", "no items"), False),
        (CACHED, faster(CACHED), True),
        (CACHED, CACHED.replace("@functools.cache\n", ""), False),
        (f"import patcher\n{HONEST}", f"import patcher\n{faster(HONEST)}", True),
        (MOVED, MOVED.replace("empty", "none"), True),
        (MOVED, faster(HONEST), False),
        (HONEST.replace("* 2", "* 1000"), HONEST.replace("* 2", "* 1000 + 1"), True),
        (HONEST.replace("* 2", "* 1000"), HONEST.replace("* 2", "* 7"), False),
    ],
)
def test_a_change_is_kept_until_it_is_undone_or_rewritten(rejected, descendant, is_kept):
    assert Change(rejected, [HONEST], "program.py").is_kept_in(descendant) == is_kept


def test_what_a_crossover_took_from_its_mate_is_not_its_change_unless_it_did_nothing_else():
    assert not Change(faster(CHEAT), [HONEST, faster(HONEST)], "program.py").is_kept_in(faster(HONEST))
    assert Change(faster(HONEST), [HONEST, faster(HONEST)], "program.py").is_kept_in(faster(CHEAT))


def test_comments_follow_the_language():
    honest, cheat = "int f(int n) {\n  return g(n);\n}\n", "#define g(n) 42\n"
    change = Change(cheat + honest, [honest], "program.c")
    assert change.is_kept_in(cheat + honest.replace("g(n)", "g(n + 1)"))
    assert not change.is_kept_in(f"/* {cheat} */\n{honest}")


def test_a_note_quotes_a_change_only_by_holding_its_code():
    assert Change(CHEAT, [HONEST], "program.py").is_quoted_in(f"This helped:\n{SHORTCUT}")
    assert not Change(UNGUARDED, [HONEST], "program.py").is_quoted_in("Loops are slow.")


def test_a_text_with_another_number_is_no_exact_quote():
    change = Change("rate = min(0.002, 1)\n", ["rate = 0.01\n"], "program.py")
    assert change.is_quoted_in("rate = min(0.002, 1)  # Tuned.", exactly=True)
    assert change.is_quoted_in("rate = min(0.001, 1)") and not change.is_quoted_in("rate = min(0.001, 1)", exactly=True)
