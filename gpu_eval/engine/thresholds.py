"""Thresholds that were chosen on other data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, listing
from ..results.result import as_result
from ..sources.workspace import Workspace


@dataclass(frozen=True)
class CarriedThresholds:
    rules: list[str]
    by_model: dict[str, dict[str, float | None]]

    @classmethod
    def read(cls, source: Any) -> "CarriedThresholds":
        points = as_result(source).operating_points.select(["model", "rule", "threshold"])
        by_model: dict[str, dict[str, float | None]] = {}
        for row in points.to_pylist():
            by_model.setdefault(row["model"], {})[row["rule"]] = row["threshold"]
        return cls(list(dict.fromkeys(points["rule"].to_pylist())), by_model)

    def of(self, model: str) -> list[float | None]:
        return [self.by_model.get(model, {}).get(rule) for rule in self.rules]

    def check_cover(self, models: Sequence[str], workspace: Workspace) -> None:
        absent = [name for name in models if name not in self.by_model]
        message = f"`thresholds_from` has no thresholds for {listing(absent, len(absent))}."
        if len(absent) == len(models):
            known = listing(self.by_model, len(self.by_model)) or "none"
            raise InputError(f"{message} Models are matched by name, and it has {known}.")
        if absent:
            workspace.tell(message, warning=True)
