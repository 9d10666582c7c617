"""What only some search methods leave behind: epochs, plans, ideas, agents' sessions and adapter updates."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from skerry.evolve.origin import Topic
from skerry.evolve.store import summaries
from skerry.evolve.store.choices import groups_by_choice
from skerry.evolve.store.reader import Reader
from skerry.evolve.store.reporting import AttemptRow, groups_of, topics_under
from skerry.report.attempts import clipped

_MAX_LISTED, _MAX_NOTES, _MAX_CHARACTERS = 100, 20, 2000


def objective_of(run: Reader) -> dict[str, Any] | None:
    """Give what the current epoch scores programs against: its opponents, its tests or its scorer."""
    if not (epoch := run.record.epoch).number:
        return None
    texts = [*epoch.state.get("tests", ()), *filter(None, [epoch.state.get("scorer")])]
    return {
        "after": epoch.after,
        "opponents": epoch.state.get("opponents", []),
        "code": clipped("\n\n".join(texts), 10 * _MAX_CHARACTERS),
    }


def updates_of(run: Reader) -> list[dict[str, Any]]:
    """List each adapter version with its statistics, and the number of samples `at` which it was trained."""
    at = summaries.samples_by_version(run)
    return [
        {**one.stats, "version": one.version, "at": at[one.version], "note": one.note, "back_to": one.rolled_back_to}
        for one in run.updates()
    ]


class Methods:
    """Reads the journals of the operators that work in several steps. Each list holds only its latest items."""

    def __init__(self, run: Reader, rows: Sequence[AttemptRow]) -> None:
        self._run, self._rows, self._goal = run, rows, run.record.problem.direction

    def plans(self) -> list[dict[str, Any]]:
        """List each island's plans, with the best attempt at each."""
        if not (topics := topics_under(self._run, "plan")):
            return []
        tries, plans = groups_by_choice(self._run, Topic("plan")), []
        for topic in topics:
            island = topic.partition("/")[2]
            latest = {entry["id"]: entry for entry in self._run.entries(topic)}
            for plan in list(latest.values())[-max(1, _MAX_LISTED // len(topics)) :]:
                ids = [id for group in tries.get(f"{island}/{plan['id']}", ()) for id in group]
                if not ids and plan["program"] is not None:
                    ids = [plan["program"]]
                result = self._result_of(ids)
                plans.append(plan | {"island": island, "action": clipped(plan["action"], _MAX_CHARACTERS), **result})
        return plans

    def ideas(self) -> list[dict[str, Any]]:
        """List the ideas that research chose, with the queries behind each and the best attempt at it."""
        if not (entries := self._run.entries("idea")):
            return []
        tries = groups_by_choice(self._run, Topic("idea"))
        return [
            {"number": number + 1, "idea": clipped(entry["idea"], _MAX_CHARACTERS), "queries": list(entry["findings"])}
            | self._result_of(id for group in tries.get(str(number), ()) for id in group)
            for number, entry in list(enumerate(entries))[-_MAX_LISTED:]
        ]

    def strategies(self) -> list[dict[str, Any]]:
        """List the selection strategies that the model wrote. The first is the islands' own rule, and is left out."""
        selector = self._run.record.method_states.get("selector")
        written = selector["state"]["strategies"][1:] if selector else []
        return [
            {"number": one["number"], "fault": one["fault"], "source": clipped(one["source"], 10 * _MAX_CHARACTERS)}
            for one in written[-_MAX_NOTES:]
        ]

    def sessions(self) -> list[dict[str, Any]]:
        """List an agent's sessions. The reply of the last attempt of each is its whole transcript."""
        groups = list(enumerate(groups_of(self._run, "agent"), 1))[-_MAX_LISTED:]
        return [{"number": number, "last": ids[-1], **self._result_of(ids)} for number, ids in groups]

    def notes(self) -> list[tuple[str, str]]:
        """List the name and the text of the notes that agents wrote last."""
        notes: dict[str, str | None] = {}
        for changes in self._run.entries("agent notes"):
            notes = {name: text for name, text in notes.items() if name not in changes} | changes
        return [(name, clipped(text, _MAX_CHARACTERS)) for name, text in notes.items() if text][-_MAX_NOTES:]

    @cached_property
    def _by_id(self) -> dict[int, AttemptRow]:
        return {row.id: row for row in self._rows}

    def _result_of(self, ids: Iterable[int]) -> dict[str, Any]:
        """Count some attempts, and name the best of them, or the last if none has a score."""
        rows = [self._by_id[id] for id in ids]
        if not rows:
            return {"tries": 0, "best": None}
        scored = [row for row in rows if row.score is not None]
        best = max(scored, key=lambda row: (self._goal.fitness(row.score or 0), -row.id)) if scored else rows[-1]
        return {"tries": len(rows), "best": {"id": best.id, "outcome": best.outcome, "score": best.score}}
