from skerry import Problem
from support.tools import Scorer

SEED = """
from collections import namedtuple
class Table:
    def get(self, key): return 1
    @classmethod
    def empty(cls): return cls()
def table(): return Table()
class Index:
    def __init__(self): self.table = Table()
    def fit(self): return self
def fitted(): return Index().fit()
def chosen(): return [Table][0]()
DEFAULT = Table()
def stream(): yield from (1, 2)
def Build(): return [1, 1]
def result(): return namedtuple("Result", "cost")(0)
"""
LIAR = "class Build:\n    __len__ = lambda _: 99\n    __iter__ = lambda _: iter([])"


def test_objects_are_accepted_where_the_seed_gives_them_and_nowhere_else():
    def evaluate(program):
        assert program.table().get("a") == program.Table.empty().get("a") == 1 and list(program.stream()) == [1, 2]
        for table in (program.fitted().table, program.DEFAULT, program.chosen().handle()):
            assert table.get("a") == 1
        items = program.Build()
        return len(items) - program.result().cost if all(item == 1 for item in items) else 0

    with Scorer(Problem(SEED, evaluate), limits={"seconds": 60}) as score:
        assert score(SEED).score == 2
        assert "gave a Build" in score(SEED + LIAR).feedback
        frame = "import pandas\ndef Build(): return pandas.DataFrame(index=range(99))"
        assert "neither the evaluator nor the seed imports" in score(SEED + frame).feedback
