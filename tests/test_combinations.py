"""Random combinations of options, each held to the brute-force answers of `reference.py`.

A feature joins with one `@dimension`, which changes a case's data or options, and one `@check`,
which compares a result with the reference. A case follows from its seed alone:

    pytest 'tests/test_combinations.py::test_a_combination_gives_the_reference_answers[cpu-17]'
    GPU_EVAL_TEST_CASES=1000 pytest tests/test_combinations.py -k cpu
"""

import math
import os
import re

import combinations
import ml_dtypes
import numpy as np
import pytest
import reference
import reference_influence as slow
from combinations import Dimension, assert_row, build, covering_seeds, draw, rows_by
from scipy import stats
from scipy.special import expit
from support import EVERY_RULE, as_if_long, assert_same, match_on_disk

import gpu_eval

DIMENSIONS, CHECKS = {}, []


def dimension(*values, needs=None):
    """Dimensions are applied in the order written. Repeat a value to have it drawn more often."""

    def register(apply):
        DIMENSIONS[apply.__name__] = Dimension(apply, values, needs or {})
        return apply

    return register


def check(function):
    CHECKS.append(function)
    return function


def force_spilling(monkeypatch):
    """Returns a list that grows with each spill."""
    from gpu_eval.engine.memory.spilling import Spill
    from gpu_eval.engine.summarising import Summariser

    spills, summarise = [], Spill.summarise
    monkeypatch.setattr(Summariser, "models_that_fit", lambda self, column: 0)
    monkeypatch.setattr(Summariser, "_capacity", lambda self, column: 64)
    monkeypatch.setattr(Spill, "summarise", lambda spill: spills.append(1) or summarise(spill))
    return spills


# Dimensions of the data


@dimension("few rows", "balanced", "rare positives", "rare negatives")
def labels(case, value):
    rows = case.random.integers(8, 20) if value == "few rows" else case.random.integers(100, 200)
    share = {"rare positives": 0.08, "rare negatives": 0.92}.get(value, 0.5)
    y = case.random.random(rows) < share
    y[:2] = True, False  # See `some_rows`.
    case.columns["y"], case.passing = y, np.ones(rows, bool)
    case.options["label"] = "y"


def some_rows(case, share):
    """Rows to leave out. Never the first two, so that every model keeps both classes."""
    chosen = case.random.random(len(case.y)) < share
    chosen[:2], chosen[2] = False, True
    return chosen


@dimension(False, True)
def logits(case, value):
    case.options["logits"] = value
    for skill, model in enumerate(["a", "b", "c"]):
        scores = case.random.normal(size=len(case.y)) + (case.y - 0.5) * skill * 0.7
        case.scores[model] = scores if value else expit(scores)


@dimension("spread", "heavy ties", "infinities", "a twin and a constant")
def score_shape(case, value):
    for model, scores in case.scores.items():
        if value == "heavy ties":
            case.scores[model] = scores.round(0 if case.options["logits"] else 1)
        if value == "infinities" and model != "a":
            scores[some_rows(case, 0.05)], scores[some_rows(case, 0.05)] = -np.inf, np.inf
    if value == "a twin and a constant":
        case.scores |= {"twin": case.scores["c"], "flat": np.full(len(case.y), 0.5)}


@dimension(
    *("float16", "float32", "float64", "bfloat16", "int8", "int32", "mixed"),
    needs={"bfloat16": {"layout": combinations.wide_in_memory}},
)
def score_type(case, value):
    for index, (model, scores) in enumerate(case.scores.items()):
        name = ["float32", "int8", "float64"][index % 3] if value == "mixed" else value
        dtype = np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
        if dtype.kind == "i":  # Infinities become the type's ends.
            scores = (scores * 10).round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        case.scores[model] = scores.astype(dtype)


@dimension("none", "none", "in one model", "in the same rows", "in different rows")
def missing(case, value):
    shared, nowhere = some_rows(case, 0.15), np.zeros(len(case.y), bool)
    for model in case.scores:
        case.absent[model] = {
            "none": nowhere,
            "in one model": shared if model == "a" else nowhere,
            "in the same rows": shared,
            "in different rows": some_rows(case, 0.15),
        }[value]
    if value != "none":
        case.options["missing"] = "drop"


