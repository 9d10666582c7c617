"""`skerry reject`: a request waits in the run's inbox, and whoever holds the folder's lock carries it out."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from skerry.engine.exporting import export_programs
from skerry.evolve.errors import InputError, SkerryError
from skerry.evolve.methods.epochs.oracle import best_to_export
from skerry.evolve.search.rejections import Rejections
from skerry.evolve.store import inbox
from skerry.evolve.store.lock import is_locked
from skerry.evolve.store.reader import reading, stored_version
from skerry.evolve.store.rejections import check_rejectable
from skerry.evolve.store.schema import EXPORT, MANIFEST, VERSION
from skerry.evolve.store.writer import Store, writing
from skerry.evolve.system.interrupts import run_to_end
from skerry.evolve.types import Direction

_POLL_SECONDS, _ANSWER_POLL_SECONDS, _PATIENCE_SECONDS = 0.25, 0.02, 30


def reject(folder: Path, id: int, why: str, say: Callable[[str], None]) -> bool:
    """Have an attempt withdrawn. Returns False if a live run has not got to it yet, and the request still waits."""
    with reading(folder) as run:
        check_rejectable(run, id)
        direction = run.record.problem.direction
    if stored_version(folder) < VERSION:
        if is_locked(folder):
            raise InputError(f"An older Skerry is running in {folder}. Stop it, and then reject the attempt.")
        say(f"{folder} moves to format {VERSION}, as on a resume. An older Skerry cannot open it afterwards.")
    request = inbox.post(folder, "rejection", json.dumps({"id": id, "why": why}))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while request.exists() and time.monotonic() < deadline:
        if is_locked(folder):
            time.sleep(_ANSWER_POLL_SECONDS)
        else:
            run_to_end(_take_in_stopped_run(folder, direction))
    return not request.exists()


async def _take_in_stopped_run(folder: Path, direction: Direction) -> None:
    try:
        with writing(folder, direction) as store:
            await RejectionInbox(store, Rejections(store)).take()
    except SkerryError:
        if not is_locked(folder):  # Otherwise another writer came first, and takes the request.
            raise


class RejectionInbox:
    """Carries out the requests that wait. `on_rejection` is told each id, once the store has changed."""

    def __init__(
        self, store: Store, rejections: Rejections, on_rejection: Callable[[int], None] = lambda id: None
    ) -> None:
        self._store, self._rejections, self._on_rejection = store, rejections, on_rejection

    async def take(self) -> None:
        """A request's file goes last, so that a kill loses nothing and its sender knows when all is done."""
        messages = inbox.messages(self._store.folder, "rejection")
        for request in (json.loads(message.text) for message in messages):
            try:
                self._rejections.reject(request["id"], request["why"])
            except InputError:  # An earlier request has withdrawn it, or its evaluation has failed meanwhile.
                continue
            self._on_rejection(request["id"])
        if messages:
            await self._renew_export()
        for message in messages:
            message.path.unlink(missing_ok=True)

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """Take requests throughout the block, whatever else the run is doing."""

        async def watch() -> None:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                with suppress(SkerryError):  # If it still fails when the run ends, it is raised then.
                    await self.take()

        await self.take()
        watching = asyncio.create_task(watch())
        try:
            yield
        finally:
            if not watching.cancel():
                watching.result()
        await self.take()
        await self._renew_export()  # The run may have chosen what to export before a rejection came.

    async def _renew_export(self) -> None:
        """Write the run's own export again if it offers a withdrawn program. Nothing is evaluated for that."""
        folder = self._store.folder / EXPORT
        try:
            offered = [program["id"] for program in json.loads((folder / MANIFEST).read_bytes())["programs"]]
        except (OSError, ValueError, LookupError, TypeError):  # There is no export of ours.
            return
        if not self._rejections.withdrawn.isdisjoint(offered):
            await export_programs(self._store, best_to_export(self._store, len(offered)), folder, None)
