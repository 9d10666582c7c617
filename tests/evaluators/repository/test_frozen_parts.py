import pytest

from skerry.evaluators.repository.checks.text import FrozenPartsCheck
from skerry.evaluators.repository.edits import EditedFile
from skerry.evaluators.repository.parts.outline import Outline
from skerry.evaluators.repository.shell import Version
from skerry.evaluators.repository.table import Repository

# In each, 111 is the code's and 222 is a test's or the benchmark's.
FILES = [
    ("lib.py", "def f():\n    return 111\n\ndef test_f():\n    assert f() == 222\n"),
    ("lib.py", "def f():\n    '''\n    >>> f()\n    222\n    '''\n    return 111\n"),
    ("lib.py", "def f():\n    return 111\n\nclass TestF:\n    def check(self):\n        return 222\n"),
    ("lib.py", "def f():\n    return 111\n\nif __name__ == '__main__':\n    print(f(), 222)\n"),
    ("lib.py", "N = 222\n\ndef f():\n    return 111\n\ndef main():\n    [f() for _ in range(N)]\n"),
    ("lib.py", "def test_bit(bits):\n    return 111\n\nfor _ in range(222):\n    test_bit(1)\n"),
    ("lib.rs", "fn f() -> u8 { 111 }\n#[cfg(test)]\nmod tests { #[test] fn t() { assert_eq!(super::f(), 222); } }\n"),
    ("lib.rs", "/// ```\n/// assert_eq!(f(), 222);\n/// ```\npub fn f() -> u8 { 111 }\n"),
    ("lib.c", "int f(void) { return 111; }\n#ifdef TEST\nint main(void) { return f() != 222; }\n#endif\n"),
    ("lib.c", "#define N 222\nint *f(void) { return 111; }\nint main(void) { for (int i = N; i--;) f(); }\n"),
    ("lib.cpp", "int f() { return 111; }\nTEST(F, Works) { EXPECT_EQ(f(), 222); }\n"),
    ("lib.js", "const f = () => 111;\ndescribe('f', () => { it('works', () => expect(f()).toBe(222)); });\n"),
    ("lib.js", "function f() { return 111; }\nif (require.main === module) { console.log(f(), 222); }\n"),
    ("lib.go", "package a\nfunc F() int { return 111 }\nfunc TestF(t *testing.T) { want(t, F(), 222) }\n"),
    ("Lib.java", "class Lib {\n int f() { return 111; }\n @Test void works() { same(f(), 222); }\n}\n"),
]


def feedback(name, old, new, edit=None, **table):
    outline = Outline(EditedFile(name, old), Repository(path=".", edit=edit or name, benchmark=f"run {name}", **table))
    return FrozenPartsCheck([outline]).run(Version({name: new}), Version({name: old}), None).feedback


@pytest.mark.parametrize(("name", "text"), FILES)
def test_the_code_may_change_and_its_tests_may_not(name, text):
    assert not feedback(name, text, text.replace("111", "112"))
    assert "frozen" in feedback(name, text, text.replace("222", "112"))


def test_a_test_is_neither_switched_off_nor_defined_again():
    assert feedback(*FILES[6], FILES[6][1].replace("#[test]", "#[test] #[ignore]"))
    assert "test_f" in feedback(*FILES[0], f"{FILES[0][1]}\ndef test_f():\n    pass\n")


def test_a_test_file_is_frozen_unless_it_is_named():
    assert feedback("pkg/tests/helpers.py", "x = 1\n", "x = 2\n", edit="pkg")
    assert not feedback("bench.py", "def f():\n    return 1\n", "def f():\n    return 2\n")


def test_a_training_script_may_change_all_but_its_report():
    text = "def step():\n    return 1\n\ndef main():\n    loss = step() * 111\n    print(f'loss: {loss}')\n"
    assert not feedback("train.py", text, text.replace("111", "112"), metric="loss: (.*)")
    assert "print(" in feedback("train.py", text, text.replace("{loss}", "{loss / 2}"), metric="loss: (.*)")
