"""Finding a project's usual test command, and the build that keeps compiling out of its benchmark."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skerry.evolve.errors import InputError
from skerry.evolve.system.files import read_text

_COMPILING = re.compile(
    r"(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|rustc|javac|tsc|npx tsc|cmake|ninja|make|(cargo|go) build"
    r"|(npm|pnpm) run build|python3? setup\.py build_ext)(\s|$)"
)
_CARGO = re.compile(r"\bcargo( \+\S+)? (run|bench)\b([^;&|<>]*)")
_CARGO_VALUES = ("--bin", "--example", "--bench", "--package", "-p", "--features", "-F", "--profile", "--manifest-path")
_GO_RUN = re.compile(r"\bgo run((?: -\S+)*)((?: \S+\.go)+| \S+)")
_GO_BINARY = ".skerry-benchmark"
_PROGRAM = re.compile(r"(?:^|[\s;&|(])(?:\./)([\w./+-]+)|^([\w.-]+/[\w./+-]+)")
_CMAKE_OPTION = re.compile(r"^(CMAKE_BUILD_TYPE|CMAKE_CX{,2}_FLAGS|(?!CMAKE_)\w+(?=:BOOL)):\w+=(.+)$", re.MULTILINE)
_MAX_TESTS_READ = 50


class Commands(NamedTuple):
    """A repository's commands, and a sentence for each that Skerry chose."""

    benchmark: str
    test: str
    build: str
    exclude: list[str]
    notices: list[str]


class _Toolchain(NamedTuple):
    """What one kind of project offers. `is_used` says that the benchmark runs its code."""

    is_used: bool
    build: str = ""
    test: str = ""
    test_build: str = ""  # Compiling the tests in the build makes each candidate's run of them incremental.
    exclude: tuple[str, ...] = ()


def commands_for(
    root: Path, benchmark: str, test: str | None = None, build: str | None = None, *, has_pytest: bool = True
) -> Commands:
    """Fill in the commands that are None. An empty one is the user's way to have none."""
    notices, typed = list[str](), benchmark
    steps, benchmark = _compiling_apart(root, benchmark) if build is None else ([], benchmark)
    finders: list[Callable[[Path, str], _Toolchain | None]] = [_cargo, _go, _node, _cmake, _make]
    found = [*filter(None, [_python(root, typed, has_pytest), *(find(root, typed) for find in finders)])]
    found.sort(key=lambda toolchain: not toolchain.is_used)
    tested = next((toolchain for toolchain in found if toolchain.test), None) if test is None else None
    if tested:
        notices.append(f"Tests: `{tested.test}`. --test names another command.")
    built = None if build is not None else next((one for one in found if one.build and one.is_used), None)
    if build is None:
        steps = steps or [built.build if built else ""]
        steps += [tested.test_build] if tested and tested.test_build not in steps else []
        if build := " && ".join(filter(None, steps)):
            timed = f", and only `{benchmark}` is timed" if benchmark != typed else ", which is not timed"
            notices.append(f"Build: `{build}`{timed}. --build names another command.")
    exclude = list(built.exclude) if built else []
    return Commands(benchmark, tested.test if tested else test or "", build or "", exclude, notices)


def without_compiling(root: Path, benchmark: str) -> tuple[str, str]:
    """The build that a benchmark would do within its own time, and what is then left to time."""
    steps, timed = _compiling_apart(root, benchmark)
    return " && ".join(steps or _cargo_builds(benchmark)), timed


def _compiling_apart(root: Path, benchmark: str) -> tuple[list[str], str]:
    """Split off what a benchmark compiles before it runs. The last command always stays."""
    steps = []
    while (split := benchmark.partition("&&"))[2] and _COMPILING.match(first := split[0].strip()):
        if first.count("'") % 2 or first.count('"') % 2 or _runs_make_recipe(root, first):
            break
        steps.append(first)
        benchmark = split[2].strip()
    if run := _GO_RUN.search(benchmark):  # `go run` links anew each time.
        steps.append(f"go build -o {_GO_BINARY}{run[1]}{run[2]}")
        benchmark = benchmark.replace(run[0], f"./{_GO_BINARY}", 1)
    return steps, benchmark


