"""The APIs that servers speak. Each says only how a request is written and an answer is read."""

from skerry.evolve.models.providers.base import Provider
from skerry.evolve.models.providers.chat import ChatCompletions, OpenRouter
from skerry.evolve.models.providers.messages import Messages
from skerry.evolve.models.providers.responses import Responses

BY_PREFIX: dict[str, Provider] = {
    "": ChatCompletions(),
    "openai": Responses(),
    "anthropic": Messages(),
    "gemini": ChatCompletions(),
    "openrouter": OpenRouter(),
}
