"""Every setting of a run, with its default and its meaning."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from skerry.evolve.config.strategies import STRATEGIES
from skerry.evolve.errors import suggestion


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with http:// or https://, and name a host")
    if parts.username or parts.password or parts.query:
        raise ValueError("it is stored with the run, so put a key in the environment and not in the URL")
    return url.rstrip("/")


def _checked_range(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] == ends[1]:
        raise ValueError("its ends must differ")
    return ends


def _named_or_imported(names: Collection[str], *, imports: bool = True) -> AfterValidator:
    def checked(name: str) -> str:
        if name not in names and not (imports and ":" in name):
            hint = suggestion(name, names) if names else "Write module:function."
            raise ValueError(f"there is no such thing. {hint}")
        return name

    return AfterValidator(checked)


SELECTION_RULES = ("boltzmann", "softmax", "top-softmax", "power-law", "weighted", "puct", "uniform", "seeds")
Url = Annotated[str, AfterValidator(_checked_url)]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Positive = Annotated[int, Field(gt=0, lt=2**31)]
Amount = Annotated[float, Field(gt=0, le=1e9)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Stop(Section):
    minutes: Amount | None = None
    """Stop asking for samples after this much run time, summed over resumes."""
    target: float | None = None
    """Stop when the best score reaches this value."""
    plateau: Positive | None = None
    """Stop after this many samples without a new best."""
    cost: Amount | None = None
    """Never spend more than this on servers. Each needs its `input_price` and `output_price`."""


class Limits(Section):
    seconds: Amount = 30
    """Wall time for one evaluation."""
    memory_mb: Positive = 2048
    """Memory that a candidate and its children may use together."""
    processes: Positive = 64
    """Processes and threads that a candidate may have at once."""
    scratch_mb: Positive = 256
    """Size of a candidate's scratch folder."""
    result_mb: Annotated[int, Field(gt=0, le=1024)] = 32
    """Size of one value that a candidate returns."""


class Sandbox(Section):
    strict: bool = False
    """Refuse to run when a protection is missing."""
    read: tuple[Path, ...] = ()
    """Further files and folders that candidates may read."""
    env: tuple[str, ...] = ()
    """Environment variables that candidates may see."""
    network: bool = False
    """Let candidates use the network."""
    gpu: bool = False
    """Let candidates use the GPUs."""
    threads: Positive = 1
    """Threads for a candidate's numerical libraries."""
    disable: tuple[Literal["namespaces", "landlock", "seccomp"], ...] = ()
    """Layers to leave out, for a host on which one of them breaks honest programs."""


class Noise(Section):
    repeats: Positive = 1
    """Evaluations that are averaged into one score."""
    confirm: Count | None = None
    """Fresh evaluations whose mean replaces the score of a new best. Default: `repeats`, if that is above 1."""


class Sampling(Section):
    group_size: Positive | None = None
    """Replies to each prompt. Default: 16 for a trainable model, and 1 for a server."""
    temperature: Weight | None = None
    """Default: 1 for a local model; a server chooses its own."""
    max_tokens: Positive | None = None
    """Length of a reply. Default: from the seed's length for a local model; a server chooses its own."""
    context_tokens: Positive | None = None
    """The context window. Default: a local model's own; a server's is learned from its refusals."""
    device: str = "auto"
    """`cpu`, `cuda`, `cuda:N` or `mps`, for a local model."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """Precision of a local model. `auto` is bfloat16 where the hardware computes in it."""

    @property
    def local_group_size(self) -> int:
        return self.group_size or 16

    @property
    def local_temperature(self) -> float:
        return 1.0 if self.temperature is None else self.temperature


class Api(Section):
    key_env: str | None = None
    """The environment variable that holds the server's key. Default: `OPENAI_API_KEY`, for one server only."""
    input_price: Weight | None = None
    """Cost of a million prompt tokens."""
    output_price: Weight | None = None
    """Cost of a million reply tokens, reasoning included."""
    body: dict[str, Any] = {}
    """Further fields for each request, such as `reasoning_effort`."""
    retries: Count = 5
    """Further tries after a request fails for a reason that may pass."""
    timeout_seconds: Amount = 600
    """Time for one request."""


class ExtraModel(Api):
    name: str
    """The server's name for the model."""
    api_base: Url
    """The URL of its OpenAI-compatible server."""
    weight: Amount = 1
    """How often it is asked. The main model has weight 1."""


