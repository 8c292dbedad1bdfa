"""From a value and its standard error to an interval, or to a p-value.

`degrees` are those of Student's t; None stands for the normal distribution.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array


class Interval(NamedTuple):
    """Confidence intervals, with NaN where there is none."""

    low: Array
    high: Array


def critical_value(confidence: float, degrees: Array | None = None) -> Array | float:
    """How many standard errors an interval reaches on each side."""
    if degrees is None:
        return -NormalDist().inv_cdf((1 - confidence) / 2)
    from scipy.special import stdtrit

    distinct, places = np.unique(degrees, return_inverse=True)
    return -stdtrit(distinct.astype(float), (1 - confidence) / 2)[places]


def two_sided_p(ratio: Array, degrees: Array | None = None) -> Array:
    """For a difference of `ratio` standard errors."""
    if degrees is None:
        return np.array([*map(math.erfc, np.abs(ratio) / math.sqrt(2))])
    from scipy.special import stdtr

    return 2 * stdtr(degrees.astype(float), -np.abs(ratio))


def interval_within(value: Array, margin: Array, range: tuple[float, float]) -> Interval:
    """Symmetric on a scale where the range has no ends: the logit, or with one end, the log."""
    least, most = range
    with np.errstate(all="ignore"):
        above = value - least
        if math.isinf(most):
            factor = np.exp(margin / above)
            return Interval(least + above / factor, least + above * factor)
        below = most - value
        factor = np.exp(margin / above + margin / below)
        odds_against = below / above * factor, below / above / factor
        return Interval(*(least + (most - least) / (1 + odds) for odds in odds_against))


def wilson_at_an_end(value: Array, rows: Array, critical: Array | float) -> Interval:
    """Wilson's interval for a share of so many rows that is 0 or 1."""
    reach = critical**2 / (rows + critical**2)
    return Interval(np.where(value > 0.5, 1 - reach, 0), np.where(value > 0.5, 1, reach))
