"""The settings that say how a model is sampled, and where it is served."""

import os
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from skerry.evolve.config import defaults
from skerry.evolve.config.fields import Amount, Count, Positive, Section, Url, Weight
from skerry.evolve.config.services import server_of
from skerry.evolve.system.secrets import protect


class Sampling(Section):
    """How replies are drawn."""

    group_size: Positive | None = None
    """Replies to each prompt. Default: 8 for a local model, and 1 for a server."""
    temperature: Weight | None = None
    """Default: 1 for a local model; a server chooses its own."""
    max_tokens: Positive | None = None
    """Length of a reply. Default: from the seed's length, or 16,384 if the model thinks; 32,000 or more if hosted."""
    context_tokens: Positive | None = None
    """The context window. Default: a local model's own; a server's is learned from its refusals."""
    device: str = "auto"
    """`cpu`, `cuda`, `cuda:N` or `mps`, for a local model."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """Precision of a local model. `auto` is bfloat16 where the hardware computes in it, and float16 on other GPUs."""
    quantization: Literal["auto", "none", "4bit"] = "auto"
    """`4bit` holds a local model's base weights in 4 bits. `auto` does so where the GPU is too small for more."""
    int8: bool = True
    """Sample from an 8-bit copy of a local model, on a CPU where that is faster. `false` samples exactly."""
    template_options: dict[str, Any] = {}
    """Variables for a local model's chat template, such as `enable_thinking` or `reasoning_effort`."""

    @property
    def local_group_size(self) -> int:
        return self.group_size or defaults.LOCAL_GROUP_SIZE

    @property
    def local_temperature(self) -> float:
        return defaults.LOCAL_TEMPERATURE if self.temperature is None else self.temperature


class Api(Section):
    """How a server is called, and what it charges."""

    key_env: str | None = None
    """The environment variable that holds the server's key, or `none`. Default: the prefix's, or see `default_key`."""
    input_price: Weight | None = None
    """Cost of a million prompt tokens. Default: the model's listed price in US dollars, if it has one."""
    cached_input_price: Weight | None = None
    """Cost of a million prompt tokens that the server had cached. Default: `input_price`, or the listed price."""
    output_price: Weight | None = None
    """Cost of a million reply tokens, reasoning included. Default: the listed price."""
    train_price: Weight | None = None
    """For `tinker:`: cost of a million trained tokens. Default: the listed price, or else twice `output_price`."""
    body: dict[str, Any] = {}
    """Further fields for each request, such as `reasoning_effort`."""
    retries: Count = 5
    """Further tries after a request fails for a reason that may pass."""
    timeout_seconds: Amount = 600
    """Time that a request may go without a byte from the server."""
    outage_seconds: Weight = 3600
    """Time to keep trying a server that has worked and now fails. With 0, only `retries` applies."""

    @field_validator("key_env")
    @classmethod
    def _protect_key(cls, name: str | None) -> str | None:
        """The variable may have any name, and its value must be masked before the seed is scored."""
        protect(os.environ.get(name or "", ""))
        return name


class ExtraModel(Api):
    """A further model on a server."""

    name: str
    """The model, with a prefix such as `anthropic:`, or else by its server's name for it."""
    api_base: Url | None = None
    """The URL of its server. Default: the one that its prefix chooses."""
    weight: Amount = 1
    """How often it is asked. The main model has weight 1."""

    @model_validator(mode="after")
    def _has_a_server(self) -> Self:
        if not server_of(self.name, self.api_base):
            raise ValueError(f"give {self.name} a prefix such as `openai:`, or its server's URL as api_base")
        return self


class Teacher(Api):
    """A costly model whose gains the main model learns from. A bandit shares the work by their gains and costs."""

    name: str | None = None
    """The model, with a prefix or by its server's name for it, or `edits` for the operators that need no model."""
    api_base: Url | None = None
    """The URL of its server. Default: the one that its prefix chooses."""
    cost_ratio: Amount = 10
    """How many of the main model's samples cost as much as one of the teacher's."""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not self.server and self.name not in (None, defaults.EDITS_TEACHER):
            raise ValueError(f"give {self.name} a prefix such as `openai:`, or its server's URL as teacher.api_base")
        return self

    @property
    def is_set(self) -> bool:
        """Whether the run has a teacher. One without a name is the only model of its server."""
        return bool(self.name or self.api_base)

    @property
    def server(self) -> str | None:
        """The URL to ask. The operators that need no model have none, whatever URL an earlier layer gave."""
        return None if self.name == defaults.EDITS_TEACHER else server_of(self.name, self.api_base)


class Vllm(Section):
    """The vLLM servers that sample a trainable model."""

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
