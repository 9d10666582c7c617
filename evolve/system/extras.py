"""The optional parts of an install: whether one is here, and the line that adds it to this copy of Skerry."""

import json
import os
import platform
import shlex
import shutil
import sys
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal
from urllib.parse import SplitResult, quote, urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement

from skerry.evolve.errors import InputError

Extra = Literal["local", "vllm", "tinker", "ray", "tensorboard", "wandb"]

_PROJECT = "skerry"
_MODULES = {"local": ("torch", "transformers", "peft", "accelerate")}  # Any other extra is named after its module.


def is_installed(extra: Extra) -> bool:
    """Whether the extra's modules can be found. None of them is imported."""
    return all(map(find_spec, _MODULES.get(extra, [extra])))


def require(extra: Extra, needed_by: str, otherwise: str = "") -> None:
    """Raise an InputError if the extra is not installed. Its message is that of `describe_missing`."""
    if not is_installed(extra):
        raise InputError(describe_missing(extra, needed_by, otherwise))


def describe_missing(extra: Extra, needed_by: str, otherwise: str = "") -> str:
    """Say what needs the extra, how to install it, and what the user can do `otherwise`."""
    if extra in ("local", "vllm") and (sys.platform, platform.machine()) == ("darwin", "x86_64"):
        remedy = (
            "cannot be installed here: PyTorch has no build for an Intel Mac, or for an Intel Python on an Arm Mac."
        )
    else:
        remedy = f"is not installed. To install it:\n  {install_line(extra)}"
    return f"{needed_by} needs the `{extra}` extra, which {remedy}\n{otherwise}".rstrip()


def find_vllm() -> str:
    """The `vllm` program of this environment, or else the one on PATH."""
    if found := shutil.which("vllm", path=os.path.dirname(sys.executable)) or shutil.which("vllm"):
        return found
    raise InputError(describe_missing("vllm", "vllm.enabled", "Or set vllm.command to start a vLLM of your own."))


def has_4bit() -> bool:
    """Whether weights can be held in 4 bits. `local` brings bitsandbytes only where it has a wheel."""
    return find_spec("bitsandbytes") is not None


def require_4bit() -> None:
    """Raise an InputError if weights cannot be held in 4 bits."""
    if not has_4bit():
        raise InputError(
            'sampling.quantization = "4bit" needs bitsandbytes, which is not installed. Set it to "none". '
            f"On Linux for x86-64 or Arm, and on an Arm Mac with macOS 14 or later, this installs it:\n"
            f"  {install_line('local')}"
        )


def install_line(extra: Extra) -> str:
    """The shell command that adds an extra to this copy of Skerry.

    Skerry is not on PyPI, where its name could be a stranger's. So the line names the source of this copy, and where
    that is unknown or gone, the extra's own packages.
    """
    if find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*installer, *_what_to_install(extra)])


def _what_to_install(extra: Extra) -> list[str]:
    copies = list(distributions(name=_PROJECT))
    if not copies:  # This is a clone on PYTHONPATH.
        return ["--editable", f"{Path(__file__).parents[4]}[{extra}]"]
    # A build leaves metadata in its clone, which says nothing of a source.
    record = next(filter(None, (copy.read_text("direct_url.json") for copy in copies)), None)
    return (record and _from_source(json.loads(record), extra)) or _packages_of(copies[0], extra)


def _from_source(origin: dict[str, Any], extra: Extra) -> list[str] | None:
    """The words that ask for the extra from a PEP 610 record's source, unless that is gone or its URL is signed."""
    parts = urlsplit(origin["url"])
    path = Path(url2pathname(parts.path))
    if parts.query or (parts.scheme == "file" and not path.exists()):
        return None
    if origin.get("dir_info", {}).get("editable"):
        return ["--editable", f"{path / origin.get('subdirectory', '')}[{extra}]"]
    url = _without_credentials(parts)
    if vcs := origin.get("vcs_info"):
        # pip 23 refuses a named requirement whose git URL has no host.
        url = f"{vcs['vcs']}+{url.replace('file:///', 'file://localhost/')}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return [f"{_PROJECT}[{extra}] @ {url}"]


def _without_credentials(url: SplitResult) -> str:
    """Over HTTP the user's name may be a token, so only SSH keeps it."""
    user = f"{url.username}@" if url.username and url.scheme == "ssh" else ""
    path = quote(url.path, safe="/%+")  # pip records a git URL with its spaces, which it would then refuse.
    return f"{url.scheme}://{user}{url.netloc.rpartition('@')[2]}{path}"


def _packages_of(copy: Distribution, extra: str) -> list[str]:
    """What the extra adds on this platform, with the packages of any extra that it includes."""
    packages = []
    for needed in map(Requirement, copy.requires or ()):
        marker, needed.marker = needed.marker, None
        if not marker or marker.evaluate({"extra": ""}) or not marker.evaluate({"extra": extra}):
            continue
        if needed.name == _PROJECT:
            packages += [package for included in sorted(needed.extras) for package in _packages_of(copy, included)]
        else:
            packages.append(str(needed))
    return packages
