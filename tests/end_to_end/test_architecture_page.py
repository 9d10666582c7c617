import re
import subprocess
import sys

import pytest

import skerry
from skerry.engine.build import METHODS
from skerry.evolve.errors import SkerryError
from skerry.evolve.method import Method
from support.tools import ROOT, write_problem

PAGE = (ROOT / "docs/architecture.md").read_text()


def test_the_pages_method_prints_what_the_page_shows(tmp_path):
    (tmp_path / "momentum.py").write_text(re.search(r"^```python\n(# momentum.py.*?)^```", PAGE, re.M | re.S)[1])
    done = subprocess.run([sys.executable, "momentum.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.search(r"^````text\n(.*?)^````", PAGE, re.M | re.S)[1] in done.stdout


@pytest.mark.parametrize("page", ["architecture", "contributing"])
def test_every_file_and_folder_that_the_page_names_is_there(page):
    text = (ROOT / f"docs/{page}.md").read_text()
    names = re.findall(r"`((?:evolve|islands|evaluators|rl|problems|src|tests)/[\w/.]*)`", text)
    assert len(names) > 3 and [name for name in names if not (ROOT / name).exists()] == []


def run_with(state, problem, out):
    class Tabu(Method):
        async def consult(self, loop):
            self.state = state

    METHODS.append(Tabu)
    try:
        skerry.run(problem, out, model="none", samples=2, workers=1, quiet=True)
    finally:
        METHODS.remove(Tabu)


def test_a_resume_says_that_it_lacks_a_method(tmp_path, out, capsys):
    run_with({"seen": [1]}, problem := write_problem(tmp_path / "problem"), out)
    skerry.run(problem, out, samples=3)
    assert "goes on without the method Tabu" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("seen", "cause"),
    [([{1}], "Tabu.state['seen'][0] is of type set"), ((1,), "of type tuple"), ({1: 2}, "key 1 of Tabu")],
)
def test_a_state_that_would_come_back_changed_is_refused(tmp_path, out, seen, cause):
    with pytest.raises(SkerryError, match=re.escape(cause)):
        run_with({"seen": seen}, write_problem(tmp_path / "problem"), out)
    assert cause in skerry.Run.open(out).status()["error"]
