"""Opening a model on a server, whether it makes programs, teaches or judges."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from skerry.evolve.config.model_settings import Api, Sampling
from skerry.evolve.config.servers import MAIN, Address
from skerry.evolve.errors import InputError, listed
from skerry.evolve.models.cost import CostTracker
from skerry.evolve.models.ensemble import Context
from skerry.evolve.models.http.endpoint import Endpoint
from skerry.evolve.models.policy import HostedPolicy
from skerry.evolve.models.providers import BY_PREFIX
from skerry.evolve.models.routes import Route, route_to


@dataclass(frozen=True)
class Opener:
    """Opens servers and their models, under one cap. Whatever is opened is closed by `stack`."""

    costs: CostTracker
    stack: AsyncExitStack
    say: Callable[[str], None]
    wait: Callable[[str, str], None] = lambda *_: None
    is_stopping: Callable[[], bool] = bool

    @classmethod
    def of(cls, context: Context) -> "Opener":
        return cls(context.costs, context.stack, context.say, context.wait, context.is_stopping)

    async def policy(self, route: Route, sampling: Sampling) -> HostedPolicy:
        """A frozen model. Without a name, it is the only one that the server lists."""
        endpoint = self.endpoint(route)
        if not route.model:
            if len(names := await endpoint.model_names()) != 1:
                setting = "--model" if route.table == MAIN else f"{route.table}.name"
                raise InputError(f"Name one of the server's models with {setting}. It lists: {listed(names, 20)}")
            route = route._replace(name=route.name + names[0])
        return HostedPolicy(endpoint, route, sampling, self.costs, self.say)

    def endpoint(self, route: Route) -> Endpoint:
        """A client for a route's server, which tells the user of its waits."""
        route.require_chat()
        provider = BY_PREFIX[route.prefix]
        endpoint = Endpoint(
            provider.base_url(route.url),
            route.api,
            key=route.key(),
            headers=provider.headers,
            say=self.say,
            wait=self.wait,
            is_stopping=self.is_stopping,
        )
        self.stack.push_async_callback(endpoint.close)
        return endpoint


def endpoint_for(context: Context, url: str, api: Api) -> Endpoint:
    """A client for a vLLM server of the main model."""
    route = route_to(MAIN, Address(None, url, api.key_env), api, context.settings.model_dump())
    return Opener.of(context).endpoint(route)
