import pytest

from skerry.evaluators.worker.interface import interface_of

CLASSES = """
class Cache:
    def keys(self): yield 1
    def copy(self): return self
    def size(self): return self.count
class Pair(NamedTuple): x: int
@dataclass
class Result: x: int
def helper(): return Cache()
"""


@pytest.mark.parametrize(
    ("body", "gives_object"),
    [
        ("return Cache(3)", True),
        ("cache = helper(); return {'all': [cache]}", True),
        ("yield from range(3)", True),
        ("return (x for x in range(3))", True),
        ("def add(x): return x\n    return add", True),
        ("return Cache(3).size()", False),
        ("return sorted(x, key=lambda item: Cache(item))", False),
        ("def parts(): yield 1\n    return list(parts())", False),
        ("x = Cache(); x = list(x); return x", False),
        ("return Pair(1), Result(1)", False),
    ],
)
def test_a_seed_shows_which_functions_give_objects(body, gives_object):
    makers = interface_of((f"{CLASSES}def f():\n    {body}",)).makers
    assert makers == {"helper", ".keys", ".copy", *["f"] * gives_object}


def test_a_capital_letter_means_a_class_unless_a_seed_says_otherwise():
    interface = interface_of(("import scipy\nclass heap: pass\ndef Solve(): pass\nTABLE = []", "int main() {}"))
    assert list(filter(interface.is_class, ["heap", "Solve", "TABLE", "Cache", "other"])) == ["heap", "Cache"]
    assert interface.unused_libraries == ("pandas",)
