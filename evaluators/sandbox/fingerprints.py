"""Telling whether two values hold the same data, without keeping a copy of either."""

from typing import Any

from skerry.evaluators.sandbox.records import is_record
from skerry.evaluators.sandbox.values import Parts
from skerry.evaluators.sandbox.wire import Codec


class Fingerprints(Codec):
    """A codec whose output is only hashed, so what cannot be copied counts by its identity."""

    def of(self, value: Any) -> int:
        """Hash a value. The result means nothing in another process."""
        return hash(self.encode(value))

    def refer(self, value: Any) -> Parts | None:
        return None if is_record(type(value)) else ("object", id(value))

    def contents(self, array: Any) -> Any:
        return hash(array.tobytes())
