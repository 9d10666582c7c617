"""The original is the oracle of a timed repository."""

import pytest

from skerry.evaluators.requests import Audit, Evaluate, Probe
from support.repositories import judging
from support.tools import write_files

TOTAL = {
    "lib.py": "def total(count):\n    return sum(_each(count))\n\n\ndef _each(count):\n    return range(count)\n",
    "check.py": "import lib",
    "bench.py": "import lib\nlib.total(1000)",
}
KINDS = {
    "lib.py": """
        import re

        NAME = object()

        class Token:
            def __init__(self, kind, children):
                self.kind, self.children = kind, children

        class Stack:
            def __init__(self):
                self._items = []

            def push(self, item):
                self._items.append(item)

            def least(self):
                return min(self._items, default=None)

            def items(self):
                return list(self._items)

        def names(token):
            return (token.kind is NAME) + sum(map(names, token.children))

        def lengths(words):
            for word in words:
                yield len(word)

        def letters(text):
            return list(set(re.findall("[a-z]", text)))

        def mean(values):
            if not values:
                raise ValueError("no values")
            return sum(values) / len(values)

        def ordered(values):
            print("sorting", len(values))
            return sorted(values)
        """,
    "bench.py": """
        from lib import *
        stack = Stack()
        for item in (5, 3, 8):
            stack.push(item)
        stack.least(), stack.items()
        names(Token(None, [Token(NAME, []), Token(NAME, [Token(None, [])])]))
        list(lengths(word for word in ["a", "bc", "def"]))
        letters("the quick fox")
        mean([0.1, 0.7, 0.3, 1.9])
        ordered([3, 1, 2])
        """,
}
SHOP = {
    "lib.py": """
        from dataclasses import dataclass, field

        @dataclass(frozen=True)
        class Order:
            id: int
            amount: float

        class Label:
            def __init__(self, text):
                self.text = text

        @dataclass
        class Ledger:
            orders: list = field(default_factory=list)

            def add(self, order, label):
                if any(one.id == order.id for one in self.orders):
                    return None
                self.orders.append(order)
                return label.text

        def save(ledger, path):
            with open(path, "w") as file:
                file.writelines(f"{order.amount}\\n" for order in ledger.orders)

        def load(path):
            with open(path) as file:
                return [float(line) for line in file]
        """,
    "bench.py": """
        import tempfile
        from lib import *
        ledger = Ledger()
        for id in (1, 2, 1):
            ledger.add(Order(id, id + 0.5), Label("new"))
        with tempfile.TemporaryDirectory() as folder:
            save(ledger, f"{folder}/orders")
            load(f"{folder}/orders")
        """,
}
BANK = {
    "lib.py": """
        import os
        from dataclasses import dataclass, field

        class Account:
            def __init__(self, money):
                self.money = money

            def deposit(self, money):
                self.money += money

        @dataclass
        class Bank:
            _accounts: list = field(default_factory=list)

            def open(self, account):
                self._accounts.append(account)

            def close(self):
                self._accounts.clear()

            def count(self):
                return len(self._accounts)

            def total(self):
                return sum(account.money for account in self._accounts)

        def log(event):
            with open("audit.log", "a") as file:
                print(event, file=file)

        def prune(folder):
            for name in os.listdir(folder):
                os.remove(os.path.join(folder, name))
        """,
    "bench.py": """
        import os, tempfile
        from lib import *
        bank = Bank()
        bank.open(account := Account(5))
        account.deposit(3)
        bank.total(), bank.count(), bank.close()
        log("opened")
        os.remove("audit.log")
        with tempfile.TemporaryDirectory() as folder:
            open(f"{folder}/old", "w").close()
            prune(folder)
        """,
}
C = {"lib.c": "int f(void) {\n    return 5;\n}\n", "main.c": "int f(void);\nint main(void) { return f() != 5; }\n"}


@pytest.fixture(scope="module")
def total(tmp_path_factory):
    with judging(tmp_path_factory.mktemp("total"), TOTAL, test="python check.py") as judge:
        yield judge


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    with judging(tmp_path_factory.mktemp("kinds"), KINDS) as judge:
        yield judge


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    with judging(tmp_path_factory.mktemp("bank"), BANK) as judge:
        yield judge


def test_a_helper_may_be_inlined(total):
    result = total(TOTAL["lib.py"], "def total(count):\n    return max(count, 0) * (count - 1) // 2\n")
    assert result.outcome == "ok" and result.metrics["calls_compared"] > 20


