"""scikit-learn's four ranking functions for binary labels, computed by gpu-eval.

Change the import and nothing else. docs/metrics.md lists the few differences.
"""

import warnings
from typing import Any

import numpy as np

from .core.arrays import Array
from .core.query import Query, Sum
from .engine.single import summarise_arrays
from .errors import InputError, quoted
from .metrics.declarations import METRICS

__all__ = ["average_precision_score", "precision_recall_curve", "roc_auc_score", "roc_curve"]


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
) -> float:
    """The area under the ROC curve. The greater label is the positive one; ties get half credit.

    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    _refuse_multiclass(average, multi_class=(multi_class, "raise"), labels=(labels, None))
    if max_fpr is not None and not 0 < max_fpr <= 1:
        raise InputError(f"`max_fpr` must be above 0 and at most 1, not {quoted(max_fpr)}.")
    metric = METRICS["roc_auc" if max_fpr is None else "partial_auc"]
    query = Query(
        sums=frozenset({Sum.MISORDERED if max_fpr is None else Sum.PARTIAL_AREA}),
        max_fpr=max_fpr or 1.0,
    )
    summary, _ = summarise_arrays(y_true, y_score, max, sample_weight, query)
    if not summary.positives[0] or not summary.negatives[0]:
        return _undefined("Only one class is present in y_true, so ROC-AUC")
    return float(metric.of(summary)[0])


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: Any = None,
) -> float:
    """The precision at each threshold, weighted by the recall that it adds.

    >>> round(average_precision_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 4)
    0.8333
    """
    _refuse_multiclass(average)
    query = Query(sums=frozenset({Sum.PRECISION}))
    summary, _ = summarise_arrays(y_true, y_score, pos_label, sample_weight, query)
    if not summary.positives[0]:
        return _undefined("y_true has no positives, so average precision")
    return float(METRICS["average_precision"].of(summary)[0])


def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
) -> tuple[Array, Array, Array]:
    """fpr, tpr and descending thresholds, starting from the origin at an infinite threshold."""
    tp, fp, thresholds = _curve(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate and tp.size > 2:
        keep = np.concatenate([[True], (np.diff(tp, 2) != 0) | (np.diff(fp, 2) != 0), [True]])
        tp, fp, thresholds = tp[keep], fp[keep], thresholds[keep]
    fpr = _share(np.concatenate([[0], fp]), "negatives, so the false positive rate")
    tpr = _share(np.concatenate([[0], tp]), "positives, so the true positive rate")
    return fpr, tpr, np.concatenate([[np.inf], thresholds])


def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """precision, recall and ascending thresholds; the first two end with an extra point, (1, 0)."""
    tp, fp, thresholds = _curve(y_true, y_score, pos_label, sample_weight)
    if drop_intermediate and tp.size > 2:
        keep = np.concatenate([[True], tp[2:] != tp[:-2], [True]])
        tp, fp, thresholds = tp[keep], fp[keep], thresholds[keep]
    precision, recall = tp / (tp + fp), _share(tp, "positives, so recall")
    return np.append(precision[::-1], 1), np.append(recall[::-1], 0), thresholds[::-1]


def _curve(y_true: Any, y_score: Any, pos_label: Any, weights: Any) -> tuple[Array, Array, Array]:
    summary, codec = summarise_arrays(y_true, y_score, pos_label, weights, Query(whole_curve=True))
    (points,) = summary.curves
    dtype = np.float32 if codec.is_bfloat16 else codec.stored
    return points["tp"], points["fp"], codec.decode(points["key"]).astype(dtype)


def _share(counts: Array, lacking: str) -> Array:
    if counts[-1]:
        return counts / counts[-1]
    return np.full(counts.size, _undefined(f"y_true has no {lacking}", stacklevel=4))


def _undefined(subject: str, stacklevel: int = 3) -> float:
    warnings.warn(f"{subject} is not defined.", stacklevel=stacklevel)
    return float("nan")


def _refuse_multiclass(average: object, **others: tuple[object, object]) -> None:
    """`others` holds each argument's value and its default."""
    if average not in (
        None,
        "micro",
        "macro",
        "samples",
        "weighted",
    ):  # All alike on binary labels.
        raise InputError(f"`average` cannot be {quoted(average)}. Leave it out.")
    for name, (value, default) in others.items():
        if value is not default and not (isinstance(value, str) and value == default):
            raise InputError(f"`{name}` is not supported: gpu-eval takes binary labels only.")
