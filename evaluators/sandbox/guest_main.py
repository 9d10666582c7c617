"""Serves one candidate in the interpreter that `sandbox.python` names. The process is already confined."""

import importlib.util
import os
import socket
import sys
from types import ModuleType


def main(channel: str, msgpack_folder: str) -> None:
    """Load the guest and msgpack from Skerry's environment, and nothing else of it, then serve the channel."""
    sandbox_folder = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != sandbox_folder]
    _load_package("msgpack", msgpack_folder)  # It falls back to pure Python in another version of Python.
    sys.modules["skerry"] = ModuleType("skerry")
    _load_package("skerry.evaluators.sandbox", sandbox_folder)
    from skerry.evaluators.sandbox.guest import Guest
    from skerry.evaluators.sandbox.runtime import prepare
    from skerry.evaluators.sandbox.wire import Channel

    for name in [name for name in sys.modules if name.partition(".")[0] == "msgpack" or name == "skerry"]:
        del sys.modules[name]  # The candidate's environment may have its own.
    prepare()
    os.set_inheritable(int(channel), False)
    Guest(Channel(socket.socket(fileno=int(channel)))).serve()
    os._exit(1)


def _load_package(name: str, folder: str) -> None:
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
