"""Writing a run's evidence to a file."""

from pathlib import Path

from skerry.engine.exporting import export_text
from skerry.engine.finals import ranked_by
from skerry.evaluators.scoring.verdicts import Verdict
from skerry.evidence.gathering import evidence_for
from skerry.evidence.markdown import as_markdown
from skerry.evolve.errors import SkerryError
from skerry.evolve.store.reader import Reader

SUMMARY = "summary.md"


def write_summary(run: Reader, path: Path, verdict: Verdict | None = None) -> None:
    """Write the evidence for the best program, if there is one. A `verdict` is one that the run has not stored."""
    for best in ranked_by(verdict, run, 1) if verdict else run.best(1):
        try:
            export_text(run, path, as_markdown(evidence_for(run, best, verdict)))
        except OSError as error:
            raise SkerryError(f"Cannot write to {path}: {error.strerror}.") from None


def add_summary(run: Reader, export: Path, verdict: Verdict | None = None) -> None:
    """Every export of a repository's run has its summary, so that none is left beside a newer patch."""
    if run.record.edited_files:
        write_summary(run, export / SUMMARY, verdict)
