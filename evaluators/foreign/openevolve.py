"""OpenEvolve's folder, and those of SkyDiscover and ThetaEvolve, which keep its evaluator and most of its keys."""

import os
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import PositiveFloat

from skerry.evaluators.foreign.configuration import Configuration
from skerry.evaluators.foreign.harness import Harness
from skerry.evaluators.foreign.layout import Layout
from skerry.evaluators.foreign.problem import ForeignProblem
from skerry.evaluators.foreign.served import take_served
from skerry.evolve.config.loading import Layer, merge, validate
from skerry.evolve.system.files import read_text

_DATABASE = {
    "population_size": "islands.population",
    "num_islands": "islands.count",
    "archive_size": "islands.archive",
    "migration_interval": "islands.migration_interval",
    "random_seed": "seed",
}
_SETTINGS = {
    "max_iterations": "samples",
    "random_seed": "seed",
    "max_parallel_iterations": "concurrency",
    "search.num_context_programs": "prompt.examples",
    "evaluator.parallel_evaluations": "workers",
    "evaluator.memory_limit_mb": "limits.memory_mb",
    **{f"{section}.{key}": ours for section in ("database", "search.database") for key, ours in _DATABASE.items()},
}
_SKYDISCOVER_KEYS = {"search", "diff_based_generation", "max_solution_length", "max_parallel_iterations"}


def read(layout: Layout) -> ForeignProblem:
    """Build a problem from such a folder, and translate the keys of its configuration that apply here."""
    config, evaluator = Configuration(layout.config), layout.evaluator
    in_container = evaluator.with_name("evaluate.sh").is_file() and evaluator.parent != layout.folder
    skydiscover = in_container or not _SKYDISCOVER_KEYS.isdisjoint(config.table)
    settings = merge({"limits": {"memory_mb": 4096}}, config.take_all(_SETTINGS))

    text, thresholds = read_text(evaluator), None
    if not in_container and config.take("evaluator.cascade_evaluation", True, bool):
        usual = [0.3, 0.6] if skydiscover else [0.5, 0.75, 0.9]
        thresholds = config.take("evaluator.cascade_thresholds", usual, list[float])
    # Their timeout is for each stage, and ours for the whole evaluation.
    stages = 0 if thresholds is None else len(re.findall(r"^def evaluate_stage[123]\b", text, re.MULTILINE))
    seconds = config.take("evaluator.timeout", 360 if skydiscover else 300, PositiveFloat)
    settings["limits"]["seconds"] = seconds * max(1, stages)
    if not all([config.take(key, True, bool) for key in ("diff_based_evolution", "diff_based_generation")]):  # noqa: C419
        settings = merge(settings, {"prompt": {"diff": 0, "rewrite": 0.8}})
    description, task = _task(config)
    settings = merge(settings, task)
    validate(settings, origin=config.path)

    # The features stay listed as unused, since they only keep a metric out of the mean.
    features = config.left.get("database.feature_dimensions")
    options = {"thresholds": thresholds, "features": list(map(str, features)) if isinstance(features, list) else []}
    protocol, options = ("script", {}) if evaluator.suffix == ".sh" else ("function", options)
    filename = f"program{layout.program.suffix}"
    beside = _copied(config, layout)
    beside_or_all = beside if beside or re.search(r"^def evaluate\([^)]*\btemp_dir\b", text, re.MULTILINE) else None
    served = take_served(config, by_provider=skydiscover)
    return ForeignProblem(
        seed := read_text(layout.program),
        evaluator,
        description=description,
        settings=settings,
        name=layout.folder.name,
        filename=filename,
        layout=layout,
        harness=Harness(protocol, evaluator, layout.depth, filename, seed, options, beside_or_all),
        unused=list(config.left),
        served=served,
    )


def _task(config: Configuration) -> tuple[str, Layer]:
    """Return the description, and the settings that hold ThetaEvolve's variables and its choice of messages."""
    variables, settings = config.take_table("variables"), {}
    if variables:
        # As text they reach the evaluator with every type intact, and a resume notices a change.
        settings["parameters"] = {"variables": yaml.safe_dump({"variables": config.table.get("variables")})}
    variables.setdefault("target_value", variables.get("core_parameters.target_value", variables.get("TARGET_VALUE")))

    def filled(text: Any) -> str:
        known = {name: value for name, value in variables.items() if value is not None}
        return re.sub(r"\{([\w.]+)\}", lambda match: str(known.get(match[1], match[0])), str(text)).strip()

    sampled = config.take("prompt.use_system_message_sampling", False, bool)
    if sampled or not config.left.get("prompt.system_message"):
        listed = config.take("prompt.system_message_list", [], list[dict[str, Any]])
        listed = [item for item in listed if item.get("weight") != 0]
        messages = [filled(item.get("message", "")) for item in listed]
        if len({str(item.get("weight", 1.0)) for item in listed}) > 1:
            config.left["prompt.system_message_list[].weight"] = None
        if len(messages) > 1:
            return "", settings | {"prompt": {"variants": messages}}
        if messages:
            return messages[0], settings
    message = str(config.take("prompt.system_message", "")).strip()
    return filled(_text_named(message, config.path) or message), settings


def _text_named(message: str, config: Path | None) -> str:
    """SkyDiscover's message may be the name of a file, which counts here only inside the configuration's folder."""
    if config and os.path.isfile(path := config.parent / message) and path.resolve().is_relative_to(config.parent):
        return read_text(path)
    return ""


def _copied(config: Configuration, layout: Layout) -> dict[str, str]:
    """Map each path that ThetaEvolve puts beside the candidate to its source, which is relative to the folder."""
    copied = {}
    for key in ("evaluator.copy_folders", "evaluator.copy_files"):
        for entry in config.take(key, [], list[str | dict[str, str]]):
            target = Path(entry).name if key.endswith("folders") and isinstance(entry, str) else entry
            for source, name in entry.items() if isinstance(entry, dict) else [(entry, str(target))]:
                places = [Path(os.path.abspath(base / source)) for base in (layout.evaluator.parent, layout.root)]
                found = [place for place in places if place.is_relative_to(layout.root) and place.exists()]
                if found and not Path(name).is_absolute() and ".." not in Path(name).parts:
                    copied[name] = str(found[0].relative_to(layout.root))
                else:
                    config.left[f"{key}[{source}]"] = None
    return copied
