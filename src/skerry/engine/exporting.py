"""Writing what a run found: programs with their scores and lineage, traces, and the adapter."""

import json
import re
import shutil
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

from skerry.display import Display
from skerry.engine import identity
from skerry.engine.finals import Finals, ranked_by
from skerry.engine.models import fetch_adapter
from skerry.engine.stored_problem import problem_of
from skerry.evaluators.pools.base import Pool
from skerry.evaluators.pools.local import LocalPool
from skerry.evaluators.reply import evaluator_failure
from skerry.evaluators.repository.edits import EditedFile, masked_lines, patch_of
from skerry.evaluators.scoring.factory import PoolEvaluatorFactory
from skerry.evaluators.scoring.trials import describe_comparison
from skerry.evaluators.scoring.verdicts import Verdict
from skerry.evolve.code.blocks import split_files
from skerry.evolve.config.loading import validate
from skerry.evolve.config.settings import Settings
from skerry.evolve.errors import BudgetSpent, InputError, SkerryError, listed
from skerry.evolve.problem import Problem
from skerry.evolve.search.progress import Observer
from skerry.evolve.speedups import describe_speedup
from skerry.evolve.store.adapters import CONFIG, WEIGHTS, find_adapter, is_remote
from skerry.evolve.store.epochs import describe_epoch
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.schema import MANIFEST
from skerry.evolve.store.verdicts import describe_verdict, is_measured, stored_verdict
from skerry.evolve.store.writer import Store
from skerry.evolve.system.files import write_files
from skerry.evolve.system.secrets import MASK, masked, masked_json
from skerry.evolve.types import Outcome, Program
from skerry.terminal import warn

DEFAULT_TOP = 5
_OF_THE_SERVER = ("model", "api_base", "api")


async def final_checks(store: Store, pool: Pool, observer: Observer) -> None:
    """Store the holdout scores and the drawing, so that they outlive the problem's folder."""
    best = store.best(DEFAULT_TOP)
    if "holdout" in pool.functions:
        for program in [*best, *filter(None, [store.program(0)])]:
            if store.holdout(program.id) is None:
                try:
                    result = await pool.holdout(program.source, start=store.start(program.id))
                except BudgetSpent:
                    result = evaluator_failure("its judge could pass stop.cost")
                store.add_holdout(program.id, result)
                if result.outcome is not Outcome.OK:
                    observer.say(f"Program {program.id} has no holdout score ({result.outcome}): {result.feedback}")
    if "draw" in pool.functions and (solution := store.solution(best[0].id)):
        store.record.drawing = {"id": best[0].id, "svg": await pool.draw(solution)}


async def verdict_for_export(run: Reader) -> Verdict | None:
    """Try the best programs of a run that is live or was interrupted, as its end would have. Nothing is stored."""
    is_in_doubt = is_measured(run) or run.record.edited_files
    if not is_in_doubt or stored_verdict(run) is not None or all(best.id <= 0 for best in run.best(1)):
        return None
    if opened := _unchanged_problem(run):
        async with LocalPool(*opened, hidden=[run.folder]) as pool:
            if "llm" not in pool.functions:  # An export spends no money.
                return await Finals(*opened, PoolEvaluatorFactory(*opened, pool), Display()).verdict(run)
    reason = "an export asks no judge" if opened else "the problem has changed or is gone"
    warn(f"The best program has had no fresh runs. It cannot get them here, since {reason}. A resume gives it those.")
    return None


def _unchanged_problem(run: Reader) -> tuple[Problem, Settings] | None:
    try:
        problem, settings = problem_of(run.folder), validate(run.record.settings)
    except InputError:
        return None
    return None if identity.changes(problem, settings, run) else (problem, settings)


def pool_of(run: Reader) -> AbstractAsyncContextManager[Pool | None]:
    """The run's evaluator, if its problem can be found and has not changed."""
    opened = _unchanged_problem(run)
    if not opened or (isinstance(evaluator := opened[0].evaluate, Path) and not evaluator.exists()):
        return nullcontext()
    return LocalPool(*opened, hidden=[run.folder], refuses_early=False)  # Most exports run no program.


async def export_programs(
    run: Reader, programs: Sequence[Program], folder: Path, pool: Pool | None, verdict: Verdict | None = None
) -> list[Path]:
    """Each file is the exact source that was scored, and the manifest holds the rest. A `verdict` is not stored."""
    record = run.record.problem
    entries, texts = [], {}
    for rank, program in enumerate(programs, 1):
        stem, files = f"rank-{rank}", split_files(program.source, record.filename)
        if len(files) == 1:
            texts[name := stem + Path(record.filename).suffix] = program.source
        else:
            name = stem
            texts |= {f"{stem}/{path}": text for path, text in files.items()}
        entry: dict[str, Any] = {"rank": rank, "file": name, "id": program.id, "score": program.score}
        entry |= {"holdout": await _holdout(run, program, pool), "metrics": program.metrics}
        if speedup := describe_speedup(program.metrics):
            entry["timing"] = speedup
        if evidence := _evidence(run, program, verdict):
            entry["verdict"] = evidence
        if run.record.edited_files and (patch := _patch(run, program, verdict)):
            texts[f"{stem}.patch"], entry["patch"] = patch, f"{stem}.patch"
        entry |= {"cases": dict(program.cases)} if program.cases else {}
        if solution := run.solution(program.id):
            texts[f"{stem}.solution.json"] = solution + "\n"
            entry |= {"solution": f"{stem}.solution.json", "verified": await _verified(solution, pool)}
        if pool and "start" in pool.functions and (start := run.start(program.id)):
            texts[f"{stem}.start.json"] = start + "\n"
        entries.append(entry | {"lineage": run.lineage(program.id)})
    manifest: dict[str, Any] = {
        "problem": record.name,
        "direction": record.direction,
        "programs": entries,
        "files": list(texts),
    }
    if epoch := describe_epoch(run):  # The state holds the opponents' ids, the tests or the scorer.
        manifest["epoch"] = epoch | dict(run.record.epoch.state)
    _replace_export(folder, texts | {MANIFEST: json.dumps(manifest, indent=2, allow_nan=False) + "\n"})
    return [folder / str(entry["file"]) for entry in entries]


