"""Where a model's ROC curve lies above the baseline's and where below, and by how much."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrow import floats
from ..core.arrays import Array
from ..errors import counted
from ..results.result import Result
from .interpolation import by_model

LEAST_POINTS = 200  # With fewer in a stored curve, the lines between them say too little.
LEAST_LEAD = 0.001  # Of recall. Smaller ones are within the error of those lines.


class Lead(NamedTuple):
    """The stretch of false positive rates around one curve's largest lead over another."""

    recall: float
    start: float
    end: float

    def __str__(self) -> str:
        start, end = (f"{float(f'{rate:.2g}'):.10f}".rstrip("0").rstrip(".") for rate in self[1:])
        return f"by up to {self.recall:.3f} at FPR {start}" + f" to {end}" * (end != start)


def _largest_lead(rates: Array, leads: Array) -> Lead | None:
    if leads[peak := int(leads.argmax())] < LEAST_LEAD:
        return None
    outside = np.flatnonzero(leads <= 0)
    start = outside[outside < peak].max(initial=0)
    end = outside[outside > peak].min(initial=rates.size - 1)
    return Lead(float(leads[peak]), float(rates[start]), float(rates[end]))


def _curves(result: Result, models: set[str]) -> dict[str, tuple[Array, Array]]:
    """The FPR and the recall of each point, from the origin on."""
    return {
        name: (np.append(0, floats(own["fpr"])), np.append(0, floats(own["recall"])))
        for name, own in by_model(result.curves).items()
        if name in models
    }


def _exact(test: Mapping[str, Any]) -> str:
    if test["dominance"] != "crosses":
        return {"above": "never behind", "below": "never ahead"}.get(test["dominance"], "equal")
    first = "".join(f", first at FPR {rate:.2g}" for rate in test["crossing_fprs"][:1])
    return f"crosses {counted(test['crossings'], 'time')}{first}"


def roc_leads(result: Result, tests: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """A phrase for the model of each row of `comparisons` whose curve was compared.

    Whether a curve is ever ahead is exact. Amounts are read off the stored curves.
    """
    tested = {test["model"]: test for test in tests if test["dominance"]}
    baseline, points = result.manifest["baseline"], result.manifest["options"]["curve_points"]
    is_fine = points == "all" or points >= LEAST_POINTS
    curves = _curves(result, {baseline, *tested}) if tested and is_fine else {}
    phrases = {}
    for model, test in tested.items():
        if model not in curves or baseline not in curves or test["dominance"] == "equal":
            phrases[model] = _exact(test)
            continue
        rates = np.unique(np.concatenate([curves[model][0], curves[baseline][0]]))
        leads = np.interp(rates, *curves[model]) - np.interp(rates, *curves[baseline])
        ahead = _largest_lead(rates, leads) if test["dominance"] != "below" else None
        behind = _largest_lead(rates, -leads) if test["dominance"] != "above" else None
        parts = [f"ahead {ahead}"] * bool(ahead) + [f"behind {behind}"] * bool(behind)
        if test["dominance"] != "crosses":
            parts.insert(0, _exact(test))
        phrases[model] = "; ".join(parts) or f"within {LEAST_LEAD} throughout"
    return phrases
