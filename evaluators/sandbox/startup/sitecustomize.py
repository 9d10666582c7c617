"""Lets multiprocessing work in every Python process of the sandbox, including those that a candidate starts.

Python runs this as it starts, so it imports next to nothing, and patches a module only when that is imported.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Without namespaces /dev/shm is the host's and is out of reach. This variable then names a folder to use in its place.
SHARED_FOLDER = "SKERRY_SHARED_MEMORY"
_SEMAPHORE_BYTES = 256


def install() -> None:
    """Patch multiprocessing, now or when it is imported."""
    after_import("multiprocessing.context", _patch_context)
    if SHARED_FOLDER in os.environ:
        after_import("multiprocessing.heap", _patch_heap)
        after_import("joblib.externals.loky.process_executor", _patch_loky)


def after_import(name: str, patch: Any) -> None:
    """Call `patch` with the named module, as soon as that has been imported."""
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Patcher(name, patch))


class _Patcher:
    def __init__(self, name: str, patch: Any) -> None:
        self._name, self._patch = name, patch

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._name else None
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module
            loader.exec_module = lambda module: (execute(module), self._patch(module))
        return spec


def _patch_context(context: Any) -> None:
    # A forkserver listens on a socket, which the sandbox refuses. Spawning gives the same fresh processes.
    context.ForkServerProcess._Popen = staticmethod(context.SpawnProcess._Popen)
    context._default_context._default_context = context._concrete_contexts["fork"]
    if SHARED_FOLDER in os.environ:
        _move_shared_memory(os.environ[SHARED_FOLDER])


def _patch_heap(heap: Any) -> None:
    heap.Arena._dir_candidates = []


def _patch_loky(executor: Any) -> None:
    # Its workers would read their memory use from /proc after a task, and die because that is out of reach.
    executor._USE_PSUTIL = False


def _move_shared_memory(folder: str) -> None:
    import _multiprocessing
    import _posixshmem  # type: ignore[import-not-found]

    def path(name: str) -> str:
        return os.path.join(folder, ".shm-" + name.lstrip("/"))

    def unlink(name: str) -> None:
        os.unlink(path(name))

    vars(_multiprocessing).update(SemLock=_file_semaphores(_multiprocessing.SemLock, path), sem_unlink=unlink)
    vars(_posixshmem).update(
        shm_open=lambda name, flags, mode=0o777: os.open(path(name), flags, mode), shm_unlink=unlink
    )


def _file_semaphores(semlock: Any, path: Any) -> type:
    """Make a SemLock class whose semaphores lie in mapped files, which is what `sem_open` does in /dev/shm."""
    import ctypes
    import mmap

    libc = ctypes.CDLL(None)  # Python's own mmap would keep a descriptor open for each semaphore.
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]

    def mapped(name: str, mode: str) -> Any:
        with open(path(name), mode) as file:
            file.truncate(_SEMAPHORE_BYTES)
            access = mmap.PROT_READ | mmap.PROT_WRITE
            address = libc.mmap(None, _SEMAPHORE_BYTES, access, mmap.MAP_SHARED, file.fileno(), 0)
        if address == ctypes.c_void_p(-1).value:
            raise MemoryError("A semaphore could not be mapped.")
        return address

    class SemLock(semlock):  # type: ignore[misc]
        name = None

        def __new__(cls, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
            address = mapped(name, "xb+")
            libc.sem_init(ctypes.c_void_p(address), 1, value)
            if unlink:
                os.unlink(path(name))
            return cls._at(address, kind, maxvalue, None if unlink else name)

        @classmethod
        def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str) -> Any:
            return cls._at(mapped(name, "rb+"), kind, maxvalue, name)

        @classmethod
        def _at(cls, address: int, kind: int, maxvalue: int, name: str | None) -> Any:
            lock = super()._rebuild(address, kind, maxvalue, None)
            lock.name = name
            return lock

    return SemLock


def _run_shadowed_module() -> None:
    """Run the interpreter's own sitecustomize, on which Homebrew and Nix depend."""
    spec = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != os.path.dirname(__file__)])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


def _resume_watch(folder: str) -> None:
    """Go on watching the candidate in a process that another engine's evaluator has started."""
    sys.path.append(os.path.dirname(folder))
    try:
        __import__("skerry_watch.watch").watch.resume()
    finally:
        sys.path.pop()


if __name__ == "sitecustomize":
    install()
    _run_shadowed_module()
    if "SKERRY_WATCH" in os.environ:
        _resume_watch(os.environ["SKERRY_WATCH"])
