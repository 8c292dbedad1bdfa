"""The data that the page's scripts draw, bounded so that the file stays small."""

import base64
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...metrics.quantities import Quantity
from ...results.result import Result
from ...text import printable
from ..hints import prevalence, shown_metrics
from ..interpolation import Curve, by_model, drawn_curves
from .slices import heat_map
from .steps import training_runs

DETAILED_MODELS = 250  # The best, and the baseline, have curves, slices and calibration.
RULES = 10
SLICED_METRICS = 3
POINTS_IN_ALL = 70_000  # At 32 bytes each, beside 5 MB of plotly.js.
POINTS_PER_MODEL = 1_200
_POINT = (
    *("rule", "threshold", "tp", "fp", "fn", "tn"),
    *("precision", "recall", "fpr", "f1", "mcc", "notes"),
)
_DIFFERENCE = ("difference", "difference_low", "difference_high")
_COMPARISON = (*_DIFFERENCE, "p_adjusted", "dominance", "notes")


def payload(result: Result, points: int = POINTS_IN_ALL) -> dict[str, Any]:
    """`points` is how many the curves may have in all."""
    options, baseline = result.manifest["options"], result.manifest["baseline"]
    metrics, rows = shown_metrics(options), result.metrics.to_pylist()
    evaluated = [row["model"] for row in rows if not row["error"]]
    detailed = [name for i, name in enumerate(evaluated) if i < DETAILED_MODELS or name == baseline]
    models = {row["model"]: _model(row, row["model"] == baseline) for row in rows}
    for name, details in _details(result, detailed, points).items():
        models[name] |= details
    for row in result.comparisons.to_pylist():
        comparisons = models[row["model"]].setdefault("comparisons", {})
        comparisons[row["metric"]] = {key: row[key] for key in _COMPARISON}
    return strict(
        {
            "metrics": metrics,
            "titles": {name: Quantity.parse(name).title for name in metrics},
            "lowerIsBetter": [
                name for name in metrics if Quantity.parse(name).declared.lower_is_better
            ],
            "confidence": options["confidence"],
            "weighted": bool(options["weight"]),
            "logits": options["logits"],
            "omittedRules": max(len(options["at"]) - RULES, 0),
            "detailedModels": DETAILED_MODELS,
            "models": list(models.values()),
            "runs": training_runs([*map(printable, evaluated)]),  # Failed models come last.
            "slices": heat_map(result, detailed, metrics[:SLICED_METRICS]),
        }
    )


def _model(row: dict[str, Any], is_baseline: bool) -> dict[str, Any]:
    known = {key: value for key, value in row.items() if value is not None}
    return known | {"prevalence": prevalence(row), "baseline": is_baseline}


def _details(result: Result, models: list[str], room: int) -> dict[str, dict[str, Any]]:
    most = min(room // max(len(models), 1), POINTS_PER_MODEL)
    curves = drawn_curves(result, models, most, RULES)
    points = _records(result.operating_points, _POINT, models)
    bins = _records(result.calibration, ("rows", "mean_score", "observed"), models)
    return {
        name: {
            "detail": index,
            "curve": _packed(curves[name]) if name in curves else None,
            "points": points[name][:RULES],
            "bins": [row for row in bins[name] if row["observed"] is not None],
        }
        for index, name in enumerate(models)
    }


def _records(table: pa.Table, columns: Sequence[str], models: list[str]) -> dict[str, list[Any]]:
    """Each of those models' rows."""
    parts = by_model(table)
    return {m: parts[m].select(columns).to_pylist() if m in parts else [] for m in models}


def _packed(curve: Curve) -> str:
    """Doubles in base64: exact, smaller than JSON, and able to hold infinite thresholds."""
    values = np.concatenate([curve.threshold, curve.tp, curve.fp]).astype("<f8")
    return base64.b64encode(values.tobytes()).decode()


def strict(value: Any) -> Any:
    """With printable text, and in place of what JSON lacks, null for NaN and a mark for ±inf."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else {"infinite": math.copysign(1, value)}
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strict(item) for item in value]
    return printable(value) if isinstance(value, str) else value
