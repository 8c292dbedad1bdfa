"""A batch's summaries as its rows of the result tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..arrow import from_numpy, texts
from ..core.arrays import Array
from ..core.keys import codec_for
from ..core.summary import Calibration, Summary
from ..options import Options
from ..sources.columns import ScoreColumn
from .calibration import NOT_PROBABILITIES, are_not_probabilities, reliability
from .curves import curve_table
from .declarations import METRICS, metrics_needing
from .intervals import add_intervals, replicate_values
from .operating_points import Choice, operating_points
from .schema import model_schema, schemas
from .sheet import ModelRows, Sheet

# A row for each model, with what the run needs to know of it but does not report.
DETAILS = pa.schema(
    [
        ("is_testable", pa.bool_()),  # It has rows enough for a paired test.
        ("dropped", pa.string()),  # Which of its rows were left out.
        ("rows_digest", pa.string()),  # Where its rows may be its own.
        ("origin", pa.string()),  # As JSON, where it has files of its own.
    ]
)


@dataclass
class Tabulation:
    """Makes the tables of one batch: these models, whose columns have one truth and one type."""

    names: Sequence[str]
    columns: Sequence[ScoreColumn]
    options: Options

    def __post_init__(self) -> None:
        self._truth, self._codec = self.columns[0].truth, codec_for(self.columns[0].dtype)

    def tables(
        self, summary: Summary, choice: Choice, sliced: Summary | None
    ) -> dict[str, ModelRows]:
        """Those of `Result`, and besides them "details" and the bootstrap's "replicates"."""
        options, names, by = self.options, self.names, self._truth.slice_values
        schema = schemas(options, None if by is None else by.schema)
        schema |= {"metrics": model_schema(options), "details": DETAILS}
        metrics = self._metrics(summary, by_slice=False)
        metrics.note_each(dropped := [column.dropped for column in self.columns])
        sheets = {
            "metrics": metrics,
            "operating_points": self._points(choice, choice.points, summary),
            "details": Sheet(
                len(names),
                is_testable=metrics.columns.get("is_testable"),
                dropped=dropped,
                rows_digest=[self._truth.own_digest] * len(names),
                origin=[column.origin and column.origin.as_json() for column in self.columns],
            ),
        }
        if options.calibration:
            sheets["calibration"] = reliability(summary, names, self._codec)
        if sliced:
            sheets["slices"] = self._metrics(sliced, by_slice=True)
            sheets["slice_operating_points"] = self._points(choice, sliced.cutoffs, sliced)
            for name, repeats in (("slices", 1), ("slice_operating_points", len(choice.rules))):
                self._add_slice_values(sheets[name], schema[name], repeats)
        tables = {name: sheet.table(schema[name]) for name, sheet in sheets.items()}
        if options.bootstrap:
            values = replicate_values(summary).items()
            tables["replicates"] = pa.table({name: from_numpy(v.ravel()) for name, v in values})
        rows = {name: ModelRows.evenly(table, len(names)) for name, table in tables.items()}
        if options.curve_points:
            rows["curves"] = curve_table(summary, names, self._codec, bool(options.weight))
        return rows

    def _metrics(self, summary: Summary, by_slice: bool) -> Sheet:
        """A row for each segment."""
        weighted, present = (
            np.tile(sizes if by_slice else sizes.sum(axis=0), (len(self.names), 1))
            for sizes in (self._truth.slice_sizes, self._truth.slice_sizes + self._truth.weightless)
        )
        sheet = Sheet(len(present), model=texts(self.names, len(present) // len(self.names)))
        sheet.add(rows=present.sum(axis=1), positives=present[:, 0], negatives=present[:, 1])
        sheet.add(positive_weight=summary.positives, negative_weight=summary.negatives)
        sheet.add(constant=(summary.first["key"] == summary.last["key"]) & weighted.any(axis=1))
        with np.errstate(all="ignore"):
            sheet.add(**{name: METRICS[name].value(summary) for name in self.options.all_metrics})
        of_probabilities = metrics_needing(Calibration)
        of_order = [name for name in METRICS if name not in of_probabilities]
        of_both_classes = [name for name in METRICS if METRICS[name].needs_negatives]
        sheet.undefine(summary.positives == 0, of_order, "no positive rows")
        sheet.undefine(summary.negatives == 0, of_both_classes, "no negative rows")
        add_intervals(sheet, summary, weighted, self.options)
        sheet.undefine(
            are_not_probabilities(summary, self._codec), of_probabilities, NOT_PROBABILITIES
        )
        return sheet

    def _points(self, choice: Choice, points: Array, summary: Summary) -> Sheet:
        sheet = operating_points(choice, points, summary, self.options.beta)
        sheet.add(model=texts(self.names, points.size // len(self.names)))
        return sheet

    def _add_slice_values(self, sheet: Sheet, schema: pa.Schema, repeats: int) -> None:
        assert self._truth.slice_values is not None
        rows = np.tile(np.repeat(np.arange(self._truth.slice_count), repeats), len(self.names))
        values = self._truth.slice_values.take(from_numpy(rows))
        sheet.columns.update(zip(schema.names, values.columns, strict=False))
