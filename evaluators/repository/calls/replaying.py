"""Running the recorder and the replay in the sandbox. The pickled arguments are opaque text on this side."""

import json
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from skerry.evaluators.repository.calls.answers import Answer
from skerry.evaluators.repository.calls.boundary import Boundary
from skerry.evaluators.repository.shell import Failed, Shell, Version

_FOLDER = ".skerry-calls"
_MAX_BYTES = 2**29
_HERE = "{working copy}"
_PATIENCE_SECONDS, _PATIENCE_FACTOR = 20, 50  # A first call may have to compile something.
_MUTANT_SECONDS = 2


@dataclass
class Case:
    """One call, with what the original does with it."""

    id: int
    function: str
    data: str
    snapshots: Mapping[str, bool]  # It holds copies of instances of these editable classes, with private state or not.
    items: int | None
    repeats: int = 0  # The benchmark makes it this often.
    raised: bool = False  # It raised an exception when it was recorded.
    like: int | None = None  # It differs little from the case with this id.
    is_variation: bool = False
    call: str = ""
    expected: Answer = field(default_factory=dict)
    changes_arguments: bool = False
    seconds: float = 1  # The call itself takes this long, and `cost` with all that goes with it.
    cost: float = 0
    again: float | None = None  # It takes this long the second time, if the original remembers anything.


class Interpreter(NamedTuple):
    """How the recorded commands ran Python, and the pickled objects that many cases share."""

    executable: str
    path: Sequence[str]
    shared: Mapping[str, str] = {}


class Replayed(NamedTuple):
    """The lines that a replay wrote, merged by the id of their case."""

    lines: Mapping[int, Mapping[str, Any]]
    patches: Sequence[str]
    shared: Mapping[str, str]
    ending: str  # This says why cases may be missing.


class Replayer:
    """Runs the guest package on the versions of one repository."""

    def __init__(self, boundary: Boundary, shell: Shell) -> None:
        self._boundary, self._shell = boundary, shell
        project = {"modules": boundary.modules, "open": boundary.open_classes()}
        self._files = _guest_files() | {f"{_FOLDER}/project.json": json.dumps(project)}

    def record(self, command: str, seed: Version) -> list[dict[str, Any]]:
        """Run a command on the original, and give what each of its Python processes recorded, even if it fails."""
        texts, _ = self._boundary.instrumented(str(self._shell.folder / _FOLDER))
        self._run(command, seed, texts)
        names = sorted(name for name in self._shell.written() if name.startswith(f"{_FOLDER}/recorded-"))
        recordings = []
        for name in names:
            with suppress(ValueError):  # Its process was ended while it wrote.
                text = (self._shell.read(name, _MAX_BYTES) or b"").decode()
                recordings.append(json.loads(text.replace(str(self._shell.folder), _HERE)))
        return recordings

    def replay(
        self,
        version: Version,
        python: Interpreter,
        cases: Sequence[Case],
        *,
        warm_ups: Sequence[Case] | None = None,
        hash_seed: int = 0,
        variation_seconds: float = 0,
    ) -> Replayed:
        """Make calls on a version. With `warm_ups`, those that the benchmark repeats are also timed a second time."""
        here, patience = str(self._shell.folder), _MUTANT_SECONDS if version.seconds else _PATIENCE_SECONDS

        def planned(case: Case) -> dict[str, Any]:
            wanted = {
                name: getattr(case, name)
                for name in ("id", "function", "data", "items", "repeats", "changes_arguments")
            }
            again = warm_ups is not None and case.repeats > 1
            return wanted | {"again": again, "limit": patience + _PATIENCE_FACTOR * case.seconds}

        plan = {
            "path": [
                path.replace(_HERE, here)
                for path in (*python.path, *(f"{_HERE}/{one}" for one in self._boundary.roots))
            ],
            "modules": sorted({self._boundary.modules[case.function.rpartition(":")[0]] for case in cases}),
            "shared": python.shared,
            "cases": list(map(planned, cases)),
            "warm_ups": list(map(planned, warm_ups or ())),
            "variation_seconds": variation_seconds,
            "literals": self._boundary.literals() if variation_seconds else [],
        }
        executable = shlex.quote(python.executable.replace(_HERE, here))
        command = f"PYTHONHASHSEED={hash_seed} PYTHONPATH={_FOLDER}:$PYTHONPATH {executable} -m skerry_calls.replay"
        ending = self._run(command, version, {f"{_FOLDER}/plan.json": json.dumps(plan)})
        lines: dict[int, dict[str, Any]] = defaultdict(dict)
        for text in (self._shell.read(f"{_FOLDER}/answers.jsonl", _MAX_BYTES) or b"").splitlines():
            with suppress(ValueError, AttributeError, TypeError, RecursionError):
                line = json.loads(text)
                lines[line.get("id", -1)] |= line
        whole = lines.pop(-1, {})
        return Replayed(lines, whole.get("patches", []), whole.get("shared", {}), ending)

    def _run(self, command: str, version: Version, files: Mapping[str, str]) -> str:
        try:
            done = self._shell.run(command, version, files={**self._files, **files})
        except Failed as failure:
            if not failure.is_the_programs_fault:
                raise
            return failure.reply.result.feedback
        return f"Its process ended with status {done.status}.{done.excerpt}"


@cache
def _guest_files() -> dict[str, str]:
    """The candidate's Python may lack cloudpickle, which is pure Python, so it gets the one that is installed here."""
    folders = {"skerry_calls": Path(__file__).with_name("guest"), "cloudpickle": Path(cloudpickle.__file__).parent}
    return {
        f"{_FOLDER}/{name}/{path.name}": path.read_text(encoding="utf-8")
        for name, folder in folders.items()
        for path in folder.glob("*.py")
    }
