"""Opening a model on an OpenAI-compatible server, and deciding which server gets the default key."""

from urllib.parse import urlsplit

from skerry.evolve.config.model_settings import Api
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.ensemble import Context
from skerry.evolve.models.http.endpoint import DEFAULT_KEY_VARIABLE, Endpoint
from skerry.evolve.models.providers.chat import ChatPolicy
from skerry.evolve.protocols import Model


async def open_hosted(
    context: Context, name: str | None, url: str, api: Api, weight: float = 1, *, named_by: str = "--model"
) -> Model:
    """A frozen model. Without a name, it is the only one that the server lists."""
    settings = context.settings
    endpoint = endpoint_for(context, url, api)
    context.stack.push_async_callback(endpoint.close)
    name = name or await only_model(endpoint, named_by)
    context.say(f"Model: {name} at {url}, frozen.")
    policy = ChatPolicy(endpoint, name, api, settings.sampling, context.costs, context.say)
    return Model(name, policy, settings.sampling.group_size or 1, settings.completing, weight)


async def only_model(endpoint: Endpoint, setting: str) -> str:
    """The name of the server's model. If it has several, the user is told to name one with `setting`."""
    if len(names := await endpoint.model_names()) != 1:
        raise InputError(f"Name one of the server's models with {setting}. It lists: {', '.join(names[:20])}")
    return names[0]


def endpoint_for(context: Context, url: str, api: Api) -> Endpoint:
    """A client for one of the run's servers, which tells the user of its waits."""
    api = with_default_key(context.settings, url, api)
    return Endpoint(url, api, say=context.say, wait=context.wait, is_stopping=context.is_stopping)


def with_default_key(settings: Settings, url: str, api: Api) -> Api:
    """OPENAI_API_KEY goes to one server only: OpenAI's if the run uses it, else the first that names no key."""
    servers = [(base, settings.api) for base in (settings.api_base, *settings.vllm.servers) if base]
    servers += [(model.api_base, model) for model in settings.models]
    servers += [(one.api_base, one) for one in (settings.teacher, settings.judge) if one.api_base]
    hosts = [urlsplit(base).netloc for base, its_api in servers if not its_api.key_env]
    owner = "api.openai.com" if "api.openai.com" in hosts else next(iter(hosts), None)
    if api.key_env or urlsplit(url).netloc != owner:
        return api
    return api.model_copy(update={"key_env": DEFAULT_KEY_VARIABLE})
