"""The package as users get it: built, installed into a clean environment, and run from elsewhere."""

import os
import subprocess
import sys

import pytest

from support.server import chat
from support.tools import ROOT, write_files

pytestmark = pytest.mark.install
SCRIPT = """
    import sys
    import skerry

    def evaluate(program):
        return -abs(program.approximate(2) - 4)

    problem = skerry.Problem("def approximate(x):\\n    return x\\n", evaluate)
    print(skerry.run(problem, out="scripted", api_base=sys.argv[1], samples=1).best()[0].score)
"""


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_beside_a_users_own_modules(source, tmp_path, server):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", ROOT, tmp_path / "clone")
        run(
            sys.executable, "-m", "build", tmp_path / "clone", "--outdir", tmp_path / "dist"
        )  # the wheel is built from the sdist
        (package,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "env")
    tools = tmp_path / "env" / "bin"
    run(tools / "pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", package)
    assert list(tools.parent.glob("lib/*/site-packages/skerry/py.typed"))

    traps = dict.fromkeys(("evolve.py", "rl/__init__.py", "problems/__init__.py"), "raise SystemExit('wrong module')")
    home = {
        "cwd": write_files(tmp_path / "home", traps | {"script.py": SCRIPT}),
        "env": os.environ | {"PYTHONPATH": ""},
    }
    server.respond = lambda _: chat("```python\ndef approximate(x):\n    return 1 + x * x / 2\n```")
    run(tools / "skerry", "init", "mine", **home)
    for problem, model in (("formula", ["--set", "sampling.group_size=4"]), ("mine", ["--api-base", server.url])):
        run(tools / "skerry", "run", problem, "--samples", 4, *model, **home)
        run(tools / "skerry", "report", f"runs/{problem}", **home)
        best = run(tools / "skerry", "export", f"runs/{problem}", "--to", "best", **home).splitlines()[0]
        assert "ok" in run(tools / "skerry", "eval", problem, best, **home)
    assert run(tools / "python", "script.py", server.url, **home) == "-1.0\n"
    assert run(tools / "skerry", "eval", "primes-c", **home).split()[:2] == ["outcome", "ok"]
