"""Arguments that several commands take."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

ProblemName = Annotated[str, Argument(metavar="PROBLEM", help="A problem's folder, or a built-in name.")]
RunFolder = Annotated[Path, Argument(metavar="DIR", help="A run's folder.")]
RunFolders = Annotated[list[Path], Argument(metavar="DIR...", help="Folders of runs or comparisons.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, and nothing else.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
ConfigOrYaml = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A TOML file of settings, or another engine's YAML file.")
]
ProgramFile = Annotated[Path | None, Option("--program", metavar="FILE", help="The seed in another engine's folder.")]
EvaluatorFile = Annotated[Path | None, Option("--evaluator", metavar="FILE", help="The evaluator in such a folder.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable.")]
ModelName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="openai:NAME, anthropic:NAME, gemini:NAME, openrouter:NAME, tinker:NAME, a server's model, a local one, "
        "or none.",
    ),
]
ApiBase = Annotated[
    str | None, Option(metavar="URL", help="The model's server. With no prefix, an OpenAI-compatible one.")
]
Samples = Annotated[int | None, Option(metavar="N", help="A run's total of attempts. A new run has 1024.")]
Strategy = Annotated[str | None, Option(metavar="NAME", help="The search method.")]
Learning = Annotated[bool | None, Option("--rl/--no-rl", help="Train the model. Default: on unless it is on a server.")]
Workers = Annotated[int | None, Option(metavar="N", help="Evaluations at once.")]
Concurrency = Annotated[int | None, Option(metavar="N", help="Groups made at once.")]
Rescore = Annotated[bool, Option("--rescore", help="Score the stored programs again, after a change.")]
Wandb = Annotated[str | None, Option(metavar="PROJECT", help="Log to Weights & Biases. A resume remembers it.")]
RandomSeed = Annotated[int | None, Option(metavar="N", help="Seed of the search's randomness.")]
Adapter = Annotated[Path | None, Option(metavar="DIR", help="An adapter, or a run, to start from.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the first prompt and the projected cost.")]
Edit = Annotated[
    list[str] | None,
    Option(metavar="FILE[:NAME]", help="What may change. Repeatable. Default: the benchmark's hottest functions."),
]
Build = Annotated[str | None, Option(metavar="COMMAND", help="Runs first, and is not timed.")]
Test = Annotated[str | None, Option(metavar="COMMAND", help="Must pass.")]
Holdout = Annotated[str | None, Option(metavar="COMMAND", help="A second workload, for the finalists.")]


def given_settings(config: Path | None, assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    """Flags win over `--set`, and that wins over the file."""
    from skerry.evolve.config.loading import given_in, merge, parse_assignments, read_config, validate
    from skerry.evolve.config.servers import stacked

    typed = given_in(Path.cwd(), merge(parse_assignments(assignments or []), flags))
    validate(typed)
    return stacked(read_config(config) if config else {}, typed)


def named_files(config: Path | None, **files: Path | None) -> tuple[Path | None, dict[str, Path]]:
    """Separate a TOML file of our settings from the files that flags name in another engine's folder."""
    if config and config.suffix.lower() in (".yaml", ".yml"):
        config, files["config"] = None, config
    return config, {role: path for role, path in files.items() if path}


def print_json(value: Any) -> None:
    """Print one line of strict JSON."""
    print(json.dumps(value, allow_nan=False), flush=True)
