"""The hosted services that a model's prefix chooses, as in `anthropic:NAME`."""

from typing import NamedTuple


class Service(NamedTuple):
    """Where a service is, and the variable that usually holds its key."""

    url: str
    key_env: str


TINKER = "tinker"  # This service trains its models, and the others serve frozen ones.
SERVICES = {
    "openai": Service("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": Service("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "gemini": Service("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "openrouter": Service("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    TINKER: Service("https://tinker.thinkingmachines.dev/services/tinker-prod", "TINKER_API_KEY"),
}


def split_name(name: object) -> tuple[str, str]:
    """A model's prefix and the server's name for it. Only a service is a prefix, so `qwen2.5-coder:7b` has none."""
    text = name if isinstance(name, str) else ""
    prefix, colon, rest = text.partition(":")
    return (prefix, rest) if colon and prefix in SERVICES else ("", text)


def server_of(name: object, api_base: object) -> str | None:
    """The URL at which a model is asked, or None for a model that is on no server."""
    if api_base:
        return str(api_base).rstrip("/")
    prefix, _ = split_name(name)
    return SERVICES[prefix].url if prefix else None
