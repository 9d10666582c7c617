"""What a caller asks for: a problem, a folder, layered settings, and any functions of their own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from skerry.catalog import find_problem
from skerry.engine.stored_settings import with_stored_settings
from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.loading import Layer, given_in, layer_of, read_config, validate, with_preset
from skerry.evolve.config.plugins import stored_name
from skerry.evolve.config.presets import NO_MODEL_PRESET, for_timed_run
from skerry.evolve.config.servers import stacked
from skerry.evolve.config.services import TINKER, split_name
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.problem import Problem
from skerry.evolve.system.files import PathName

Function = Callable[..., Any]


@dataclass(frozen=True)
class Job:
    """Everything about a run that is settled before anything is started."""

    problem: Problem
    folder: Path
    settings: Settings
    given: Layer  # the settings without those that are only defaults, as the run remembers them
    rescore: bool = False
    reply: Function | None = None  # the model, if it is a function
    operators: Sequence[Function] = ()
    callbacks: Sequence[Function] = ()
    dry_run: bool = False


def make_job(
    problem: Problem | PathName,
    out: PathName | None,
    config: Settings | PathName | None,
    keywords: Mapping[str, Any],
    *,
    rescore: bool,
    operators: Sequence[Function] = (),
    callbacks: Sequence[Function] = (),
) -> Job:
    """Keywords win over `config`, that over what a resumed run remembers, and that over the problem's settings."""
    _check_functions(operators=operators, callbacks=callbacks)
    problem = find_problem(problem)
    folder = Path(out).expanduser() if out else Path("runs", problem.name)
    reply = keywords.get("model") if callable(keywords.get("model")) else None
    given = stacked(
        _layer(config), given_in(Path.cwd(), {**keywords, **({"model": stored_name(reply)} if reply else {})})
    )
    given = with_stored_settings(folder, problem, given)
    layer = stacked(problem.defaults(given), given)
    settings = validate(layer, others=("operators", "callbacks"))
    if problem.is_timed:
        settings = validate(layer := stacked(for_timed_run(layer, settings.samples), layer))
    _check_agent(settings)
    has_own_operator = bool(operators or settings.agent.command)
    # Weights in a problem's file were not meant for a run to which only the caller adds an agent.
    weighs_prompts = settings.agent.command and _weighs_prompts(given if "command" in _table(given, "agent") else layer)
    if has_own_operator and not weighs_prompts and not _implies_a_model(settings):
        settings = validate(layer | {"model": NO_MODEL})
    _check_teacher(settings)
    if reply or settings.model == NO_MODEL:
        _refuse_training(settings, "is a Python function" if reply else f"is `{NO_MODEL}`")
    if (prefix := split_name(settings.model)[0]) not in ("", TINKER):
        _refuse_training(settings, f"is behind the API of `{prefix}:`")
    if settings.model == NO_MODEL or settings.preset != "auto":
        settings = with_preset(settings, "none" if has_own_operator else NO_MODEL_PRESET)
    return Job(problem, folder, settings, given, rescore, reply, tuple(operators), tuple(callbacks))


def _layer(config: Settings | PathName | None) -> Layer:
    if isinstance(config, Settings):
        return given_in(Path.cwd(), layer_of(config))
    if config is not None and not isinstance(config, str | PathLike):
        raise InputError(f"`config` takes a skerry.Settings or the path of a TOML file, not {config!r:.80}.")
    return read_config(Path(config)) if config else {}


def _check_functions(**lists: object) -> None:
    for name, functions in lists.items():
        if not isinstance(functions, Sequence) or not all(map(callable, functions)):
            raise InputError(f"`{name}` takes a list of functions, not {functions!r:.80}.")


def _check_agent(settings: Settings) -> None:
    agent = settings.agent
    if agent.share and not agent.command:
        raise InputError("agent.share or the strategy gives samples to an agent, so set agent.command.")
    if agent.command and agent.share != 0 and agent.cost is None and settings.stop.cost and settings.stop.cap:
        raise InputError(
            "stop.cost cannot see what an agent spends. Set agent.cost to the most that one session can cost, "
            "or to 0 to leave the agent out of the cap."
        )


def _check_teacher(settings: Settings) -> None:
    if settings.teacher.is_set and settings.model == NO_MODEL:
        raise InputError("A teacher needs a student. Name one with --model, or run without `teacher`.")
    if settings.teacher.is_set and "operator" in settings.adapt:
        raise InputError('The teacher\'s own bandit chooses among the operators, so take "operator" out of `adapt`.')


def _table(layer: Layer, name: str) -> Mapping[str, Any]:
    table = layer.get(name)
    return table if isinstance(table, Mapping) else {}


def _weighs_prompts(layer: Layer) -> bool:
    weights = [_table(layer, "prompt").get(task) for task in ("diff", "rewrite", "crossover", "operators")]
    return any([*weights, *(_table(layer, name).get("share") for name in ("plans", "research"))])


def _implies_a_model(settings: Settings) -> bool:
    served = (
        settings.server or settings.models or settings.teacher.is_set or settings.vllm.servers or settings.vllm.enabled
    )
    return bool(settings.model or served or settings.adapter or settings.rl.enabled)


def _refuse_training(settings: Settings, because: str) -> None:
    if settings.rl.enabled or settings.adapter:
        raise InputError(
            f"RL and adapters need a model's weights, and the model {because}. Use --no-rl and no --adapter."
        )
