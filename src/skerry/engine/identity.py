"""Hashes of everything that decides a score, so that a run never mixes scores of two problems."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from skerry.engine import migrations
from skerry.engine.data_files import FILE, GRANT, OUTSIDE, DataFiles, grants_of
from skerry.evaluators.hashing import file_hash, object_hash, text_hash
from skerry.evaluators.kinds import INCIDENTAL
from skerry.evaluators.registry import kind_of
from skerry.evolve.config.services import split_name
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import listed
from skerry.evolve.problem import Problem
from skerry.evolve.store.migrations import OLD_DIGEST
from skerry.evolve.store.reader import Reader

REPOSITORY = "repository's files"


class Identity:
    """A problem as it is when this is made.

    Attributes:
        digest: The hashes of the seeds, direction, parameters, evaluator and so on, apart so that a change has a name.
        data: The files that evaluations read from where they lie, and that may therefore change under a live run.
    """

    def __init__(self, problem: Problem, settings: Settings, run: Path) -> None:
        self._problem, self._settings = problem, settings
        self._copied = kind_of(problem).copied_files()
        self.digest, self.data = _digest(problem, settings), DataFiles(problem, settings, run)

    def add_judge(self) -> None:
        """Count the judge, once it is known that the evaluator asks one."""
        self.digest["judge"] = _judge_of(self._settings.model_dump(include={"model", "judge"}))

    def record(self) -> dict[str, Any]:
        """What a run stores, to compare with later."""
        return {"digest": self.digest, "data": self.data.hashes, "copied": self._copied}

    def summary(self) -> dict[str, str]:
        """A short form, which is equal for runs whose scores can share an axis."""
        read = {name: self.data.hashes[name] for name in self.data.read if self.data.counts(name)}
        copied = sorted(item for item in self._copied.items() if not item[1].startswith(INCIDENTAL))
        return self.digest | ({"data": text_hash(repr([sorted(read.items()), copied]))} if read or copied else {})

    def changes_since(self, run: Reader, record: Mapping[str, Any] | None = None) -> list[str]:
        """Name what differs from the run's problem, or from another record. The list is empty if nothing does.

        A part that the record lacks decided none of its scores.
        """
        record = record or run.record.identity
        stored, now = dict(record["digest"]), dict(self.digest)
        if "judge" in stored or "judge" in now:
            # A run that names no model learns the name from its server, after the seeds are scored.
            stored["judge"] = stored.get("judge") or _judge_of(run.record.settings)
            now["judge"] = _judge_of(self._settings.model_dump(include={"model", "judge"}))
        changed = [part for part in stored if now.get(part) != stored[part]]
        if OLD_DIGEST in record:
            return changed + migrations.changes(self._problem, self._settings, record[OLD_DIGEST])
        if files := _changed_copies(record["copied"], self._copied):
            changed.append(f"{REPOSITORY} ({listed(files)})")
        data = DataFiles(self._problem, self._settings, run.folder)
        data.restore(record["data"])
        return changed + data.changes()

    def continue_from(self, record: Mapping[str, Any]) -> None:
        """Go on with the data of a record that still holds, which knows what the evaluator reads and writes."""
        if OLD_DIGEST in record:
            self.data.note(migrations.files_read(self._problem, record[OLD_DIGEST]))
        else:
            self.data.restore(record["data"])


def changes(problem: Problem, settings: Settings, run: Reader) -> list[str]:
    """Name what differs between a problem and the one whose scores the run holds."""
    return Identity(problem, settings, run.folder).changes_since(run)


def remedy(changed: Collection[str]) -> str:
    """What the user can do about a change."""
    advice = "Add --rescore to score the stored programs again and go on, or undo the change, or start a new run."
    if any(name.startswith((FILE, OUTSIDE, GRANT)) for name in changed):
        advice += "\nIf that file is no data but a cache that the evaluator writes, keep it in a folder named `cache`."
    if any(name.startswith(REPOSITORY) for name in changed):
        advice += "\nIf no command reads that file, name it in repository.exclude."
        advice += " If git ignores it and a command needs it, name it in repository.include."
    return advice


def _digest(problem: Problem, settings: Settings) -> dict[str, str]:
    parts = {
        "seed": text_hash("\0".join(problem.seeds)),
        "direction": text_hash(json.dumps([problem.direction, dict(problem.objectives)])),
        "parameters": text_hash(json.dumps(settings.parameters, sort_keys=True, default=str)),
    }
    if isinstance(problem.evaluate, Path):
        parts["evaluator"] = file_hash(problem.evaluate)
    else:
        functions = list(filter(callable, (problem.evaluate, *problem.stages, problem.holdout, problem.benchmark)))
        parts["evaluator"] = object_hash(functions, {})
    if problem.is_timed:
        parts |= {f"checks.{name}": json.dumps(value) for name, value in settings.checks.model_dump().items()}
    return parts | kind_of(problem).digest() | dict.fromkeys(grants_of(problem, settings), "granted")


def _judge_of(settings: Mapping[str, Any]) -> str:
    """A model is the same on any server or API that has its name. The text is empty until that name is known."""
    judge = settings.get("judge") or {}
    _, name = split_name(judge.get("name") or judge.get("api_base") or settings.get("model"))
    return text_hash(f"{name} {judge.get('temperature')}") if name else ""


def _changed_copies(stored: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    added = {name for name in now.keys() - stored.keys() if not now[name].startswith(INCIDENTAL)}
    altered = {name for name in stored if now.get(name, "").lstrip(INCIDENTAL) != stored[name].lstrip(INCIDENTAL)}
    return sorted(added | altered)
