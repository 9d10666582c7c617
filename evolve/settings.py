"""Every setting of a run, with its default and its meaning."""

from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with http:// or https://, and name a host")
    if parts.username or parts.password or parts.query:
        raise ValueError("it is stored with the run, so put a key in the environment and not in the URL")
    return url.rstrip("/")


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
    """Replies to each prompt. Default: 16 for a local model, 1 for a server."""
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
    """The command that starts a server, before its options. Default: `vllm serve`."""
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
    diff: Weight = 0.6
    """Weight of mutation by SEARCH/REPLACE. In completion mode, the reply continues part of the parent."""
    rewrite: Weight = 0.2
    """Weight of mutation by rewrite."""
    crossover: Weight = 0.2
    """Weight of crossover of two parents."""
    examples: Count | None = None
    """Other programs of the island that a prompt shows, if they fit. Default: 1, or 0 in completion mode."""
    templates: Path | None = None
    """A folder whose files replace the built-in templates of the same name."""


class Islands(Section):
    count: Annotated[int, Field(gt=0, le=1000)] = 4
    """Number of islands."""
    population: Positive = 1000
    """Programs kept, shared equally among the islands. Each island keeps at least one."""
    temperature: Amount = 0.25
    """Boltzmann temperature of parent selection. Lower is greedier."""
    archive: Count = 16
    """Elite programs, which outlive eviction and resets."""
    elite_share: Share = 0.2
    """Share of parents drawn from the island's elites."""
    migration_interval: Count = 10
    """An island sends migrants after this many new programs. 0 turns migration off."""
    migrants: Positive = 1
    """Programs that an island sends to the next one in the ring."""
    reset_interval: Count = 1000
    """The weaker half of the islands starts again after this many new programs. 0 turns that off."""


class Learning(Section):
    enabled: bool | None = None
    """Train the model's LoRA. Default: on for a local model."""
    learner: Literal["grpo", "dpo", "entropic"] = "grpo"
    """The training objective."""
    reward: Literal["progress", "ladder"] = "progress"
    """`progress` pays for new and better behaviour. `ladder` is ThetaEvolve's reward."""
    score_range: tuple[float, float] | None = None
    """For `ladder`: the scores between which the reward rises. Default: the score, or its reciprocal if less is better."""
    shaping_power: Amount = 1
    """For `ladder` with a range: the exponent of the shaped reward."""
    shaping_scale: Amount = 3
    """For `ladder` with a range: the reward at its better end."""
    learning_rate: Amount = 3e-4
    """Adam's step size."""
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
    strategy: Literal["islands", "best-of-n"] = "islands"
    """The search method."""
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
    rl: Learning = Learning()
