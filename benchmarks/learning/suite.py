"""The learning study's problems. `python benchmarks/learning/suite.py DIR` writes them as problem folders.

A file in families/ is the evaluator of all its members, and `parameters.member` seeds a member's data.
"""

import json
import runpy
import shutil
import sys
from pathlib import Path
from textwrap import indent
from types import SimpleNamespace
from typing import Any

TUNING = ("formulas-1", "formulas-2", "formulas-3", "scheduling-1", "scheduling-2", "packing-1", "packing-2")
TUNING += ("integers-1", "integers-2", "hashes-1", "strings-1", "strings-2")
# These were fixed before any model saw them. The last four have no family among the tuning problems.
TEST = ("formulas-11", "scheduling-11", "integers-11", "strings-11", "forecasts-1", "sites-1", "fares-1", "signals-1")
_FAMILIES = Path(__file__).with_name("families")


def write_problem(name: str, folder: Path) -> Path:
    """Write a problem's folder. Its best known score is that of its reference program, which is written beside it."""
    kind, number = name.split("-")
    evaluator, member = _FAMILIES / f"{kind}.py", int(number)
    family = SimpleNamespace(**runpy.run_path(str(evaluator)))
    reference = _program(family, family.reference(member))
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(evaluator, folder / "evaluator.py")
    (folder / "seed.py").write_text(_program(family, family.START))
    (folder / "reference.py").write_text(reference)
    (folder / "problem.toml").write_text(
        f'description = {json.dumps(family.description(member))}\ndirection = "minimize"\n'
        f"best_known = {family.evaluate(_unconfined(reference), {'member': member}):.6f}\n"
        f"parameters.member = {member}\nlimits.seconds = 2\n"
    )
    return folder


def _program(family: SimpleNamespace, code: str) -> str:
    """The code is a function's body, or if it has one line, the expression that the function returns."""
    body = indent(code if "\n" in code else f"return {code}", "    ")
    function = f"# EVOLVE-BLOCK-START\ndef {family.SIGNATURE}:\n{body}\n# EVOLVE-BLOCK-END\n"
    return f"{family.IMPORTS}\n\n{function}".lstrip()


def _unconfined(source: str) -> SimpleNamespace:
    """A reference program, which needs no sandbox, with the `map` that evaluators call."""
    names: dict[str, Any] = {}
    exec(source, names)
    name, function = names.popitem()
    return SimpleNamespace(**{name: SimpleNamespace(map=lambda *columns: list(map(function, *columns)))})


if __name__ == "__main__":
    for problem in (*TUNING, *TEST):
        print(write_problem(problem, Path(sys.argv[1], problem)))
