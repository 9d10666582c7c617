"""OpenEvolve's folder: initial_program.*, evaluator.py and config.yaml."""

import re
from pathlib import Path
from typing import Any

from skerry.evaluators.foreign.problem import Configuration, ForeignProblem, Harness, is_valid
from skerry.evolve.config.loading import Layer, merge, validate
from skerry.evolve.errors import InputError
from skerry.evolve.system.files import read_text

_SETTINGS = {
    "max_iterations": "samples",
    "random_seed": "seed",
    "database.population_size": "islands.population",
    "database.num_islands": "islands.count",
    "database.archive_size": "islands.archive",
    "database.migration_interval": "islands.migration_interval",
    "evaluator.parallel_evaluations": "workers",
    "evaluator.memory_limit_mb": "limits.memory_mb",
}
_SERVED = {"llm.temperature": "sampling.temperature", "llm.max_tokens": "sampling.max_tokens"}
_SHIMS = dict.fromkeys(("openevolve/__init__.py", "openevolve/evaluation_result.py"), "evaluation_result.py")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def read(folder: Path, seed: Path) -> ForeignProblem:
    """Build a problem from an OpenEvolve folder, and translate the keys of its config.yaml that apply here."""
    config = Configuration(
        next((path for name in ("yaml", "yml") if (path := folder / f"config.{name}").is_file()), None)
    )
    settings = merge({"limits": {"memory_mb": 4096}}, config.take_all(_SETTINGS))
    cascade = config.take("evaluator.cascade_evaluation", True)
    options = {
        "thresholds": config.take("evaluator.cascade_thresholds", [0.5, 0.75, 0.9]) if cascade else None,
        "features": config.take("database.feature_dimensions", []),
    }
    # Its timeout is for each stage, and ours for the whole evaluation.
    stages = len(re.findall(r"^def evaluate_stage[123]\b", read_text(folder / "evaluator.py"), re.MULTILINE))
    seconds = config.take("evaluator.timeout", 300)
    settings["limits"]["seconds"] = (
        seconds * stages if cascade and stages and isinstance(seconds, int | float) else seconds
    )
    if not config.take("diff_based_evolution", True):
        settings["prompt"] = {"diff": 0, "rewrite": 0.8}
    served = _served(config)
    if not is_valid(served):  # A placeholder for the URL must not stop `skerry eval`.
        served, config.left["llm (name a model with --model)"] = {}, None
    validate(settings, origin=config.path)
    filename = f"program{seed.suffix}"
    holds_key = config.path and re.search(
        r"^[^#\n]*api_key: *(?![ \"']*(\$\{|null|$))", read_text(config.path), re.MULTILINE
    )
    return ForeignProblem(
        read_text(seed),
        folder / "evaluator.py",
        description=str(config.take("prompt.system_message", "")).strip(),
        settings=settings,
        name=folder.name,
        filename=filename,
        harness=Harness("openevolve", folder / "evaluator.py", filename, options, _SHIMS),
        unused=list(config.left),
        served=served,
        secrets=[folder / ".env", *([config.path] if config.path and holds_key else [])],
    )


def _served(config: Configuration) -> Layer:
    listed = config.take("llm.models", [])
    for rank, weight in (("primary", 1.0), ("secondary", 0.2)):
        if name := config.take(f"llm.{rank}_model"):
            listed = [*listed, {"name": name, "weight": config.take(f"llm.{rank}_model_weight", weight)}]
    base = config.take("llm.api_base", "https://api.openai.com/v1")
    api = {"timeout_seconds": config.take("llm.timeout"), "retries": config.take("llm.retries")}
    api["key_env"] = _variable_in(config.left.get("llm.api_key"))
    if api["key_env"]:
        config.take("llm.api_key")
    sampling = config.take_all(_SERVED)
    try:
        models = {one["name"]: one for one in reversed(listed) if float(one.get("weight", 1)) > 0}
    except (TypeError, KeyError, AttributeError, ValueError):
        raise InputError(f"Each of llm.models in {config.path} needs a name, and a number as its weight.") from None
    if not models:
        return {}
    main, *others = (
        merge(
            api, {"name": one["name"], "api_base": one.get("api_base") or base, "weight": float(one.get("weight", 1))}
        )
        | merge({"key_env": _variable_in(one.get("api_key"))})
        for one in reversed(models.values())
    )
    name, url, weight = (main.pop(key) for key in ("name", "api_base", "weight"))
    others = [other | {"weight": other["weight"] / weight} for other in others]
    return merge(sampling, {"model": name, "api_base": url, "api": main, "models": others})


def _variable_in(key: Any) -> str | None:
    """Name the environment variable to read a configured API key from.

    A literal key is never used, because settings are stored with the run. It maps to LLM_API_KEY, so that the user's
    OpenAI key is not sent in its place.
    """
    match = _VARIABLE.fullmatch(str(key))
    return match[1] if match else "LLM_API_KEY" if key else None
