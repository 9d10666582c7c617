import pytest

from skerry.evaluators.repository.installed import installed_for
from skerry.evaluators.repository.surroundings import advice_on_surroundings
from skerry.evaluators.repository.toolchains import commands_for
from skerry.problem_folder import problem_in
from support.tools import write_files

CARGO, GO = {"Cargo.toml": ""}, {"go.mod": ""}
CARGO_TESTS, GO_TESTS = "cargo test --quiet --no-run", "go test -run '^$' ./..."
MAKE = {"Makefile": ".PHONY: test bench\nall: lib.o\nspeed: speed.c\ntest: all\n\t./t\nbench: speed\n\t./speed\n"}
CMAKE = {"CMakeLists.txt": "enable_testing()"}
CACHE = {"out/CMakeCache.txt": "CMAKE_BUILD_TYPE:STRING=Debug\nBENCH:BOOL=ON\nCMAKE_HOME_DIRECTORY:INTERNAL=/mine\n"}


@pytest.mark.parametrize(
    ("files", "benchmark", "test", "build", "timed"),
    [
        ({"tests/test_a.py": ""}, "python b.py", "python -m pytest -q -x", "", None),
        ({"test_a.py": "def test_a(benchmark): ..."}, "pytest", "python -m pytest -q -x --benchmark-disable", "", None),
        ({"test_a.py": "", "pytest.ini": "addopts =\n  -v\n  --cov=a"}, "python b.py", "python -m pytest -q -x --no-cov", "", None),
        ({"setup.py": "ext_modules=[]"}, "python b.py", "", "python setup.py build_ext --inplace", None),
        (CARGO, "cargo run --release --example big -- -n 5", "cargo test --quiet", f"cargo build --release --example big && {CARGO_TESTS}", None),
        (CARGO, "cargo bench --bench parse short", "cargo test --quiet", f"cargo bench --no-run --bench parse && {CARGO_TESTS}", None),
        (CARGO, "./target/release/tool x", "cargo test --quiet", f"cargo build --release --bin tool && {CARGO_TESTS}", None),
        (GO, "go run ./cmd/b 5", "go test ./...", f"go build -o .skerry-benchmark ./cmd/b && {GO_TESTS}", "./.skerry-benchmark 5"),
        (GO, "go test -bench .", "go test ./...", GO_TESTS, None),
        ({"package.json": '{"scripts": {"test": "tap", "posttest": "eslint"}}'}, "node b.js", "npm test --ignore-scripts -- --no-coverage", "", None),
        ({"package.json": '{"scripts": {"build": "tsc"}}', "test/a.js": ""}, "node dist/b.js", "node --test", "npm run build", None),
        ({"package.json": '{"scripts": {"test": "mocha"}}', "test_tool.py": ""}, "node b.js", "npm test", "", None),
        (MAKE, "./speed 10", "make test", "make speed", None),
        (MAKE, "make bench", "make test", "make speed", None),
        (MAKE, "make speed && ./speed", "make test", "make speed", "./speed"),
        ({"b.c": ""}, "gcc -O2 b.c -o b && ./b && ./b 2", "", "gcc -O2 b.c -o b", "./b && ./b 2"),
        (CMAKE, "build/b", "ctest --test-dir build --output-on-failure", "cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build", None),
        (CMAKE | CACHE, "./out/b", "ctest --test-dir out --output-on-failure", "cmake -S . -B out -DCMAKE_BUILD_TYPE=Debug -DBENCH=ON && cmake --build out", None),
    ],
)  # fmt: skip
def test_a_projects_usual_commands_are_found_and_told(tmp_path, files, benchmark, test, build, timed):
    found = commands_for(write_files(tmp_path, files), benchmark)
    assert found[:3] == (timed or benchmark, test, build)
    assert all(f"`{command}`" in " ".join(found.notices) for command in (test, build) if command)


def test_the_users_commands_stand_even_if_empty(tmp_path):
    assert commands_for(write_files(tmp_path, MAKE), "make && ./speed", "", "") == ("make && ./speed", "", "", [], [])


def test_unittest_serves_where_pytest_is_not_installed(tmp_path):
    root = write_files(tmp_path, {"tests/test_a.py": "class A(TestCase): ..."})
    assert commands_for(root, "python b.py", has_pytest=False).test == "python -m unittest discover -s tests"


def test_a_problem_that_names_no_build_does_not_time_its_compiling(tmp_path):
    write_files(tmp_path / "code", CARGO | {"main.rs": "fn main() {}\n"})
    table = {"path": "code", "edit": "main.rs", "benchmark": "cargo run --release"}
    assert problem_in(tmp_path, {"repository": table}).table.build == "cargo build --release"
    assert problem_in(tmp_path, {"repository": table | {"build": ""}}).table.build == ""


def test_downloaded_crates_are_readable_and_tokens_are_not(tmp_path, monkeypatch):
    home = write_files(tmp_path / "cargo", {"registry/a": "", "credentials.toml": "", "config.toml": "token = 'x'"})
    monkeypatch.setenv("CARGO_HOME", str(home))
    readable = installed_for(write_files(tmp_path / "code", CARGO)).readable
    assert [path for path in readable if home in path.parents] == [home / "registry"]


@pytest.mark.parametrize(
    ("failure", "remedy"),
    [
        ("fatal: not a git repository (or any of the parent directories): .git", "make VERSION=dev"),
        ("Error: Cannot find module '@scope/left'", "cd packages/one &&"),
        ("Cannot find package 'right' imported from", "npm install"),
        ("attempting to make an HTTP request, but --offline was specified", "cargo fetch"),
    ],
)
def test_a_failure_for_want_of_what_lies_around_the_repository_has_a_remedy(tmp_path, failure, remedy):
    write_files(tmp_path, {"node_modules/@scope/left/index.js": "", "packages/one/package.json": '{"right": 1}'})
    assert remedy in advice_on_surroundings(failure, tmp_path / "packages/one")
    assert not advice_on_surroundings("AssertionError", tmp_path / "packages/one")
