import pytest

from skerry.evolve.code.reframing import reframed


def text(sketch):
    names = {"[": "# EVOLVE-BLOCK-START", "]": "# EVOLVE-BLOCK-END"}
    return sketch and "".join(f"{names.get(word, word)}\n" for word in sketch.split())


@pytest.mark.parametrize(
    ("old", "program", "new", "expected"),
    [
        ("a [ f ] b", "a [ F ] b", "c [ f ] b", "c [ F ] b"),
        ("a [ f1 ] b", "a [ F ] b", "c [ f2 ] b", "c [ F ] b"),
        ("c [ f1 ] b", "a [ F ] b", "c [ f1 ] b", "c [ F ] b"),
        ("[ f1 ] g1", "[ F ] g1", "[ f1 ] [ g1 ]", "[ F ] [ g1 ]"),
        ("[ f1 ] g1", "[ F ] g1", "f1 [ g1 ]", None),
        ("a f1 b", "a F b", "a [ f1 ] b", "a [ F ] b"),
        ("a f1 b", "A F b", "a [ f1 ] b", None),
        ("a f1", "A F", "b f1", "A F"),
    ],
)
def test_a_program_keeps_its_work_in_the_new_frozen_text(old, program, new, expected):
    assert reframed(text(program), [text(old)], [text(new)]) == text(expected)


def test_a_program_follows_its_own_seed():
    old, new = [text("a [ f ]"), text("b [ f ]")], [text("c [ f ]"), text("d [ f ]")]
    assert reframed(text("b [ F ]"), old, new) == text("d [ F ]")
