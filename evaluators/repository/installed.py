"""The toolchains and downloaded packages that a project needs from its user's own folders."""

import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

GO_CACHE = ".cache/go-build"


class Installed(NamedTuple):
    """What a repository's commands may read, and the shell variables by which they find it."""

    readable: list[Path]
    variables: dict[str, str]  # The values are quoted for the shell.

    @property
    def exports(self) -> str:
        """Shell commands that set the variables. They start no process, since a benchmark's time includes them."""
        return "".join(f"export {name}={value}\n" for name, value in self.variables.items())


def installed_for(root: Path) -> Installed:
    """Find what the project's kind needs. Only packages are granted, never the credentials that lie beside them."""
    readable, variables, commands = list[Path](), dict[str, str](), list[Path]()
    if (root / "Cargo.toml").exists():
        home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
        readable += [home / "registry", home / "git", *_without_tokens([home / "config.toml", home / "config"])]
        variables |= {"CARGO_HOME": shlex.quote(str(home)), "CARGO_NET_OFFLINE": "true"}
    if (root / "go.mod").exists():
        modules = Path(os.environ.get("GOMODCACHE") or Path(os.environ.get("GOPATH") or Path.home() / "go", "pkg/mod"))
        readable.append(modules)
        # The cache lies in the working copy, so that what the build compiled serves the later commands.
        variables |= {"GOMODCACHE": shlex.quote(str(modules)), "GOCACHE": f'"$PWD/{GO_CACHE}"'}
        variables |= {"GOPROXY": "off", "GOTOOLCHAIN": "local", "GOFLAGS": "-buildvcs=false"}
        if prefix := _prefix_of("go", mark="src/runtime"):
            readable.append(prefix)
            commands.append(prefix / "bin")
    if prefix := _prefix_of("node", mark="include/node"):  # nvm and its like install it in the home folder.
        readable += [prefix / "bin", prefix / "lib"]
        commands.append(prefix / "bin")
        variables["npm_config_update_notifier"] = "false"
    if own := [str(folder) for folder in commands if str(folder) not in ("/usr/bin", "/usr/local/bin")]:
        # Python's folder stays first, since `python` must be the one that `sandbox.python` names.
        variables["PATH"] = f'"${{PATH%%:*}}":{shlex.quote(":".join(own))}:"$PATH"'
    return Installed([path for path in readable if path.exists()], variables)


def _prefix_of(command: str, mark: str) -> Path | None:
    """The folder in which a command was installed, if it has the mark of that toolchain."""
    found = shutil.which(command)
    prefix = Path(found).resolve().parent.parent if found else None
    return prefix if prefix and (prefix / mark).is_dir() and prefix != Path.home() else None


def _without_tokens(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.is_file() and b"token" not in path.read_bytes()]
