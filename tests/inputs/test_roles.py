"""The right column plays each role, and the run says which."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from missing import optional
from support import S, Y, refusal, roc_aucs, sample, write

import gpu_eval
from gpu_eval.results.description import what_was_read
from gpu_eval.sklearn import average_precision_score, roc_auc_score, roc_curve

pl = optional("polars")

IDS = np.arange(6)
PAIRS = pa.array(np.stack([1 - S, S], axis=1).tolist())


def test_a_wide_run_says_what_it_read(evaluate, tmp_path):
    for part, y in {"a": Y, "b": Y[::-1]}.items():
        write(tmp_path / f"{part}.parquet", {"Y": y, "s": S, "W": IDS + 1, "k": IDS})
    result = evaluate(tmp_path, weight="w", where="k < 9")
    assert what_was_read(result.manifest) == [
        "Label 'Y' (guessed), positive class 1, weight 'W', from 2 files where k < 9.",
        "Scores 's' (guessed), in the labels' table.",
    ]
    assert what_was_read(result.manifest)[0] in repr(result)
    assert "guessed" not in repr(evaluate(tmp_path, label="Y", scores="s"))


def test_each_checkpoints_column_is_told_again_on_resuming(evaluate, tmp_path):
    labels = write(tmp_path / "labels.parquet", {"k": IDS, "y": np.where(Y, "ill", "well")})
    for model, column in {"a": "p", "b": "p", "c": "loss"}.items():
        write(tmp_path / f"preds/{model}.parquet", {"k": IDS, column: S})
    options = {"models": tmp_path / "preds/*", "id": "k", "positive": "ill", "out": tmp_path / "o"}
    first, again = evaluate(labels, **options), evaluate(labels, **options)
    assert again.manifest["models_reused"] == 3
    assert again.manifest["inputs"]["scores"] == {"a": "p", "b": "p", "c": "loss"}
    assert not first.manifest["warnings"] and not again.manifest["warnings"]
    assert what_was_read(again.manifest) == [
        "Label 'y' (guessed), positive class 'ill', from 1 file.",
        "Scores 'p' (guessed) but 'loss' for c, from 3 files, matched by id 'k'.",
    ]


def test_a_models_column_named_like_the_label_holds_its_scores(evaluate):
    labels = {"id": IDS, "Edema": Y, "Mass": 1 - Y}
    options = {"label": "Edema", "id": "id"}
    result = evaluate(labels, models={"m": {"id": IDS, "Edema": S, "Mass": S[::-1]}}, **options)
    assert roc_aucs(result) == {"m": 8 / 9} and not result.manifest["warnings"]
    copied = evaluate(labels, models={"m": {"id": IDS, "Edema": Y * 1.0, "p": S}}, **options)
    assert roc_aucs(copied) == {"m": 8 / 9} and not copied.manifest["warnings"]
    either = {"m": {"id": IDS, "Edema": S[::-1], "p": S}}
    assert "'Edema', 'p'" in str(refusal(evaluate, labels, models=either, **options))


def test_the_verdict_repeats_a_warning(backend):
    with pytest.warns(UserWarning, match="named 'best'") as issued:
        data = {"y": Y, "last": S, "best": 1 - S**2}
        result = gpu_eval.evaluate(data, backend=backend, baseline="best")
    verdict = result.check("rows>0")
    assert verdict and list(verdict.warnings) == [str(warning.message) for warning in issued]
    assert "named 'best'" in repr(verdict)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (sample(models=2), {}),
        ({"y": [0, 1], "s": [0.1, 0.9]}, {}),
        ({"y": Y, "net": np.stack([S, S**2])}, {}),
        ({"y": Y, "good": S, "backwards": -S}, {}),
        ({"label": Y, "label_name": np.where(Y, "a", "b"), "pred": S > 0.5, "score": S}, {}),
        ({"y": Y, "focal_loss": S, "hinge_loss": S**2}, {}),
        ({"y": Y, "loss_model": S, "amount_score": S, "weight": S}, {"weight": "weight"}),
        ({"y": Y, "loss": S, "leak": Y * 1.0}, {"scores": ["loss", "leak"]}),
        ({"true_label": Y, "Label": S > 0.5, "Score": S}, {"label": "true_label"}),
        ({"y": pd.Series(Y, [40, 2, 17, 5, 33, 8]), "p": pd.Series(S)}, {}),
        ({"y": np.where(Y, "spam", "ham"), "p": PAIRS}, {"positive": "spam"}),
    ],
)
def test_ordinary_input_draws_no_warning(evaluate, table, options):
    assert evaluate(table, **options).manifest["warnings"] == []


@pytest.mark.parametrize(("labels", "positive"), [(Y, "0"), (Y == 1, False), (2 * Y - 1, -1)])
def test_a_pair_gives_the_positive_class_its_own_entry(evaluate, labels, positive):
    assert roc_aucs(evaluate({"y": labels, "p": PAIRS}, positive=positive)) == {"p": 8 / 9}
    models = {"m": {"k": IDS[::-1], "p": PAIRS[::-1]}}
    shuffled = evaluate({"k": IDS, "y": labels}, models=models, id="k", positive=positive)
    assert roc_aucs(shuffled) == {"m": 8 / 9}


def test_a_thousand_notices_of_one_kind_are_three_lines(evaluate):
    models = {f"m{index}": {f"note {index}": IDS, "p": S} for index in range(20)}
    notices = evaluate({"y": Y}, models=models).manifest["notices"]
    assert len(notices) == 3 and notices[-1].endswith("There are 17 more like this.")


@pytest.mark.parametrize(
    "table",
    [
        pa.table([Y, S, ["a"] * 6, IDS], ["y", "s", "note", "note"]),
        pa.table({"y": Y, "s": S, "nothing": pa.nulls(6)}),
        pd.DataFrame([*zip(Y, S, IDS, IDS, strict=True)], columns=["y", "s", "n", "n"]),
        lambda: pl.DataFrame({"y": Y, "s": S, "odd": pl.Series([object()] * 6, dtype=pl.Object)}),
        lambda: pl.DataFrame({"y": Y, "s": S, "huge": pl.Series(IDS, dtype=pl.Int128)}),
        {"classes": ["no", "yes"], "y": Y, "s": S, "epoch": 3},
        "y,s,note,note,blank\n" + "".join(f"{y},{s},a,b,\n" for y, s in zip(Y, S, strict=True)),
        '"y" "s"\n' + "".join(f'"{i + 1}" {Y[i]} {S[i]}\n' for i in IDS),
        "".join(f"y,s\n{y},{s}\n" for y, s in zip(Y, S, strict=True)),
    ],
    ids=lambda table: type(table).__name__,
)
def test_what_the_run_does_not_use_cannot_fail_it(evaluate, tmp_path, table):
    sources = [table() if callable(table) else table]
    if isinstance(table, str):
        (tmp_path / "a.csv").write_text(table)
        sources = [tmp_path / "a.csv"]
    elif isinstance(table, pa.Table):
        sources.append(write(tmp_path / "a.parquet", table))
    for source in sources:
        result = evaluate(source)
        assert roc_aucs(result) == {"s": 8 / 9} and not result.manifest["warnings"]


def test_a_repeated_name_that_is_used_is_refused(evaluate):
    table = pa.table([Y, S, IDS, IDS], ["y", "s", "n", "n"])
    for options in ({"by": "n"}, {"where": "n > 0"}, {"weight": "n"}, {"scores": "n"}, {"id": "n"}):
        with pytest.raises(gpu_eval.InputError, match="two columns have this name"):
            evaluate(table, **options)


def test_an_empty_column_named_like_the_models_is_a_model_that_failed(evaluate, tmp_path):
    (tmp_path / "a.csv").write_text("y,step_1,step_2,notes\n0,0.1,,\n1,0.9,,\n")
    assert list(evaluate(tmp_path / "a.csv").manifest["failures"]) == ["step_2"]


@pytest.mark.parametrize("wrap", [pd.Series, pl.Series, np.array, list, pa.array])
def test_a_model_may_be_a_bare_column(evaluate, wrap):
    assert roc_aucs(evaluate({"y": Y}, models={"m": wrap(S.tolist())})) == {"m": 8 / 9}


def test_a_series_brings_its_index_as_ids(evaluate):
    scores = pd.Series(S, pd.Index(IDS, name="k")).sort_values()
    assert roc_aucs(evaluate({"k": IDS, "y": Y}, models={"m": scores}, id="k")) == {"m": 8 / 9}


@pytest.mark.parametrize("view", [pa.list_view, pa.large_list_view])
def test_list_views(evaluate, view):
    scores = pa.array(PAIRS.to_pylist(), view(pa.float64()))
    assert roc_aucs(evaluate({"y": Y, "p": scores, "k": IDS}, where="k >= 0")) == {"p": 8 / 9}


def test_lists_of_batches_are_joined(evaluate, backend, request):
    move = request.getfixturevalue("cupy").asarray if backend == "cuda" else np.asarray
    uneven = {name: [move(v[:4]), move(v[4:])] for name, v in {"y": Y, "s": S}.items()}
    assert roc_aucs(evaluate(uneven)) == {"s": 8 / 9}
    with pytest.raises(gpu_eval.InputError, match="join any batches"):  # Or they are three pairs.
        evaluate({"y": Y, "s": np.split(S, 3)})
    with pytest.raises(gpu_eval.InputError, match="join them"):
        evaluate({"y": np.split(Y, 2), "s": np.split(S, 2)})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_sklearn_takes_frames_of_one_column(frame):
    assert roc_auc_score(frame({"y": Y}), frame({"s": S})) == 8 / 9


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: roc_curve(Y + 1, S), "`pos_label`"),
        (lambda: average_precision_score(np.where(Y, "a", "b"), S), "`pos_label`, which is 1"),
        (lambda: roc_auc_score(IDS, S), "`y_true` holds more than two"),
        (lambda: roc_auc_score([0, None], [0.1, 0.2]), "`y_true`, row 1"),
        (lambda: roc_auc_score(Y, S, sample_weight=-S), "`sample_weight`, row 0"),
        (lambda: roc_auc_score(Y, S, sample_weight=["a"] * 6), "`sample_weight` holds string"),
        (lambda: roc_auc_score(Y, ["a"] * 6), "`y_score` holds string"),
        (lambda: roc_auc_score(Y, S[:5]), "`y_score`.* 5 rows"),
    ],
)
def test_sklearn_errors_name_its_own_arguments(call, named):
    with pytest.raises(gpu_eval.InputError, match=named) as refusal:
        call()
    assert not any(
        f"`{o}`" in str(refusal.value) for o in ("positive", "where", "label", "weight", "scores")
    )
