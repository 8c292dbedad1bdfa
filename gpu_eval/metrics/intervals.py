"""Areas under the curves, and their intervals."""

import warnings
from statistics import NormalDist

import numpy as np

from ..core.arrays import Array
from ..core.contract import Sum, Summary
from ..options import DEFAULT_METRICS, Options
from .sheet import Sheet

_NEED_BOTH_CLASSES = ("roc_auc", "partial_auc", "partial_auc_raw", "ks")
_PR_AREAS = ("average_precision", "pr_auc", "pr_auc_trapezoid")
INTERVALS = ("roc_auc_se", *(f"{m}_{end}" for m in DEFAULT_METRICS for end in ("low", "high")))
TOO_FEW_ROWS = "an interval needs two rows of each class"
NO_WIDTH = "every row fares alike, so an interval would have no width; it takes more varied rows"
ROUNDING = 1e-14  # Differences and errors below it are noise between equal rankings.
WEIGHTED = "DeLong's method does not hold with weights, so ask for `bootstrap`"


def class_totals(summary: Summary) -> tuple[Array, Array]:
    last = summary.ends[:, 1]
    return last["tp"], last["fp"]


def areas(sums: Array, positives: Array, negatives: Array) -> Array:
    """The default metrics along the last axis; NaN where a class that they need is empty."""
    pairs = 2 * positives * negatives
    with np.errstate(invalid="ignore", divide="ignore"):
        roc_auc = (pairs - sums[..., Sum.MISORDERED]) / pairs
        precisions = [sums[..., term] / positives for term in (Sum.PRECISION, Sum.PR_AREA)]
    return np.stack([roc_auc, *precisions], axis=-1).clip(0, 1)


def standardised_area(area: Array, max_fpr: float) -> Array:
    """McClish's scale for a partial ROC area: the diagonal's is 0.5, and the most possible is 1."""
    diagonal = max_fpr**2 / 2
    return (1 + (area - diagonal) / (max_fpr - diagonal)) / 2


def replicate_areas(summary: Summary) -> Array:
    """(segments, replicates, default metrics)."""
    assert summary.replicates is not None
    return areas(summary.replicates, summary.replicates[..., -2], summary.replicates[..., -1])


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


def add_ranking_metrics(sheet: Sheet, summary: Summary, sizes: Array, options: Options) -> None:
    """`sizes` holds each segment's rows by class, without those of zero weight."""
    sums, (positives, negatives) = summary.sums, class_totals(summary)
    sheet.add(**dict(zip(DEFAULT_METRICS, areas(sums, positives, negatives).T, strict=True)))
    sheet.add(positive_weight=positives, negative_weight=negatives)
    first, last = summary.ends["key"].T
    sheet.add(constant=(first == last) & sizes.any(axis=1))
    with np.errstate(invalid="ignore", divide="ignore"):
        sheet.add(pr_auc_trapezoid=sums[:, Sum.TRAPEZOID] / positives)
        if options.max_fpr:
            raw = sums[:, Sum.PARTIAL_AREA] / (positives * negatives)
            sheet.add(partial_auc_raw=raw, partial_auc=standardised_area(raw, options.max_fpr))
        if "ks" in options.metrics:
            sheet.add(ks=np.maximum(summary.best["value"][:, -1], 0) / (positives * negatives))
    sheet.undefine(positives == 0, _NEED_BOTH_CLASSES + _PR_AREAS, "no positive rows")
    sheet.undefine(negatives == 0, _NEED_BOTH_CLASSES, "no negative rows")
    _add_intervals(sheet, summary, sizes, options)


def _add_intervals(sheet: Sheet, summary: Summary, sizes: Array, options: Options) -> None:
    if options.bootstrap:
        replicates, tail = replicate_areas(summary), (1 - options.confidence) / 2
        with warnings.catch_warnings(action="ignore"):  # Some segments have no usable replicate.
            quantile = np.nanquantile if np.isnan(replicates).any() else np.quantile
            low, high = quantile(replicates, [tail, 1 - tail], axis=1)
            sheet.add(roc_auc_se=np.nanstd(replicates[..., 0], axis=1, ddof=1))
        for column, metric in enumerate(DEFAULT_METRICS):
            sheet.add(**{f"{metric}_low": low[:, column], f"{metric}_high": high[:, column]})
        unlucky = np.isnan(sheet["roc_auc_se"]) & (sizes.min(axis=1) >= 2)
        sheet.undefine(unlucky, INTERVALS, "too few replicates drew both classes")
    elif options.delong:
        positives, negatives = class_totals(summary)
        with np.errstate(invalid="ignore", divide="ignore"):
            misordered = summary.sums[:, Sum.MISORDERED] / (2 * positives * negatives)
        squares = summary.sums[:, [Sum.POSITIVE_SQUARES, Sum.NEGATIVE_SQUARES]]
        error = delong_error(squares, misordered, positives, negatives)
        margin = normal_quantile(options.confidence) * error
        low, high = ((sheet["roc_auc"] + side).clip(0, 1) for side in (-margin, margin))
        sheet.add(roc_auc_se=error, roc_auc_low=low, roc_auc_high=high)
    else:
        sheet.note(True, WEIGHTED)
        return
    sheet.undefine(sizes.min(axis=1) < 2, INTERVALS, TOO_FEW_ROWS)
    sheet.add(testable=~np.isnan(sheet["roc_auc_low"]))
    pointlike, left = np.zeros((2, len(sizes)), bool)
    for metric in DEFAULT_METRICS if options.bootstrap else DEFAULT_METRICS[:1]:
        narrow = sheet[f"{metric}_high"] - sheet[f"{metric}_low"] < ROUNDING
        sheet.undefine(narrow, [name for name in INTERVALS if name.startswith(metric)], None)
        pointlike, left = pointlike | narrow, left | ~np.isnan(sheet[f"{metric}_low"])
    sheet.note(pointlike, NO_WIDTH)
    method = "bootstrap" if options.bootstrap else "delong"
    sheet.add(interval_method=[method if has_one else None for has_one in left])
