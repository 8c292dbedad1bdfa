"""Confidence intervals, by DeLong's method or the bootstrap."""

import warnings
from statistics import NormalDist

import numpy as np

from ..arrow import coded_texts
from ..core.arrays import Array
from ..core.query import Sum
from ..core.summary import Summary
from ..options import Options
from .declarations import METRICS, default_metrics
from .schema import interval_columns, tested_metrics
from .sheet import Sheet

DELONG_SUMS = (Sum.POSITIVE_SQUARES, Sum.NEGATIVE_SQUARES)
TOO_FEW_ROWS = "an interval needs two rows of each class"
NO_WIDTH = "every row fares alike, so an interval would have no width; it takes more varied rows"
ROUNDING = 1e-14  # Differences and errors below it are noise between equal rankings.
WEIGHTED = "DeLong's method does not hold with weights, so ask for `bootstrap`"


def replicate_values(summary: Summary) -> dict[str, Array]:
    """Each default metric as (segments, replicates); NaN where a class that it needs is empty."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return {name: METRICS[name].value(summary.replicates) for name in default_metrics()}


def normal_quantile(confidence: float) -> float:
    return -NormalDist().inv_cdf((1 - confidence) / 2)


def delong_error(squares: Array, mean: Array, positives: Array, negatives: Array) -> Array:
    """The standard error of a mean placement, or of a mean difference of placements.

    `squares` holds, by class along its last axis, the sums of squared doubled pair counts.
    """
    variance = np.zeros(np.shape(mean))
    with np.errstate(invalid="ignore", divide="ignore"):
        for side, (own, other) in enumerate(((positives, negatives), (negatives, positives))):
            spread = squares[..., side] / (4 * other**2) / own - mean**2
            variance += np.maximum(spread, 0) / (own - 1)
    return np.sqrt(variance)


def _add_bootstrap(sheet: Sheet, summary: Summary, enough_rows: Array, confidence: float) -> None:
    replicates, tail = replicate_values(summary), (1 - confidence) / 2
    with warnings.catch_warnings(action="ignore"):  # Some segments have no usable replicate.
        for name, values in replicates.items():
            quantile = np.nanquantile if np.isnan(values).any() else np.quantile
            low, high = quantile(values, [tail, 1 - tail], axis=1)
            sheet.add(**{f"{name}_low": low, f"{name}_high": high})
        sheet.add(roc_auc_se=np.nanstd(replicates["roc_auc"], axis=1, ddof=1))
    unlucky = np.isnan(sheet["roc_auc_se"]) & enough_rows
    sheet.undefine(unlucky, interval_columns(), "too few replicates drew both classes")


def _add_delong(sheet: Sheet, summary: Summary, confidence: float) -> None:
    positives, negatives = summary.positives, summary.negatives
    with np.errstate(invalid="ignore", divide="ignore"):
        misordered = summary.sum(Sum.MISORDERED) / (2 * positives * negatives)
    squares = np.stack([*map(summary.sum, DELONG_SUMS)], axis=-1)
    error = delong_error(squares, misordered, positives, negatives)
    margin = normal_quantile(confidence) * error
    low, high = ((sheet["roc_auc"] + side).clip(0, 1) for side in (-margin, margin))
    sheet.add(roc_auc_se=error, roc_auc_low=low, roc_auc_high=high)


def add_intervals(sheet: Sheet, summary: Summary, sizes: Array, options: Options) -> None:
    """`sizes` holds each segment's rows by class, without those of zero weight."""
    enough_rows, columns = sizes.min(axis=1) >= 2, interval_columns()
    if options.bootstrap:
        _add_bootstrap(sheet, summary, enough_rows, options.confidence)
    elif options.delong:
        _add_delong(sheet, summary, options.confidence)
    else:
        return sheet.note(True, WEIGHTED)
    sheet.undefine(~enough_rows, columns, TOO_FEW_ROWS)
    sheet.add(is_testable=~np.isnan(sheet["roc_auc_low"]))
    has_no_width, has_interval = np.zeros((2, len(sizes)), bool)
    for metric in tested_metrics(options.bootstrap):
        narrow = sheet[f"{metric}_high"] - sheet[f"{metric}_low"] < ROUNDING
        sheet.undefine(narrow, [name for name in columns if name.startswith(metric)], None)
        has_no_width |= narrow
        has_interval |= ~np.isnan(sheet[f"{metric}_low"])
    sheet.note(has_no_width, NO_WIDTH)
    method = "bootstrap" if options.bootstrap else "delong"
    sheet.add(interval_method=coded_texts([None, method], has_interval.astype(int)))
