"""How each of a run's hosted models is reached: its URL, its key and its price. Nothing here asks a server."""

import difflib
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from skerry.evolve.config.defaults import NO_MODEL
from skerry.evolve.config.loading import layer_of
from skerry.evolve.config.model_settings import Api
from skerry.evolve.config.servers import (
    DEFAULT_KEY_VARIABLE,
    JUDGE,
    MAIN,
    NO_KEY,
    PRICES,
    TEACHER,
    Address,
    addresses,
    default_key_holder,
)
from skerry.evolve.config.services import SERVICES, TINKER, split_name
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import InputError
from skerry.evolve.models.http.hosts import is_private
from skerry.evolve.models.prices import Price, listed_models, price_of
from skerry.evolve.models.tinker_prices import LISTED, tinker_price

_ISSUED_BY_OPENAI = re.compile(r"^sk-(proj|svcacct|admin)-|T3BlbkFJ")
_RESELLERS = ("gemini", "openrouter")  # Nothing but a proxy of these services is called by their prefixes.


class Route(NamedTuple):
    """One hosted model. `table` holds its settings, and `name` is as the user wrote it, or empty if they did not."""

    table: str
    name: str
    url: str
    api: Api  # Its `key_env` is the variable that this server gets, if any.
    needs_key: bool = False
    has_own_cap: bool = False  # The user has set one, and so expects a bill.

    @property
    def prefix(self) -> str:
        return split_name(self.name)[0]

    @property
    def model(self) -> str:
        """The server's name for the model."""
        return split_name(self.name)[1]

    @property
    def has_own_prices(self) -> bool:
        return self.api.input_price is not None and self.api.output_price is not None

    @property
    def may_bill_more(self) -> bool:
        """Whether the first answer should be seen before many requests are in flight, as a gateway's should."""
        is_the_maker = self.url in (SERVICES[prefix].url for prefix in SERVICES if prefix != "openrouter")
        if self.has_own_prices or is_the_maker:
            return False
        return self.has_own_cap or not is_private(urlsplit(self.url).hostname or "")

    def key(self) -> str:
        """Read the key from the environment. It is empty for a server that gets none."""
        variable = self.api.key_env
        key = os.environ.get(variable, "").strip() if variable else ""
        if variable and self.needs_key and not key:
            shown = variable if variable.isupper() else "The variable that `key_env` names"  # It may be the key itself.
            raise InputError(f"{shown} is not set. Put the key for {self.url} in it.")
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{variable} holds characters that no key has. Set it again.")
        return key

    def require_chat(self) -> None:
        """Raise an InputError if this server does not answer chat requests."""
        if self.prefix == TINKER:
            setting = "--model" if self.table == MAIN else f"{self.table}.name"
            raise InputError(f"{self.name} can only be a run's main model. Give {setting} a hosted model.")

    def price(self, model: str | None = None, options: Mapping[str, Any] | None = None) -> Price | None:
        """The price of this model, or of another at its server, if it is known."""
        if self.prefix == TINKER:
            return tinker_price(self.model, self.url, self.api)
        return price_of(model or self.model, self._seller, self.api, options)

    def required_price(self) -> Price:
        """The price, without which the cap cannot hold."""
        if price := self.price():
            return price
        where = "in its [[models]] table" if self.table.startswith("models") else "with --set"
        table = "" if self.table.startswith("models") else f"{self.table}."
        priced = list(LISTED) if self.prefix == TINKER else listed_models(self._seller)
        close = difflib.get_close_matches(self.model, priced, n=1, cutoff=0.8)
        raise InputError(
            f"No price is known for {self.name} at {self.url}, so the cost cap cannot hold. "
            + (f"Did you mean {close[0]}? " if close else "")
            + f"Give {table}input_price and {table}output_price {where}, in dollars for a million tokens, "
            "or lift the cap with --set stop.cost=inf."
        )

    @property
    def _seller(self) -> str:
        return SERVICES[self.prefix].url if self.prefix in _RESELLERS else self.url


def routes_of(settings: Settings) -> dict[str, Route]:
    """The models that are on servers, by their tables. The judge is among them whether or not it will be asked."""
    layer = settings.model_dump()
    apis: dict[str, Api] = {f"models.{number}": one for number, one in enumerate(settings.models)}
    apis |= {MAIN: settings.api, TEACHER: settings.teacher, JUDGE: settings.judge}
    found = addresses(layer)
    if not settings.judge.api_base and found[JUDGE].url == found[MAIN].url:
        is_same_model = found[JUDGE].name == found[MAIN].name
        shared = settings.api.model_dump(exclude=set() if is_same_model else set(PRICES))
        own = {key: value for key, value in layer_of(settings.judge).items() if key in Api.model_fields}
        apis[JUDGE] = Api(**shared | own)
    return {table: route_to(table, address, apis[table], layer) for table, address in found.items() if address.url}


def route_to(table: str, address: Address, api: Api, layer: Mapping[str, Any]) -> Route:
    """The route to one address of the run whose settings are `layer`."""
    variable, url = address.own_key, address.url or ""
    holder = default_key_holder(layer)
    if not variable and holder and holder[1] == address.host and not _is_for_openai_alone(url):
        variable = DEFAULT_KEY_VARIABLE
    if variable == NO_KEY:
        variable = None
    # A server of the user's own may need no key, although its API has a usual one.
    is_service = any(urlsplit(one.url).netloc == address.host for one in SERVICES.values())
    needs_key = is_service or address.key_env not in (None, NO_KEY, DEFAULT_KEY_VARIABLE)
    name = "" if address.name in (None, NO_MODEL) else str(address.name)
    has_own_cap = layer["stop"]["cost"] is not None
    return Route(table, name, url, api.model_copy(update={"key_env": variable}), needs_key, has_own_cap)


def _is_for_openai_alone(url: str) -> bool:
    """A key that OpenAI issued was not meant for another company's server, which gets it only by `key_env`."""
    is_openais = _ISSUED_BY_OPENAI.search(os.environ.get(DEFAULT_KEY_VARIABLE, "").strip())
    return bool(is_openais) and not is_private(urlsplit(url).hostname or "")