def _python(root: Path, benchmark: str, has_pytest: bool) -> _Toolchain | None:
    patterns = ("test_*.py", "*_test.py", "test*/**/test*.py", "test*/**/*_test.py", "*/test_*.py", "*/test*/test*.py")
    tests = sorted({path for pattern in patterns for path in root.glob(pattern) if "site-packages" not in path.parts})
    is_used = bool(re.search(r"\b(python[\d.]*|pytest)\b|\.py\b", benchmark))
    build = "python setup.py build_ext --inplace" if "ext_modules" in _text(root / "setup.py") else ""
    if not tests:
        return _Toolchain(is_used, build) if build else None
    if not has_pytest and all("TestCase" in _text(path) for path in tests[:_MAX_TESTS_READ]):
        folder = tests[0].parent.relative_to(root)
        start = "" if folder == Path() or (root / folder / "__init__.py").exists() else f" discover -s {folder}"
        return _Toolchain(is_used, build, f"python -m unittest{start}")
    times_in_tests = any(re.search(r"def test\w*\([^)]*\bbenchmark\b", _text(path)) for path in tests[:_MAX_TESTS_READ])
    once = " --benchmark-disable" if times_in_tests and "pytest" in benchmark else ""
    settings = "".join(_text(root / name) for name in ("pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini"))
    no_coverage = (
        " --no-cov" if re.search(r"^addopts *=[^\n]*(\n[ \t]+[^\n]*)*?--cov\b", settings, re.MULTILINE) else ""
    )
    return _Toolchain(is_used, build, f"python -m pytest -q -x{once}{no_coverage}")


def _cargo(root: Path, benchmark: str) -> _Toolchain | None:
    if not (root / "Cargo.toml").is_file():
        return None
    builds = _cargo_builds(benchmark)
    if not builds and (binary := re.search(r"\btarget/(release|debug)/(examples/)?([\w-]+)", benchmark)):
        profile = " --release" if binary[1] == "release" else ""
        builds = [f"cargo build{profile} {'--example' if binary[2] else '--bin'} {binary[3]}"]
    is_used = bool(builds) or benchmark.endswith(".sh")
    # Cargo would build all of a copied `target` again, because the paths of its dependencies differ.
    build = " && ".join(dict.fromkeys(builds)) or "cargo build --release"
    return _Toolchain(is_used, build, "cargo test --quiet", "cargo test --quiet --no-run", ("target/*",))


def _cargo_builds(benchmark: str) -> list[str]:
    verbs = {"run": ["build"], "bench": ["bench", "--no-run"]}
    calls = _CARGO.findall(benchmark)
    return [shlex.join(["cargo", *version.split(), *verbs[verb], *_options(rest)]) for version, verb, rest in calls]


def _options(arguments: str) -> Iterator[str]:
    """The options of a cargo command that say what is compiled. What follows them is for the program."""
    words = iter(arguments.split())
    for word in words:
        if word == "--":
            return
        if word in _CARGO_VALUES:
            yield from (word, next(words, "").strip("'\""))
        elif word.startswith("-"):
            yield word


def _go(root: Path, benchmark: str) -> _Toolchain | None:
    if not (root / "go.mod").is_file():
        return None
    compile_tests, program = "go test -run '^$' ./...", _program(root, benchmark)
    if program and not (root / "Makefile").exists():
        package = next((folder for folder in (f"cmd/{program.name}", program.name) if (root / folder).is_dir()), "")
        return _Toolchain(True, f"go build -o {program} ./{package}", "go test ./...", compile_tests)
    return _Toolchain(bool(re.search(r"\bgo ", benchmark)), compile_tests, "go test ./...", compile_tests)


