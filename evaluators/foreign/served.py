"""The models that the `llm` section of a configuration names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skerry.evaluators.foreign.configuration import Configuration, is_valid
from skerry.evolve.config.loading import Layer, merge
from skerry.evolve.errors import InputError

_REQUESTS = {
    "llm.temperature": "sampling.temperature",
    "llm.max_tokens": "sampling.max_tokens",
    "llm.timeout": "api.timeout_seconds",
    "llm.retries": "api.retries",
}
_MODEL_KEYS = ("name", "weight", "api_base", "api_key")
_OPENAI = "https://api.openai.com/v1"
# SkyDiscover finds the server from how a model's name starts. A provider before a slash is not part of the name.
_PROVIDERS = {
    ("gemini/", "gemini-"): ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    ("anthropic/", "claude-"): ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    ("deepseek/", "deepseek-"): ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    ("mistral/", "mistral-"): ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    ("openai/",): (_OPENAI, None),
}
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Served:
    """The settings that choose the models, and those for requests to any server, with the keys that gave each."""

    models: Layer = field(default_factory=dict)
    model_keys: tuple[str, ...] = ()
    requests: Layer = field(default_factory=dict)
    request_keys: tuple[str, ...] = ()

    def beneath(self, given: Mapping[str, Any]) -> Layer:
        """Return the settings that still apply with the model and the server that the user has named."""
        if self._chosen(given):
            return merge(self.requests, self.models)
        return merge(self.requests, {"model": self.models.get("model")}) if given.get("api_base") else {}

    def displaced_by(self, given: Mapping[str, Any]) -> list[str]:
        """List the configuration's keys that `beneath` leaves out."""
        return [] if self._chosen(given) else [*self.model_keys, *(() if given.get("api_base") else self.request_keys)]

    def _chosen(self, given: Mapping[str, Any]) -> bool:
        return bool(self.models) and all(given.get(key) in (None, self.models[key]) for key in ("model", "api_base"))


def take_served(config: Configuration, *, by_provider: bool) -> Served:
    """Take the `llm` keys that apply here. With `by_provider`, a model's name may choose its server."""
    before = list(config.left)
    requests = config.take_all(_REQUESTS)
    request_keys, untouched = tuple(key for key in before if key not in config.left), dict(config.left)
    models = _take_models(config, requests.get("api", {}), by_provider)
    if not models or not is_valid(models):  # A placeholder for the URL must not stop `skerry eval`.
        models, config.left = {}, untouched
    return Served(models, tuple(key for key in untouched if key not in config.left), requests, request_keys)


def _take_models(config: Configuration, api: Layer, by_provider: bool) -> Layer:
    listed = config.take("llm.models", [])
    try:
        for rank, weight in (("primary", 1.0), ("secondary", 0.2)):
            if name := config.take(f"llm.{rank}_model"):
                listed = [*listed, {"name": name, "weight": config.take(f"llm.{rank}_model_weight", weight)}]
        weights: dict[str, float] = {}
        for one in listed:
            weights[one["name"]] = weights.get(one["name"], 0) + float(one.get("weight", 1))
    except (TypeError, KeyError, AttributeError, ValueError):
        raise InputError(f"Each of llm.models in {config.path} needs a name, and a number as its weight.") from None
    base, key = config.take("llm.api_base", _OPENAI), config.left.get("llm.api_key")
    if _VARIABLE.fullmatch(str(key)):
        config.take("llm.api_key")
    entries = []
    for one in listed:
        unused = [name for name in one if name not in _MODEL_KEYS]
        unused += ["api_key"] if one.get("api_key") and not _VARIABLE.fullmatch(str(one["api_key"])) else []
        config.left |= dict.fromkeys(f"llm.models[].{name}" for name in unused)
        if (weight := weights.pop(one["name"], 0)) > 0:
            entry = {"name": one["name"], "api_base": one.get("api_base") or base, "weight": weight}
            provider = _provider(str(entry["name"]), str(entry["api_base"])) if by_provider else {}
            entries.append(merge(entry, provider, {"key_env": _variable_in(one.get("api_key") or key)}))
    if not entries:
        return {}
    main, *others = entries
    name, url, weight = (main.pop(key) for key in ("name", "api_base", "weight"))
    others = [merge(api, other, {"weight": other["weight"] / weight}) for other in others]
    return {"model": name, "api_base": url, "api": main, "models": others}


def _provider(name: str, base: str) -> Layer:
    if name.startswith(("ollama/", "vllm/")):
        return {"name": name.partition("/")[2]}
    for prefixes, (url, variable) in _PROVIDERS.items():
        if name.startswith(prefixes) and base.rstrip("/") == _OPENAI:
            return {"name": name.removeprefix(prefixes[0]), "api_base": url, "key_env": variable}
    return {}


def _variable_in(key: Any) -> str | None:
    """Name the environment variable to read a configured API key from.

    A literal key is never used, because settings are stored with the run. It maps to LLM_API_KEY, so that the user's
    OpenAI key is not sent in its place.
    """
    match = _VARIABLE.fullmatch(str(key))
    return match[1] if match else "LLM_API_KEY" if key else None