def export_traces(run: Reader, path: Path) -> None:
    """Write every attempt as a line of JSON."""
    _refuse_own_file(run, path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(masked_json(json.dumps(trace, allow_nan=False)) + "\n" for trace in run.traces())


def export_text(run: Reader, path: Path, text: str) -> None:
    """Write a text about the run."""
    _refuse_own_file(run, path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="replace"))


def export_patch(run: Reader, path: Path, verdict: Verdict | None) -> None:
    """Write the best program as a patch for its repository. It is empty if the seed is the best."""
    if not run.record.edited_files:
        raise InputError("--patch is for a run on a repository. `skerry show DIR --diff` shows any run's changes.")
    _refuse_own_file(run, path)
    path.parent.mkdir(parents=True, exist_ok=True)
    (best,) = ranked_by(verdict, run, 1) if verdict else run.best(1)
    path.write_bytes((patch := masked(_patch(run, best, verdict))).encode())
    if mask := MASK.search(patch):
        warn(f"The patch has {mask[0]} in place of a key. Put the key's value there before you apply it.")
    if changed := _repository_changes(run):
        warn(
            f"The repository has changed since the run: {changed}. The patch was made and scored before that. "
            f"`skerry resume {run.folder} --rescore` scores it on the repository as it is now."
        )


def _repository_changes(run: Reader) -> str:
    """If the problem can no longer be read, the edited files can still be compared."""
    with suppress(InputError):
        changed = identity.changes(problem_of(run.folder), validate(run.record.settings), run)
        return ", ".join(part for part in changed if part.startswith(identity.REPOSITORY))
    root, edited = run.record.repository, [EditedFile(*file) for file in run.record.edited_files]
    return listed([file.name for file in edited if root and not _holds(Path(root, file.name), file.original)])


def _holds(path: Path, text: str) -> bool:
    with suppress(OSError):
        return masked_lines(path.read_bytes().decode(errors="replace")) == masked_lines(text)
    return False


def _evidence(run: Reader, program: Program, verdict: Verdict | None) -> str | None:
    if verdict:
        return verdict.text if program.id == verdict.winner else None
    return describe_verdict(run) if program.id == run.best(1)[0].id else None


def _patch(run: Reader, program: Program, verdict: Verdict | None) -> str:
    """The line above the diff says what it gains, and `git apply` skips it."""
    diff = patch_of(program.source, [EditedFile(*file) for file in run.record.edited_files])
    seed = run.seed()
    assert seed
    result = describe_speedup(program.metrics) or f"score {program.score:.10g}, against {seed.score:.10g} before"
    evidence = _evidence(run, program, verdict) or ""
    is_whole = evidence and (verdict or stored_verdict(run))
    heading = evidence if is_whole else f"{result}. {describe_comparison(program.metrics)} {evidence}"
    return f"Skerry's attempt {program.id}: {' '.join(heading.split())}\n\n{diff}" if diff else ""


def _refuse_own_file(run: Reader, path: Path) -> None:
    if path.resolve().parent == run.folder.resolve() and path.name.startswith("run."):
        raise InputError(f"{path} belongs to the run. Choose another name.")


async def export_adapter(run: Reader, folder: Path) -> None:
    """Copy or download the run's newest adapter, without the optimiser's state."""
    adapter = find_adapter(run.folder)
    if is_remote(adapter):
        await fetch_adapter(validate({key: run.record.settings[key] for key in _OF_THE_SERVER}), adapter, folder)
        return
    folder.mkdir(parents=True, exist_ok=True)
    for name in (CONFIG, WEIGHTS):
        shutil.copyfile(adapter / name, folder / name)


async def _holdout(run: Reader, program: Program, pool: Pool | None) -> float | None:
    tried = program.id in run.holdouts()
    if tried or not pool or "holdout" not in pool.functions:
        return run.holdout(program.id)
    return (await pool.holdout(program.source, start=run.start(program.id))).score


async def _verified(solution: str, pool: Pool | None) -> dict[str, Any] | None:
    return (await pool.verify(solution)).summary() if pool and "verify" in pool.functions else None


def _replace_export(folder: Path, texts: dict[str, str]) -> None:
    """Removes only what an earlier export wrote, and overwrites nobody else's manifest."""
    earlier = []
    if (folder / MANIFEST).exists():
        try:
            earlier = [name for name in json.loads((folder / MANIFEST).read_bytes())["files"] if _is_ours(name)]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{folder / MANIFEST} is not from an export. Choose another --to.") from None
    if strange := [name for name in texts if name != MANIFEST and not _is_ours(name)]:
        raise SkerryError(f"A stored program names the file {strange[0]}, which is outside its folder.")
    try:
        for name in earlier:
            (folder / name).unlink(missing_ok=True)
        write_files(folder, {name: masked(text) for name, text in texts.items()})
    except OSError as error:
        raise SkerryError(f"Cannot write to {folder}: {error.strerror}.") from None


def _is_ours(name: str) -> bool:
    return re.match(r"rank-\d+\b", name) is not None and ".." not in Path(name).parts
