"""Every metric, declared once. Options, help, tables, gates, the report and tests all read this."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.query import Goal, Sum
from ..core.summary import Calibration, Summary

Need = Sum | Goal | type[Calibration]


@dataclass(frozen=True)
class Metric:
    """A number that judges one model. `value` gives it for every segment of a `Summary`."""

    name: str
    title: str
    needs: tuple[Need, ...]  # A backend computes these, and only these can be read.
    value: Callable[[Any], Array]
    range: tuple[float, float] = (0, 1)
    lower_is_better: bool = False
    can_rank: bool = True
    needs_negatives: bool = False  # All but those of calibration need positives.
    is_default: bool = False  # Always computed, and resampled: it may need only BOOTSTRAP_SUMS.


METRICS: dict[str, Metric] = {}  # In the order of the tables' columns.


def metric(name: str, title: str, *needs: Need, **traits: Any) -> Callable[[Any], Any]:
    """Declares the decorated function as a metric's `value`."""

    def declare(value: Callable[[Any], Array]) -> Callable[[Any], Array]:
        METRICS[name] = Metric(name, title, needs, value, **traits)
        return value

    return declare


def default_metrics() -> list[str]:
    return [name for name, declared in METRICS.items() if declared.is_default]


def optional_metrics() -> list[str]:
    return [name for name, declared in METRICS.items() if not declared.is_default]


def metrics_needing(need: Need) -> list[str]:
    return [name for name, declared in METRICS.items() if any(n is need for n in declared.needs)]


def needs_of(names: Iterable[str]) -> list[Need]:
    return [need for name in names for need in METRICS[name].needs]


def goodness(values: Array, name: str) -> Array:
    """A metric's values, turned so that higher is better."""
    return -values if METRICS[name].lower_is_better else values


@metric("roc_auc", "ROC-AUC", Sum.MISORDERED, is_default=True, needs_negatives=True)
def roc_auc(summary: Summary) -> Array:
    pairs = 2 * summary.positives * summary.negatives
    return ((pairs - summary.sum(Sum.MISORDERED)) / pairs).clip(0, 1)


@metric("average_precision", "Average precision", Sum.PRECISION, is_default=True)
def average_precision(summary: Summary) -> Array:
    return (summary.sum(Sum.PRECISION) / summary.positives).clip(0, 1)


@metric("pr_auc", "PR-AUC", Sum.PR_AREA, is_default=True)
def pr_auc(summary: Summary) -> Array:
    return (summary.sum(Sum.PR_AREA) / summary.positives).clip(0, 1)


@metric("pr_auc_trapezoid", "PR-AUC, trapezoid", Sum.TRAPEZOID, can_rank=False)
def pr_auc_trapezoid(summary: Summary) -> Array:
    """It gives a constant model about 0.5, so it must not rank."""
    return summary.sum(Sum.TRAPEZOID) / summary.positives


@metric("partial_auc", "Partial AUC", Sum.PARTIAL_AREA, needs_negatives=True)
def partial_auc(summary: Summary) -> Array:
    """On McClish's scale, where the diagonal has 0.5 and the most possible is 1."""
    max_fpr = summary.query.max_fpr
    diagonal = max_fpr**2 / 2
    return (1 + (partial_auc_raw(summary) - diagonal) / (max_fpr - diagonal)) / 2


@metric("partial_auc_raw", "Partial AUC, raw", Sum.PARTIAL_AREA, needs_negatives=True)
def partial_auc_raw(summary: Summary) -> Array:
    return summary.sum(Sum.PARTIAL_AREA) / (summary.positives * summary.negatives)


@metric("ks", "KS", Goal.CLASS_GAP, needs_negatives=True)
def ks(summary: Summary) -> Array:
    gap = summary.best_for(Goal.CLASS_GAP)["value"]
    return np.maximum(gap, 0) / (summary.positives * summary.negatives)


@metric("log_loss", "Log loss", Calibration, range=(0, math.inf), lower_is_better=True)
def log_loss(summary: Summary) -> Array:
    return summary.calibration.log_loss / summary.calibration.weight.sum(axis=1)


@metric("brier", "Brier", Calibration, lower_is_better=True)
def brier(summary: Summary) -> Array:
    return summary.calibration.squared_error / summary.calibration.weight.sum(axis=1)


@metric("ece", "ECE", Calibration, lower_is_better=True)
def ece(summary: Summary) -> Array:
    bins = summary.calibration
    return np.abs(bins.observed - bins.predicted).sum(axis=1) / bins.weight.sum(axis=1)


@metric("calibration_ratio", "Calibration ratio", Calibration, range=(0, math.inf), can_rank=False)
def calibration_ratio(summary: Summary) -> Array:
    predicted, observed = summary.calibration.predicted, summary.calibration.observed
    return np.where(observed.any(axis=1), predicted.sum(axis=1) / observed.sum(axis=1), np.nan)
