"""The learning study's twelve problems. `python benchmarks/learning/suite.py DIR` writes them as problem folders.

A file in families/ is the evaluator of all its members, and `parameters.member` seeds a member's data.
"""

import json
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# The split was fixed before any model saw a problem. The family of strings is in the test half alone.
TUNING = ("formulas-1", "formulas-2", "scheduling-1", "packing-1", "integers-1", "hashes-1")
TEST = ("formulas-3", "scheduling-2", "packing-2", "integers-2", "strings-1", "strings-2")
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


def _program(family: SimpleNamespace, expression: str) -> str:
    function = f"# EVOLVE-BLOCK-START\ndef {family.SIGNATURE}:\n    return {expression}\n# EVOLVE-BLOCK-END\n"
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
