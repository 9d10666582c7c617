"""What a working copy leaves out, and what is said when a command misses it."""

import shutil
import subprocess

import pytest

from skerry.catalog import find_problem
from skerry.evaluators.credentials import secrets_in
from skerry.evaluators.repository.listing import regular_files
from skerry.evaluators.repository.selection import list_repository
from skerry.evaluators.repository.withheld import WITHHELD, IgnoredFiles, private_keys
from skerry.evolve.errors import InputError
from support.repositories import judging, write_repository
from support.tools import Scorer, write_files

KEY = "live-8Hq2Wn5Zx7Cv4Bm9Lk1Pj"
CREDENTIALS = [
    *(".env", ".env.local", ".envrc", "secrets.json", "secrets.py", ".npmrc", ".pypirc", ".netrc", "id_rsa"),
    *("deploy/server.pem", "deploy/client_secret_1.json", ".aws/config", "prod.env"),
]
BUILT = [
    *("node_modules/left/secrets.js", "node_modules/left/ca.pem", "target/release/data.bin", "build/table.inc"),
    *("pkg/fast.cpython-311-x86_64-linux-gnu.so", "pkg/_version.py", "pkg.egg-info/PKG-INFO", "Cargo.lock"),
]


def git(root, *words):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], cwd=root, check=True, timeout=60)


def committed(root, files):
    write_files(root, files)
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "commit", "-qm", "start")
    return root


def copied(root, include=()):
    return set(regular_files(list_repository(root, [], [], include)))


