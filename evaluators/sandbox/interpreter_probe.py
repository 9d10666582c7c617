"""Prints where an interpreter and its packages lie, as the fields of Interpreter. No package is imported."""

import json
import os
import re
import site
import sys
from collections.abc import Iterator
from importlib.machinery import all_suffixes
from importlib.util import find_spec
from pathlib import Path

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def main() -> None:
    """Print one line of JSON."""
    sites = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    # What follows the first site folder on the path is another one, or comes from a .pth file.
    first_site = min((sys.path.index(folder) for folder in sites if folder in sys.path), default=len(sys.path))
    added = [Path(folder) for folder in sys.path[first_site:] if folder not in sites and os.path.isdir(folder)]
    declared = [Path(path) for name in _editable_names(sites) for path in _locations(name)]
    packages = {*declared, *(path for folder in added for path in _packages_in(folder, declared))}
    description = {
        "executable": sys.executable,
        "prefixes": [sys.prefix, sys.base_prefix],
        "libraries": [*sites, os.path.dirname(os.__file__)],
        "user_base": site.getuserbase(),
        "editable": sorted(map(str, packages)),
        "searched": list(map(str, added)),
    }
    print("\n" + json.dumps(description))


def _editable_names(sites: list[str]) -> Iterator[str]:
    for record in (path for folder in sites for path in Path(folder).glob("*.dist-info/direct_url.json")):
        if re.search(rb'"editable":\s*true', record.read_bytes()):
            names, project = record.with_name("top_level.txt"), record.parent.name.partition("-")[0]
            yield from names.read_text().split() if names.exists() else {project, project.lower()}


def _locations(name: str) -> list[str]:
    """Ask the import system, since each build tool has its own way to redirect an import."""
    try:
        spec = find_spec(name) if name.isidentifier() else None
    except Exception:  # A broken install must not stop the problems that never import it.
        return []
    return [*(spec.submodule_search_locations or filter(None, [spec.origin]))] if spec else []


def _packages_in(folder: Path, declared: list[Path]) -> list[Path]:
    """List what is importable in a folder. A project's root also holds scripts and tests, which are left out."""
    if folder.name.startswith("__editable__"):  # This is setuptools' tree of links to the source files.
        return [folder, *(path.resolve() for path in folder.rglob("*") if path.is_symlink())]
    entries = list(folder.iterdir()) if os.access(folder, os.R_OK) else []
    metadata = [path for path in entries if path.suffix == ".egg-info"]
    packages = [path for path in entries if os.path.exists(path / "__init__.py") and path.name not in ("test", "tests")]
    if any(path.name in _PROJECT_FILES for path in entries):
        return metadata + ([] if any(path.parent == folder for path in declared) else packages)
    namespaces = [path for path in entries if folder.name == "src" and path.name.isidentifier()]
    return metadata + packages + namespaces + [path for path in entries if path.name.endswith(tuple(all_suffixes()))]


if __name__ == "__main__":
    main()