def _node(root: Path, benchmark: str) -> _Toolchain | None:
    is_used, scripts = bool(re.search(r"\b(node|npm|npx|pnpm|yarn)\b|\.[cm]?js\b", benchmark)), {}
    with suppress(ValueError, TypeError, KeyError):
        scripts = dict(json.loads(_text(root / "package.json"))["scripts"])
    is_compiled = (root / "tsconfig.json").exists() or re.search(r"\b(dist|build)/", benchmark)
    build = "npm run build" if "build" in scripts and is_compiled else ""
    if "no test specified" not in str(scripts.get("test", "no test specified")):
        # The scripts before and after the tests usually check style, which is no reason to reject a program.
        skips_hooks = "posttest" in scripts or "lint" in str(scripts.get("pretest", ""))
        test = "npm test --ignore-scripts" if skips_hooks else "npm test"
        return _Toolchain(is_used, build, test + _without_coverage(root, str(scripts["test"])))
    patterns = ("test/*.*js", "*.test.*js", "test.*js", "src/**/*.test.*js")
    has_tests = any(next(root.glob(pattern), None) for pattern in patterns)
    return _Toolchain(is_used, build, "node --test" if has_tests else "") if scripts or is_used else None


def _without_coverage(root: Path, script: str) -> str:
    """Measuring coverage is slow, and its threshold would reject a correct edit that adds a branch."""
    if re.match(r"tap\b[^&|;]*$", script):
        major = re.search(r'"version": *"(\d+)', _text(root / "node_modules/tap/package.json"))
        return " -- --disable-coverage --allow-empty-coverage" if major and int(major[1]) >= 18 else " -- --no-coverage"
    return " -- --coverage=false" if re.match(r"(jest|vitest)\b[^&|;]*--coverage[^&|;]*$", script) else ""


def _cmake(root: Path, benchmark: str) -> _Toolchain | None:
    program = _program(root, benchmark)
    is_in_folder = bool(program and len(program.parts) > 1)
    folder = program.parts[0] if program and is_in_folder else "build"
    cache = _text(root / folder / "CMakeCache.txt")
    is_make_project = (root / "Makefile").exists() and not cache and not (is_in_folder and "build" in folder)
    if not (lists := _text(root / "CMakeLists.txt")) or is_make_project:
        return None
    # A cache holds the paths of the user's own folder, so only its choices are carried over.
    options = dict(_CMAKE_OPTION.findall(cache)) if cache else {"CMAKE_BUILD_TYPE": "Release"}
    configure = shlex.join(["cmake", "-S", ".", "-B", folder, *(f"-D{key}={value}" for key, value in options.items())])
    build, has_tests = f"{configure} && cmake --build {folder}", re.search("enable_testing|CTest", lists, re.I)
    test = f"ctest --test-dir {folder} --output-on-failure" if has_tests else ""
    return _Toolchain(bool(program) or benchmark.endswith(".sh"), build, test, build)


def _make(root: Path, benchmark: str) -> _Toolchain | None:
    if not (rules := _make_rules(root)):
        return None
    test = next((f"make {target}" for target in ("test", "check", "tests") if target in rules), "")
    if recipe := re.match(r"make(?: -\S+)* ([\w-]+)", benchmark):
        needed = rules.get(recipe[1], "")
        return _Toolchain(True, f"make {needed}" if needed and "$" not in needed else "make", test)
    if program := _program(root, benchmark):
        return _Toolchain(True, f"make {program}" if str(program) in rules else "make", test)
    compiles = re.search(r"\.(c|cc|cpp)\b|\$\((CC|CXX)\)", _text(root / "Makefile"))
    return _Toolchain(bool(compiles), "make", test)


def _make_rules(root: Path) -> dict[str, str]:
    """Each target of the Makefile, with its prerequisites."""
    lines = re.findall(r"^([^\s:=#][^:=#\n]*):(?!=)([^;#\n]*)", _text(root / "Makefile"), re.MULTILINE)
    return {target: needed.strip() for targets, needed in lines for target in targets.split()}


def _runs_make_recipe(root: Path, command: str) -> bool:
    """Whether a call of make is one that runs a program, such as `make bench`, and not one that builds it."""
    phony = _make_rules(root).get(".PHONY", "").split()
    return command.startswith("make") and any(re.match("bench|run", word) for word in command.split() if word in phony)


def _program(root: Path, benchmark: str) -> Path | None:
    """The compiled program that a benchmark runs by its path. It need not have been built yet."""
    for match in _PROGRAM.finditer(benchmark):
        path = Path(match[1] or match[2])
        if not path.suffix and not (root / path).is_dir() and not _text(root / path).startswith("#!"):
            return path
    return None


def _text(path: Path) -> str:
    try:
        return read_text(path)
    except InputError:
        return ""
