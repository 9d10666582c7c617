"""Every setting of a run, with its default and its meaning."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, field_validator

from skerry.evolve.config.agent_settings import Agent
from skerry.evolve.config.defaults import cost_cap
from skerry.evolve.config.epoch_settings import Epochs
from skerry.evolve.config.fields import (
    Amount,
    Count,
    Part,
    Paths,
    Positive,
    Section,
    Share,
    StoredByName,
    Url,
    Weight,
    one_of,
)
from skerry.evolve.config.method_settings import Plans, Research, Selector
from skerry.evolve.config.model_settings import Api, ExtraModel, Sampling, Teacher, Vllm
from skerry.evolve.config.plugins import name_of
from skerry.evolve.config.presets import TINY_MODEL
from skerry.evolve.config.rl_settings import RLSettings
from skerry.evolve.config.sandbox_settings import Limits, Sandbox
from skerry.evolve.config.scoring_settings import Checks, Judge, Noise, Ray, Timing
from skerry.evolve.config.services import server_of
from skerry.evolve.config.strategies import STRATEGIES

SELECTION_RULES = ("boltzmann", "softmax", "top-softmax", "power-law", "weighted", "puct", "cases", "uniform", "seeds")


class StopRules(Section):
    """When a run ends before its samples are used up."""

    minutes: Amount | None = None
    """Stop asking for samples after this much run time, summed over resumes."""
    target: float | None = None
    """Stop when the best score reaches this value."""
    plateau: Positive | None = None
    """Stop after this many samples in which the best score has gained no more than is negligible."""
    cost: Annotated[float, Field(gt=0, allow_inf_nan=True)] | None = None
    """The cap on what is spent, in US dollars, summed over resumes. Default: 10. `inf` lifts the cap."""
    no_program: Count = 16
    """Stop with an error after this many paid replies in a row that hold no program. 0 turns that off."""

    @field_validator("cost", mode="before")
    @classmethod
    def _is_an_amount(cls, value: Any) -> Any:
        if value in (0, "none", "off", "unlimited") or value is True:
            raise ValueError("give an amount in dollars, or `inf` to lift the cap")
        return value

    @field_serializer("cost")
    def _as_strict_json(self, cost: float | None) -> float | str | None:
        return "inf" if cost == math.inf else cost

    @property
    def cap(self) -> float | None:
        """The most that may be spent, or None if the cap is lifted."""
        return cost_cap(self.cost)


class Prompting(Section):
    """What the model is asked, and what it is shown."""

    mode: Literal["auto", "chat", "completion"] = "auto"
    """`completion` prefills a function's signature. `auto` is that under the `tiny-model` preset, and else `chat`."""
    diff: Weight = 0.8
    """Weight of mutation by SEARCH/REPLACE. In completion mode, the reply continues part of the parent."""
    rewrite: Weight = 0.1
    """Weight of mutation by rewrite."""
    crossover: Weight = 0.1
    """Weight of crossover of two parents."""
    examples: Count | None = None
    """Other programs of the island that a prompt shows, if they fit. Default: 1, or 0 in completion mode."""
    examples_from: Literal["island", "best-shot", "elites", "ancestors", "branches"] = "island"
    """`best-shot` makes the best of the drawn programs the parent. `branches` leaves out the parent's own line."""
    variants: tuple[str, ...] = ()
    """Sentences, of which each prompt shows one."""
    history: Annotated[int, Field(ge=0, le=32)] = 5
    """Earlier attempts on the parent that a chat prompt shows. With 0 it does not tell the best score either."""
    cases: Count = 6
    """The parent's weakest cases that a prompt names, if the evaluator returns `cases`."""
    frozen_characters: Count = 5000
    """Frozen text that is longer than this is shown as an outline of about this length."""
    operators: dict[Annotated[str, one_of((), functions=True)], Weight] = {}
    """Functions of your own that return what to ask the model, as `module:function`, with their weights."""
    templates: Path | None = None
    """A folder whose files replace the built-in templates of the same name."""