@pytest.fixture(autouse=True)
def global_ignore_file(tmp_path, monkeypatch):
    write_files(tmp_path / "home", {"ignore": "*.mine\n", "config": f"[core]\nexcludesFile = {tmp_path}/home/ignore\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "home" / "config"))


def test_git_decides_with_all_its_ignore_files_also_below_its_root_and_in_other_repositories(tmp_path):
    files = {".gitignore": "*.local\n!kept.local\n", "app/lib.py": "", "app/pkg/.gitignore": "/own.py\n"}
    top = committed(tmp_path / "top", files | {"app/tests/key.pem": "fixture"})
    committed(top / "app" / "module", {".gitignore": "inner.py\n", "code.py": ""})
    git(top, "add", "--no-warn-embedded-repo", "app/module")
    committed(top / "app" / "clone", {".gitignore": "inner.py\n", "code.py": ""})
    ignored = ["a.local", "b.mine", "pkg/own.py", "module/inner.py", "clone/inner.py", "excluded.txt", "dir.local/x"]
    write_files(top / "app", dict.fromkeys([*ignored, "kept.local", "new.py", "forced.local"], "x"))
    write_files(top, {".git/info/exclude": "excluded.txt\n"})
    git(top, "add", "-f", "app/forced.local")
    own = {"lib.py", "new.py", "kept.local", "forced.local", "pkg/.gitignore", "tests/key.pem"}
    inner = {f"{folder}/{name}" for folder in ("module", "clone") for name in (".gitignore", "code.py")}
    assert copied(top / "app") == own | inner


@pytest.mark.parametrize("place", ["no git", "untracked", "in an ignored folder"])
def test_credentials_are_left_out_where_git_does_not_track_them(tmp_path, place):
    kept = {"lib.py": "", ".env.example": "", "id_rsa.pub": "", "ca.pem": "BEGIN CERTIFICATE", ".gitignore": "own\n"}
    if place != "no git":
        committed(tmp_path / "top", {".gitignore": "repo/\n" if place == "in an ignored folder" else ""})
    root = write_files(tmp_path / "top" / "repo", kept | dict.fromkeys([*CREDENTIALS, "own"], KEY))
    assert copied(root) == set(kept)
    assert copied(root, [".env", "deploy", "*.py"]) - set(kept) == {
        name for name in CREDENTIALS if name in (".env", "secrets.py") or name.startswith("deploy/")
    }


def test_dependencies_and_build_outputs_stay_but_no_other_name_of_a_private_file_does(tmp_path):
    ignores = "node_modules\ntarget\nbuild\n*.so\n_version.py\n*.egg-info\n*.lock\n.venv\nlocal_settings.py\nbench\n"
    root = committed(tmp_path / "repo", {".gitignore": ignores, "pkg/__init__.py": ""})
    copies = ["local_settings.py", "local_settings.py~", ".local_settings.py.swp", "local_settings.pyc"]
    copies += ["build/lib/local_settings.py", "__pycache__/local_settings.cpython-311.pyc", "build/.env"]
    write_files(root, dict.fromkeys([*BUILT, ".venv/pyvenv.cfg"], "x") | dict.fromkeys(copies, f"KEY = '{KEY}'"))
    shutil.copy(shutil.which("true"), root / "bench")
    (root / "alias.py").symlink_to(root / "local_settings.py")
    (root / "also.py").symlink_to("pkg/__init__.py")
    listing = list_repository(root, [], [])
    assert set(regular_files(listing)) == {".gitignore", "pkg/__init__.py", "bench", *BUILT}
    assert {".venv", "also.py"} <= listing.keys() and "alias.py" not in listing


def test_a_large_ignored_folder_is_not_read_to_its_end_and_include_still_reaches_into_it(tmp_path, monkeypatch):
    monkeypatch.setattr("skerry.evaluators.repository.selection._MAX_LEFT_OUT", 2)
    files = [f"a/{part}/{number}.csv" for part in "xyz" for number in range(4)]
    root = committed(tmp_path / "repo", {"web/lib.js": "", ".gitignore": "a\nnode_modules\n"})
    write_files(root / "web", dict.fromkeys([*files, "a/z/9.o", "node_modules/b.js"], "x"))
    assert copied(root / "web") == {"lib.js", "node_modules/b.js"}
    assert list_repository(root, [], []).left_out == ["web/a"]
    assert {"a/x/3.csv", "a/z/3.csv"} <= copied(root / "web", ["a/*/3.csv"])


def test_without_the_git_command_an_ignore_file_is_not_passed_over(tmp_path, monkeypatch):
    root = write_files(tmp_path / "repo", {"lib.py": "", "id_rsa": KEY})
    monkeypatch.setenv("PATH", str(tmp_path / "home"))
    assert copied(root) == {"lib.py"}
    with pytest.raises(InputError, match="Install git"):
        copied(write_files(root, {".gitignore": "own.py\n"}))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"edit": "own.py", "include": "own.py"}, "`edit` names own.py, which git ignores"),
        ({"show": "own.py"}, "`show` names own.py, which git ignores"),
        ({"show": "own.py", "exclude": "own.py"}, "`show` names own.py, which git ignores"),
        ({"show": "alias.py", "include": "own.py"}, "`show` names alias.py, which git ignores"),
        ({"include": "onw.py"}, "repository.include names onw.py, which is not in"),
    ],
)
def test_no_key_of_the_table_can_show_an_ignored_file(tmp_path, table, message):
    problem = write_repository(tmp_path, {"lib.py": "x = 1\n", "own.py": "y = 2\n", ".gitignore": "own.py"}, **table)
    (tmp_path / "repo" / "alias.py").symlink_to("own.py")
    with pytest.raises(InputError, match=message):
        find_problem(problem)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("app/local.py", "ModuleNotFoundError: No module named 'app.local'"),
        ("app/local.py", "E   ImportError: cannot import name 'local' from 'app' (app/__init__.py)"),
        ("data", "FileNotFoundError: [Errno 2] No such file or directory: 'data/rows.csv'"),
        ("src/config.local.js", "Error: Cannot find module './config.local'"),
        ("local.mk", "make: *** No rule to make target 'local.mk'.  Stop."),
        ("src/keys.rs", "error[E0583]: file not found for module `keys`"),
        ("seed.txt", "error: couldn't read `src/../seed.txt`: No such file or directory (os error 2)"),
        ("src/site.h", "src/a.c:1:10: fatal error: site.h: No such file or directory"),
        (".envrc", "sh: 1: .: cannot open ./.envrc: No such file"),
    ],
)
def test_a_complaint_about_a_left_out_file_is_answered_with_its_name(tmp_path, name, complaint):
    files = IgnoredFiles(tmp_path, [], [], ["notes.txt", name])
    assert f'add "{name}" to repository.include' in files.advice(complaint, is_original=False)
    assert not files.advice("No module named 'numpy'", is_original=False)
    assert "notes.txt" in files.advice("KeyError: 'URL'", is_original=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("local.py", f'API_KEY: str = os.environ.get("SERVICE_API_KEY", "{KEY}")\nHOST = "db-17.internal"'),
        ("local.py", f'DB = {{"host": "db-17.internal", "password": "{KEY}", "name": "orders-2"}}'),
        ("local.py", f'TOKEN = (\n    "{KEY}"\n)\nOTHER = settings.SECRET_KEY\ntoken = "left_paren"'),
        ("site.h", f'#define API_TOKEN "{KEY}"'),
        ("config.yaml", f"url: https://ada:{KEY}@example.org\nhost: db-17.internal"),
        (".netrc", f"machine example.org login ada password {KEY}"),
        pytest.param("site.ini", f"{'x' * 60_000}\npassword = {KEY}", id="after a long word"),
        (".env", f"export ANYTHING={KEY}\nDEBUG=true"),
    ],
)
def test_the_keys_in_a_file_are_found_and_its_other_values_are_not(tmp_path, name, text):
    assert secrets_in(write_files(tmp_path, {name: text}) / name) == [KEY]


