"""Profiling `go test` with Go's own profiler."""

import re
import shlex
from collections.abc import Iterator

from skerry.evaluators.repository.profiling.base import NoProfile, Subject
from skerry.evaluators.repository.profiling.profile import Frame, Sample

_SAMPLE = re.compile(r"^ +\d+ +(\d+): ([\d ]+)$", re.MULTILINE)
_LOCATION = re.compile(r"(?: *(\d+): 0x\w+ M=\d+)? +(\S.*?) (\S+?):(\d+)(?::\d+)? s=\d+")


def sample_go(subject: Subject) -> list[Sample]:
    """Only `go test` can be asked for a profile from outside, and only of one package."""
    if not re.search(r"\bgo +test\b", subject.table.benchmark):
        return []
    folder = shlex.quote(subject.output)
    done = subject.run(
        f'( export GOFLAGS="$GOFLAGS -cpuprofile="{folder}/cpu\n{subject.table.benchmark}\n) &&\n'
        f"go tool pprof -raw -symbolize=none {folder}/cpu > {folder}/go",
        {},
    )
    if done.status:
        raise NoProfile(f"The benchmark failed with Go's profiler.{done.excerpt}")
    stacks = [stack for output in subject.outputs("go") for stack in _stacks_in(output, subject)]
    whole = sum(nanoseconds for nanoseconds, _ in stacks)
    return [Sample(nanoseconds / whole, frames) for nanoseconds, frames in stacks]


def _stacks_in(output: str, subject: Subject) -> Iterator[tuple[int, list[Frame]]]:
    samples, _, rest = output.partition("\nLocations\n")
    locations: dict[str, list[Frame]] = {}
    frames: list[Frame] = []
    for match in filter(None, map(_LOCATION.match, rest.splitlines())):
        if match[1]:  # A line without an id names the function into which the one above was inlined.
            frames = locations[match[1]] = []
        frames.append(Frame(subject.relative(match[3]), int(match[4]), match[2]))
    for nanoseconds, ids in _SAMPLE.findall(samples):
        yield int(nanoseconds), [frame for id in ids.split() for frame in locations.get(id, ())]
