"""The notes that agents leave for each other. The journal holds each change, so a resume has them all."""

from collections.abc import Callable, Mapping

from skerry.agent.workspace import MAX_NOTES
from skerry.evolve.store.writer import Store

_TOPIC = "agent notes"


class Notes:
    """Texts by file name. Only the most recently written are kept."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.texts: dict[str, str] = {}
        for changes in store.entries(_TOPIC):
            self._apply(changes)

    def merge(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        """Take what one session changed in its own copy, and keep what other sessions wrote meanwhile."""
        changes = {name: after.get(name) for name in {**before, **after} if before.get(name) != after.get(name)}
        for name, text in changes.items():
            if (theirs := self.texts.get(name)) not in (None, before.get(name), text):
                changes[name] = f"{theirs}\n{(text or '').removeprefix(before.get(name, ''))}"
        if changes:
            self._store.add_entry(_TOPIC, changes)
            self._apply(changes)

    def drop(self, is_unwanted: Callable[[str], bool]) -> None:
        """Delete the notes with such a text."""
        self.merge({name: text for name, text in self.texts.items() if is_unwanted(text)}, {})

    def _apply(self, changes: Mapping[str, str | None]) -> None:
        for name, text in changes.items():
            # One session may have made a file where another made a folder.
            kept = (one for one in self.texts if not (f"{one}/".startswith(f"{name}/") or name.startswith(f"{one}/")))
            if text is None:
                self.texts.pop(name, None)
            else:
                self.texts = {one: self.texts[one] for one in kept} | {name: text}
        self.texts = dict(list(self.texts.items())[-MAX_NOTES:])
