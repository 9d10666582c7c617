"""How the pools serve a change: as a repository whose copy is taken back to the revision."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from skerry.evaluators.kinds import WorkerSetup
from skerry.evaluators.repository.built import is_machine_code
from skerry.evaluators.repository.changes.plan import Plan
from skerry.evaluators.repository.changes.runner import ChangeRunner
from skerry.evaluators.repository.kind import RepositoryKind
from skerry.evaluators.repository.listing import snapshot_of
from skerry.evaluators.repository.overlay import folders_above
from skerry.evaluators.repository.problem import RepositoryProblem
from skerry.evaluators.repository.runner import Checkout
from skerry.evaluators.repository.shell import Version
from skerry.evaluators.repository.withheld import IgnoredFiles
from skerry.evolve.config.settings import Settings


@dataclass(frozen=True, kw_only=True)
class ChangeProblem(RepositoryProblem):
    """Its programs are the names of the plan's variants."""

    plan: Plan

    @property
    def disk_bytes(self) -> int:
        originals = (one.old for one in self.plan.comparison.differences.values())
        return super().disk_bytes + sum(len(old.data) + 4096 for old in originals if old)


class ChangeKind(RepositoryKind):
    """Both sides get the working tree's dependencies and build outputs."""

    problem: ChangeProblem

    @contextmanager
    def prepare(self, settings: Settings) -> Iterator[WorkerSetup]:
        table, listing, plan = self.problem.table, self.problem.listing, self.problem.plan
        with super().prepare(settings) as setup, snapshot_of(table.path, {}) as store:
            assert setup.workspace
            snapshot, baseline = setup.workspace.temporary
            _revert(snapshot, plan)
            _renew([snapshot / name for name in (*plan.comparison.tracked, *plan.shared)])
            ignored = IgnoredFiles(snapshot, listing.ignored, listing.included, listing.left_out)
            checkout = Checkout(table, plan.edited, settings.checks, snapshot, baseline, ignored)
            runner = partial(ChangeRunner, _versions(plan, store), checkout)
            yield replace(setup, workspace=replace(setup.workspace, runner=runner))


def _revert(snapshot: Path, plan: Plan) -> None:
    differences = {name: one for name, one in plan.comparison.differences.items() if name not in plan.shared}
    for name in (name for name, one in differences.items() if one.new):
        (snapshot / name).unlink(missing_ok=True)
        for folder in reversed(folders_above(name)):
            if not any((snapshot / folder).iterdir()):
                (snapshot / folder).rmdir()
    for name, (old, _) in differences.items():
        # The folders of the revision are real ones, so a link here would lead out of the copy.
        for link in filter(Path.is_symlink, (snapshot / folder for folder in folders_above(name))):
            link.unlink()
        if old and not os.path.lexists(snapshot / name):
            old.write(snapshot / name)


def _versions(plan: Plan, store: Path) -> dict[str, Version]:
    copies: dict[str, str | None] = dict.fromkeys(plan.comparison.differences)
    for number, (name, difference) in enumerate(plan.comparison.differences.items()):
        if difference.new:
            difference.new.write(store / str(number))
            copies[name] = str(store / str(number))
    _renew([Path(copy) for copy in copies.values() if copy])
    return {
        title: Version(variant.texts, others={name: copies[name] for name in variant.others})
        for title, variant in plan.variants.items()
    }


def _renew(paths: list[Path]) -> None:
    """Make sources newer than whatever was built from either side, so that a build trusts none of that."""
    now = time.time()
    for path in paths:
        if path.is_file() and os.path.realpath(path) == str(path):
            os.utime(path, (1, 1) if is_machine_code(path) else (now, now))
