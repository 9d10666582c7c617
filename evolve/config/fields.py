"""The kinds of value that settings take, and their checks."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator

from skerry.evolve.config.plugins import stored_name
from skerry.evolve.errors import suggestion


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with http:// or https://, and name a host")
    if "api-version=" in parts.query or "/openai/deployments/" in parts.path:
        raise ValueError(
            f"use Azure's newer URL, {parts.scheme}://{parts.hostname}/openai/v1, and name the deployment as the model"
        )
    if parts.username or parts.password or parts.query:
        raise ValueError("it is stored with the run, so put a key in the environment and not in the URL")
    return url.rstrip("/")


def _checked_range(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] == ends[1]:
        raise ValueError("its ends must differ")
    return ends


def listed_if_one(given: Any) -> Any:
    """A lone name or path stands for a list of one."""
    return [given] if isinstance(given, str | Path) else given


def one_of(names: Collection[str], *, functions: bool = False) -> PlainValidator:
    """A check for one of the names or, with `functions`, a function or its `module:function` path."""

    def checked(value: Any) -> Any:
        if inspect.iscoroutinefunction(value):
            raise ValueError("it must be a plain function, and not an async one")
        path = isinstance(value, str) and ":" in value
        if (isinstance(value, str) and value in names) or (functions and (path or callable(value))):
            return value
        hint = suggestion(str(value), names) if names else "Write module:function."
        raise ValueError(f"there is no such thing. {hint}")

    return PlainValidator(checked)


Part = str | Callable[..., Any]
StoredByName = PlainSerializer(lambda part: stored_name(part) if callable(part) else part, when_used="json")
Range = Annotated[tuple[float, float], AfterValidator(_checked_range)]
Url = Annotated[str, AfterValidator(_checked_url)]
Paths = Annotated[tuple[Path, ...], BeforeValidator(listed_if_one)]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Positive = Annotated[int, Field(gt=0, lt=2**31)]
Amount = Annotated[float, Field(gt=0, le=1e9)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """A table of settings. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