@dimension("none", "none", "none", "integers with zeros", "fractions with zeros", "fractions")
def weights(case, value):
    if value != "none":
        size = len(case.y)
        whole = value.startswith("integers")
        w = case.random.integers(1, 5, size) if whole else case.random.lognormal(size=size)
        if value.endswith("zeros"):
            w[some_rows(case, 0.25)] = 0
        case.columns["w"], case.options["weight"] = w, "w"


@dimension("none", "none", "one column", "one with nulls", "two with nulls")
def slices(case, value):
    def pick(values, shares):
        return [values[i] for i in case.random.choice(len(values), len(case.y), p=shares)]

    if value != "none":
        last = None if "nulls" in value else "jp"
        case.columns["country"] = pick(["de", "fr", "us", last], [0.6, 0.25, 0.03, 0.12])
        case.columns["country"][0] = "de"  # A column of nothing but nulls has no type.
        case.options["by"] = ["country"]
    if value == "two with nulls":
        case.columns["tier"] = [1, *pick([1, 2, None], [0.5, 0.3, 0.2])[1:]]
        case.options["by"].append("tier")


@dimension("none", "none", "none", "small", "one large", "text")
def groups(case, value):
    if value != "none":
        codes = case.random.integers(0, len(case.y) // 4, len(case.y))
        codes[case.random.random(len(codes)) < 0.6 * (value == "one large")] = 0
        case.columns["user"] = [f"u{code}" for code in codes] if value == "text" else codes
        case.options["group"] = "user"


@dimension("none", "none", "on numbers", "on text with nulls")
def where(case, value):
    if value == "none":
        return
    case.passing = ~some_rows(case, 0.3)
    if value == "on numbers":
        case.columns["fold"] = case.random.integers(0, 3, len(case.y)) + 3 * case.passing
        case.options["where"] = "fold >= 4 or fold in (3, 9)"
    else:  # A comparison with null is not true.
        case.columns["split"] = [
            "test" if passes else [None, "train"][row % 2]
            for row, passes in enumerate(case.passing)
        ]
        case.options["where"] = 'split != "train"'


# Dimensions of what is asked


@dimension("default", "thresholds", "searched", "every rule")
def rules(case, value):
    thresholds = [0.7, 0.3, 0, 1, -1.5, 5]
    if value != "default":
        some = case.random.choice(EVERY_RULE, 3, replace=False).tolist()
        at = {"thresholds": thresholds, "searched": some, "every rule": [0.7, *EVERY_RULE]}[value]
        case.options |= {"at": at, "beta": 2, "costs": (1, 3)}


@dimension("default", "ranking", "calibration", "all")
def metrics(case, value):
    case.options |= {
        "default": {},
        "ranking": {"metrics": ["ks", "pr_auc_trapezoid", "partial_auc"], "max_fpr": 0.37},
        "calibration": {"metrics": "calibration"},
        "all": {"metrics": "all"},
    }[value]


@dimension("roc_auc", "roc_auc", "average_precision")
def rank_by(case, value):
    case.options["rank_by"] = value


@dimension(False, False, True)
def intervals(case, value):
    case.options["intervals"] = value


@dimension(0, 0, 0, 0, 0, 0, 0, 2, needs={2: {"spilling": True}})
def bootstrap(case, value):
    """Its numbers are tested on their own. Here it is only to be refused."""
    case.options["bootstrap"] = value


@dimension(0.95, 0.8)
def confidence(case, value):
    case.options["confidence"] = value


@dimension(1000, "all", 12, 0)
def curve_points(case, value):
    case.options["curve_points"] = value


@dimension(None, None, "b", "best")
def baseline(case, value):
    case.options["baseline"] = value


# Dimensions of how it is run. None of them may change an answer.


@dimension(
    combinations.wide_in_memory,
    combinations.wide_parquet_shards,
    combinations.wide_csv,
    combinations.files_by_position,
    combinations.files_by_shuffled_id,
    combinations.long_by_column,
    combinations.long_by_hive_key,
)
def layout(case, store):
    """The data is stored here, so any dimension that changes it goes above."""
    case.data = store(case)


@dimension(False, False, True)
def spilling(case, value):
    if value:
        case.spills = force_spilling(case.monkeypatch)


@dimension(1, 2, 3)
def threads(case, value):
    case.options["threads"] = value


@dimension("no", "yes", "as for long columns")
def numba(case, value):
    case.monkeypatch.setenv("GPU_EVAL_NUMBA", "0" if value == "no" else "1")
    if value == "as for long columns":
        as_if_long(case.monkeypatch)


@dimension(False, True)
def ids_on_disk(case, value):
    if value:
        match_on_disk(case.monkeypatch)


@dimension("no out", "no out", "a new out", "after the same", "after fewer", "after other options")
def resuming(case, value):
    if value != "no out":
        case.options["out"] = case.folder / "results"
    if value == "after other options":
        case.earlier_runs.append({"logits": not case.options["logits"]})
    elif value == "after fewer" and "model_column" not in case.options:
        in_files = {"models": str(case.folder / "models/[ab].parquet")}
        case.earlier_runs.append(in_files if "models" in case.options else {"scores": ["a", "b"]})
        case.reused = 2
    elif value in ("after the same", "after fewer"):  # A long table is read whole.
        case.earlier_runs.append({})
        case.reused = len(case.scores)
    if isinstance(case.data, dict):  # Data in memory is never reused.
        case.reused = 0


def refusal(choices):
    """A pattern for the message, if the product should refuse this combination."""
    if choices["bootstrap"] and choices["spilling"]:
        return "`bootstrap`.*`memory_limit`"
    return None


# What the reference expects

RANKING = ["roc_auc", "average_precision", "pr_auc"]
OPTIONAL_RANKING = ["pr_auc_trapezoid", "partial_auc", "partial_auc_raw", "ks"]


def asks_for_calibration(case):
    return case.choices["metrics"] in ("calibration", "all")


def law(case, units):
    return stats.t(len(set(units)) - 1) if "group" in case.options else stats.norm


def margin(case, error, units):
    return law(case, units).isf((1 - case.options["confidence"]) / 2) * error


def is_plain(case):
    return "weight" not in case.options and "group" not in case.options


def with_errors(case):
    """Those metrics with intervals whose errors the reference knows."""
    every = ["average_precision", *["brier"] * asks_for_calibration(case)]
    return dict.fromkeys(["roc_auc", case.options["rank_by"], *every * case.options["intervals"]])


def standard_error(case, name, model, within=True, base=None, **settings):
    """Of a model's value, or of its difference from `base`. None where there are too few units."""
    units, influences = case.units(model, within), []
    for each in filter(None, (model, base)):
        y, scores, w = case.rows(each, within).with_weight()
        parts = [units[y], units[~y]] if name in RANKING else [units]
        if min(len(set(part)) for part in parts) < 2 or (name == "recall" and not y.any()):
            return None
        by_row = slow.row_influences(name, y, scores, w, case.options["logits"], **settings)
        influences.append(np.bincount(np.unique(units, return_inverse=True)[1], by_row))
    is_by_class = name == "roc_auc" and "group" not in case.options
    error = slow.error(influences[0] - sum(influences[1:]), y if is_by_class else None)
    return error if error > 1e-14 else 0


def expected_interval(case, name, value, model, within):
    error = value is not None and standard_error(case, name, model, within)
    if not error:  # An interval of no width is null.
        return dict.fromkeys([f"{name}_se", f"{name}_low", f"{name}_high"])
    reach = margin(case, error, case.units(model, within)) * np.array([-1, 1])
    low, high = expit(math.log(value / (1 - value)) + reach / (value * (1 - value)))
    if name == "roc_auc" and is_plain(case):
        low, high = (value + reach).clip(0, 1)
    method = {"interval_method": "delong" if is_plain(case) else "influence"}
    ends = {f"{name}_se": error, f"{name}_low": low, f"{name}_high": high}
    return ends | (method if name == "roc_auc" else {})


def expected_of_groups(case, model, within):
    units = case.units(model, within)
    if case.choices["metrics"] != "all":
        return {"groups": len(set(units))}
    aucs, weights = slow.group_aucs(*case.rows(model, within).with_weight(), units)
    return {
        "groups": len(set(units)),
        "groups_used": len(aucs),
        "group_roc_auc": np.average(aucs, weights=weights) if len(aucs) else None,
        "mean_group_roc_auc": aucs.mean() if len(aucs) else None,
    }


def expected_of_quantile_bins(case, rows, has_probabilities):
    y, scores, w = rows.with_weight()
    if not has_probabilities:
        return {"ece_quantile": None}
    gaps = w * ((expit(scores) if case.options["logits"] else scores) - y)
    return {
        "ece_quantile": np.abs(np.bincount(slow.quantile_bins(scores, w), gaps)).sum() / w.sum()
    }


def expected_metrics(case, model, within=True):
    """A row of `metrics` or of `slices`."""
    y, scores, w = rows = case.rows(model, within)
    ranking = reference.ranking_metrics(*rows, case.options.get("max_fpr", 0.1))
    asked = RANKING + OPTIONAL_RANKING * (case.choices["metrics"] in ("ranking", "all"))
    expected = {name: ranking[name] for name in asked}
    expected |= {"rows": len(y), "positives": y.sum(), "negatives": (~y).sum()}
    expected["constant"] = len(set(scores[w > 0])) == 1
    if "weight" in case.options:
        expected |= {"positive_weight": w[y].sum(), "negative_weight": w[~y].sum()}
    if asks_for_calibration(case):
        expected |= reference.calibration(*rows, case.options["logits"])[0]
        expected |= expected_of_quantile_bins(case, rows, expected["brier"] is not None)
    if "group" in case.options:
        expected |= expected_of_groups(case, model, within)
    for name in with_errors(case):
        expected |= expected_interval(case, name, expected[name], model, within)
    return expected


def expected_thresholds(case, model):
    """By rule: the threshold as reported, and as compared with the scores. None if unmet."""
    thresholds, dtype = {}, case.scores[model].dtype
    for rule in case.options.get("at", [0 if case.options["logits"] else 0.5, "max_f1"]):
        if isinstance(rule, str):
            y, scores, w = case.rows(model).with_weight()
            point = reference.best_point(y, scores, rule, w, beta=2, costs=(1, 3))
            thresholds[rule] = point and (point[0], point[0])
        else:
            thresholds[str(rule)] = rule, rule if dtype.kind == "i" else float(dtype.type(rule))
    return thresholds


def assert_operating_point(case, row, rows, threshold, subject):
    if threshold is None:
        assert_row(row, dict.fromkeys(["threshold", "tp", "fp", "tn", "fn", "recall"]), subject)
        return
    reported, compared = threshold
    assert row["threshold"] == reported, f"{subject}: threshold {row['threshold']}, not {reported}"
    beta = case.options.get("beta", 1)
    assert_row(
        row, reference.confusion(rows.y, rows.scores >= compared, rows.weights, beta), subject
    )


# Checks


@check
def metrics_and_intervals_are_right(case, result):
    found = rows_by(result.metrics, "model")
    assert found.keys() == {(model,) for model in case.scores}
    for (model,), row in found.items():
        assert_row(row, expected_metrics(case, model), model)


@check
def the_best_model_comes_first(case, result):
    values = result.metrics[case.options["rank_by"]].to_pylist()
    assert values == sorted(values, reverse=True)


@check
def operating_points_are_right(case, result):
    found = rows_by(result.operating_points, "model", "rule")
    for model in case.scores:
        for rule, threshold in expected_thresholds(case, model).items():
            row = found.pop((model, rule))
            assert_operating_point(case, row, case.rows(model), threshold, (model, rule))
    assert not found


@check
def curves_hold_real_points_in_order(case, result):
    most, found = case.options["curve_points"], result.curves.to_pylist()
    if most == 0:
        assert not found
        return
    for model in case.scores:
        whole = {t: (tp, fp) for t, tp, fp in [(None, 0, 0), *reference.curve(*case.rows(model))]}
        points = [row for row in found if row["model"] == model]
        every, kept = list(whole), [point["threshold"] for point in points]
        if most == "all" or most > len(case.y):
            assert kept == every, model
        else:
            assert kept == [threshold for threshold in every if threshold in kept], model
            assert len(kept) <= most and (kept[:2], kept[-1]) == (every[:2], every[-1]), model
        p, n = whole[every[-1]]
        for point in points:
            tp, fp = whole[point["threshold"]]
            rates = {"recall": tp / p, "fpr": fp / n, "precision": reference.ratio(tp, tp + fp)}
            assert_row(point, {"tp": tp, "fp": fp, **rates}, (model, point["threshold"]))


@check
def slices_are_right(case, result):
    found = rows_by(result.slices, "model", *case.options.get("by", []))
    for model in case.scores:
        for key, within in case.slices().items():
            expected = expected_metrics(case, model, within)
            assert_row(found.pop((model, *key)), expected, (model, *key))
    assert not found


@check
def the_worst_slice_is_the_lowest(case, result):
    by, metric = case.options.get("by"), case.options["rank_by"]
    for row in result.metrics.to_pylist() if by else []:
        values = {
            ", ".join(f"{n}={'null' if own[n] is None else own[n]}" for n in by): own[metric]
            for own in result.slices.to_pylist()
            if own["model"] == row["model"] and own[metric] is not None
        }
        lowest = min(values.values(), default=None)
        assert row["worst_slice_value"] == values.get(row["worst_slice"]) == lowest, row["model"]


@check
def slice_operating_points_use_the_thresholds_of_the_whole(case, result):
    found = rows_by(result.slice_operating_points, "model", "rule", *case.options.get("by", []))
    for model in case.scores if "by" in case.options else []:
        thresholds = expected_thresholds(case, model)
        for key, within in case.slices().items():
            for rule, threshold in thresholds.items():
                subject, rows = (model, rule, *key), case.rows(model, within)
                assert_operating_point(case, found.pop(subject), rows, threshold, subject)
    assert not found


@check
def reliability_curves_are_right(case, result):
    found = result.calibration.to_pylist()
    if not asks_for_calibration(case):
        assert not found
        return
    for model in case.scores:
        _, bins = reference.calibration(*case.rows(model), case.options["logits"])
        for row, expected in zip([r for r in found if r["model"] == model], bins, strict=True):
            assert_row(row, expected, (model, expected["bin_low"]))


def expected_comparison(case, model, base, metric, within=True):
    """A row of `comparisons` or `slice_comparisons`, but for dominance and `p_adjusted`."""
    expected = {"baseline": base} | dict.fromkeys(
        ["difference", "difference_low", "difference_high", "standard_error", "p_value"]
    )
    own, other = (expected_metrics(case, each, within)[metric] for each in (model, base))
    if (case.used(model) != case.used(base)).any() or own is None or other is None:
        return expected
    difference = expected["difference"] = own - other
    difference *= abs(difference) > 1e-14
    error, units = standard_error(case, metric, model, within, base), case.units(model, within)
    y = case.rows(model, within).y if within is True else case.rows(model, within).with_weight().y
    if error is None or (metric == "average_precision" and min(y.sum(), (~y).sum()) < 10):
        return expected
    if not error and (difference or not standard_error(case, metric, model, within)):
        return expected | {"p_value": None if difference else 1}  # An interval of no width.
    is_delong = metric == "roc_auc" and is_plain(case)
    ends = difference + margin(case, error, units) * np.array([-1, 1])
    low, high = ends if is_delong else ends.clip(-1, 1)
    return expected | {
        "standard_error": error,
        "difference_low": low,
        "difference_high": high,
        "p_value": 2 * law(case, units).sf(abs(difference) / error if error else 0),
        "method": "delong" if is_delong else "influence",
    }


def assert_comparisons(case, table, base, slices):
    """`slices` is as `Case.slices`, with an empty key for all the rows."""
    by = case.options.get("by", [])[: len(next(iter(slices)))]
    found = rows_by(table, "metric", "model", *by)
    for metric in with_errors(case):
        rows = {
            (metric, model, *key): expected_comparison(case, model, base, metric, within)
            for model in case.scores.keys() - {base}
            for key, within in slices.items()
        }
        tested = {key: row["p_value"] for key, row in rows.items() if row["p_value"] is not None}
        for key, row in rows.items():
            assert_row(found.pop(key), row | {"p_adjusted": reference.holm(tested).get(key)}, key)
    assert case.options["intervals"] or not found


@check
def comparisons_are_right(case, result):
    base = case.options["baseline"]
    base = result.metrics["model"][0].as_py() if base == "best" else base
    assert result.manifest["baseline"] == base
    if base:
        assert_comparisons(case, result.comparisons, base, {(): True})
    if base and case.options["intervals"] and "by" in case.options:
        assert_comparisons(case, result.slice_comparisons, base, case.slices())
    else:
        assert not len(result.slice_comparisons)


@check
def dominance_is_right(case, result):
    for (model, metric), row in rows_by(result.comparisons, "model", "metric").items():
        expected = {"dominance": None}
        if metric == "roc_auc" and (case.used(model) == case.used(row["baseline"])).all():
            ours, theirs = (case.rows(each).with_weight() for each in (model, row["baseline"]))
            expected["dominance"], expected["crossings"] = reference.dominance_and_crossings(
                ours.y, ours.scores, theirs.scores, ours.weights
            )
        assert_row(row, expected if metric == "roc_auc" else {}, model)


@check
def recall_at_a_given_threshold_has_the_right_error(case, result):
    by = case.options.get("by", [])
    for table, slices in (
        (result.operating_points, {(): True}),
        (result.slice_operating_points, case.slices()),
    ):
        for model in case.scores if case.options["intervals"] and slices else []:
            found = rows_by(table, "model", "rule", *by[: len(next(iter(slices)))])
            for rule, threshold in expected_thresholds(case, model).items():
                for key, within in slices.items() if threshold else []:
                    if key or "=" not in rule or rule.startswith("recall"):
                        error = standard_error(
                            case, "recall", model, within, threshold=threshold[1]
                        )
                        assert_row(
                            found[model, rule, *key],
                            {"recall_se": error or None},
                            (model, rule, key),
                        )


@check
def ties_with_the_best_follow_the_adjusted_p_values(case, result):
    if case.options["baseline"] == "best":
        tests = rows_by(result.comparisons, "model", "metric")
        best, *others = result.metrics.to_pylist()
        tested = any(row["tied_with_best"] is not None for row in others)
        assert best["tied_with_best"] is (True if tested or not others else None)
        for row in others:
            p = tests[row["model"], case.options["rank_by"]]["p_adjusted"]
            tied = None if p is None else p >= 1 - case.options["confidence"]
            assert_row(row, {"tied_with_best": tied}, row["model"])


@check
def it_really_ran_as_drawn(case, result):
    assert bool(case.spills) == case.choices["spilling"]
    assert result.manifest["numba"] == (case.choices["numba"] != "no" and result.backend == "cpu")
    assert result.manifest["threads"] == case.choices["threads"]
    assert result.manifest["models_reused"] == case.reused


@check
def what_is_stored_equals_what_is_returned(case, result):
    if "out" in case.options:
        assert_same(gpu_eval.load(case.options["out"]), result)


# The tests

CASES = int(os.environ.get("GPU_EVAL_TEST_CASES", 90))
SEEDS = {
    "cpu": covering_seeds(DIMENSIONS, refusal, first=0, count=CASES),
    # Fewer, since CUDA is slow to simulate; and others, so that more cases are seen.
    "cuda": covering_seeds(DIMENSIONS, refusal, first=100_000, count=CASES // 4),
}


def assert_refused(case, evaluate):
    """Either at once, or model by model as each turns out not to fit."""
    try:
        errors = evaluate(case.data, **case.options).metrics["error"].to_pylist()
    except gpu_eval.InputError as error:
        errors = [str(error)]
    assert errors and all(re.search(refusal(case.choices), error or "") for error in errors), errors


@pytest.mark.parametrize(
    ("backend", "seed"),
    [(backend, seed) for backend, seeds in SEEDS.items() for seed in seeds],
    indirect=["backend"],
)
def test_a_combination_gives_the_reference_answers(evaluate, seed, tmp_path, monkeypatch):
    try:
        case = build(DIMENSIONS, seed, tmp_path, monkeypatch)
        if refusal(case.choices):
            assert_refused(case, evaluate)
            return
        for differences in case.earlier_runs:
            evaluate(case.data, **case.options | differences)
        result = evaluate(case.data, **case.options)
        assert not result.manifest["failures"]
        for each_check in CHECKS:
            each_check(case, result)
    except Exception as error:
        drawn = (f"{n}={getattr(v, '__name__', v)}" for n, v in draw(DIMENSIONS, seed).items())
        error.add_note(f"Seed {seed}: {', '.join(drawn)}")
        raise


@pytest.mark.parametrize("name", SEEDS)
def test_the_cases_that_are_answered_cover_every_value(name):
    drawn = [draw(DIMENSIONS, seed) for seed in SEEDS[name]]
    answered = [choices for choices in drawn if not refusal(choices)]
    assert len(answered) < len(drawn), "no refusal is tested"
    for key, each in DIMENSIONS.items():
        seen = drawn if key == "bootstrap" else answered
        assert {choices[key] for choices in seen} == set(each.values), key