class Edits(Section):
    """The operators that need no model. The other operators share what these leave of the samples."""

    constants: Share = 0
    """Share of the samples for the operator that fits the program's numbers. It needs no model."""
    expression: Share = 0
    """Share of the samples for the operator that edits arithmetic expressions. It needs no model."""
    blocks: Share = 0
    """Share of the samples for the operator that recombines the versions of several evolve blocks, with no model."""
    combine: bool | None = None
    """Merge a timed run's independent gains. These are not samples. Default: only under the `islands` strategy."""
    prune_seconds: Weight = 120
    """Time for finding the changes of a timed run's winner that do not pay. 0 exports the winner as it is."""


class Islands(Section):
    """Which programs are kept, and which become parents."""

    count: Annotated[int, Field(gt=0, le=1000)] = 4
    """Number of islands."""
    population: Positive = 1000
    """Programs kept, shared equally among the islands. Each island keeps at least one."""
    niches: Literal["signature", "score", "grid", "none"] = "signature"
    """What groups an island's programs: their behaviour, their score, a MAP-Elites cell, or nothing."""
    features: Annotated[tuple[str, ...], Field(min_length=1)] = ("length", "variety")
    """The grid's axes: `length`, `lines`, `variety` (distinct words), `score`, or metrics of the evaluator."""
    bins: Positive = 10
    """Cells along each axis of the grid."""
    selection: Annotated[Part, one_of(SELECTION_RULES, functions=True), StoredByName] = "boltzmann"
    """The rule that picks parents: a name from the strategies page, or `module:function`."""
    temperature: Amount = 0.5
    """How much the rule explores. Lower is greedier."""
    record_share: Share = 0.1
    """For `boltzmann`: share of parents that are the best program so far. Above 0, a new best is the next parent."""
    case_share: Share = 0.25
    """For `boltzmann`, if the evaluator returns `cases`: share of parents drawn from the programs that lead on one."""
    patience: Count = 32
    """For `boltzmann`: the temperature doubles after this many programs without a real gain. 0 keeps it fixed."""
    parsimony: Weight = 0
    """For `boltzmann`: how much a program's length counts against its score. With 0, length only breaks ties."""
    exploration: Share = 0
    """Share of parents drawn uniformly from the island."""
    archive: Count = 16
    """Elite programs, which outlive eviction and resets."""
    elite_share: Share = 0.1
    """Share of parents drawn from the island's elites."""
    batch: Positive = 1
    """New programs wait until there are this many, and then enter together."""
    similarity: Share | None = None
    """A child more similar than this to a recent program of its island is a duplicate."""
    topology: Literal["ring", "two-way-ring", "complete", "star", "inward-star", "outward-star"] = "ring"
    """Where migrants go."""
    migration_interval: Count = 25
    """An island sends migrants after this many new programs. 0 turns migration off."""
    migrants: Positive = 1
    """Programs that an island sends to each neighbour."""
    reset_interval: Count = 1000
    """The weaker half of the islands starts again after this many new programs. 0 turns that off."""
    refound: Literal["auto", "survivor"] = "auto"
    """A reset island starts from a survivor's best. With migration off, `auto` keeps it to its own best."""


class Advice(Section):
    """Work that is done between groups."""

    repairs: Count = 0
    """Times that a failed child goes back to the model with its error. Repairs are samples."""
    lessons_interval: Count = 0
    """The model condenses lessons after this many samples. 0 turns that off."""
    lessons_kept: Positive = 32
    """Size of the memory of lessons."""
    lessons_shown: Positive = 2
    """Lessons and passages of notes in one prompt."""
    notes: Paths = ()
    """Text files, or folders of them, whose passages are retrieved like lessons."""
    prompts_interval: Count = 0
    """A new system prompt is bred after this many samples. 0 turns that off."""
    stagnation: Count = 0
    """The model is asked for new directions after this many samples without a new best. 0 turns that off."""
    tuning: Count = 0
    """Evaluations spent on the numeric literals of each new best program. They are not samples."""


