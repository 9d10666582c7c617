"""Which server each model is on, which key it gets, and what a change of server leaves behind.

These work on layers, because the settings that an older release stored need not be valid today.
"""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from skerry.evolve.config.defaults import EDITS_TEACHER
from skerry.evolve.config.loading import UNSET, Layer, merge
from skerry.evolve.config.services import SERVICES, server_of, split_name

DEFAULT_KEY_VARIABLE = SERVICES["openai"].key_env
PRICES = ("input_price", "cached_input_price", "output_price", "train_price")
NO_KEY = "none"  # as a value of `key_env`
MAIN, TEACHER, JUDGE = "api", "teacher", "judge"  # the tables that hold each one's key and prices


class Address(NamedTuple):
    """A model as the settings name it. Any part may be missing."""

    name: str | None
    url: str | None
    key_env: str | None

    @property
    def host(self) -> str:
        """The host and port, to which a key belongs."""
        return urlsplit(self.url or "").netloc

    @property
    def own_key(self) -> str | None:
        """The variable that the user, the prefix or a service's URL chooses for this server."""
        if self.key_env:
            return self.key_env
        if prefix := split_name(self.name)[0]:
            return SERVICES[prefix].key_env
        usual = next((one.key_env for one in SERVICES.values() if urlsplit(one.url).netloc == self.host), None)
        return usual if usual == DEFAULT_KEY_VARIABLE or (usual and os.environ.get(usual)) else None


def addresses(layer: Mapping[str, Any]) -> dict[str, Address]:
    """Every model of a run, by its role. A judge that names no server of its own is on the main model's."""
    main = _address(_table(layer, MAIN), layer.get("model"), layer.get("api_base"))
    found = {MAIN: main}
    further = layer.get("models")
    for number, one in enumerate(further if isinstance(further, list | tuple) else ()):
        if isinstance(one, Mapping):
            found[f"models.{number}"] = _address(one, one.get("name"), one.get("api_base"))
    for role in (TEACHER, JUDGE):
        table = _table(layer, role)
        if role == JUDGE or table.get("name") != EDITS_TEACHER:
            found[role] = _address(table, table.get("name"), table.get("api_base"))
    judge, main_prefix = found[JUDGE], split_name(main.name)[0]
    prefix, name = split_name(judge.name)
    if not _table(layer, JUDGE).get("api_base") and prefix in ("", main_prefix):
        full_name = f"{main_prefix}:{name}" if main_prefix else name
        found[JUDGE] = Address(full_name if name else main.name, main.url, judge.key_env or main.key_env)
    return found


def default_key_holder(layer: Mapping[str, Any]) -> tuple[str, str] | None:
    """The role and the host of the first server that has no key of its own. It gets OPENAI_API_KEY.

    None gets it if the run has chosen a server for that key.
    """
    attached = _table(layer, "vllm").get("servers") or ()
    served = [(role, one) for role, one in addresses(layer).items() if one.url]
    if attached and not layer.get("api_base"):
        served.insert(0, (MAIN, Address(None, attached[0], _table(layer, MAIN).get("key_env"))))
    if layer.get("default_key") is False or any(one.own_key == DEFAULT_KEY_VARIABLE for _, one in served):
        return None
    return next(((role, one.host) for role, one in served if not one.own_key), None)


def stacked(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> Layer:
    """Like `merge`, except that a model which is replaced takes its key, its prices and its URL with it."""
    return merge(lower, left_behind(lower, upper), upper)


def left_behind(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> Layer:
    """A layer that unsets what the lower one says about a server or a model that the upper one replaces."""
    unset: Layer = {}
    before, named = addresses(lower), addresses(merge(lower, upper))
    for role in (MAIN, TEACHER, JUDGE):
        if role in before and role in named and _changes_service(before[role].name, named[role].name):
            table = lower if role == MAIN else _table(lower, role)
            if table.get("api_base") and (role == MAIN or "name" in _table(upper, role)):
                unset |= {"api_base": UNSET} if role == MAIN else {role: {"api_base": UNSET}}
    after = addresses(merge(lower, unset, upper))
    for role in (role for role in (MAIN, TEACHER, JUDGE) if role in before and role in after):
        old, new, keys = before[role], after[role], list[str]()
        if old.url and old.url != new.url:
            keys = ["key_env", *PRICES]
        elif old.name and old.name != new.name:
            keys = list(PRICES)
        if stale := {key: UNSET for key in keys if _table(lower, role).get(key) is not None}:
            unset = merge(unset, {role: stale})
        if "key_env" in stale and "key_env" not in _table(upper, role):  # Nor may another key take its place.
            if not (prefix := split_name(new.name)[0]):
                unset["default_key"] = False
            elif prefix == split_name(old.name)[0] and new.url != SERVICES[prefix].url:
                unset[role]["key_env"] = NO_KEY
    return unset


def _changes_service(old: str | None, new: str | None) -> bool:
    return bool(old) and split_name(new)[0] not in ("", split_name(old)[0])


def _address(table: Mapping[str, Any], name: Any, api_base: Any) -> Address:
    return Address(name or None, server_of(name, api_base), table.get("key_env") or None)


def _table(layer: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    table = layer.get(name)
    return table if isinstance(table, Mapping) else {}
