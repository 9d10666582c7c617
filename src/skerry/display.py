"""A run's progress: a live panel on a terminal, and plain lines anywhere else."""

import math
import time

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from skerry.evolve.errors import dollars
from skerry.evolve.search.progress import Observer, Progress
from skerry.evolve.types import Outcome
from skerry.evolve.usage import total_usage
from skerry.terminal import duration, plural, printable, warn

_PLAIN_SECONDS, _PLAIN_SECONDS_AFTER_A_RECORD, _LIVE_SECONDS = 15, 1, 0.1
_MAX_CAUSE_CHARACTERS = 80
_NOT_FAILURES = (Outcome.OK, Outcome.DUPLICATE, Outcome.REJECTED)


class Display(Observer):
    """Shows a run on standard error."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._live: Live | None = None
        self._progress: Progress | None = None
        self._first = (0.0, 0)  # the time and the samples when this process began to search
        self._shown_at, self._waited_at, self._shown_best = -math.inf, -math.inf, 0
        self._waits: dict[str, str] = {}

    def close(self) -> None:
        if self._progress:
            self._draw(self._progress)
        if self._live:
            self._live.stop()
        self._progress = self._live = None

    def say(self, message: str) -> None:
        if self._live:
            self._console.print(Text(printable(message)))
        else:
            warn(message)

    def wait(self, topic: str, reason: str) -> None:
        self._waits[topic] = reason
        # Nothing else draws while the run waits, and a log gets no more lines than progress would give it.
        due = reason and time.monotonic() - self._waited_at >= _PLAIN_SECONDS
        if self._progress and (self._live or due):
            self._waited_at = time.monotonic()
            self._draw(self._progress)
        elif due:
            self._waited_at = time.monotonic()
            warn(f"waiting: {printable(reason)}")

    def show(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._progress is None:
            self._first = now, progress.outcomes.total()
            if self._console.is_terminal and not self._console.is_dumb_terminal:
                self._live = Live(console=self._console, redirect_stdout=False, refresh_per_second=4)
                self._live.start()
        self._progress = progress
        best = progress.best.id if progress.best else 0
        plain = _PLAIN_SECONDS if best == self._shown_best else _PLAIN_SECONDS_AFTER_A_RECORD
        if now - self._shown_at >= (_LIVE_SECONDS if self._live else plain):
            self._shown_at, self._shown_best = now, best
            self._draw(progress)

    def _draw(self, progress: Progress) -> None:
        lines = self._lines(progress)
        if not self._live:
            warn(" | ".join(lines))
            return
        bar = ProgressBar(max(1, progress.budget), progress.outcomes.total(), width=60)
        parts: list[RenderableType] = [bar, Text(""), Text(lines[0]), Text(lines[1], "bold"), *map(Text, lines[2:])]
        self._live.update(Group(*parts))

    def _lines(self, progress: Progress) -> list[str]:
        done = progress.outcomes.total()
        pace = f"{done:,}/{progress.budget:,} samples"
        if done > self._first[1]:
            rate = (done - self._first[1]) / (time.monotonic() - self._first[0])
            speed = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
            pace += f", {speed}/s, {duration(max(0, progress.budget - done) / rate)} left"
        best = f"best {progress.best.score:.8g} (#{progress.best.id})" if progress.best else "no score yet"
        lines = [pace, f"{best}, policy v{progress.policy_version}" if progress.policy_version else best]
        if spent := total_usage(progress.usage.values()).cost:
            lines[1] += f", spent {dollars(spent)}" + (f" of {dollars(progress.cap)}" if progress.cap else "")
        if done:
            lines.append(", ".join(f"{outcome} {count:,}" for outcome, count in progress.outcomes.most_common()))
        lines += _commonest_failure(progress)
        for model, usage in progress.usage.items():
            tokens = plural(usage.input_tokens + usage.output_tokens, "token")
            lines.append(f"{model}: {tokens}" if len(progress.usage) > 1 else tokens)
        lines += [f"waiting: {reason}" for reason in self._waits.values() if reason]
        return [" ".join(printable(line).split()) for line in lines]


def _commonest_failure(progress: Progress) -> list[str]:
    """The failure's kind, with the line of its latest feedback that names the cause."""
    failures = (outcome for outcome, _ in progress.outcomes.most_common() if outcome not in _NOT_FAILURES)
    if not (outcome := next(failures, None)):
        return []
    feedback = progress.latest_failures.get(outcome, "").partition("\nOutput:\n")[0].strip()
    cause = feedback.rpartition("\n")[2][:_MAX_CAUSE_CHARACTERS]
    return [f"commonest failure: {outcome}" + (f" ({cause})" if cause else "")]
