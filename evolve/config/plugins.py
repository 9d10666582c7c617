"""A user's own function, named as `package.module:function` or `file.py:function`."""

import importlib
import runpy
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skerry.evolve.errors import InputError, SkerryError


def load_plugin(path: str) -> Callable[..., Any]:
    """The function. Whatever it raises stops the run with the user's own traceback."""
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
        except Exception as error:
            assert error.__traceback__
            trace = traceback.format_exception(type(error), error, error.__traceback__.tb_next)
            raise SkerryError(f"{path} failed:\n{''.join(trace).strip()}") from None

    return guarded
