"""ShinkaEvolve's folder: initial.*, evaluate.py, and a YAML file or a run_evo.py that describes the task."""

import ast
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from skerry.evaluators.foreign.configuration import Configuration
from skerry.evaluators.foreign.harness import Harness
from skerry.evaluators.foreign.layout import Layout
from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evolve.code.syntax import try_python
from skerry.evolve.config.loading import Layer, merge, validate
from skerry.evolve.system.files import read_text

_SETTINGS = {
    "evo.num_generations": "samples",
    "db.num_islands": "islands.count",
    "db.archive_size": "islands.archive",
    "db.migration_interval": "islands.migration_interval",
    "max_evaluation_jobs": "workers",
}
_OPERATORS = {"diff": "diff", "full": "rewrite", "cross": "crossover"}
_SECTIONS = {"EvolutionConfig": "evo.", "DatabaseConfig": "db.", "JobConfig": "job.", "Runner": ""}
_RUNNER_PARTS = ("evo_config", "job_config", "db_config")
# These count wherever a script sets them, as in `config["evo_config"]["task_sys_msg"] = text`.
_TASK_KEYS = {"task_sys_msg": "evo.task_sys_msg", "time": "job.time", "extra_cmd_args": "job.extra_cmd_args"}
_CONTAINERS = ast.Dict | ast.List | ast.Tuple | ast.JoinedStr | ast.FormattedValue
_PLAIN_SYNTAX = _CONTAINERS | ast.Constant | ast.Name | ast.Load | ast.BinOp | ast.UnaryOp | ast.operator | ast.unaryop


def read(layout: Layout) -> ForeignProblem:
    """Build a problem from a ShinkaEvolve folder, with settings from its YAML file or else from run_evo.py."""
    config = Configuration(layout.config)
    config.left = _driver_settings(layout.folder / "run_evo.py") | {
        key.replace("_config.", ".", 1): value for key, value in config.left.items()
    }
    seconds = _seconds(config.take("job.time", 600, float | str))
    settings = merge({"limits": {"memory_mb": 4096, "seconds": seconds}}, config.take_all(_SETTINGS), _patches(config))
    validate(settings, origin=config.path)
    arguments = config.take("job.extra_cmd_args", {}, dict[str, Any])
    options = {"arguments": config.take_table("job.extra_cmd_args") or arguments}
    filename = f"main{layout.program.suffix}"
    description = config.take("evo.task_sys_msg", "", str).strip()
    return ForeignProblem(
        seed := read_text(layout.program),
        layout.evaluator,
        description=description,
        settings=settings,
        name=layout.folder.name,
        filename=filename,
        layout=layout,
        harness=Harness("result files", layout.evaluator, layout.depth, filename, seed, options),
        unused=list(config.left),
    )


def _patches(config: Configuration) -> Layer:
    kinds, shares = config.left.get("evo.patch_types"), config.left.get("evo.patch_type_probs")
    if not (isinstance(kinds, list) and isinstance(shares, list)):
        return {}
    given = dict(zip(map(str, config.take("evo.patch_types")), config.take("evo.patch_type_probs"), strict=False))
    config.left |= dict.fromkeys(f"evo.patch_types[{kind}]" for kind in given if kind not in _OPERATORS)
    return {"prompt": {ours: given.get(theirs, 0) for theirs, ours in _OPERATORS.items()}}


def _seconds(time: Any) -> Any:
    """Convert `HH:MM:SS` to seconds. YAML has done so already, unless it was quoted or starts with a zero."""
    with suppress(ValueError):
        return reduce(lambda total, part: 60 * total + part, map(float, str(time).split(":")))
    return time


def _driver_settings(path: Path) -> dict[str, Any]:
    """Collect the settings of a driver script by their YAML keys, without running it. A computed value is `...`."""
    if not path.is_file() or not (tree := try_python(read_text(path))):
        return {}
    named: dict[str, ast.expr] = {}
    given: dict[str, ast.expr] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                named[name] = value
            case (
                ast.keyword(arg=str(name), value=value)
                | ast.Assign(targets=[ast.Subscript(slice=ast.Constant(str(name)))], value=value)
            ) if name in _TASK_KEYS:
                given[_TASK_KEYS[name]] = value
            case ast.Call(func=function, keywords=keywords):
                for section in (section for end, section in _SECTIONS.items() if ast.unparse(function).endswith(end)):
                    given |= {section + (one.arg or f"**{ast.unparse(one.value):.40}"): one.value for one in keywords}
    found: dict[str, Any] = dict.fromkeys((name for name in given if name not in _RUNNER_PARTS), ...)
    for name in found:
        with suppress(ValueError, TypeError, KeyError, ArithmeticError, RecursionError):
            found[name] = _value_of(given[name], named)
    return found


def _value_of(expression: ast.expr, named: dict[str, ast.expr]) -> Any:
    """Compute an expression that has no call in it, with the script's variables."""
    nodes = list(ast.walk(expression))
    if not all(isinstance(node, _PLAIN_SYNTAX) for node in nodes):
        raise ValueError
    values = {node.id: _value_of(named[node.id], named) for node in nodes if isinstance(node, ast.Name)}
    return eval(compile(ast.Expression(expression), "run_evo.py", "eval"), {"__builtins__": {}}, values)