class Vllm(Section):
    enabled: bool | None = None
    """Start a vLLM server to sample from. Default: on where vLLM is installed and a GPU is present."""
    servers: tuple[Url, ...] = ()
    """Running vLLM servers to use instead. They must see the run folder at the same path."""
    command: tuple[str, ...] = ()
    """The command that starts a server, before its options. Default: `vllm serve {model}`."""
    arguments: tuple[str, ...] = ()
    """Further options for that server. They override Skerry's."""
    gpus: tuple[Count, ...] = ()
    """The GPUs of that server. Default: the first."""
    start_seconds: Amount = 1800
    """Time for the server to start, downloads included."""


class Ray(Section):
    address: str | None = None
    """Evaluate on this Ray cluster: `auto`, or the head's `host:port`."""
    cpus: Weight = 1
    """CPUs that one evaluation takes on the cluster."""
    gpus: Weight = 0
    """GPUs that one evaluation takes on the cluster."""
    wait_seconds: Amount = 300
    """How long the run waits for a cluster that has no room for any evaluation."""


class Prompting(Section):
    mode: Literal["auto", "chat", "completion"] = "auto"
    """`completion` prefills a function's signature. `auto` picks it for local models under 3B parameters."""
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
    """Sentences, of which each prompt adds one to the description."""
    operators: dict[Annotated[str, _named_or_imported(())], Weight] = {}
    """Operators of your own, as `module:function`, with their weights."""
    templates: Path | None = None
    """A folder whose files replace the built-in templates of the same name."""


class Islands(Section):
    count: Annotated[int, Field(gt=0, le=1000)] = 2
    """Number of islands."""
    population: Positive = 1000
    """Programs kept, shared equally among the islands. Each island keeps at least one."""
    niches: Literal["signature", "score", "grid", "none"] = "signature"
    """What groups an island's programs: their behaviour, their score, a MAP-Elites cell, or nothing."""
    features: Annotated[tuple[str, ...], Field(min_length=1)] = ("length", "variety")
    """The grid's axes: `length`, `lines`, `variety` (distinct words), `score`, or metrics of the evaluator."""
    bins: Positive = 10
    """Cells along each axis of the grid."""
    selection: Annotated[str, _named_or_imported(SELECTION_RULES)] = "boltzmann"
    """The rule that picks parents: a name from the strategies page, or `module:function`."""
    temperature: Amount = 0.02
    """How much the rule explores. Lower is greedier."""
    patience: Count = 128
    """For `boltzmann`: the temperature doubles after this many programs without a new best. 0 keeps it fixed."""
    parsimony: Weight = 1.5
    """For `boltzmann`: how much a program's length counts against its score. 0 ranks by score alone."""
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
    topology: Literal["ring", "two-way-ring", "complete", "star", "inward-star", "outward-star"] = "two-way-ring"
    """Where migrants go."""
    migration_interval: Count = 5
    """An island sends migrants after this many new programs. 0 turns migration off."""
    migrants: Positive = 4
    """Programs that an island sends to each neighbour."""
    reset_interval: Count = 1000
    """The weaker half of the islands starts again after this many new programs. 0 turns that off."""
    refound: Literal["auto", "survivor"] = "auto"
    """A reset island starts from a survivor's best. With migration off, `auto` keeps it to its own best."""


class Advice(Section):
    repairs: Count = 0
    """Times that a failed child goes back to the model with its error. Repairs are samples."""
    lessons_interval: Count = 0
    """The model condenses lessons after this many samples. 0 turns that off."""
    lessons_kept: Positive = 32
    """Size of the memory of lessons."""
    lessons_shown: Positive = 2
    """Lessons and passages of notes in one prompt."""
    notes: tuple[Path, ...] = ()
    """Text files, or folders of them, whose passages are retrieved like lessons."""
    prompts_interval: Count = 0
    """A new system prompt is bred after this many samples. 0 turns that off."""
    stagnation: Count = 0
    """The model is asked for new directions after this many samples without a new best. 0 turns that off."""
    tuning: Count = 0
    """Evaluations spent on the numeric literals of each new best Python program. They are not samples."""


