"""Each model against the baseline, on the same rows."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..arrow import coded_texts, floats, from_numpy, texts
from ..core.arrays import Array
from ..core.summary import Summary
from ..options import Options
from .declarations import METRICS
from .intervals import NO_WIDTH, ROUNDING, TOO_FEW_ROWS, WEIGHTED, delong_error, normal_quantile
from .schema import tested_metrics
from .sheet import Sheet

# A row for each model, with what only a pass over both its scores and the baseline's can tell.
PAIRINGS = pa.schema(
    [
        *((name, pa.float64()) for name in ("positive_squares", "negative_squares")),
        ("dominance", pa.string()),
        ("crossings", pa.int64()),
        ("crossing_fprs", pa.list_(pa.field("element", pa.float64()))),
        ("notes", pa.string()),  # Why the two could not be paired.
    ]
)


def pairing_table(summary: Summary) -> pa.Table:
    above, below, crossings, fprs = summary.dominance
    sheet = Sheet(above.size, crossings=crossings)
    sheet.add(dominance=coded_texts(["equal", "above", "below", "crosses"], above + 2 * below))
    offsets = np.append(0, (listed := ~np.isnan(fprs)).sum(axis=1).cumsum()).astype(np.int32)
    lists = from_numpy(offsets), from_numpy(fprs[listed]), PAIRINGS.field("crossing_fprs").type
    sheet.add(crossing_fprs=pa.ListArray.from_arrays(*lists))
    if summary.query.paired:
        positives, negatives = summary.paired_squares.T
        sheet.add(positive_squares=positives, negative_squares=negatives)
    return sheet.table(PAIRINGS)


def unpaired(models: int, reason: str) -> pa.Table:
    sheet = Sheet(models)
    sheet.note(True, reason)
    return sheet.table(PAIRINGS)


def holm(p_values: Array) -> Array:
    """Holm's step-down adjustment, over the tests that are not NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(p_values.size, np.nan)
    scaled = p_values[order] * np.arange(order.size, 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


class Contenders(NamedTuple):
    """The models of a comparison, the baseline first."""

    metrics: pa.Table
    pairings: pa.Table  # Without the baseline.
    is_testable: Array
    replicates: pa.Table | None  # Of those that did not fail, which come first.


def _standard_errors(models: Contenders, metric: str, difference: Array, options: Options) -> Array:
    if models.replicates is None:
        names = "positive_squares", "negative_squares"
        squares = np.stack([floats(models.pairings[name]) for name in names], axis=-1)
        counts = (floats(models.metrics[name])[1:] for name in ("positives", "negatives"))
        return delong_error(squares, difference, *counts)
    replicates = floats(models.replicates[metric]).reshape(-1, options.bootstrap)
    errors = np.full(difference.size, np.nan)
    usable = np.flatnonzero(models.is_testable[1:] & ~np.isnan(difference))
    errors[usable] = np.nanstd(replicates[1:][usable] - replicates[:1], axis=1, ddof=1)
    return errors


def _why_untested(metric: str, options: Options) -> str | None:
    if not METRICS[metric].is_default:
        return f"there is no test for {metric}"
    if options.bootstrap or (options.delong and metric == "roc_auc"):
        return None
    return WEIGHTED if options.weight else f"a test of {metric} needs `bootstrap`"


def _compare_by(models: Contenders, metric: str, options: Options, schema: pa.Schema) -> pa.Table:
    """A row for each model but the baseline."""
    values, names = floats(models.metrics[metric]), models.metrics["model"]
    problems = models.pairings["notes"].to_pylist()
    is_paired = np.array([problem is None for problem in problems], bool)
    difference = np.where(is_paired, values[1:] - values[0], np.nan)
    is_defined, is_zero = ~np.isnan(difference), np.abs(difference) < ROUNDING
    sheet = Sheet(difference.size, model=names[1:], metric=texts([metric], difference.size))
    sheet.add(baseline=texts([names[0].as_py()], difference.size), difference=difference)
    sheet.add(
        **{name: models.pairings[name] for name in ("dominance", "crossings", "crossing_fprs")}
    )
    sheet.note_each(problems)
    sheet.note(is_paired & ~is_defined, f"{metric} is undefined")
    if reason := _why_untested(metric, options):
        sheet.note(is_defined, reason)
        return sheet.table(schema)

    sheet.note(is_defined & ~models.is_testable[1:], TOO_FEW_ROWS)
    error = _standard_errors(models, metric, difference, options)
    error[~(is_defined & models.is_testable[1:])] = np.nan
    has_no_width = error < ROUNDING
    z = np.abs(difference) / np.where(has_no_width, np.nan, error)
    # Equals cannot be told apart, whatever the error.
    p_value = np.where(has_no_width & is_zero, 1, [*map(math.erfc, z / math.sqrt(2))])
    # Two models with one order differ by exactly nothing, unless neither has an interval.
    has_no_width &= ~is_zero | np.isnan(floats(models.metrics[f"{metric}_low"])[1:])
    error[has_no_width] = np.nan
    sheet.note(has_no_width, NO_WIDTH)
    margin = normal_quantile(options.confidence) * error
    sheet.add(difference_low=difference - margin, difference_high=difference + margin)
    sheet.add(standard_error=error, p_value=p_value, p_adjusted=holm(p_value))
    method = "bootstrap" if options.bootstrap else "delong"
    sheet.add(method=coded_texts([method, None], np.isnan(p_value).astype(int)))
    return sheet.table(schema)


def compare(models: Contenders, options: Options, schema: pa.Schema) -> pa.Table:
    """A row for each model but the baseline, and within it for each compared metric."""
    metrics = dict.fromkeys([*tested_metrics(options.bootstrap), options.rank_by])
    table = pa.concat_tables([_compare_by(models, name, options, schema) for name in metrics])
    return table.take(from_numpy(np.arange(len(table)).reshape(len(metrics), -1).T.ravel()))
