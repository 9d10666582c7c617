"""Naming the setting that allows what the sandbox denied, from the error messages in an evaluation's feedback."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from skerry.evaluators.sandbox import libc

_READ = "If the sandbox denied reading that path, `sandbox.read` allows it."
_WRITE = "A program can write only in its scratch folder, which holds its working directory. Granted data is read-only."
_MODULE = "`sandbox.python` names the environment whose packages a program can import."
_COMMAND = (
    "Commands are found in the system's folders, in the environment that `sandbox.python` names, "
    "and in those folders of PATH that `sandbox.read` grants."
)
_NETWORK = "The sandbox refuses sockets unless `sandbox.network` is true."
_GPU = "The sandbox hides the GPUs unless `sandbox.gpu` is true."

_CAUSE_IS_KNOWN = re.compile(r"^The working copy (has no|lacks|leaves out .*, as it does)", re.MULTILINE)
_READ_ONLY = re.compile(r"read-only file system|EROFS", re.IGNORECASE)
_DENIED = re.compile(
    r"permission denied|EACCES|AccessDenied" + ("|operation not permitted" if libc.MACOS else ""), re.IGNORECASE
)
_ABSENT = re.compile(r"no such file|not ?found|ENOENT|NoSuchFile|does not exist|(cannot|can't) (open|find)", re.I)
_NO_MODULE = re.compile(r"No module named '?(\w+)")
_NO_COMMAND = re.compile(r": (command )?not found$|No such file or directory: '[\w+-]+'$|^(make|env).*: No such file")
_NO_VARIABLE = re.compile(r"KeyError|environ|getenv|not set|unbound variable", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"\[Errno 1\] Operation not permitted(?!:)|(socket|connect|listen).*(not permitted|EPERM)|network is unreachable"
    r"|name resolution|gaierror|getaddrinfo|not resolve host|UnknownHostException|ENETUNREACH",
    re.IGNORECASE,
)
_NO_GPU = re.compile(
    r"no (CUDA|HIP|NVIDIA)[ -](GPU|capable|driver)|CUDA_ERROR_NO_DEVICE|cudaErrorNoDevice|CUDA driver init"
    r"|CUDA (is )?not available|NVIDIA-SMI has failed|initialize NVML|/dev/(nvidia|kfd|dri)",
    re.IGNORECASE,
)
_QUOTED_OR_WORD = re.compile(r"""['"`\u2018]([^'"`\u2019]+)['"`\u2019]|([^\s'"`:,()]+)""")
_MAX_LINE = 1000


@dataclass(frozen=True)
class Access:
    """What a sandbox allows, and what a hint must never point to."""

    folder: Path  # The user's relative paths start here.
    directory: Path  # This is the candidate's working directory.
    readable: Collection[Path] = ()
    secrets: Collection[Path] = ()
    withheld: Collection[str] = ()  # These variables are set outside the sandbox only.
    network: bool = False
    gpu: bool = False


def with_hint(feedback: str, access: Access) -> str:
    """Add a line to the feedback for each kind of denied access that it shows."""
    if _CAUSE_IS_KNOWN.search(feedback):  # A guess would then mislead.
        return feedback
    hints = [hint for line in feedback.splitlines() for hint in _hints(line[:_MAX_LINE].strip(), access)]
    return "\n".join([feedback, *list(dict.fromkeys(hints))[:4]])


def _hints(line: str, access: Access) -> Iterator[str]:
    if _NO_VARIABLE.search(line):
        for name in re.findall(r"\b[A-Z][A-Z0-9_]+\b", line):
            if name in access.withheld:
                yield f"The variable {name} reaches a program only if `sandbox.env` names it."
    if _NO_GPU.search(line):
        yield from [] if access.gpu else [_GPU]
    elif _NO_NETWORK.search(line):
        yield from [] if access.network else [_NETWORK]
    elif _READ_ONLY.search(line):
        yield _WRITE
    elif module := _NO_MODULE.search(line):
        yield from _about_absent([module[1], f"{module[1]}.py"], access, otherwise=[_MODULE])
    elif _DENIED.search(line):
        yield from _about_denied(_names(line, access), access)
    elif _ABSENT.search(line):
        yield from _about_absent(_names(line, access), access, otherwise=[_COMMAND] if _NO_COMMAND.search(line) else [])


def _names(line: str, access: Access) -> list[str]:
    """List the words of a line that may be paths."""
    words = (quoted or word.rstrip(".") for quoted, word in _QUOTED_OR_WORD.findall(line))
    return [word.removeprefix(f"{access.directory}/") for word in words if word.isprintable() and word.strip("./")]


def _about_denied(names: list[str], access: Access) -> list[str]:
    # A message may begin with the path of the command that prints it, so the last path is the one that was denied.
    paths = [
        _located(name, access) for name in names if "/" in name or os.path.exists(os.path.join(access.folder, name))
    ]
    if paths and _is_secret(paths[-1], access):
        return []
    return [_WRITE] if paths and _is_inside(paths[-1], access.readable) else [_READ, _WRITE]


def _about_absent(names: list[str], access: Access, otherwise: list[str]) -> list[str]:
    for name in names:
        if not os.path.isabs(name) and os.path.exists(path := _located(name, access)):
            if _is_secret(path, access):
                return []
            if not _is_inside(path, access.readable):
                return [f"{name} is in the sandbox only if `sandbox.read` names it."]
    return otherwise


def _located(name: str, access: Access) -> Path:
    return Path(os.path.realpath(access.folder / name))


def _is_inside(path: Path, folders: Collection[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _is_secret(path: Path, access: Access) -> bool:
    return _is_inside(path, access.secrets) or any(secret.is_relative_to(path) for secret in access.secrets)