class Learning(Section):
    enabled: bool | None = None
    """Train the model's LoRA. Default: on for a local model."""
    learner: Literal["grpo", "dpo", "entropic"] = "grpo"
    """The training objective."""
    reward: Annotated[str, _named_or_imported(("progress", "ladder"))] = "progress"
    """`progress` pays for new and better behaviour. `ladder` is ThetaEvolve's. Or `module:function`."""
    score_range: Annotated[tuple[float, float], AfterValidator(_checked_range)] | None = None
    """For `ladder`: the scores between which the reward rises. Default: the score, or its reciprocal to minimise."""
    shaping_power: Amount = 1
    """For `ladder` with a range: the exponent of the shaped reward."""
    shaping_scale: Amount = 3
    """For `ladder` with a range: the reward at its better end."""
    learning_rate: Amount | None = None
    """Adam's step size. Default: 8e-4 for a model under 3B parameters, and 4e-5 above."""
    momentum: Annotated[float, Field(ge=0, lt=1)] | None = None
    """Adam's first beta. Default: 0.3 for a model under 3B parameters, whose large steps overshoot, and 0.9 above."""
    average: Literal["tokens", "replies"] = "tokens"
    """What weighs equally in a group's policy gradient. With `replies`, a long bad reply is penalised less."""
    rehearsal: Weight = 1.5
    """In completion mode: the weight of imitating good replies and their variants, beside a policy gradient."""
    groups_per_update: Positive | None = None
    """Finished groups that start an update. Default: 1 on a CPU, 8 on a GPU, 16 for `dpo`."""
    max_staleness: Count = 2
    """Replies from a policy more than this many versions old are not trained on."""
    lora_rank: Positive = 16
    """Rank of the LoRA, which covers every linear layer but the output."""
    clip_low: Share = 0.2
    """The probability ratio is clipped below at 1 minus this."""
    clip_high: Weight = 0.28
    """The probability ratio is clipped above at 1 plus this."""
    importance_cap: Amount = 2
    """Largest weight for the mismatch between sampler and trainer."""
    epochs: Positive = 1
    """Optimiser steps on the groups of one update."""
    kl: Weight = 0
    """Weight of the KL penalty against the model with its adapter off."""
    entropy: Weight = 0
    """Weight of the entropy bonus."""
    novelty: Weight = 0.5
    """For `progress`: the reward for new behaviour, however well it scores."""
    dpo_beta: Amount = 0.4
    """For `dpo`: the scale of the preference margin."""
    dpo_percentile: Annotated[float, Field(ge=0, le=100)] = 30
    """For `dpo`: a pair counts only if its winner reaches this percentile of recent scores."""
    processes: Positive | None = None
    """With vLLM: training processes. Default: one for each GPU that the server leaves free, or else 1."""
    micro_batch_tokens: Positive = 2048
    """Reply tokens in one forward pass. Halved whenever memory runs out."""
    keep_adapters: Positive = 3
    """Newest adapter versions kept on disk, besides the last healthy one."""


class Settings(Section):
    samples: Count = 1024
    """The run's total of candidate replies."""
    model: str | None = None
    """A Hugging Face name or folder, or a server's name for a model. Default: chosen for the device."""
    api_base: Url | None = None
    """The URL of an OpenAI-compatible server."""
    models: tuple[ExtraModel, ...] = ()
    """Further models on servers, which share the samples with the main one and are never trained."""
    adapter: Path | None = None
    """A LoRA adapter, or a run folder, to start from."""
    strategy: Annotated[str, _named_or_imported(STRATEGIES, imports=False)] = "islands"
    """The search method: a preset of the other settings, which your own override."""
    adapt: tuple[Literal["model", "operator", "island", "selection"], ...] = ()
    """Choices that a bandit makes from recent gains, in place of fixed weights."""
    workers: Annotated[int, Field(gt=0, le=1024)] | None = None
    """Evaluations at once. Default: the number of cores, up to 16."""
    concurrency: Annotated[int, Field(gt=0, le=4096)] | None = None
    """Model requests at once; 1 makes a run reproducible. Default: 1 on a CPU, 2 on a GPU, 8 for a server."""
    seed: Count = 0
    """Seed of all the search's randomness."""
    parameters: dict[str, Any] = {}
    """Values of your own, which an evaluator receives through an argument named `parameters`."""

    stop: Stop = Stop()
    limits: Limits = Limits()
    sandbox: Sandbox = Sandbox()
    noise: Noise = Noise()
    sampling: Sampling = Sampling()
    api: Api = Api()
    vllm: Vllm = Vllm()
    ray: Ray = Ray()
    prompt: Prompting = Prompting()
    islands: Islands = Islands()
    advice: Advice = Advice()
    rl: Learning = Learning()
