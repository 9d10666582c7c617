"""The checks that run one of the table's commands."""

import hashlib
import io
import re
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from skerry.evaluators.repository.checks.base import PASSED, Baseline, of_the_original, rejection
from skerry.evaluators.repository.harnesses import without_reports
from skerry.evaluators.repository.shell import Finished, Shell, Version
from skerry.evaluators.repository.transcript import Output, Transcript
from skerry.evolve.types import Evaluation, Outcome

_FIRST_SAMPLES, _MAX_SAMPLES = 3, 12
_MAX_FILES, _MAX_TEXT_BYTES, _MAX_FILE_BYTES = 200, 2**22, 2**28
_STDOUT, _STDERR = "output", "error output"
# What a tool makes of the source differs with the source, and a pickle differs with how its values are shared.
_PRODUCT = re.compile(
    r"(^|/)(\.[^/]*|__pycache__|target|build|dist|node_modules|htmlcov|coverage[^/]*|[^/]*\.egg-info)(/|$)"
    r"|\.([oads]|so|pyc|class|jar|wasm|rlib|gc(da|no|ov)|prof\w*|pstats|pkl|pickle|joblib|pth?|lock|nb[ic]|map)$|gmon\.out$"
)
_DIAGNOSTIC = re.compile(r"(?m)^warning\b|: (warning|note):|^ +(Compiling|Finished|Running) ")

Sample = Mapping[str, Output]


@dataclass(frozen=True)
class CommandCheck:
    """A command must succeed."""

    step: str
    command: str

    def seconds(self, seed: Version, shell: Shell) -> float:
        """How long the command takes with the original."""
        return shell.require(self.step, self.command, seed).seconds

    def run(self, candidate: Version, seed: Version, shell: Shell) -> Evaluation:
        shell.require(self.step, self.command, candidate, merged=True)
        return PASSED


class OutputCheck:
    """A command must succeed, and print and write what it does with the original."""

    def __init__(self, step: str, command: str, baseline: Baseline, tolerance: float) -> None:
        self._step, self._command, self._baseline, self._tolerance = step, command, baseline, tolerance
        self._samples: list[Sample] = []
        self._transcripts: dict[str, Transcript] = {}
        self._runs: deque[tuple[Version, Finished]] = deque(maxlen=_FIRST_SAMPLES + 2)

    def take_runs(self, version: Version) -> list[Finished]:
        """Hand over the latest runs of a version, whose times a timing can use."""
        taken = [run for run in self._runs if run[0] == version]
        for run in taken:
            self._runs.remove(run)
        return [done for _, done in taken]

    def seconds(self, seed: Version, shell: Shell) -> float:
        """How long the command takes with the original."""
        self._learn_original([], seed, shell)
        return self._samples[0][_STDOUT].seconds

    def run(self, candidate: Version, seed: Version, shell: Shell) -> Evaluation:
        known = (self._samples[:1] or [self._sample(seed, shell)]) if candidate == seed else []
        # The original runs first. Otherwise a clock could tick after the candidate, and then seem to be stable.
        self._learn_original(known, seed, shell)
        sample = known[0] if known else self._sample(candidate, shell)
        if self._difference(sample) and not candidate.seconds:
            # What was stable in the first runs may still change, as the date does.
            again = sample if candidate == seed else of_the_original(lambda: self._sample(seed, shell))
            if self._difference(again):
                self._learn([*self._samples[: _MAX_SAMPLES - 1], again])
        if difference := self._difference(sample):
            return rejection(f"It does not behave as the original does.\nWith `{self._command:.200}`, {difference}.")
        lines = sum(self._transcripts[name].size for name in (_STDOUT, _STDERR))
        files = sum(one.size > 0 for name, one in self._transcripts.items() if name not in (_STDOUT, _STDERR))
        return Evaluation(Outcome.OK, metrics={"lines_compared": lines, "files_compared": files})

    def _learn_original(self, known: list[Sample], seed: Version, shell: Shell) -> None:
        if not self._samples:
            more = (self._sample(seed, shell) for _ in range(_FIRST_SAMPLES - len(known)))
            self._learn(self._baseline.get(f"{self._step} output", lambda: [*known, *more]))

    def _learn(self, samples: list[Sample]) -> None:
        self._samples = samples
        self._transcripts = {
            # Test runners print in the order in which their tests end.
            name: Transcript([sample[name] for sample in samples], ordered=self._step != "test")
            for name in samples[0]
            if all(name in sample for sample in samples)
        }

    def _difference(self, sample: Sample) -> str:
        for name, transcript in self._transcripts.items():
            if name not in sample:
                return f"the {name} is not written"
            if name == _STDERR and not transcript.size:  # A new compiler's warning is no change of behaviour.
                continue
            if difference := transcript.difference(sample[name], self._tolerance):
                return f"the {name} {difference}"
        return ""

    def _sample(self, version: Version, shell: Shell) -> Sample:
        done = shell.require(self._step, self._command, version)
        self._runs.append((version, done))
        texts = {_STDOUT: done.stdout, _STDERR: "" if _DIAGNOSTIC.search(done.stderr) else done.stderr}
        texts = {
            name: _without_places(without_reports(text, done.stdout), version.files) for name, text in texts.items()
        }
        for name in sorted(name for name in shell.written() if not _PRODUCT.search(name))[:_MAX_FILES]:
            data = shell.read(name, _MAX_FILE_BYTES)
            if data is not None and not data.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe")):
                texts[f"file {name}"] = without_reports(_as_text(name, data), "")
        return {name: Output(text, done.seconds) for name, text in texts.items()}


def _without_places(text: str, edited: Collection[str]) -> str:
    """Leave out the lines that name an edited file, as warnings and coverage do, and the code that a warning quotes."""
    names = "|".join(re.escape(PurePosixPath(name).name) for name in edited)
    if not re.search(names, text):
        return text
    return re.sub(rf"(?m)^.*\b(?:{names})\b(?:.*Warning: .*\n +)?.*\n?", "", text)


def _as_text(name: str, data: bytes) -> str:
    """Text and arrays are compared number by number, and anything else by a hash."""
    with suppress(ValueError, EOFError, MemoryError):
        if len(data) <= _MAX_TEXT_BYTES and name.endswith(".npy"):
            array = np.load(io.BytesIO(data), allow_pickle=False)
            return "\n".join(map(str, [array.dtype, array.shape, *array.ravel().tolist()]))
        if len(data) <= _MAX_TEXT_BYTES and b"\0" not in data:
            return data.decode()
    return f"contents with the hash x{hashlib.sha256(data).hexdigest()[:16]}"