class Settings(Section):
    """Every setting of a run, checked when it is made. Give it to `skerry.run` or `skerry.Search` as `config`.

    Its arguments are keywords, which the manual's settings page describes. The top-level settings are `samples`,
    `model`, `api_base`, `default_key`, `models`, `adapter`, `strategy`, `preset`, `adapt`, `workers`, `concurrency`,
    `seed` and `parameters`. Each section is given as a dict: `stop`, `limits`, `sandbox`, `noise`, `timing`, `checks`,
    `judge`, `epochs`, `sampling`, `api`, `teacher`, `vllm`, `ray`, `prompt`, `edits`, `agent`, `islands`, `advice`,
    `plans`, `research`, `selector` and `rl`.

    Example:
        >>> skerry.Settings(samples=200, islands={"count": 8}, rl=False).islands.count
        8
    """

    samples: Count = 1024
    """The run's total of attempts: a model's replies, and the programs of operators that need none."""
    model: str | None = None
    """A name with a prefix such as `openai:`, a server's model, a local one, or `none`. Default: a local one."""
    api_base: Url | None = None
    """The URL of the model's server. Default: the one that its prefix chooses."""
    default_key: bool = True
    """Send `OPENAI_API_KEY` to the first server that has no key of its own. A change of server may turn it off."""
    models: tuple[ExtraModel, ...] = ()
    """Further models on servers, which share the samples with the main one and are never trained."""
    adapter: Path | None = None
    """A LoRA adapter, or a run folder, to start from."""
    strategy: Annotated[str, one_of(STRATEGIES)] = "islands"
    """The search method: a layer of other settings, which your own override."""
    preset: Literal["auto", "tiny-model", "no-model", "none"] = "auto"
    """Other defaults, beneath the strategy. `auto` picks one for a local model under 1B parameters, or for none."""
    adapt: tuple[Literal["model", "operator", "island", "selection"], ...] = ()
    """Choices that a bandit makes from recent gains, in place of fixed weights."""
    workers: Annotated[int, Field(gt=0, le=1024)] | None = None
    """Evaluations at once. Default: the number of cores, up to 16."""
    concurrency: Annotated[int, Field(gt=0, le=4096)] | None = None
    """Groups made at once; 1 is reproducible. Default: 1 on a CPU, 2 on a GPU, 8 on a server, else `workers`."""
    seed: Count = 0
    """Seed of all the search's randomness."""
    parameters: dict[str, Any] = {}
    """Values of your own, which an evaluator receives through an argument named `parameters`."""

    stop: StopRules = StopRules()
    limits: Limits = Limits()
    sandbox: Sandbox = Sandbox()
    noise: Noise = Noise()
    timing: Timing = Timing()
    checks: Checks = Checks()
    judge: Judge = Judge()
    epochs: Epochs = Epochs()
    sampling: Sampling = Sampling()
    api: Api = Api()
    teacher: Teacher = Teacher()
    vllm: Vllm = Vllm()
    ray: Ray = Ray()
    prompt: Prompting = Prompting()
    edits: Edits = Edits()
    agent: Agent = Agent()
    islands: Islands = Islands()
    advice: Advice = Advice()
    plans: Plans = Plans()
    research: Research = Research()
    selector: Selector = Selector()
    rl: RLSettings = RLSettings()

    @field_validator("rl", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool) else value

    def picklable(self) -> Self:
        """The settings for another process, in which the user's own functions are only names."""
        islands = self.islands.model_copy(update={"selection": name_of(self.islands.selection)})
        rl = self.rl.model_copy(update={"reward": name_of(self.rl.reward)})
        return self.model_copy(update={"islands": islands, "rl": rl, "research": Research()})

    @property
    def server(self) -> str | None:
        """The URL at which the main model is asked, if it is on a server."""
        return server_of(self.model, self.api_base)

    @property
    def combining(self) -> bool:
        """Whether a timed run merges its gains. The other strategies keep to the methods that they are named for."""
        wanted = self.strategy == "islands" if self.edits.combine is None else self.edits.combine
        return wanted and self.epochs.objective == "fixed"

    @property
    def completing(self) -> bool:
        """Whether the main model is used in completion mode."""
        return self.prompt.mode == "completion" or (self.prompt.mode == "auto" and self.preset == TINY_MODEL)
