"""Ends each stand-in, and lays the real module of the same name over it, where there is one."""

import sys
from contextlib import suppress
from importlib.machinery import PathFinder, SourceFileLoader


def _load_real_module() -> None:
    parent = __name__.rpartition(".")[0]
    places = sys.modules[parent].__path__ if parent else sys.path
    if not (real := PathFinder.find_spec(__name__, [place for place in places if "skerry_stand_ins" not in place])):
        return
    globals().get("__path__", []).extend(real.submodule_search_locations or ())
    if isinstance(real.loader, SourceFileLoader) and (code := real.loader.get_code(__name__)):
        globals()["__file__"] = real.origin
        # An engine's package imports its model clients, which may be missing. Its other modules then still load.
        with suppress(Exception):
            exec(code, globals())


_load_real_module()
