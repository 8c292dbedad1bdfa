"""A quick, seeded part of `python -m bench.coverage`."""

from dataclasses import replace

import numpy as np

from bench import coverage


def test_intervals_cover_and_tests_hold_their_level_on_grouped_rows():
    case = replace(coverage.CASES["patients"], groups=60, size=20)
    found = coverage.simulate(case, coverage.truth(case, rows=400_000), sets=100)
    ignored = found.pop("roc_auc, groups ignored")
    covered, alarms = np.array(list(found.values())).T
    # With 100 data sets, one rate has a standard error of 2.2 points.
    assert 0.93 <= covered.mean() <= 0.97 and covered.min() >= 0.86
    assert 0.03 <= alarms.mean() <= 0.07 and alarms.max() <= 0.13
    assert ignored[1] > 0.15
