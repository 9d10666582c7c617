"""Gives another engine's evaluator a copy of its folder to work in, and the imports that it expects."""

import os
import shutil
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path

# What passes these limits is linked, and can be read but not changed.
_MAX_FILE_BYTES, _MAX_BYTES, _MAX_ENTRIES = 16 * 2**20, 64 * 2**20, 2000
_NEVER_COPIED = ("run.db", "pyvenv.cfg", "HEAD")  # Each marks a folder: a run, an environment or Git's own.


def prepare(
    root: str, evaluator: str, beside: dict[str, str] | None, packages: list[str], variables: str | None
) -> str:
    """Copy the folder, link the paths of `beside` next to the candidate, and return the path of the evaluator's copy.

    `packages` are the engines' real packages, and `variables` is the YAML text that ThetaEvolve's modules read.
    """
    scratch = Path.cwd()
    copy = scratch / "skerry_copy" / Path(root).name
    _copy_folder(Path(root), copy, Path(evaluator))
    own = copy / Path(evaluator).relative_to(root)
    everything = {path.name: path for folder in (copy, own.parent) for path in folder.iterdir()}
    links = everything if beside is None else {name: copy / source for name, source in beside.items()}
    links |= {f"skerry_packages/{Path(package).name}": Path(package) for package in packages}
    for name, target in links.items():
        with suppress(OSError):
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).symlink_to(target)
    paths = [*map(str, (scratch / "skerry_stand_ins", own.parent, scratch, copy, scratch / "skerry_packages"))]
    sys.path[:0] = paths
    os.environ["PYTHONPATH"] = os.pathsep.join([*paths, *filter(None, [os.environ.get("PYTHONPATH")])])
    if variables:
        (config := scratch / "skerry_variables.yaml").write_text(variables)
        os.environ["OPENEVOLVE_CONFIG_PATH"] = str(config)
    return str(own)


def _copy_folder(root: Path, copy: Path, evaluator: Path) -> None:
    """Copy the evaluator's own folders first, and then a level at a time, so that the limits leave out what is deep."""
    copy.parent.mkdir()
    waiting, room, entries = deque([root]), _MAX_BYTES, _MAX_ENTRIES
    while waiting:
        source = waiting.popleft()
        target, names = copy / source.relative_to(root), os.listdir(source) if os.access(source, os.R_OK) else []
        if source not in evaluator.parents and (len(names) > entries or any(mark in names for mark in _NEVER_COPIED)):
            target.symlink_to(source)
            continue
        target.mkdir()
        entries -= len(names)
        for path in sorted((source / name for name in names), key=lambda path: path.lstat().st_size):
            if path.is_symlink() and path != evaluator:
                real = Path(os.path.realpath(path))
                (target / path.name).symlink_to(copy / real.relative_to(root) if real.is_relative_to(root) else real)
            elif path.is_dir():
                (waiting.appendleft if path in evaluator.parents else waiting.append)(path)
            elif path.is_file() and (size := path.stat().st_size) <= min(room, _MAX_FILE_BYTES):
                room -= size
                _copy_file(path, target / path.name)
            else:
                (target / path.name).symlink_to(path)


def _copy_file(source: Path, target: Path) -> None:
    """The copy keeps its age, so that `make` does not take a leftover build for a fresh one."""
    with suppress(PermissionError):  # A file that holds a key cannot be read.
        status = source.stat()
        with source.open("rb") as old, open(os.open(target, os.O_WRONLY | os.O_CREAT, 0o700), "wb") as new:
            shutil.copyfileobj(old, new)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
