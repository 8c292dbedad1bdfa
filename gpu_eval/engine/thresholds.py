"""Thresholds that were chosen on other data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..errors import InputError, listing, quoted
from ..messages import Message
from ..metrics.operating_points import broken_bound
from ..metrics.questions import exact_threshold
from ..results.measures import differences
from ..results.result import as_result
from ..sources.workspace import Workspace


@dataclass(frozen=True)
class GivenThresholds:
    """Each model's thresholds by rule, as an earlier run chose them."""

    rules: list[str]
    by_model: dict[str, dict[str, float | None]]
    manifest: Mapping[str, Any]  # The earlier run's.

    @classmethod
    def read(cls, source: Any) -> "GivenThresholds":
        earlier = as_result(source)
        points = earlier.operating_points.select(["model", "rule", "threshold", "notes"])
        by_model: dict[str, dict[str, float | None]] = {}
        for row in points.to_pylist():
            by_model.setdefault(row["model"], {})[row["rule"]] = exact_threshold(row)
        return cls(list(dict.fromkeys(points["rule"].to_pylist())), by_model, earlier.manifest)

    def of(self, model: str) -> list[float | None]:
        return [self.by_model.get(model, {}).get(rule) for rule in self.rules]

    def check_cover(self, models: Sequence[str], workspace: Workspace) -> None:
        absent = [name for name in models if name not in self.by_model]
        message = f"`thresholds_from` has no thresholds for {listing(absent, len(absent))}."
        if len(absent) == len(models):
            known = listing(self.by_model, len(self.by_model)) or "none"
            raise InputError(f"{message} Models are matched by name, and it has {known}.")
        if absent:
            workspace.warnings.add(message)

    def doubts(self, manifest: Mapping[str, Any], points: pa.Table) -> Iterator[Message]:
        """On a finished run that used these thresholds."""
        names = "label", "positive", "scores", "logits"
        for difference in differences(manifest, self.manifest, names):
            yield Message(f"The thresholds of `thresholds_from` were chosen with {difference}.")
        for point in points.to_pylist():
            if broken := broken_bound(point):
                subject = f"At the carried threshold of {quoted(point['model'])}"
                yield Message(f"{subject}, {broken}.", "broken bounds")
