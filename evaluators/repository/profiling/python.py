"""Profiling every Python process of a benchmark, however it is started."""

import ast
import shlex
from contextlib import suppress
from pathlib import Path, PurePosixPath

from skerry.evaluators.repository.calls.boundary import module_of
from skerry.evaluators.repository.profiling.base import FOLDER, NoProfile, Subject
from skerry.evaluators.repository.profiling.guest import sampler
from skerry.evaluators.repository.profiling.profile import Frame, Sample


def sample_python(subject: Subject) -> list[Sample]:
    """A command may set PYTHONPATH itself, so the sampler also lies wherever the repository's modules do."""
    tree, text = subject.shell.base, Path(sampler.__file__).read_text(encoding="utf-8")
    roots = {FOLDER, ".", *(module_of(name, tree)[1] for name in subject.sources.own if name.endswith(".py"))}
    roots |= {str(PurePosixPath(name).parent) for name in subject.sources.own if name.count("/") == 1}
    names = (str(PurePosixPath(root, "sitecustomize.py")) for root in roots)
    folder = shlex.quote(subject.output)
    script = f'export {sampler.FOLDER_VARIABLE}={folder} PYTHONPATH={folder}:"$PYTHONPATH"\n{subject.table.benchmark}'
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
