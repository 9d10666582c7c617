"""Opens the models that the settings ask for, and a learner for the one that can be trained."""

from contextlib import AsyncExitStack
from dataclasses import dataclass
from urllib.parse import urlsplit

from skerry.evolve.config.settings import Api, Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.protocols import Learner, Model
from skerry.evolve.search.progress import Observer
from skerry.evolve.store.writer import Store

SERVER_CONCURRENCY = 8


@dataclass(frozen=True)
class Context:
    """What opening a model needs. Whatever is opened is closed by `stack`."""

    settings: Settings
    store: Store
    costs: CostTracker
    observer: Observer
    stack: AsyncExitStack


@dataclass(frozen=True)
class Ensemble:
    models: list[Model]
    learner: Learner | None
    concurrency: int  # the default


async def open_models(context: Context) -> Ensemble:
    settings = context.settings
    if settings.api_base and not settings.rl.enabled and not settings.adapter:
        main = Ensemble([await _hosted(context, settings.model, settings.api_base, settings.api)], None, 1)
    else:
        from skerry.rl.setup.trainable import open_trainable  # imports torch

        main = await open_trainable(context)
    others = [await _hosted(context, one.name, one.api_base, one, one.weight) for one in settings.models]
    models = [*main.models, *others]
    if len({model.name for model in models}) < len(models):
        raise InputError("Two models have the same name. Give each model once, and use `weight` to favour it.")
    served = settings.api_base or others
    return Ensemble(models, main.learner, max(main.concurrency, SERVER_CONCURRENCY if served else 1))


def with_default_key(settings: Settings, url: str, api: Api) -> Api:
    """OPENAI_API_KEY goes to one server only: OpenAI's if the run uses it, else the first that names no key."""
    from skerry.evolve.models.endpoint import DEFAULT_KEY_VARIABLE

    servers = [(base, settings.api) for base in (settings.api_base, *settings.vllm.servers) if base]
    servers += [(model.api_base, model) for model in settings.models]
    hosts = [urlsplit(base).netloc for base, its_api in servers if not its_api.key_env]
    owner = "api.openai.com" if "api.openai.com" in hosts else next(iter(hosts), None)
    if api.key_env or urlsplit(url).netloc != owner:
        return api
    return api.model_copy(update={"key_env": DEFAULT_KEY_VARIABLE})


async def _hosted(context: Context, name: str | None, url: str, api: Api, weight: float = 1) -> Model:
    from skerry.evolve.models.chat import ChatPolicy
    from skerry.evolve.models.endpoint import Endpoint

    settings = context.settings
    endpoint = Endpoint(url, with_default_key(settings, url, api))
    context.stack.push_async_callback(endpoint.close)
    if name is None:
        if len(names := await endpoint.model_names()) != 1:
            raise InputError(f"Name one of the server's models with --model. It lists: {', '.join(names[:20])}")
        (name,) = names
    context.observer.say(f"Model: {name} at {url}, frozen.")
    policy = ChatPolicy(endpoint, name, api, settings.sampling, context.costs)
    return Model(name, policy, settings.sampling.group_size or 1, settings.prompt.mode == "completion", weight)
