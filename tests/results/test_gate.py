"""Requirements, and that nothing undefined, failed or absent passes them."""

import numpy as np
import pytest
from support import by_model, only, sample

import gpu_eval

DATA = sample(1200) | {"land": np.repeat(["big", "mid", "tiny"], [800, 399, 1])}


@pytest.fixture
def result(evaluate):
    return evaluate(
        DATA, by="land", baseline="m1", at=[0.5, "fpr<=0.1", "precision>=1"], metrics="brier"
    )


def verdicts(verdict):
    return {name: row["passed"] for name, row in by_model(verdict.table).items()}


def test_floors_and_ceilings(result):
    middle = by_model(result.metrics)["m1"]
    assert verdicts(result.check(f"roc_auc>={middle['roc_auc']}")) == {
        "m2": True,
        "m1": True,
        "m0": False,
    }
    assert verdicts(result.check(f"roc_auc > {middle['roc_auc']}"))["m1"] is False
    assert result.check(["brier<=0.3", "roc_auc_low>0.5", "rows>=1200"]).passed
    failure = result.check(["brier<=0.3", "roc_auc>=0.99 for m0"])
    assert not failure and "1 of 4" in repr(failure) and "roc_auc>=0.99" in repr(failure)


def test_operating_points_and_differences(result):
    point = next(r for r in result.operating_points.to_pylist() if r["rule"] == "fpr<=0.1")
    assert (
        only(result.check("recall@fpr <= 0.10 >= 0.1 for best").table)["value"] == point["recall"]
    )
    assert verdicts(result.check("roc_auc.difference_low>=-0.002")) == {"m2": True, "m0": False}


def test_slices_above_a_size(result):
    worst = min((r for r in result.slices.to_pylist()[:2]), key=lambda r: r["roc_auc"])
    row = only(result.check("roc_auc>=0.6 on slices>=399", model="best").table)
    assert (row["passed"], row["value"], row["slice"]) == (
        True,
        worst["roc_auc"],
        f"land={worst['land']}",
    )
    row = only(result.check("roc_auc>=0.6 on slices for best").table)
    assert (row["passed"], row["slice"]) == (False, "land=tiny") and "undefined" in row["notes"]
    assert result.check("recall@0.5>=0.01 on slices>=2")


def test_against_earlier_results(result, evaluate, tmp_path):
    evaluate({"y": DATA["y"], "m1": DATA["m2"], "m2": DATA["m0"]}, out=tmp_path / "old")
    against = {"against": tmp_path / "old"}
    assert verdicts(result.check("roc_auc>=previous-0.01", **against)) == {
        "m2": True,
        "m1": False,
        "m0": False,
    }
    assert result.check("roc_auc>=previous for best", **against)
    assert not result.check("roc_auc>=previous+1e-9 for best", **against)
    (tmp_path / "gate.toml").write_text(
        'against = "old"\nmodel = "m2"\nrequire = ["roc_auc>previous"]\n'
    )
    assert verdicts(result.check(rules=tmp_path / "gate.toml")) == {"m2": True}


@pytest.mark.parametrize(
    "rule", ["roc_auc>=0 for step_*", "roc_auc>=0 on slices>=9999", "difference>=-1 for m1"]
)
def test_matching_nothing_fails(result, rule):
    assert not result.check(rule)


def test_undefined_values_and_failed_models_fail(evaluate):
    result = evaluate({"y": [1, 1], "a": [0.1, 0.2], "b": [np.nan, 0.2]})
    for rule in ("roc_auc>=0", "roc_auc<=1"):
        assert verdicts(result.check(rule)) == {"a": False, "b": False}
    assert not result.check("rows>=0 for best")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("roc_uac>=0.9", "Did you mean 'roc_auc'"),
        ("roc_auc>=0.9 for m11", "Did you mean 'm1'"),
        ("recall>=0.9", "as in recall@0.5"),
        ("recall@youden>=0.9", "`at` youden"),
        ("ks>=0.1", "`metrics` ks"),
        ("pr_auc_low>=0.1", "`intervals`"),
        ("roc_auc>=previous", "`against`"),
        ("roc_auc=0.9", "Write it like"),
        ("roc_auc>=nan", "Write it like"),
        ([], "needs a requirement"),
    ],
)
def test_bad_usage_is_no_verdict(result, rule, message):
    with pytest.raises(gpu_eval.InputError, match=message):
        result.check(rule)


@pytest.mark.parametrize("quantity", ["roc_auc", "recall@0.5"])
@pytest.mark.parametrize(("large", "small"), [(None, "null"), ("null", None)])
def test_a_small_slice_does_not_hide_one_that_reads_the_same(evaluate, quantity, large, small):
    land = ["good"] * 6 + [large] * 4 + [small] * 2
    score = [0.0, 1.0] * 3 + [1.0, 0.0] * 2 + [0.0, 1.0]
    result = evaluate({"label": [0, 1] * 6, "m": score, "land": land}, by="land", at=0.5)
    row = only(result.check(f"{quantity}>=0.9 on slices>=4").table)
    assert (row["passed"], row["value"], row["notes"]) == (False, 0, "1 of 2 slices passed")
    with pytest.warns(UserWarning, match="this very result"):
        assert result.check(f"{quantity}>=previous on slices>=4", against=result)
