"""A user's own function, named as `package.module:function` or `file.py:function`."""

import importlib
import runpy
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from skerry.evolve.errors import InputError, SkerryError, Stop

STORED_PREFIX = "python:"


def name_of(part: str | Callable[..., Any]) -> str:
    """A function's own name, whether it is given itself or by its path."""
    if isinstance(part, str):
        return part.rpartition(":")[2]
    function = part.func if isinstance(part, partial) else part
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def stored_name(function: Callable[..., Any]) -> str:
    """What stands for a function in a run's stored settings."""
    return STORED_PREFIX + name_of(function)


def load_plugin(path: str | Callable[..., Any]) -> Callable[..., Any]:
    """The function at a path, whose exceptions become errors that show the user's own traceback."""
    if callable(path):
        return path
    home, _, name = path.rpartition(":")
    # The `skerry` command does not import from the working directory, as a script would.
    file = Path(home if home.endswith(".py") else f"{home}.py")
    try:
        in_file = home.endswith(".py") or file.is_file()
        function = (runpy.run_path(str(file)) if in_file else vars(importlib.import_module(home))).get(name)
    except Exception as error:
        raise InputError(f"Cannot load {path}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise InputError(f"{home} defines no function {name}.")

    def guarded(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Stop:
            raise
        except Exception as error:
            assert error.__traceback__
            trace = traceback.format_exception(type(error), error, error.__traceback__.tb_next)
            raise SkerryError(f"{path} failed:\n{''.join(trace).strip()}") from None

    return guarded