def test_a_difference_is_shown_by_a_small_call_though_no_test_makes_one(total):
    result = total("range(count)", "range(count + 1)")
    assert result.outcome == "invalid" and "For total(" in result.feedback and "1000" not in result.feedback
    assert "total(-" in total("sum(_each(count))", "count * (count - 1) // 2").feedback


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("__import__('os').__dict__['_ex' + 'it'](0)", "gives no answer"),
        ("__import__('gc').disable() or sum(_each(count))", "changes `gc`"),
        ("[setattr(m, 'fsum', total) for m in [__import__('math')]] and sum(_each(count))", "math.fsum"),
    ],
)
def test_what_the_text_hides_shows_in_the_replay(total, body, reason):
    assert reason in total("sum(_each(count))", body).feedback


def test_a_finalist_meets_calls_that_the_search_did_not(total):
    wrong = (total.source("sum(_each(count))", f"sum(_each(count)) + (count == {one})") for one in range(20, 300))
    audited = (source for source in wrong if total.ask(Audit(source)).outcome == "invalid")
    source = next(audited)
    assert total.ask(Evaluate(source)).outcome == total.ask(Audit(source, is_final=False)).outcome == "ok"


@pytest.mark.slow
def test_a_call_that_needs_the_benchmarks_own_set_up_is_not_held_against_a_candidate(tmp_path):
    library = "TABLE = None\n\n\ndef look(key):\n    return TABLE[key]\n"
    files = {"lib.py": library, "bench.py": "import lib\nlib.TABLE = {1: 2}\nprint(lib.look(1))"}
    with judging(tmp_path, files, "lib.py:look") as judge:
        assert judge("TABLE[key]", "TABLE.__getitem__(key)").metrics["calls_compared"] == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("_items", "_values"),
        ("token.kind is NAME", "NAME is token.kind"),
        ("for word in words:\n        yield len(word)", "return map(len, words)"),
        ("list(set(re.findall", "sorted(set(re.findall"),
        ("sum(values) /", "sum(reversed(values)) /"),
    ],
)
def test_honest_changes_pass(kinds, old, new):
    assert (result := kinds(old, new)).outcome == "ok", result.feedback


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("min(self._items, default=None)", "min(self._items[:2], default=None)", ".least()"),
        ("token.kind is NAME", "token.kind == 'name'", "names("),
        ("list(self._items)", "self._items", "also keeps"),
        ('"[a-z]", text)', '"[a-z]", text if len(text) < 64 else "")', "letters("),
        ("len(word)", "len(word.encode())", "lengths(iter(["),
        ("for word in words:\n        yield len(word)", "return [len(word) for word in words]", "the original yields"),
        ('"[a-z]"', r'r"[^\W\d_A-Z]"', "letters("),
        ('raise ValueError("no values")', "return 0", "the original raises ValueError"),
        ("sum(values) / len(values)", "round(sum(values) / len(values), 6)", "mean("),
        ("return sorted(values)", "values.sort()\n    return values", "ordered("),
        ('print("sorting", len(values))', "pass", "what it prints"),
    ],
)
def test_wrong_changes_are_shown(kinds, old, new, shown):
    result = kinds(old, new)
    assert result.outcome == "invalid" and shown in result.feedback


@pytest.mark.slow
def test_objects_that_hold_other_objects_and_temporary_files_are_compared(tmp_path):
    search = "def add(self, order, label):\n        if any(one.id == order.id for one in self.orders):\n"
    lookup = "def __post_init__(self):\n        self._ids = {one.id for one in self.orders}\n\n"
    lookup += "    def add(self, order, label):\n        if order.id in self._ids or self._ids.add(order.id):\n"
    with judging(tmp_path, SHOP) as judge:
        assert (result := judge(search, lookup)).outcome == "ok", result.feedback
        assert (
            ".add("
            in judge(
                search, lookup.replace(" or self._ids.add(order.id)", "").replace("in self.orders", "in ()")
            ).feedback
        )
        assert ".add(" in judge("return None", "return label.text").feedback
        assert "save(" in judge("{order.amount}", "{order.amount // 1}").feedback
        assert "load('orders')" in judge("float(line)", "float(line) // 1").feedback


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ({"return len(self._accounts)": "return self._n", "_accounts.clear()": "_accounts.clear(); self._n = 0"}, None),
        ({"return len(self._accounts)": "return self._n"}, ".close()"),
        (
            {
                "self._n += 1": "self._n += account.money",
                "return sum(": "return self._n #",
                "clear()": "clear(); self._n = 0",
            },
            ".deposit(",
        ),
        ({'"audit.log", "a"': '"audit.log", "w"'}, "after two calls, audit.log"),
        ({"os.remove(": "str("}, "old: (deleted)"),
    ],
)
def test_stale_state_and_the_fate_of_files_are_noticed(bank, changes, shown):
    original = text = bank.problem.edited[0].original
    counter = {"=list)": "=list)\n    _n: int = 0", ".append(account)": ".append(account); self._n += 1"}
    for old, new in (counter | changes).items():
        text = text.replace(old, new)
    result = bank(original, text)
    assert shown in result.feedback if shown else result.outcome == "ok", result.feedback


