"""Advice for a command that fails because its working copy lacks what lies around the repository."""

import re
from pathlib import Path

_NO_GIT = re.compile(r"not a git repository|setuptools.scm was unable|git describe|error obtaining VCS status", re.I)
_NO_PACKAGE = re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)|: (?:\d+: )?([\w-]+): not found")
_NOT_DOWNLOADED = {
    re.compile(r"offline mode|--offline was specified"): "cargo fetch",
    re.compile(r"GOPROXY=off"): "go mod download",
}
_NO_WORKSPACE = re.compile(r"failed to find a workspace root|failed to load manifest for dependency")


def advice_on_surroundings(feedback: str, root: Path) -> str:
    """The cause and a remedy, if the failure has one of the usual ones. Otherwise it is empty."""
    if _NO_GIT.search(feedback):
        return (
            "The working copy has no .git, whose history and keys a candidate must not read, so a command cannot call "
            "git. Give the command what it asks git for, as in `make VERSION=dev` or "
            "`SETUPTOOLS_SCM_PRETEND_VERSION=0 ...`, or build that file beforehand and name it in repository.include."
        )
    for name in (module or command for module, command in _NO_PACKAGE.findall(feedback)):
        paths = [Path("node_modules", name), Path("node_modules/.bin", name)]
        if any((root / path).exists() for path in paths):
            continue
        if above := next((folder for folder in root.parents for path in paths if (folder / path).exists()), None):
            return f"The working copy lacks {name}, which is in {above / 'node_modules'}. {_move_up(root, above)}"
        if (root / "package.json").exists() and f'"{name}"' in (root / "package.json").read_text(errors="replace"):
            return f"The working copy has no network, and {name} is not installed. Run `npm install` in {root} first."
    for pattern, command in _NOT_DOWNLOADED.items():
        if pattern.search(feedback):
            return f"The working copy has no network, so the packages must be here already. Run `{command}` in {root}."
    above = next((folder for folder in root.parents if (folder / "Cargo.toml").exists()), None)
    if above and _NO_WORKSPACE.search(feedback):
        return f"The working copy lacks the workspace in {above}. {_move_up(root, above)}"
    return ""


def _move_up(root: Path, above: Path) -> str:
    return f"Give {above} as the repository, and begin each command with `cd {root.relative_to(above)} &&`."
