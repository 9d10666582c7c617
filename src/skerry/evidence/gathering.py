"""Gathering the evidence for a run's best program from what the run has stored."""

import difflib
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from skerry.evaluators.repository.edits import EditedFile, files_of
from skerry.evaluators.repository.parts.outline import parts_of
from skerry.evaluators.repository.parts.part import Role
from skerry.evaluators.scoring.verdicts import Verdict
from skerry.evidence import coverage
from skerry.evidence.figures import UNKNOWN, Figure, is_timed, ratio, score_figure, seconds, time_figure, timed_figures
from skerry.evidence.repeating import check_command, portable
from skerry.evolve.code.blocks import split_files
from skerry.evolve.store.epochs import seed_ids
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.verdicts import describe_verdict, stored_machine, stored_verdict
from skerry.evolve.system.machine import describe_machine
from skerry.evolve.types import Program

_PROFILED_FUNCTIONS = 8
# A verdict's text is all that a run keeps of its holdout's timing, and of its last checks.
_HOLDOUT = re.compile(r"at ([\d.]+) times the seed's speed \(([\d.]+)% interval ([\d.]+) to ([\d.]+)\) on the holdout")
_COUNTS = {"calls_compared": "calls?", "lines_compared": "lines? of output", "files_compared": "written files?"}


class ChangedFile(NamedTuple):
    """A file's changed definitions, and how many lines were added and removed."""

    name: str
    definitions: list[str]
    added: int
    removed: int


@dataclass
class Evidence:
    """What a run can say of its best program. `title`, `how` and the sentences in lists hold no text of anyone else."""

    title: str
    problem: str
    attempt: int | None = None
    verdict: str = ""  # This is what the last trials found, where the figures do not tell it.
    figures: list[Figure] = field(default_factory=list)
    changes: list[ChangedFile] = field(default_factory=list)
    compared: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    profile: list[tuple[str, str, str]] = field(default_factory=list)  # A function, and its two shares of the time.
    machine: str = ""
    how: str = ""
    command: str = ""


def evidence_for(run: Reader, best: Program, verdict: Verdict | None = None) -> Evidence:
    """Gather it. A `verdict` was reached just now, for a run that has stored none."""
    seed = max(filter(None, map(run.program, seed_ids(run))), key=lambda seed: seed.fitness, default=None)
    found = portable(verdict.text if verdict else describe_verdict(run) or "", run)
    evidence = Evidence("Nothing beat the original", run.record.problem.name, verdict=found)
    evidence.machine = describe_machine() if verdict else stored_machine(run)
    if seed and best.fitness <= seed.fitness:
        evidence.profile = _profile(run.record.profiles, None)
        return evidence
    is_tried = bool(verdict or stored_verdict(run))
    evidence.attempt, evidence.title = best.id, _title(run, best, seed)
    evidence.verdict = "" if is_timed(best.metrics) and is_tried else found
    evidence.figures = _figures(run, best, seed, found)
    evidence.changes = _changes(run, best, seed)
    evidence.profile = _profile(run.record.profiles, best.id)
    commands, metrics = run.record.commands, {**best.metrics, **_counts_in(found)}
    if run.record.edited_files:
        evidence.compared = coverage.compared(metrics, commands)
        evidence.not_compared = coverage.not_compared(metrics, commands, [file.name for file in evidence.changes])
    else:
        evidence.compared = ["The problem's evaluator accepts it."]
        evidence.not_compared = ["Anything that the evaluator does not check."]
    evidence.how, evidence.command = _repetition(run, best, commands)
    return evidence


def _title(run: Reader, best: Program, seed: Program | None) -> str:
    if is_timed(best.metrics):
        return f"{ratio(best.metrics['speedup'])} as fast as the original"
    better = "higher" if run.record.problem.direction == "maximize" else "lower"
    against = f", against the original's {seed.score:.7g}" if seed else ""
    return f"A score of {best.score:.7g}{against} ({better} is better)"


def _figures(run: Reader, best: Program, seed: Program | None, found: str) -> list[Figure]:
    figures = timed_figures(best.metrics) or [score_figure("Score", seed.score if seed else None, best.score)]
    if figures[0].before == UNKNOWN and seed and (alone := seed.metrics.get("benchmark_seconds")):
        figures[0] = figures[0]._replace(before=f"{seconds(alone)} (one run)")
    if timing := _HOLDOUT.search(found):
        speedup, level, *interval = map(float, timing.groups())
        holdout = {"speedup": speedup, "speedup_interval": interval, "confidence": level / 100}
        figures.append(time_figure("Holdout", holdout))
    if (score := run.holdout(best.id)) is not None:
        figures.append(score_figure("Holdout score", run.holdout(seed.id) if seed else None, score))
    return figures


def _counts_in(found: str) -> dict[str, int]:
    sentence = found.rpartition("It matches the original on")[2]
    matches = {name: re.search(rf"([\d,]+) {words}\b", sentence) for name, words in _COUNTS.items()}
    return {name: int(match[1].replace(",", "")) for name, match in matches.items() if match and sentence != found}


def _changes(run: Reader, best: Program, seed: Program | None) -> list[ChangedFile]:
    if edited := [EditedFile(*file) for file in run.record.edited_files]:
        before, after = {file.name: file.original for file in edited}, files_of(best.source, edited)
    else:
        main = run.record.problem.filename
        before, after = split_files(seed.source if seed else "", main), split_files(best.source, main)
    return [_changed(name, before.get(name, ""), text) for name, text in after.items() if text != before.get(name)]


def _changed(name: str, old: str, new: str) -> ChangedFile:
    before, after = (
        dict.fromkeys((part.name, part.code) for part in parts_of(text, name) if part.role is not Role.STATEMENT)
        for text in (old, new)
    )
    names = dict.fromkeys(part[0] for part in (*after, *before) if (part in before) != (part in after))
    marks = [line[0] for line in difflib.unified_diff(old.splitlines(), new.splitlines(), n=0)][2:]
    return ChangedFile(name, list(names), marks.count("+"), marks.count("-"))


def _profile(profiles: Mapping[str, Any], attempt: int | None) -> list[tuple[str, str, str]]:
    """The hottest functions of either profile. That of another program than the best is no evidence for it."""
    after = profiles.get("after")
    before, after = _shares(profiles.get("before")), _shares(after if after and after["attempt"] == attempt else None)
    hottest = sorted({**before, **after}, key=lambda name: -max(before.get(name, 0), after.get(name, 0)))
    return [(name, _percent(before.get(name)), _percent(after.get(name))) for name in hottest[:_PROFILED_FUNCTIONS]]


def _percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def _shares(profile: Mapping[str, Any] | None) -> dict[str, float]:
    functions: Sequence[Mapping[str, Any]] = profile["functions"] if profile else []
    return {f"{one['file']}:{one['name']}": one["self_share"] for one in functions}


def _repetition(run: Reader, best: Program, commands: Mapping[str, Any]) -> tuple[str, str]:
    if commands and is_timed(best.metrics) and not commands["has_evaluator"]:
        how = "Run this in the repository, with the patch applied. If it is committed, add --against and its base."
        return how, check_command(run, commands)
    record = run.record.problem
    is_one_file = len(split_files(best.source, record.filename)) == 1
    program = f"rank-1{PurePosixPath(record.filename).suffix if is_one_file else ''}"
    return "Run this with the problem and the exported program.", shlex.join(["skerry", "eval", record.name, program])