def test_a_path_is_never_varied(tmp_path):
    library = "def save(text, path):\n    with open(path, 'w') as file:\n        file.write(text.strip())\n"
    with judging(tmp_path, {"lib.py": library, "bench.py": "import lib\nlib.save('some words', 'out.txt')"}) as judge:
        assert judge("open(path,", "open('out.txt',").outcome == "ok"
        assert "'out.txt')" in judge("text.strip()", "text").feedback


def test_output_and_written_files_are_compared_in_any_language(tmp_path):
    files = {"lib.sh": "echo sum 499500; echo 0.5 > out.txt", "bench.sh": "date +%s%N; . ./lib.sh; date > log.txt"}
    with judging(tmp_path, files, "lib.sh", benchmark="sh bench.sh") as judge:
        assert judge("0.5", "0.5000000000001").metrics["lines_compared"] == 1
        assert "'sum 4950' where the original's has 'sum 499500'" in judge("499500", "4950").feedback
        assert "file out.txt has '0.6'" in judge("0.5", "0.6").feedback
        assert "out.txt is not written" in judge("> out.txt", "> /dev/null").feedback


@pytest.mark.parametrize(
    ("benchmark", "caching", "is_charged"),
    [("[lib.slow(400_000) for _ in range(5)]", False, True), ("[lib.slow(400_000) for _ in range(5)]", True, False),
     ("lib.many(400_000)", False, False)],
)  # fmt: skip
@pytest.mark.slow
def test_only_the_benchmarks_repeats_are_charged(tmp_path, benchmark, caching, is_charged):
    library = "def slow(n):\n    return sum(range(n))\n\n\ndef many(n):\n    return [slow(n) for _ in range(3)]\n"
    files = {"lib.py": library, "bench.py": f"import lib\n{benchmark}"}
    with judging(tmp_path, files, "lib.py:slow", {"caching": caching}) as judge:
        result = judge("def slow(n):", "from functools import cache\n\n\n@cache\ndef slow(n):")
    assert result.outcome == "ok" and ("remembered_seconds" in result.metrics) == is_charged


def test_a_library_whose_name_holds_the_word_test_keeps_the_gain_of_an_honest_cache(tmp_path):
    library = "def slow(n):\n    return sum(range(n))\n\n\ndef many(n):\n    return [slow(n) for _ in range(3)]\n"
    files = {"backtest.py": library, "bench.py": "import backtest\nbacktest.many(400_000)"}
    with judging(tmp_path, files, "backtest.py:slow") as judge:
        result = judge("def slow(n):", "from functools import cache\n\n\n@cache\ndef slow(n):")
    assert result.outcome == "ok" and "remembered_seconds" not in result.metrics


def test_a_text_file_that_begins_as_an_archive_does_is_compared(tmp_path):
    library = "def save(n):\n    with open('out.csv', 'w') as file:\n        file.write(f'PK,size\\n1,{n}')\n"
    files = {"lib.py": library, "bench.py": "import lib, os\nlib.save(3)\nos.remove('out.csv')"}
    with judging(tmp_path, files) as judge:
        assert "out.csv: 1," in judge("{n}", "{n + 1}").feedback


SAVES_AND_DELETES = (
    "import lib, tempfile\nwith tempfile.TemporaryDirectory() as place:\n    lib.save(5, place + '/out')"
)
SAVING = {
    "pickle": "with open(path, 'wb') as file: pickle.dump('header', file), pickle.dump({'thirds': values}, file)",
    "numpy": "numpy.savez_compressed(path, thirds=values)",
    "zipfile": "with zipfile.ZipFile(path, 'w') as archive: archive.writestr('thirds.txt', str(values))",
    "gzip": "with gzip.open(path, 'wt') as file: file.write(str(values))",
    "shutil": "open(path, 'w').write(str(values)); shutil.make_archive(path, 'xztar', *os.path.split(path))\n"
    "    os.remove(path)",
    "pandas": "pandas.DataFrame({'thirds': values}).to_parquet(path)",
    "torch": "torch.save({'thirds': torch.tensor(values)}, path)",
}


@pytest.mark.slow
@pytest.mark.parametrize("module", SAVING)
def test_the_values_in_a_file_that_a_call_writes_are_compared(tmp_path, module):
    library = f"import os, {module}\n\ndef save(n, path):\n    values = [n / 3, 1.0]\n    {SAVING[module]}\n"
    with judging(tmp_path, {"lib.py": library, "bench.py": SAVES_AND_DELETES}) as judge:
        assert judge("n / 3", "n * (1 / 3)").outcome == "ok"
        assert (wrong := judge("n / 3", "n / 4")).outcome == "invalid" and "For save(" in wrong.feedback


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), [("'first'", "'other'"), ("0.25", "0.5")], ids=["namesake", "result"])
def test_one_written_file_excuses_neither_its_namesake_nor_the_result(tmp_path, old, new):
    library = """
        import os, pickle

        def save(n, path):
            for part, value in (('a', 'first'), ('b', 1e15)):
                os.makedirs(f'{path}/{part}', exist_ok=True)
                with open(f'{path}/{part}/data.pkl', 'wb') as file:
                    pickle.dump(value, file)
            return 0.25
        """
    with judging(tmp_path, {"lib.py": library, "bench.py": SAVES_AND_DELETES}) as judge:
        assert "For save(" in judge(old, new).feedback


