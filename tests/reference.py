"""Slow, plain implementations that share nothing with the product."""

import math
from fractions import Fraction

import numpy as np


def pair_credit(y, s):
    """1, 1/2 or 0 for each (positive, negative)."""
    y, s = np.asarray(y, bool), np.asarray(s)
    positives, negatives = s[y][:, None], s[~y][None, :]
    return (positives > negatives) + 0.5 * (positives == negatives)


def roc_auc(y, s):
    return pair_credit(y, s).mean()


def delong_error(credit):
    """Of an AUC from its `pair_credit`, or of a difference of AUCs from the credits' difference."""
    by_positive, by_negative = credit.mean(axis=1), credit.mean(axis=0)
    return math.sqrt(sum(part.var(ddof=1) / part.size for part in (by_positive, by_negative)))


def curve(y, s, w=None):
    """(threshold, tp, fp) at each distinct score, descending."""
    y, s = np.asarray(y, bool), np.asarray(s)
    w = np.ones(len(y), int) if w is None else np.asarray(w)
    thresholds = np.unique(s[w > 0])[::-1]
    return [
        (t.item(), w[y & (s >= t)].sum().item(), w[~y & (s >= t)].sum().item()) for t in thresholds
    ]


def pr_auc(y, s, w=None):
    """By quadrature, with false positives linear in true positives between points."""
    from scipy.integrate import quad

    points = [(0, 0), *((tp, fp) for _, tp, fp in curve(y, s, w))]

    def precision(x, tp0, fp0, slope):
        return x / (x + fp0 + slope * (x - tp0))

    area = sum(
        quad(precision, tp0, tp, (tp0, fp0, (fp - fp0) / (tp - tp0)), epsabs=1e-13, epsrel=1e-13)[0]
        for (tp0, fp0), (tp, fp) in zip(points, points[1:], strict=False)  # noqa: RUF007
        if tp > tp0
    )
    return area / points[-1][0]


def best_point(y, s, rule, w=None, beta=2, costs=(1, 3)):
    """The (threshold, tp, fp) that a rule picks, in exact arithmetic; None if none meets it."""
    points = curve(y, s, w)
    _, p, n = (Fraction(value) if i else value for i, value in enumerate(points[-1]))
    name, _, bound = rule.rpartition("=") if "=" in rule else (rule, "", "0")
    bound = Fraction(bound)
    worth = {
        "max_f1": lambda tp, fp: 2 * tp / (tp + fp + p),
        "max_f_beta": lambda tp, fp: (1 + beta**2) * tp / (tp + fp + beta**2 * p),
        "youden": lambda tp, fp: tp / p - fp / n,
        "top_left": lambda tp, fp: -((1 - tp / p) ** 2) - (fp / n) ** 2,
        "min_cost": lambda tp, fp: -(costs[0] * fp + costs[1] * (p - tp)),
        "fpr<": lambda tp, fp: tp if fp / n <= bound else None,
        "precision>": lambda tp, fp: tp if tp / (tp + fp) >= bound else None,
        "recall>": lambda tp, fp: tp / (tp + fp) if tp / p >= bound else None,
        "top": lambda tp, fp: tp + fp if tp + fp <= bound else None,
    }[name]
    scored = [(worth(Fraction(tp), Fraction(fp)), (t, tp, fp)) for t, tp, fp in points]
    feasible = [pair for pair in scored if pair[0] is not None]
    return max(feasible, key=lambda pair: pair[0])[1] if feasible else None


def dominance(y, first, second):
    """Compares the two curves' heights on a grid fine enough to fall inside every stretch."""
    heights = []
    grid = (np.arange(20_000) + 0.5) / 20_000 * (len(y) - np.sum(y))
    for scores in (first, second):
        _, tp, fp = zip((0, 0, 0), *curve(y, scores), strict=True)
        heights.append(np.interp(grid, fp, tp))
    lead = heights[0] - heights[1]
    signs = np.sign(lead[np.abs(lead) > 1e-9])
    verdicts = {(): "equal", (1,): "above", (-1,): "below", (-1, 1): "crosses"}
    return verdicts[tuple(np.unique(signs))]
