"""Stands in for `openevolve.evaluation_result`."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class EvaluationResult:
    """The result type of OpenEvolve's evaluators, which pairs metrics with artifacts such as error output."""

    metrics: dict[str, Any]
    artifacts: dict[str, str | bytes] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, metrics: dict[str, Any]) -> "EvaluationResult":
        """Wrap a dict of metrics in a result that has no artifacts."""
        return cls(metrics)

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics alone, without the artifacts."""
        return self.metrics

    def has_artifacts(self) -> bool:
        """Tell whether the evaluator attached anything besides metrics."""
        return len(self.artifacts) > 0

    def get_artifact_keys(self) -> list[str]:
        """List the artifacts' names in the order in which they were added."""
        return [*self.artifacts]

    def get_artifact_size(self, key: str) -> int:
        """Measure one artifact in bytes, with text counted as UTF-8. An unknown key has size 0."""
        artifact = self.artifacts.get(key, b"")
        return len(artifact if isinstance(artifact, bytes) else str(artifact).encode())

    def get_total_artifact_size(self) -> int:
        """Measure all the artifacts together, in bytes."""
        return sum(map(self.get_artifact_size, self.artifacts))