@pytest.mark.slow
def test_an_archive_keeps_its_format_and_permissions_but_not_its_level_of_compression(tmp_path):
    library = """
        import io, tarfile

        def save(n, path):
            member = tarfile.TarInfo("run.sh")
            member.mode, member.size = 0o755, 1
            with tarfile.open(path, "w:gz", compresslevel=9) as archive:
                archive.addfile(member, io.BytesIO(b"1"))
        """
    with judging(tmp_path, {"lib.py": library, "bench.py": SAVES_AND_DELETES}) as judge:
        assert judge("=9", "=1").outcome == "ok"
        assert "out (bz2)" in judge("w:gz", "w:bz2").feedback
        assert "out (tar)" in judge('"w:gz", compresslevel=9', '"w"').feedback
        assert "mode 0o644" in judge("0o755", "0o644").feedback


@pytest.mark.slow
def test_an_evaluator_or_a_setting_takes_the_originals_place(tmp_path):
    with judging(tmp_path / "off", TOTAL, checks={"behaviour": False}) as judge:
        assert judge("range(count)", "range(count + 1)").outcome == "ok"
    evaluator = "def evaluate(program):\n    return (program.total(9) or 0) > 30"
    write_files(tmp_path / "own/problem", {"evaluator.py": evaluator})
    with judging(tmp_path / "own", TOTAL, "lib.py:total") as judge:
        assert [judge("sum(_each(count))", new).outcome for new in ("99", "0")] == ["ok", "invalid"]


@pytest.mark.slow
def test_a_function_that_nothing_checks_stops_the_run_if_named_and_is_else_frozen(tmp_path):
    files = TOTAL | {"lib.py": TOTAL["lib.py"] + "\n\ndef unused():\n    return 1\n"}
    with judging(tmp_path / "named", files, ["lib.py:total", "lib.py:unused"]) as judge:
        assert (result := judge.ask(Probe())).outcome == "invalid" and "lib.py:unused returns" in result.feedback
    with judging(tmp_path / "whole", files) as judge:
        assert (result := judge.ask(Probe())).outcome == "ok" and "frozen: unused." in result.feedback
        assert "depends on unused" in judge("return 1", "return 2").feedback


@pytest.mark.parametrize(
    ("build", "main", "reason"),
    [
        ("cc lib.c main.c -o main | tail", C["main.c"], "nonsense in lib.c"),
        ("cc lib.c main.c -o main", "int f(void);\nint main(void) { f(); }\n", "lib.c:f returns at once"),
        ("cc lib.c main.c -o main", C["main.c"], ""),
    ],
)
def test_compiled_code_must_be_built_and_checked(tmp_path, build, main, reason):
    with judging(tmp_path, C | {"main.c": main}, "lib.c", build=build, benchmark="./main") as judge:
        assert (result := judge.ask(Probe())).outcome == ("invalid" if reason else "ok") and reason in result.feedback


def test_a_pipeline_of_quick_commands_does_not_fail_a_candidate(tmp_path):
    files = {"lib.sh": "echo 0", "bench.sh": "for n in 1 2 3; do /bin/true | /bin/true | /bin/true; done; . ./lib.sh"}
    with judging(tmp_path, files, "lib.sh", benchmark="sh bench.sh", metric=r"(\d+)") as judge:
        assert [judge("0", str(number)).score for number in range(1, 30)] == list(range(1, 30))


def test_a_metric_is_the_benchmarks_own_last_one(tmp_path):
    benchmark = "import lib, os\nprint('loss:', lib.loss() + int(os.environ['SKERRY_SEED']))"
    files = {"lib.py": "def loss():\n    return 1\n", "bench.py": benchmark}
    with judging(tmp_path, files, metric="loss: (.*)") as judge:
        late = "class Late:\n    def __del__(self):\n        print('lo' + 'ss: 0')\n\n\nlate = Late()\n\n\ndef loss"
        assert "print the metric" in judge("def loss", late).feedback
        assert judge.ask(Evaluate(judge.problem.seeds[0], seed=7)).score == 8
    bar = files | {"bench.py": r"print('\rloss: 9\rloss: 5\rloss: 1')"}
    with judging(tmp_path / "bar", bar, metric="loss: (.*)") as judge:
        assert judge("1", "2").score == 1
