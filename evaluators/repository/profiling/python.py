"""Profiling every Python process of a benchmark, however it is started."""

import ast
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from random import Random

from skerry.evaluators.repository.calls.boundary import module_of
from skerry.evaluators.repository.profiling.base import FOLDER, NoProfile, Subject
from skerry.evaluators.repository.profiling.guest import sampler
from skerry.evaluators.repository.profiling.profile import Frame, Sample
from skerry.evaluators.repository.profiling.sources import Sources

_MIN_TRACED_SHARE = 0.1


def sample_python(subject: Subject) -> list[Sample]:
    """Sample the stacks, and then time the lines of the hottest functions.

    A sample can be taken only at a call or at the end of a loop, so it may blame a line for the ones before it.
    """
    samples, shares = _run(subject, ()), defaultdict[str, float](float)
    for share, frames in samples:
        if frames and subject.sources.place_of(*frames[0][:3]):
            shares[f"{frames[0].path}:{frames[0].symbol}"] += share
    if hot := [name for name, share in shares.items() if share >= _MIN_TRACED_SHARE]:
        with suppress(NoProfile):
            return list(_spread(samples, _run(subject, hot), subject.sources))
    return samples


def _spread(samples: Sequence[Sample], lines: Sequence[Sample], sources: Sources) -> Iterator[Sample]:
    """Move each sample that ends in a timed function to one of its lines, in proportion to their times."""
    timed, rng = defaultdict(list), Random(0)
    for line in lines:
        timed[sources.place_of(*line.frames[0][:3]), line.frames[0].symbol].append(line)
    for share, frames in samples:
        place = sources.place_of(*frames[0][:3]) if frames else None
        if not (place and (own := timed[place, frames[0].symbol])):
            yield Sample(share, frames)
            continue
        (line,) = rng.choices(own, [one.share for one in own])
        yield Sample(share, [frames[0]._replace(line=line.frames[0].line, knows_line=True), *frames[1:]])


def _run(subject: Subject, traced: Sequence[str]) -> list[Sample]:
    """A command may set PYTHONPATH itself, so the sampler also lies wherever the repository's modules do."""
    tree, text = subject.shell.base, Path(sampler.__file__).read_text(encoding="utf-8")
    roots = {FOLDER, ".", *(module_of(name, tree)[1] for name in subject.sources.own if name.endswith(".py"))}
    roots |= {str(PurePosixPath(name).parent) for name in subject.sources.own if name.count("/") == 1}
    names = (str(PurePosixPath(root, "sitecustomize.py")) for root in roots)
    folder, functions = shlex.quote(subject.output), shlex.quote("\n".join(traced))
    variables = f"{sampler.FOLDER_VARIABLE}={folder} {sampler.TRACED_VARIABLE}={functions}"
    script = f'export {variables} PYTHONPATH={folder}:"$PYTHONPATH"\n{subject.table.benchmark}'
    done = subject.run(script, {name: text for name in names if name not in tree})
    if done.status:
        raise NoProfile(f"The benchmark failed while Python was profiled.{done.excerpt}")
    stacks = []
    for line in (line for output in subject.outputs("python-") for line in output.splitlines()):
        with suppress(SyntaxError, ValueError, TypeError):  # Its process ended while it wrote.
            seconds, frames = ast.literal_eval(line)
            stacks.append((float(seconds), [Frame(*frame) for frame in frames]))
    whole = max(done.seconds, sum(seconds for seconds, _ in stacks))  # Processes may work side by side.
    return [Sample(seconds / whole, frames) for seconds, frames in stacks]
