"""The smallest folder in OpenEvolve's format, and ways to score one."""

from pathlib import Path

from skerry.catalog import find_problem
from support.tools import SEED, Scorer

RUNS_IT = "import runpy\ndef evaluate(path):\n    return runpy.run_path(path)['value']()\n"
SCORES_IT = "import runpy\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['value']()}\n"
PLAIN = {"initial_program.py": SEED, "evaluator.py": SCORES_IT}


def returning(value):
    return f"def value(seed=0):\n    return {value}\n"


def seed_score(folder, **named):
    problem = find_problem(folder, {role: Path(name) for role, name in named.items()})
    with Scorer(problem) as score:
        result = score(problem.seeds[0])
    assert result.outcome == "ok", result.feedback
    return result.score
