"""ShinkaEvolve's folder: initial.*, evaluate.py, and a YAML file or a run_evo.py that describes the task."""

import ast
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

from skerry.evaluators.foreign.problem import Configuration, ForeignProblem, Harness
from skerry.evolve.code.syntax import try_python
from skerry.evolve.config.loading import merge, validate
from skerry.evolve.system.files import read_text

_SETTINGS = {
    "evo.num_generations": "samples",
    "db.num_islands": "islands.count",
    "db.archive_size": "islands.archive",
    "db.migration_interval": "islands.migration_interval",
    "max_evaluation_jobs": "workers",
}
_OPERATORS = {"diff": "diff", "full": "rewrite", "cross": "crossover"}
_SHIMS = dict.fromkeys(("shinka/core/__init__.py", "shinka/core/wrap_eval.py"), "run_shinka_eval.py")


def read(folder: Path, seed: Path) -> ForeignProblem:
    """Build a problem from a ShinkaEvolve folder, with settings from its YAML file or else from run_evo.py."""
    config = Configuration(min([*folder.glob("shinka*.y*ml"), *folder.glob("config.y*ml")], default=None))
    config.left = {key.replace("_config.", ".", 1): value for key, value in config.left.items()}
    driver = _keywords(folder / "run_evo.py")
    seconds = _seconds(config.take("job.time", driver.get("time", 600)))
    settings = merge({"limits": {"memory_mb": 4096, "seconds": seconds}}, config.take_all(_SETTINGS))
    kinds, shares = config.take("evo.patch_types"), config.take("evo.patch_type_probs")
    if isinstance(kinds, list) and isinstance(shares, list):
        given = dict(zip(map(str, kinds), shares, strict=False))
        settings["prompt"] = {ours: given.get(theirs, 0) for theirs, ours in _OPERATORS.items()}
    validate(settings, origin=config.path)
    options = {"arguments": config.take_table("job.extra_cmd_args") or driver.get("extra_cmd_args", {})}
    filename = f"main{seed.suffix}"
    return ForeignProblem(
        read_text(seed),
        folder / "evaluate.py",
        description=str(config.take("evo.task_sys_msg", driver.get("task_sys_msg", ""))).strip(),
        settings=settings,
        name=folder.name,
        filename=filename,
        harness=Harness("shinka", folder / "evaluate.py", filename, options, _SHIMS),
        unused=list(config.left),
        served={},
        secrets=[folder / ".env"],
    )


def _seconds(time: Any) -> Any:
    """Convert `HH:MM:SS` to seconds. YAML has done so already, unless it was quoted or starts with a zero."""
    with suppress(ValueError):
        return reduce(lambda total, part: 60 * total + part, map(float, str(time).split(":")))
    return time


def _keywords(path: Path) -> dict[str, Any]:
    """Collect the literal keyword arguments and item assignments of a driver script, without running it."""
    tree = try_python(read_text(path)) if path.is_file() else None
    named: dict[str, ast.expr] = {}
    given: dict[str, ast.expr] = {}
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                named[name] = value
            case ast.keyword(arg=str(name), value=value):
                given[name] = value
            case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(str(name)))], value=value):
                given[name] = value
    found = {}
    for name, value in given.items():
        with suppress(ValueError, TypeError):
            found[name] = ast.literal_eval(named.get(value.id, value) if isinstance(value, ast.Name) else value)
    return found
