"""How a working tree's changes are found, and which variants of it are run."""

import hashlib
import shutil

import pytest

from skerry.evaluators.repository.changes.plan import AS_IT_IS, CHANGE, OLD_DRIVERS, ORIGINAL, plan_for
from skerry.evaluators.repository.changes.revision import commit_of, compare
from skerry.evaluators.repository.changes.roles import Roles
from skerry.evaluators.repository.changes.texts import edited_file
from skerry.evaluators.repository.overlay import overlaid
from skerry.evaluators.repository.selection import list_repository
from skerry.evaluators.repository.table import Repository
from skerry.evolve.errors import InputError
from support.git import committed, git
from support.tools import write_files

LIB = "def double(x):\n    return x + x\n\n\ndef other(x):\n    return double(x)\n"
FASTER = LIB.replace("x + x", "2 * x")
BENCH = "import lib\nprint(lib.double(len(open('input.txt').read())))\n"
FILES = {"lib.py": LIB, "bench.py": BENCH, "input.txt": "abc", "test_lib.py": "import lib\n", ".gitignore": "*.log\n"}


@pytest.fixture
def repo(tmp_path):
    return committed(tmp_path / "repo", FILES)


def comparison(root, revision="HEAD"):
    return compare(root, commit_of(root, revision), list_repository(root, [], []))


def statuses(root):
    return {name: difference.status for name, difference in comparison(root).differences.items()}


def planned(root, files, benchmark="python bench.py", **commands):
    table = Repository(path=write_files(root, files), edit=".", benchmark=benchmark, **commands)
    return plan_for(table, comparison(root))


def test_every_kind_of_change_is_found_and_nothing_else(repo):
    write_files(repo, {"staged.py": "1", "new/untracked.py": "2", "run.log": "", "node_modules/a/index.js": "3"})
    git(repo, "add", "staged.py")
    git(repo, "mv", "test_lib.py", "test_moved.py")
    (repo / "input.txt").write_bytes(b"\xff\0")
    (repo / "bench.py").chmod(0o755)
    (repo / "link").symlink_to("lib.py")
    (repo / "lib.o").write_bytes(b"\x7fELF")
    added = dict.fromkeys(["staged.py", "new/untracked.py", "test_moved.py", "link"], "added")
    assert statuses(repo) == added | {"test_lib.py": "deleted", "input.txt": "modified", "bench.py": "modified"}


def test_a_folder_below_the_root_has_its_own_changes(tmp_path):
    root = committed(tmp_path, {"part/lib.py": LIB, "other.py": ""})
    write_files(root, {"part/lib.py": FASTER, "other.py": "1"})
    assert statuses(root / "part") == {"lib.py": "modified"}


def test_a_change_inside_a_submodule_is_found(repo, tmp_path):
    git(repo, "submodule", "add", committed(tmp_path / "inner", {"inner.py": LIB}), "inner")
    assert statuses(committed(repo, {})) == {}
    assert statuses(write_files(repo, {"inner/inner.py": FASTER})) == {"inner/inner.py": "modified"}


def test_what_a_checkout_converts_or_leaves_out_is_no_change(tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(b'big').hexdigest()}\nsize 3\n"
    files = {".gitattributes": "*.py eol=crlf\n", "lib.py": LIB, "big.bin": pointer, "far/away.txt": ""}
    root = committed(tmp_path, files)
    git(root, "sparse-checkout", "set", "near")
    write_files(root, {"big.bin": "big"})
    (root / "lib.py").write_bytes(LIB.replace("\n", "\r\n").encode())
    assert not (root / "far").exists() and statuses(root) == {}


def test_a_missing_original_is_explained(repo, tmp_path, monkeypatch):
    git(tmp_path, "clone", "--quiet", "--depth=1", committed(repo, {"lib.py": FASTER}).as_uri(), "shallow")
    git(write_files(tmp_path / "fresh", FILES), "init", "--quiet")
    cases = {
        (repo, "nope"): "knows no revision nope",
        (repo, "--output=x"): "knows no revision --output=x",
        (tmp_path / "shallow", "HEAD~1"): "shallow clone",
        (tmp_path / "fresh", "HEAD"): "no commit yet",
        (write_files(tmp_path / "plain", FILES), "HEAD"): "not in a git working tree",
        (write_files(repo / "new", FILES), "HEAD"): "has no files in",
    }
    for (root, revision), message in cases.items():
        with pytest.raises(InputError, match=message):
            comparison(root, revision)
    assert statuses(tmp_path / "shallow") == {}
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(InputError, match="not installed"):
        comparison(repo)


