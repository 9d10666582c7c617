"""Keeping a run's waits in its store, for `status` and the report."""

import time
from typing import Any

from skerry.evolve.search.progress import Observer, Progress
from skerry.evolve.store.reporting import WAIT, holds_run_up
from skerry.evolve.store.writer import Store


class WaitRecorder(Observer):
    """Passes everything on to a display. A wait is stored as it begins and as it ends, so a kill cannot hide it."""

    def __init__(self, display: Observer, store: Store) -> None:
        self._display, self._store = display, store
        self._open: dict[str, dict[str, Any]] = {}

    def close(self) -> None:
        self._display.close()

    def say(self, message: str) -> None:
        self._display.say(message)

    def show(self, progress: Progress) -> None:
        self._display.show(progress)

    def wait(self, topic: str, reason: str) -> None:
        self._display.wait(topic, reason)
        if reason and topic not in self._open:
            self._open[topic] = {"topic": topic, "reason": reason, "began": time.time(), "seconds": None}
            self._keep(self._open[topic])
        elif not reason and (wait := self._open.pop(topic, None)):
            self._keep(wait | {"seconds": time.time() - wait["began"]})
        self._store.record.waiting = reason or next((wait["reason"] for wait in self._open.values()), None)

    def _keep(self, wait: dict[str, Any]) -> None:
        if holds_run_up(wait["topic"]):
            self._store.add_entry(WAIT, wait)
