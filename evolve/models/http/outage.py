"""How long a server has been failing, and what the user is told of it."""

import time
from collections.abc import Callable

from skerry.evolve.models.http.failures import Failure, Kind

_LONG_SECONDS = 30


class Outage:
    """The time since a server last worked. A brief failure is said only if it is the first of its kind."""

    def __init__(self, url: str, say: Callable[[str], None], wait: Callable[[str, str], None]) -> None:
        self._url, self._say, self._wait = url, say, wait
        self._began: float | None = None
        self._said = False
        self._seen: set[tuple[Kind, int]] = set()

    @property
    def seconds(self) -> float:
        """The time since the first failure that no good answer has followed."""
        return 0 if self._began is None else time.monotonic() - self._began

    def report(self, failure: Failure, patience: float) -> None:
        """Show a failure that will be retried, for up to `patience` seconds if that is not zero."""
        self._began = self._began or time.monotonic()
        kind, trouble = (failure.kind, failure.status), f"{self._url} {failure.reason[:200]}"
        self._wait(self._url, trouble)
        if not self._said and (kind not in self._seen or self.seconds > _LONG_SECONDS):
            plan = f"Waiting up to {patience:g} s for it to work again (api.outage_seconds)."
            if failure.kind is Kind.QUEUED:
                plan = "It is busy with other requests, so fewer are sent at once."
            self._say(f"{trouble}\n{plan if patience else 'Trying again.'}")
            self._said = True
        self._seen.add(kind)

    def end(self) -> None:
        """Stop showing the wait, if there is one."""
        if self._began is not None:
            self._began, self._said = None, False
            self._wait(self._url, "")