def test_changed_tests_benchmarks_and_their_inputs_are_held_back(repo):
    changes = {"bench.py": "import lib", "test_lib.py": "", "input.txt": "a", "tests/test_new.py": "import lib"}
    plan = planned(repo, {"lib.py": FASTER, "README.md": "Hello", **changes})
    assert plan.held == sorted(changes) and list(plan.variants) == [ORIGINAL, CHANGE, AS_IT_IS]
    assert plan.variants[CHANGE] == ({"lib.py": FASTER}, ["README.md", "lib.py"])


def test_data_that_the_code_reads_is_part_of_the_change(tmp_path):
    root = committed(tmp_path, FILES | {"lib.py": f"TABLE = open('input.txt').read()\n{LIB}"})
    plan = planned(root, {"input.txt": "a"})
    assert plan.variants[CHANGE].others == ["input.txt"] and [file.name for file in plan.edited] == ["lib.py"]


def test_a_new_benchmark_is_given_to_both_sides_with_its_input(repo):
    plan = planned(repo, {"perf.py": "import lib\nopen('rows.csv')\n", "rows.csv": "1"}, "python perf.py")
    assert plan.shared == ["perf.py", "rows.csv"] and list(plan.variants) == [ORIGINAL]


@pytest.mark.parametrize(
    ("name", "benchmark", "build"),
    [("examples/dedupe.rs", "cargo run --example dedupe", ""), ("speed.c", "./speed", "cc speed.c lib.c -o speed")],
)
def test_so_is_a_new_one_that_is_compiled(repo, name, benchmark, build):
    assert planned(repo, {name: "// A driver.\n"}, benchmark, build=build).shared == [name]


def test_a_new_program_cannot_be_its_own_original(repo):
    with pytest.raises(InputError, match=r"run app\.py, which the revision does not have"):
        planned(repo, {"app.py": "print(1)"}, "python app.py")


def test_a_script_that_holds_its_own_code_is_judged_with_either_workload(tmp_path):
    script = f"{LIB}\n\nif __name__ == '__main__':\n    double(1000)\n"
    changed = script.replace("x + x", "2 * x")
    plan = planned(committed(tmp_path, {"bench.py": script}), {"bench.py": changed.replace("1000", "1")})
    assert plan.variants[OLD_DRIVERS].texts == {"bench.py": changed} != plan.variants[CHANGE].texts


def test_tests_inside_a_source_file_are_put_back(tmp_path):
    code, tests = "fn f() -> u8 {{ {} }}\n", "#[cfg(test)]\nmod tests {{\n    #[test]\n    fn t() {{ {} }}\n}}\n"
    original = tests.format("assert_eq!(super::f(), 1);")
    root = committed(tmp_path, {"lib.rs": code.format(1) + original})
    for weakened in (tests.format(""), "", f"{original}#[test]\nfn added() {{}}\n"):
        plan = planned(root, {"lib.rs": code.format(2) + weakened}, "./run")
        assert plan.variants[CHANGE] == ({"lib.rs": code.format(2) + original}, [])


def test_a_public_function_is_compared_by_itself_and_a_private_one_through_its_file():
    assert edited_file("lib.py", LIB, f"import os\n{FASTER}").spans == [(0, 2)]
    private = [text.replace("double", "_double") for text in (LIB, FASTER)]
    assert edited_file("lib.py", *private).spans == [(0, 6)]


def test_a_file_and_a_folder_can_take_each_others_place():
    tree = {"a": None, "a/x": "1", "b": "2", "c": None, "c/d": None, "c/d/x": "3", "c/y": "4"}
    changed = overlaid(tree, {"a": "5", "a/x": None, "b": None, "b/x": "6", "c/d/x": None})
    assert list(changed.items()) == [("c", None), ("c/y", "4"), ("a", "5"), ("b", None), ("b/x", "6")]


def test_code_that_is_only_named_like_a_test_is_judged(tmp_path):
    files = {
        "pkg/api.py": "from pkg.spec import rules\nimport test_utils\n",
        "pkg/spec/rules.py": LIB,
        "test_utils.py": LIB,
    }
    plan = planned(committed(tmp_path, FILES | files), {"pkg/spec/rules.py": FASTER, "test_utils.py": FASTER})
    assert not plan.held and list(plan.variants[CHANGE].texts) == ["pkg/spec/rules.py", "test_utils.py"]


@pytest.mark.parametrize(
    ("name", "text", "is_input"), [("sum.awk", "", False), ("sum", "#!/bin/awk -f\n", False), ("sum.csv", "", True)]
)
def test_a_program_that_the_benchmark_runs_is_no_input_of_it(tmp_path, name, text, is_input):
    root = committed(tmp_path, {"bench.sh": f"awk -f {name}", name: f"{text}1"})
    table = Repository(path=write_files(root, {name: f"{text}2"}), edit=".", benchmark="sh bench.sh")
    assert Roles(table, comparison(root)).is_yardstick(name) == is_input
