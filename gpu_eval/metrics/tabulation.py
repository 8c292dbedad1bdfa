"""A batch's summaries as each model's rows of the result tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..arrow import from_numpy, rows_of, texts
from ..core.arrays import Array
from ..core.contract import Summary
from ..core.keys import KeyCodec
from ..options import DEFAULT_METRICS, LOWER_IS_BETTER, Options
from ..sources.truth import Truth
from .calibration import add_calibration_metrics, reliability
from .comparisons import Findings
from .curves import curve_table
from .intervals import add_ranking_metrics, replicate_areas
from .operating_points import Choice, operating_points
from .schema import schemas
from .sheet import Sheet


def slice_label(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={'null' if v is None else v}" for name, v in values.items())


def goodness(values: Array, metric: str) -> Array:
    """Higher is better; NaN stays NaN."""
    return -values if metric in LOWER_IS_BETTER else values


@dataclass
class Tabulation:
    options: Options
    truth: Truth
    codec: KeyCodec
    names: Sequence[str]

    def findings(
        self, summary: Summary, choice: Choice, sliced: Summary | None, notes: Sequence[str | None]
    ) -> list[Findings]:
        options, names, by = self.options, self.names, self.truth.slice_values
        schema = schemas(options, None if by is None else by.schema)
        sheets = {
            "metrics": self._metrics(summary, whole=True),
            "operating_points": self._points(choice, choice.points, summary),
        }
        for row, note in enumerate(notes):
            sheets["metrics"].note_row(row, note)
        if options.calibration:
            sheets["calibration"] = reliability(summary, names, self.codec, options.logits)
        if sliced:
            sheets["slices"] = self._metrics(sliced, whole=False)
            sheets["slice_operating_points"] = self._points(choice, sliced.cutoffs, sliced)
            self._add_slice_values(sheets["slices"], schema["slices"], 1)
            self._add_slice_values(
                sheets["slice_operating_points"], schema["slices"], len(choice.rules)
            )
            self._add_worst_slice(sheets["metrics"], sheets["slices"])
        tables = {name: sheet.table(schema[name]) for name, sheet in sheets.items()}
        if options.bootstrap or options.delong:
            testable = sheets["metrics"]["testable"]
            tables["testable"] = pa.table([from_numpy(testable)], ["testable"])
        if options.bootstrap:
            columns = replicate_areas(summary).reshape(-1, len(DEFAULT_METRICS)).T
            tables["replicates"] = pa.table([*map(from_numpy, columns)], list(DEFAULT_METRICS))
        counts = {name: np.full(len(names), len(t) // len(names)) for name, t in tables.items()}
        if options.curve_points:
            tables["curves"], counts["curves"] = curve_table(
                summary, names, self.codec, schema["curves"]
            )
        findings = [Findings(name) for name in names]
        for name, table in tables.items():
            starts = (counts[name].cumsum() - counts[name]).tolist()
            for model, start, count in zip(findings, starts, counts[name].tolist(), strict=True):
                model.tables[name] = table.slice(start, count)
        return findings

    def _metrics(self, summary: Summary, whole: bool) -> Sheet:
        counted, present = self.truth.slice_sizes, self.truth.slice_sizes + self.truth.weightless
        counted, present = (
            np.tile(sizes.sum(axis=0) if whole else sizes, (len(self.names), 1))
            for sizes in (counted, present)
        )
        sheet = Sheet(len(present))
        sheet.add(model=texts(self.names, len(present) // len(self.names)))
        sheet.add(rows=present.sum(axis=1), positives=present[:, 0], negatives=present[:, 1])
        add_ranking_metrics(sheet, summary, counted, self.options)
        if self.options.calibration:
            add_calibration_metrics(sheet, summary, self.codec, self.options.logits)
        return sheet

    def _points(self, choice: Choice, points: Array, summary: Summary) -> Sheet:
        sheet = operating_points(choice, points, summary, self.options.beta)
        sheet.add(model=texts(self.names, points.size // len(self.names)))
        return sheet

    def _add_slice_values(self, sheet: Sheet, schema: pa.Schema, repeats: int) -> None:
        assert self.truth.slice_values is not None
        rows = np.tile(np.repeat(np.arange(self.truth.slice_count), repeats), len(self.names))
        values = self.truth.slice_values.take(from_numpy(rows))
        sheet.columns.update(zip(schema.names, values.columns, strict=False))

    def _add_worst_slice(self, metrics: Sheet, slices: Sheet) -> None:
        assert self.truth.slice_values is not None
        values = slices[self.options.rank_by].reshape(len(self.names), -1)
        ranks = goodness(values, self.options.rank_by)
        worst = np.nan_to_num(ranks, nan=np.inf).argmin(axis=1)
        none = np.isnan(ranks).sum(axis=1) == ranks.shape[1]
        labels = map(slice_label, rows_of(self.truth.slice_values.take(from_numpy(worst))))
        metrics.add(
            worst_slice=[None if no else label for no, label in zip(none, labels, strict=True)],
            worst_slice_value=values[np.arange(len(worst)), worst],
        )
        metrics.note(none, f"no slice has a {self.options.rank_by}")
