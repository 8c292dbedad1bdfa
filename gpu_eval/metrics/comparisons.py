"""Each model against the baseline, on the same rows."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrow import floats
from ..core.arrays import Array
from ..core.contract import Summary
from ..options import DEFAULT_METRICS, Options
from .intervals import NO_WIDTH, ROUNDING, TOO_FEW_ROWS, WEIGHTED, delong_error, normal_quantile
from .sheet import Sheet

OTHER_ROWS = "the model and the baseline are not on the same rows"


@dataclass(frozen=True)
class Pairing:
    """What only a pass over both models' rows can tell."""

    problem: str | None = None
    squares: list[float] | None = None
    dominance: str | None = None
    crossings: int | None = None
    crossing_fprs: list[float] | None = None

    @classmethod
    def of(cls, summary: Summary, model: int) -> "Pairing":
        found, squares = summary.dominance[model], summary.paired_squares
        verdict = ("equal", "above", "below", "crosses")[found.above + 2 * found.below]
        sums = None if squares is None else squares[model].tolist()
        return cls(None, sums, verdict, found.crossings, found.crossing_fprs)


@dataclass
class Findings:
    """One model's rows of the result tables, with what comparing it takes.

    `tables` may also hold its bootstrap "replicates", and a digest of its "rows".
    """

    name: str
    tables: dict[str, pa.Table] = field(default_factory=dict)
    pairing: Pairing | None = None
    error: str | None = None

    @property
    def origin(self) -> dict[str, Any]:
        """The fields of its `Origin`, if it has files of its own."""
        return json.loads(self.tables["origin"][0][0].as_py()) if "origin" in self.tables else {}

    @property
    def rows_digest(self) -> str | None:
        return self.tables["rows"]["digest"][0].as_py() if "rows" in self.tables else None


def holm(p_values: Array) -> Array:
    """Holm's step-down adjustment, over the tests that are not NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(p_values.size, np.nan)
    scaled = p_values[order] * np.arange(order.size, 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


def _p_value(difference: float, error: float) -> float:
    if error < ROUNDING:
        return float(abs(difference) < ROUNDING)
    return math.erfc(abs(difference) / error / math.sqrt(2))


def _standard_error(
    model: Findings, baseline: Findings, metric: str, difference: float, options: Options
) -> float | str:
    """Or the reason why there is none."""
    own: Mapping[str, Any] = model.tables["metrics"].to_pylist()[0]
    if metric not in DEFAULT_METRICS:
        return f"there is no test for {metric}"
    if not options.bootstrap and (options.weight or metric != "roc_auc"):
        return WEIGHTED if options.weight else f"a test of {metric} needs `bootstrap`"
    if not model.tables["testable"][0][0].as_py():
        return TOO_FEW_ROWS
    if options.bootstrap:
        ours, theirs = (floats(m.tables["replicates"][metric]) for m in (model, baseline))
        error = float(np.nanstd(ours - theirs, ddof=1))
    else:
        assert model.pairing
        counts = (np.array(float(own[name])) for name in ("positives", "negatives"))
        error = float(delong_error(np.array(model.pairing.squares), np.array(difference), *counts))
    # Two models that rank alike do differ by exactly nothing, unless neither has an interval.
    is_certain = abs(difference) < ROUNDING and own[f"{metric}_low"] is not None
    return NO_WIDTH if error < ROUNDING and not is_certain else error


def compare(
    models: Sequence[Findings], baseline: Findings, options: Options, schema: pa.Schema
) -> pa.Table:
    """A row for each other model and each compared metric."""
    tested = DEFAULT_METRICS if options.bootstrap else DEFAULT_METRICS[:1]
    metrics = list(dict.fromkeys([*tested, options.rank_by]))
    rows = [(model, metric) for model in models if model is not baseline for metric in metrics]
    sheet = Sheet(len(rows))
    difference, error, p_value = np.full((3, len(rows)), np.nan)
    for row, (model, metric) in enumerate(rows):
        if model.error or baseline.error:
            sheet.note_row(row, f"the {'model' if model.error else 'baseline'} failed")
        elif model.pairing and model.pairing.problem:
            sheet.note_row(row, model.pairing.problem)
        else:
            ours, theirs = (floats(m.tables["metrics"][metric])[0] for m in (model, baseline))
            difference[row] = float(ours) - float(theirs)
            found = _standard_error(model, baseline, metric, difference[row], options)
            if isinstance(found, str):
                if found == NO_WIDTH and abs(difference[row]) < ROUNDING:
                    p_value[row] = 1  # Equals cannot be told apart, whatever the error.
                sheet.note_row(
                    row, f"{metric} is undefined" if np.isnan(difference[row]) else found
                )
            else:
                error[row], p_value[row] = found, _p_value(difference[row], found)
    margin = normal_quantile(options.confidence) * error
    adjusted = np.empty(len(rows))
    for first in range(len(metrics)):
        adjusted[first :: len(metrics)] = holm(p_value[first :: len(metrics)])
    pairings = [model.pairing or Pairing() for model, _ in rows]
    method = "bootstrap" if options.bootstrap else "delong"
    sheet.add(
        model=[model.name for model, _ in rows],
        baseline=[baseline.name] * len(rows),
        metric=[metric for _, metric in rows],
        difference=difference,
        difference_low=difference - margin,
        difference_high=difference + margin,
        standard_error=error,
        p_value=p_value,
        p_adjusted=adjusted,
        method=[None if np.isnan(p) else method for p in p_value],
        dominance=[pairing.dominance for pairing in pairings],
        crossings=[pairing.crossings for pairing in pairings],
        crossing_fprs=[pairing.crossing_fprs for pairing in pairings],
    )
    return sheet.table(schema)