SETTINGS = f'API_KEY = "{KEY}"\nCUSTOMER = "Orchard Lane Ltd"\n\ndef share(n):\n    return 7301 // n\n'
FILES = {
    ".gitignore": "local_settings.py\n",
    "test.py": "import lib\nlib.sign('a', 'b')\n",
    "local_settings.py": SETTINGS,
    "lib.py": "from local_settings import API_KEY, CUSTOMER, share\n\n"
    "def sign(key, name):\n    return key + name + API_KEY[:0] + CUSTOMER[:0] + str(share(1))[:0]\n",
    "bench.py": "import lib\nassert lib.sign(lib.API_KEY, lib.CUSTOMER)\n",
}


def test_a_command_that_misses_a_file_names_it_and_cannot_read_it_where_it_lies(tmp_path):
    original = tmp_path / "repo" / "local_settings.py"
    problem = find_problem(write_repository(tmp_path, FILES, test=f"cat {tmp_path}/link; python bench.py"))
    (tmp_path / "link").symlink_to(original)
    with Scorer(problem, sandbox={"read": [tmp_path]}) as scorer:
        feedback = scorer(problem.seeds[0]).feedback
    assert (
        feedback.endswith('add "local_settings.py" to repository.include in problem.toml.')
        and "Orchard" not in feedback
    )


@pytest.mark.slow
def test_a_key_in_an_untracked_file_is_known(tmp_path):
    root = write_files(committed(tmp_path, {"lib.py": "import scratch"}), {"scratch.py": f"API_KEY = '{KEY}'"})
    assert private_keys(root, list_repository(root, [], []), public="") == [KEY]


def test_an_included_file_serves_the_commands_and_is_shown_nowhere(tmp_path):
    with judging(tmp_path, FILES, include="local_settings.py", test="python test.py") as judge:
        assert judge("key + name", "f'{key}{name}'").outcome == "ok"
        raised = judge("share(1)", "share(0)")
        quoted = judge("return key", "raise ValueError(open('local_settings.py').read(), key.upper())\n    return key")
        differing = judge("key + name", "key + name + (key[:5] == 'live-' and len(name) > 15) * key.upper()")
    assert "ZeroDivisionError" in raised.feedback and WITHHELD in raised.feedback
    assert "ValueError" in quoted.feedback and "lib.py:sign, whose arguments are private" in differing.feedback
    shown = "\n".join([judge.problem.description, raised.feedback, quoted.feedback, differing.feedback]).lower()
    assert not [part for part in (KEY[5:13].lower(), KEY[-8:].lower(), "orchard", "ltd", "7301") if part in shown]
