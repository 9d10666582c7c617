"""The package as users get it: built, installed into a clean environment, and run from elsewhere."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from support.repositories import write_repository
from support.server import chat, rewrite
from support.tools import ROOT, write_files

pytestmark = pytest.mark.install
PINS = ["--constraint", str(ROOT / "constraints.txt")]
MAX_PLAIN_BYTES = 500_000_000
TRAPS = dict.fromkeys(("evolve.py", "rl/__init__.py", "problems/__init__.py"), "raise SystemExit('wrong module')")
SCRIPT = """
    import sys
    import skerry

    def evaluate(program):
        return -abs(program.approximate(2) - 4)

    problem = skerry.Problem("def approximate(x):\\n    return x\\n", evaluate)
    print(skerry.run(problem, out="scripted", api_base=sys.argv[1], samples=1).dataframe()["score"].max())
"""
REPOSITORY = {"lib.py": "def value():\n    return 0\n", "bench.py": "import lib\nprint('value:', lib.value())\n"}


def run(*words, status=0, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]
    return done


class User:
    """Someone with an environment of their own, who works in a folder that has modules named like Skerry's."""

    def __init__(self, folder):
        self.environment, self.home = folder / "env", write_files(folder / "home", TRAPS)
        run(sys.executable, "-m", "venv", self.environment)

    def run(self, program, *words, status=0):
        program = self.environment / "bin" / program
        return run(program, *words, status=status, cwd=self.home, env=os.environ | {"PYTHONPATH": ""})

    def skerry(self, *words, status=0):
        return self.run("skerry", *words, status=status)


@pytest.fixture(params=["wheel", "git"])
def user(request, tmp_path):
    """They have the plain install of the last commit. A space in its source's path tries the printed line's quotes."""
    clone = tmp_path / "the clone"
    run("git", "clone", ROOT, clone)
    package = f"git+{clone.as_uri()}"
    if request.param == "wheel":
        run(sys.executable, "-m", "build", clone)  # The wheel is built from the sdist.
        (package,) = (clone / "dist").glob("*.whl")
    user = User(tmp_path)
    user.run("pip", "install", *PINS, package)
    yield user
    shutil.rmtree(user.environment)


def test_the_plain_install_is_light_and_its_printed_line_adds_local_models(user, server):
    assert sum(path.lstat().st_blocks * 512 for path in user.environment.rglob("*")) < MAX_PLAIN_BYTES
    assert list(user.environment.glob("lib/*/site-packages/skerry/py.typed"))
    findings = json.loads(user.skerry("doctor", "--json").stdout)
    assert (findings["optional"]["torch"], findings["protections"]["limits"]) == (None, True)
    search_without_a_local_model(user, server)
    search_a_repository(user, server)

    local = ["run", "formula", "--out", "local", "--samples", 4, "--set", "sampling.group_size=4"]
    refusal = user.skerry(*local, status=2).stderr
    assert not (user.home / "local").exists()
    (line,) = (line for line in refusal.splitlines() if "skerry[local] @" in line)
    run("sh", "-c", f"{line} --no-compile {shlex.join(PINS)}", cwd=user.home)
    assert "learning" in user.skerry(*local).stderr


def search_without_a_local_model(user, server):
    server.respond = lambda _: chat("```python\ndef approximate(x):\n    return 1 + x * x / 2\n```")
    user.skerry("init", "mine")
    assert "def approximate" in user.skerry("run", "mine", "--api-base", server.url, "--dry-run").stdout
    for problem, model in (("formula", ["--model", "none"]), ("mine", ["--api-base", server.url])):
        user.skerry("run", problem, "--samples", 4, *model)
        best = user.skerry("export", f"runs/{problem}", "--traces", "all.jsonl").stdout.splitlines()[0]
        assert "ok" in user.skerry("eval", problem, best).stdout
    user.skerry("report", "runs/formula", "runs/mine", "--to", "report.html")
    assert "plotly.js v" in (user.home / "report.html").read_text()
    write_files(user.home, {"script.py": SCRIPT})
    assert user.run("python", "script.py", server.url).stdout == "-1.0\n"
    assert user.skerry("eval", "primes-c").stdout.split()[:2] == ["outcome", "ok"]


def search_a_repository(user, server):
    server.respond = lambda _: chat(rewrite(1))
    problem = write_repository(user.home, REPOSITORY, metric=r"value: (\d+)")
    user.skerry("run", problem, "--out", "tuned", "--api-base", server.url, "--samples", 1)
    user.skerry("export", "tuned", "--patch", "better.patch")
    assert "+    return 1" in (user.home / "better.patch").read_text()
