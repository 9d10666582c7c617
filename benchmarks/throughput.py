"""Candidates a second, with an instant model and 2 workers: throughput.py [PYTHON_WITH_OPENEVOLVE]"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from loopback import SEED, SKERRY, Loopback, trivial_problem

CANDIDATES = 1200
THEIR_EVALUATOR = (
    "import runpy\n\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['value']()}\n"
)


def skerry(folder: Path) -> float:
    model = Loopback()
    command = model.command(trivial_problem(folder / "ours"), folder / "run", "--samples", CANDIDATES, "--workers", 2)
    subprocess.run(command, check=True, capture_output=True)
    status = json.loads(subprocess.check_output([*SKERRY, "status", folder / "run", "--json"]))
    assert status["outcomes"] == {"ok": CANDIDATES}, status
    print("Sandbox:", status["protections"])
    return model.rate()


def openevolve(folder: Path, python: str) -> float:
    model = Loopback()
    config = {
        "max_iterations": CANDIDATES,
        "diff_based_evolution": False,
        "log_level": "ERROR",
        "llm": {"api_base": model.url, "api_key": "none", "models": [{"name": "scripted"}]},
        "evaluator": {"parallel_evaluations": 2, "cascade_evaluation": False},
    }
    for name, text in (
        ("initial_program.py", SEED),
        ("evaluator.py", THEIR_EVALUATOR),
        ("config.yaml", json.dumps(config)),
    ):
        (folder / name).write_text(text)
    command = [
        os.path.abspath(python),
        "-m",
        "openevolve.cli",
        "initial_program.py",
        "evaluator.py",
        "-c",
        "config.yaml",
    ]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    assert len(model.arrivals) == CANDIDATES
    return model.rate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        print(f"Skerry: {(ours := skerry(Path(place))):.0f} candidates a second")
        if sys.argv[1:]:
            theirs = openevolve(Path(place), sys.argv[1])
            print(f"OpenEvolve: {theirs:.1f} candidates a second. Skerry does {ours / theirs:.1f} times as many.")
