"""How a threshold that a bound chose moves with the data.

A sample with a few more high-scoring negatives pushes the threshold of fpr<=x up, and recall down.
So a rate's influence is that at the given threshold, less the curve's slope times the influence on
the bounded rate. The slope comes from the points that a tighter and a looser bound would choose.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..rules import TOP, Rule
from .rates import FLAGGED_SHARE, RATES, Cells, Rate

REACH = 3  # Standard errors on each side of the bound.
WIDEST_SHIFT = 1.0  # On the logit scale. The curve bends too much beyond it.
PRECISION_SHIFTS = 6  # Halvings to try, since precision's error is known only afterwards.


class ClassSizes(NamedTuple):
    """The rows and the weight of the two classes."""

    rows: Array
    weight: Array


def bounded_rate(rule: Rule) -> Rate:
    return FLAGGED_SHARE if rule.kind == TOP else RATES[rule.kind[:-2]]


def moves(rate: str, rule: Rule) -> bool:
    """Whether the interval of that rate allows for the threshold's moving."""
    if not rule.is_bounded:
        return False
    alike = {"fpr", "specificity"} if rule.kind[:-2] in ("fpr", "specificity") else {rule.kind[:-2]}
    return rate not in alike


def _level(rule: Rule, sizes: ClassSizes) -> float:
    return float(rule.value / sizes.weight.sum() if rule.kind == TOP else rule.value)


def _shift(rows: Array, level: float) -> Array:
    with np.errstate(divide="ignore"):
        return np.minimum(REACH / np.sqrt(rows * level * (1 - level)), WIDEST_SHIFT)


def _rows_among(rule: Rule, cells: Cells, sizes: ClassSizes) -> Array:
    """About how many rows the bounded rate is a share of."""
    among = bounded_rate(rule).among
    assert among
    per_positive, per_negative = sizes.rows / np.where(sizes.weight > 0, sizes.weight, 1)
    scales = per_positive, per_negative, per_negative, per_positive
    return among(Cells(*(cell * scale for cell, scale in zip(cells, scales, strict=True))))


def neighbours(rule: Rule, sizes: ClassSizes) -> dict[float, tuple[Rule, Rule]]:
    """The rule with a lower and a higher bound, for each shift, the widest first."""
    level = _level(rule, sizes)
    if not rule.is_bounded or not 0 < level < 1:
        return {}
    if rule.kind == "precision>=":
        shifts = [WIDEST_SHIFT / 2**halvings for halvings in range(PRECISION_SHIFTS)]
    else:
        everything = Cells(*np.append(sizes.weight, [0, 0])[:, None])
        shifts = _shift(_rows_among(rule, everything, sizes), level).tolist()

    def shifted(shift: float) -> Rule:
        odds = level / (1 - level) * math.exp(shift)
        return Rule(rule.kind, rule.value / level * odds / (1 + odds))

    return {shift: (shifted(-shift), shifted(shift)) for shift in shifts}


def _on_the_bound(rule: Rule, cells: Cells) -> Array:
    """(tp, fp), with the slack that the point leaves taken up, since that is only noise."""
    level, tp, fp = rule.value, cells.tp, cells.fp
    by_kind = {
        "fpr<=": (tp, level * cells.negatives),
        "specificity>=": (tp, (1 - level) * cells.negatives),
        "recall>=": (level * cells.positives, fp),
        "precision>=": (tp, tp * (1 / level - 1)),
    }
    return np.stack(by_kind.get(rule.kind, (tp, fp)), axis=1)


def direction(
    rule: Rule, cells: Cells, sizes: ClassSizes, cells_at: Callable[[Rule], Cells]
) -> Array:
    """The curve's course through the rule's point, as (models, 2) steps in tp and fp.

    It is zero where the threshold stays put. `cells_at` gives NaN where a rule is not met.
    """
    found = np.zeros((cells.tp.size, 2))
    with np.errstate(all="ignore"):
        wanted = _shift(_rows_among(rule, cells, sizes), _level(rule, sizes))
    for number, (shift, pair) in enumerate(neighbours(rule, sizes).items()):
        ends, flagged = [], []
        for neighbour in pair:  # One that no threshold meets gives way to the rule's own point.
            is_unmet = np.isnan((there := cells_at(neighbour)).tp)
            own, theirs = _on_the_bound(rule, cells), _on_the_bound(neighbour, there)
            ends.append(np.where(is_unmet[:, None], own, theirs))
            flagged.append(np.where(is_unmet, cells.flagged, there.flagged))
        step = (ends[1] - ends[0]) * (flagged[0] != flagged[1])[:, None]
        found = np.where(((shift >= wanted) | (number == 0))[:, None], step, found)
    return found


def held(slopes: Array, bounded_slopes: Array, step: Array) -> Array:
    """A rate's slopes, by tp and fp first, when the threshold moves to hold the bounded rate."""
    with np.errstate(all="ignore"):
        rise, run = ((each[:, :2] * step).sum(axis=1)[:, None] for each in (slopes, bounded_slopes))
        return np.where(np.isfinite(rise / run), slopes - rise / run * bounded_slopes, slopes)
