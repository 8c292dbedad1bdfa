"""The columns of each result table, which depend only on the options and the slice columns."""

from collections.abc import Iterable

import pyarrow as pa

from ..options import Options
from .declarations import default_metrics

TABLES = (
    "metrics",
    "operating_points",
    "curves",
    "slices",
    "slice_operating_points",
    "calibration",
    "comparisons",
)
COUNTS = ("tp", "fp", "tn", "fn")
RATES = (
    *("accuracy", "precision", "recall", "specificity", "fpr", "f1", "f_beta", "mcc"),
    *("balanced_accuracy", "cohen_kappa"),
)
DIFFERENCES = ("difference", "difference_low", "difference_high", "p_value", "p_adjusted")

Fields = list[tuple[str, pa.DataType]]


def tested_metrics(bootstrap: int) -> list[str]:
    """Those that get intervals and tests."""
    return default_metrics() if bootstrap else ["roc_auc"]


def interval_columns() -> list[str]:
    return ["roc_auc_se", *(f"{m}_{end}" for m in default_metrics() for end in ("low", "high"))]


def _fields(type: pa.DataType, names: Iterable[str]) -> Fields:
    return [(name, type) for name in names]


def _text(*names: str) -> Fields:
    return _fields(pa.string(), names)


def _real(*names: str) -> Fields:
    return _fields(pa.float64(), names)


def _metric_fields(options: Options) -> Fields:
    fields = _text("model") + _fields(pa.int64(), ("rows", "positives", "negatives"))
    fields += _real("positive_weight", "negative_weight") if options.weight else []
    fields += _real(*options.all_metrics)
    for metric in tested_metrics(options.bootstrap):
        fields += _real(f"{metric}_low", f"{metric}_high")
    return [*fields, *_real("roc_auc_se"), *_text("interval_method"), ("constant", pa.bool_())]


def model_schema(options: Options) -> pa.Schema:
    """`metrics` before the models are ranked, which adds columns."""
    return pa.schema(_metric_fields(options) + _text("error", "notes"))


def schemas(options: Options, by: pa.Schema | None) -> dict[str, pa.Schema]:
    count = pa.float64() if options.weight else pa.int64()
    metrics, ending = _metric_fields(options), _text("error", "notes")
    extra = _text("worst_slice") + _real("worst_slice_value") if options.by else []
    extra += [("tied_with_best", pa.bool_())] if options.baseline == "best" else []
    points = _text("model", "rule") + _real("threshold") + _fields(count, COUNTS) + _real(*RATES)
    points += _text("notes")
    curve = _real("threshold") + _fields(count, ("tp", "fp")) + _real("fpr", "recall", "precision")
    bins = [*_real("bin_low", "bin_high"), ("rows", pa.int64()), *_real("mean_score", "observed")]
    dominance = [*_text("dominance"), ("crossings", pa.int64())]
    dominance += [("crossing_fprs", pa.list_(pa.field("element", pa.float64())))]

    reserved = {name for name, _ in metrics + ending + points}
    slices = [(f"by_{f.name}" if f.name in reserved else f.name, f.type) for f in by or []]
    tables = [
        metrics + extra + ending,
        points,
        _text("model") + curve,
        slices + metrics + ending,
        slices + points,
        _text("model") + bins + _text("notes"),
        _text("model", "baseline", "metric")
        + _real(*DIFFERENCES, "standard_error")
        + _text("method")
        + dominance
        + _text("notes"),
    ]
    return {name: pa.schema(fields) for name, fields in zip(TABLES, tables, strict=True)}
