"""Standard errors the slow way: nudge each unit's weights, and see how a metric moves."""

import numpy as np
import reference
from scipy.special import expit
from sklearn import metrics as sk

STEP = 1e-5


def entropy(y, w):
    return sk.log_loss(y, np.full(len(y), np.average(y, weights=w)), sample_weight=w)


def metric_functions(max_fpr):
    """Each takes labels, scores and weights."""

    def partial_auc(y, s, w):
        return sk.roc_auc_score(y, s, sample_weight=w, max_fpr=max_fpr)

    least = max_fpr**2 / 2
    return {
        "roc_auc": lambda y, s, w: sk.roc_auc_score(y, s, sample_weight=w),
        "average_precision": lambda y, s, w: sk.average_precision_score(y, s, sample_weight=w),
        "pr_auc": reference.pr_auc,
        "partial_auc": partial_auc,
        "partial_auc_raw": lambda *row: least + (2 * partial_auc(*row) - 1) * (max_fpr - least),
        "log_loss": lambda y, s, w: sk.log_loss(y, s, sample_weight=w),
        "brier": lambda y, s, w: sk.brier_score_loss(y, s, sample_weight=w),
        "calibration_ratio": lambda y, s, w: w @ s / w[y].sum(),
        "normalized_entropy": lambda y, s, w: sk.log_loss(y, s, sample_weight=w) / entropy(y, w),
    }


def rate_function(name, threshold, beta):
    return lambda y, s, w: reference.confusion(y, s >= threshold, w, beta)[name]


def influences(function, y, s, w, units):
    """One for each distinct value of `units`, by central differences."""
    found = []
    for unit in np.unique(units):
        up, down = (function(y, s, w * (1 + sign * STEP * (units == unit))) for sign in (1, -1))
        found.append((up - down) / (2 * STEP))
    return np.array(found)


def error(influence, classes=None):
    """With `classes`, class by class, as for the ROC-AUC of independent rows."""
    parts = [influence] if classes is None else [influence[classes], influence[~classes]]
    return np.sqrt(sum(len(part) / (len(part) - 1) * (part @ part) for part in parts))


def row_influences(name, y, s, w, logits=False, threshold=None):
    """By the formulas themselves, pair of rows by pair of rows: quicker than differences."""
    p, n = w[y].sum(), w[~y].sum()
    if name == "roc_auc":
        credit, shares = reference.pair_credit(y, s), np.empty(len(y))
        area = w[y] @ credit @ w[~y] / (p * n)
        shares[y], shares[~y] = (credit @ w[~y] / n - area) / p, (w[y] @ credit / p - area) / n
        return w * shares
    if name == "average_precision":
        counted = s[None, :] >= s[y][:, None]  # For each positive, the rows at or above it.
        tp, flagged = counted @ (w * y), counted @ w
        shares = (w[y] / flagged) @ (counted * (y - (tp / flagged)[:, None]))
        shares[y] += tp / flagged - w[y] @ (tp / flagged) / p
        return w * shares / p
    if name == "recall":
        return w * y * ((s >= threshold) - w @ (y & (s >= threshold)) / p) / p
    assert name == "brier"
    losses = ((expit(s) if logits else s) - y) ** 2
    return w * (losses - np.average(losses, weights=w)) / w.sum()


def group_aucs(y, s, w, groups):
    """The AUC and the weight of each group that has both classes."""
    own = (groups == group for group in np.unique(groups))
    used = [rows for rows in own if w[rows & y].sum() and w[rows & ~y].sum()]
    parts = [(w[rows & y], reference.pair_credit(y[rows], s[rows]), w[rows & ~y]) for rows in used]
    aucs = [ours @ credit @ theirs / (ours.sum() * theirs.sum()) for ours, credit, theirs in parts]
    return np.array(aucs), np.array([w[rows].sum() for rows in used])


def mean_and_influences(aucs, weights):
    mean = np.average(aucs, weights=weights)
    return mean, weights * (aucs - mean) / weights.sum()


def quantile_bins(s, w, bins=20):
    """Each row's bin, counted from the top: that in which the end of its tie falls."""
    through = np.array([w[s >= score].sum() for score in s]) / w.sum()
    return np.ceil(through * bins - 1e-9).astype(int)
