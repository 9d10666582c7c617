"""`skerry.Run`: a stored run, live or finished."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from skerry.evolve.config.defaults import cost_cap
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.search.pareto import pareto_front
from skerry.evolve.speedups import describe_speedup
from skerry.evolve.store.epochs import describe_epoch
from skerry.evolve.store.ledger import Ledger
from skerry.evolve.store.lock import is_locked
from skerry.evolve.store.operators import operator_of, operator_tallies
from skerry.evolve.store.policy_checks import describe_check
from skerry.evolve.store.reader import Reader, reading
from skerry.evolve.store.rejections import rejections
from skerry.evolve.store.schema import EXPORT
from skerry.evolve.store.summaries import why_nothing_scored
from skerry.evolve.store.teaching import describe_teaching
from skerry.evolve.store.verdicts import describe_verdict
from skerry.evolve.system.files import PathName
from skerry.evolve.types import Program
from skerry.evolve.usage import total_usage

if TYPE_CHECKING:
    import pandas as pd


class Run:
    """A run's results, as `skerry.run` and `Run.open` return them.

    It holds nothing open: each method reads the folder as it is at that moment.

    Attributes:
        folder: The run's folder.

    Example:
        >>> skerry.Run.open("runs/formula").status()["best"]["score"]  # doctest: +SKIP
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def open(cls, folder: PathName) -> Self:
        """Open a run that is finished, interrupted or live.

        Args:
            folder: The run's folder.

        Raises:
            SkerryError: The folder holds no run that this version can read.
        """
        with reading(path := Path(folder).expanduser()):
            return cls(path.absolute())

    def __repr__(self) -> str:
        return f"Run.open({str(self.folder)!r})"

    def best(self, k: int = 1) -> list[Program]:
        """Read the best programs so far.

        Args:
            k: The most programs to return.

        Returns:
            The Programs, the best first. The list is empty if the problem has no seed and nothing has scored.
        """
        with reading(self.folder) as run:
            return run.best(_at_least_one(k))

    def status(self) -> dict[str, Any]:
        """Read how far the run has come.

        Returns:
            What `skerry status --json` prints. Among its keys are `running`, `stopped` (the rule that ended the run),
            `samples`, `outcomes`, `cost` and `operators`. `seed` and `best` each have a `score` and a `holdout`.
            `verdict` gives the evidence for the best program, where scores are times or vary.
            `policy_check` compares the trained model with its base model, if the run has measured that.
        """
        with reading(self.folder) as run:
            running = is_locked(self.folder)
            problem, settings, usage = run.record.problem, run.record.settings, run.usage(reserved=not running)
            seed, best, outcomes = run.seed(), next(iter(run.best(1)), None), run.outcomes()
            return {
                "problem": problem.name,
                "direction": problem.direction,
                "running": running,
                "stopped": run.record.stopped,
                "error": run.record.error,
                "waiting": run.record.waiting if running else None,
                "samples": (samples := run.samples()),
                "budget": settings.get("samples"),
                "pending": samples - sum(outcomes.values()),
                "outcomes": outcomes,
                "rejections": rejections(run),
                "epoch": describe_epoch(run),
                "seed": {"score": seed.score if seed else None, "holdout": run.holdout(0)},
                "best": {"id": best.id, "score": best.score, "holdout": run.holdout(best.id)}
                if best
                else dict.fromkeys(["id", "score", "holdout"]),
                "timing": describe_speedup(best.metrics if best else {}) or None,
                "verdict": describe_verdict(run),
                "best_operator": operator_of(run, best.id) if best else None,
                "operators": operator_tallies(run),
                "teaching": describe_teaching(run),
                "best_known": problem.best_known,
                "model": settings.get("model"),
                "policy_version": run.policy_version(),
                "policy_check": describe_check(run),
                "seconds": run.seconds(),
                "cost": total_usage(usage.values()).cost + Ledger(self.folder).spent_explaining(),
                "cap": cost_cap(settings.get("stop", {}).get("cost")),
                "cached_share": total_usage(usage.values()).cached_share,
                "usage": {model: totals._asdict() for model, totals in usage.items()},
                "protections": run.record.protections,
            }

    def dataframe(self) -> "pd.DataFrame":
        """Read every attempt into a pandas DataFrame.

        Returns:
            One row for each attempt, the seeds first. A metric `m` is the column `metrics.m`, and a case `c` is
            `cases.c`.
        """
        import pandas as pd

        # Arrow would copy every text, and a prompt once for each of its replies.
        with reading(self.folder) as run, pd.option_context("mode.string_storage", "python"):
            frame = pd.DataFrame(map(_flattened, run.traces()))
            if frame.empty:
                frame = pd.DataFrame(columns=["id", "island", "proposal", "operator", "outcome", "score"])
            frame["holdout"] = frame["id"].map(run.holdouts())
        return frame.astype({"island": "Int64", "proposal": "Int64", "score": float, "holdout": float})

    def export(
        self,
        to: PathName | None = None,
        *,
        top: int = 5,
        front: bool = False,
        traces: PathName | None = None,
        adapter: PathName | None = None,
        patch: PathName | None = None,
        summary: PathName | None = None,
    ) -> list[Path]:
        """Write the best programs to a folder, with a `manifest.json` of their scores and lineage.

        Args:
            to: The folder. The default is `export/` in the run's folder.
            top: The most programs to write.
            front: Write the Pareto front instead, for a problem that has `objectives`.
            traces: A JSON Lines file to which every attempt is also written.
            adapter: A folder to which the LoRA is also written, in PEFT's layout.
            patch: A file to which the best change to a repository is also written, for `git apply`.
            summary: A file to which the evidence for the best program is also written, in Markdown.

        Returns:
            The paths of the programs, the best first.

        Raises:
            SkerryError: No program has scored, the run lacks what was asked for, or a file cannot be written.
        """
        from skerry.engine import exporting
        from skerry.engine.finals import ranked_by
        from skerry.evidence.summary import add_summary, write_summary
        from skerry.evolve.methods.epochs.oracle import best_to_export
        from skerry.evolve.system.interrupts import run_to_end

        async def write(run: Reader, programs: Sequence[Program]) -> list[Path]:
            folder = Path(to) if to else self.folder / EXPORT
            async with exporting.pool_of(run) as pool:
                paths = await exporting.export_programs(run, programs, folder, pool, verdict)
            add_summary(run, folder, verdict)
            return paths

        with reading(self.folder) as run:
            programs = _front(run) if front else best_to_export(run, _at_least_one(top))
            if (verdict := run_to_end(exporting.verdict_for_export(run))) and not front:
                programs = ranked_by(verdict, run, len(programs))
            try:
                if adapter:
                    run_to_end(exporting.export_adapter(run, Path(adapter)))
                if patch:
                    exporting.export_patch(run, Path(patch), verdict)
                if summary:
                    write_summary(run, Path(summary), verdict)
                if traces:
                    exporting.export_traces(run, Path(traces))
            except OSError as error:
                raise SkerryError(f"Cannot export: {error}.") from None
            if not programs:
                raise SkerryError(why_nothing_scored(run))
            return run_to_end(write(run, programs))


def _flattened(trace: dict[str, Any]) -> dict[str, Any]:
    for table in ("metrics", "cases", "earlier_scores"):
        trace |= {f"{table}.{name}": value for name, value in trace.pop(table, {}).items()}
    return trace


def _front(run: Reader) -> list[Program]:
    if not (objectives := run.record.problem.objectives):
        raise InputError("A Pareto front needs several objectives, and this run's problem has one score.")
    return pareto_front(run.programs(), objectives)


def _at_least_one(count: int) -> int:
    if count < 1:
        raise InputError(f"Ask for at least 1 program, not {count}.")
    return min(count, 2**62)
