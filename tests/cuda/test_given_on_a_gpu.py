"""Labels, weights, slices and groups that are given as arrays on a GPU."""

import numpy as np
import pytest
from support import assert_same, on_gpu, sample

import gpu_eval

ROLES = {"label": "y", "scores": "m*", "weight": "w", "group": "user"}
RICH = ROLES | {"by": ["g", "flag"], "baseline": "best", "metrics": "all", "intervals": True}


def with_facts(rows=400):
    random = np.random.default_rng(1)
    return sample(rows, 2) | {
        "w": random.integers(1, 5, rows).astype(np.float32) / 4,
        "g": random.integers(-1, 2, rows).astype(np.int8),
        "flag": random.random(rows) < 0.5,
        "user": random.integers(0, 40, rows) * 7919**4 - 2**58,
    }


def moved(cupy, data, names=None):
    return data | {name: cupy.asarray(data[name]) for name in names or data}


@pytest.mark.parametrize(
    "options", [{"label": "y", "scores": "m*"}, RICH, ROLES | {"bootstrap": 2}]
)
def test_they_do_not_cross_the_bus(counters, cupy, options):
    crossed = []
    for rows in (21_000, 42_000):  # More than any sample that is taken of a column.
        data = moved(cupy, with_facts(rows))
        counters.reset()
        on_gpu(data, curve_points=0, **options)
        crossed.append(counters.h2d_pinned + counters.h2d_pageable + counters.d2h)
    assert crossed[1] - crossed[0] < 21_000 / 8 / 4  # Far less than a bit a row.


@pytest.mark.parametrize("names", [None, ["y"], ["w"], ["g"], ["g", "flag", "user"], ["y", "m0"]])
def test_any_of_them_may_be_there(evaluate, cupy, names):
    data = with_facts()
    assert_same(evaluate(moved(cupy, data, names), **RICH), evaluate(data, **RICH), weighted=True)


def test_the_kernels_that_arrange_them(simulator_setting, cupy):
    data = with_facts(3000)
    expected = gpu_eval.evaluate(data, backend="cpu", **RICH)
    assert_same(on_gpu(moved(cupy, data), **RICH), expected, weighted=True)


@pytest.mark.parametrize(
    "options",
    [
        {"bootstrap": 3},
        {"where": "g >= 0"},
        {"memory_limit": "1MB", "by": "g"},
        {"weight": "zeros", "by": "g"},
        {"weight": "tiny"},
        {"group": ["user", "g"]},
        {"group": "w"},
        {"label": "masked", "ignore_label": -100},
        {"label": ["y", "flag"], "scores": "both"},
    ],
    ids=str,
)
def test_with_other_features(evaluate, cupy, options):
    data = with_facts(8000 if "memory_limit" in options else 400)
    data |= {"zeros": data["w"] * data["flag"], "tiny": data["w"] * np.float32(2.0**-140)}
    data |= {"masked": np.where(data["g"] < 0, -100, data["y"])}
    data |= {"both": np.stack([data["m0"], data["m1"]], axis=1)}
    found, expected = (evaluate(each, **ROLES | options) for each in (moved(cupy, data), data))
    assert_same(found, expected, weighted=True)


def test_views_and_other_devices(simulator, cupy):
    data = with_facts()
    with cupy.cuda.Device(2):
        strided = {name: cupy.asarray(values.repeat(2))[::2] for name, values in data.items()}
    expected = gpu_eval.evaluate(data, backend="cpu", **RICH)
    assert_same(on_gpu(strided, devices=[1, 2], **RICH), expected, weighted=True)


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [("w", -1, r"row 7: the weight is -1\.0"), ("w", np.nan, "row 7"), ("y", np.nan, "row 7")],
)
def test_a_bad_value_is_named(evaluate, cupy, name, value, complaint):
    data = with_facts()
    data[name] = np.where(np.arange(400) == 7, value, data[name])
    with pytest.raises(gpu_eval.InputError, match=complaint):
        evaluate(moved(cupy, data), **ROLES)
