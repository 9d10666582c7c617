"""Links in the scratch folder, through which a candidate finds granted data by the paths that the user wrote."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple


class Layout(NamedTuple):
    """The candidate's working directory, and the target of each link. Both are relative to the scratch folder."""

    directory: str
    links: dict[str, str]


def plan(names: Mapping[str, Path], program_files: Collection[str], secrets: Collection[Path]) -> Layout:
    """Lay out a link for each name. The working directory lies as deep as a name such as `../data` needs."""
    depth = max((Path(os.path.normpath(name)).parts.count("..") for name in names), default=0)
    directory = Path(*["work"] * depth)
    taken = [directory / name for name in program_files]
    links: dict[Path, Path] = {}
    for place, target in sorted((Path(os.path.normpath(directory / name)), path) for name, path in names.items()):
        if links.keys().isdisjoint(place.parents):
            links.update(_links(place, target, taken, secrets))
    return Layout(str(directory), {str(place): str(target) for place, target in links.items()})


def _links(place: Path, target: Path, taken: list[Path], secrets: Collection[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield one link, or one for each entry of a folder in which a file of the program must be written."""
    if not any(path.is_relative_to(place) for path in taken):
        yield place, target
    elif place not in taken and target.is_dir():
        for entry in target.iterdir():
            if entry not in secrets:
                yield from _links(place / entry.name, entry, taken, secrets)
