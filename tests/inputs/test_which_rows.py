"""Which rows pair, which make one test set, which belong together, and which all models share."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from reference import roc_auc
from scipy.special import softmax
from support import assert_same, by_model, only, refusal, roc_aucs, sample, settled, warned, write

import gpu_eval
from gpu_eval.report.command import repeating_command
from gpu_eval.report.hints import answer
from gpu_eval.results.description import what_was_read

ROWS = 240
RANDOM = np.random.default_rng(8)
DATA, IDS, ORDER = sample(ROWS, 2, digits=4), np.arange(ROWS), RANDOM.permutation(ROWS)
LEVEL = RANDOM.integers(0, 3, ROWS)
CHANCES = [softmax(RANDOM.normal(size=(ROWS, 3)) + k * np.eye(3)[LEVEL], axis=1) for k in (1, 2)]


class Task:
    """A label and two models' scores."""

    def __init__(self, y, *scores):
        self.y, self.scores = y, dict(zip("ab", scores, strict=True))

    def wide(self, rows=IDS, **others):
        return {n: np.asarray(v)[rows] for n, v in ({"y": self.y} | self.scores | others).items()}

    def own(self, model, rows=IDS, **others):
        return {n: np.asarray(v)[rows] for n, v in ({"p": self.scores[model]} | others).items()}

    def long(self, rows_of_a=IDS, rows_of_b=IDS, **others):
        parts = zip("ab", (rows_of_a, rows_of_b), strict=True)
        owns = (self.own(m, rows, y=self.y, net=[m] * ROWS, **others) for m, rows in parts)
        return pa.concat_tables(map(as_table, owns))


def as_table(columns):
    return pa.table({n: v.tolist() if np.ndim(v) == 2 else v for n, v in columns.items()})


@pytest.fixture(params=["binary", "classes"])
def task(request):
    if request.param == "binary":
        return Task(DATA["y"], DATA["m0"], DATA["m1"])
    return Task(LEVEL, *CHANCES)


def save(path, columns):
    return write(path, as_table(columns))


@pytest.mark.parametrize(
    "ids", [IDS, np.char.add("row ", IDS.astype(str))], ids=["numbers", "text"]
)
def test_a_column_that_both_tables_have_must_agree(evaluate, task, tmp_path, ids):
    labels = save(tmp_path / "labels.parquet", {"row_id": ids, "y": task.y})
    for model, rows in {"a": IDS, "b": ORDER}.items():
        save(tmp_path / f"preds/{model}.parquet", task.own(model, rows, row_id=ids))
    found = settled(evaluate, "id", labels, models=tmp_path / "preds/*")
    assert_same(found, evaluate(task.wide()))


@pytest.mark.parametrize("copy", ["y", "target"])
def test_a_copy_of_the_labels_must_agree(evaluate, task, copy):
    labels, shuffled = {"k": IDS, "y": task.y}, task.own("a", ORDER, **{copy: task.y})
    assert f"'{copy}' of a differs" in str(refusal(evaluate, labels, models={"a": shuffled}))
    renumbered = {"a": shuffled | {"k": IDS}}
    assert "another order" in str(refusal(evaluate, labels, models=renumbered, id="k"))
    outdated = {"a": task.own("a", ORDER, k=IDS, **{copy: np.where(IDS < 9, task.y.max(), task.y)})}
    found = settled(evaluate, "scores", labels, models=outdated, id="k")
    assert_same(found, evaluate(task.wide(), scores="a"))


def test_columns_that_say_nothing_of_the_order_may_differ(evaluate, task, tmp_path):
    for step, model in enumerate("ab"):
        guess = RANDOM.integers(0, 2, ROWS)
        own = task.own(model, y=task.y, row=IDS, step=[step] * ROWS, predicted=guess)
        save(tmp_path / f"{model}/v.parquet", own)
    found = evaluate(tmp_path / "a/v.parquet", models=tmp_path / "*/v.parquet")
    assert_same(found, evaluate(task.wide()))
    assert not found.manifest["warnings"]


def test_the_labels_file_is_a_model_with_a_column_for_each_class(evaluate, tmp_path):
    for model, chances in zip(("tree", "net"), CHANCES, strict=True):
        (tmp_path / model).mkdir()
        frame = pd.DataFrame(chances, columns=["p0", "p1", "p2"]).assign(label=LEVEL)
        frame.to_csv(tmp_path / model / "v.csv", index=False)
    found = evaluate(tmp_path / "net/v.csv", models=tmp_path / "*/v.csv", classes="0,1,2")
    assert list(roc_aucs(found)) == ["net", "tree"]


def test_pandas_indexes_must_agree(evaluate):
    y, scores = pd.Series(DATA["y"]), pd.Series(DATA["m0"]).sort_values()
    assert "indexes of 'y' and 'p'" in str(refusal(evaluate, {"y": y, "p": scores}))
    assert "indexes" in str(refusal(evaluate, y.to_frame("y"), models={"m": scores}))
    others = {"y": y.set_axis(IDS + 1000), "p": scores.set_axis(IDS + 5000)}
    assert "indexes" in str(refusal(evaluate, others))


def test_a_long_tables_paired_test_needs_one_order(evaluate, task):
    by_label = task.y.argsort(kind="stable")
    table = task.long(by_label, ORDER[task.y[ORDER].argsort(kind="stable")], row=IDS)
    found = settled(evaluate, "id", table, model_column="net", baseline="a")
    assert_same(found, evaluate(task.wide(), baseline="a"))
    numbered = task.long().append_column("row", pa.array(range(2 * ROWS)))
    assert_same(evaluate(numbered, model_column="net", baseline="a"), found)


@pytest.mark.parametrize("options", [{}, {"id": "k"}, {"id": "k", "duplicates": "first"}])
def test_a_folder_of_checkpoints_is_not_one_model(evaluate, task, tmp_path, options):
    for run in "ab":
        for step in (1, 2, 3):
            save(tmp_path / f"runs/{run}/eval/step_{step}/p.parquet", task.own(run, k=IDS))
    labels = {"k": IDS, "y": task.y}
    found = roc_aucs(settled(evaluate, "models", labels, models=tmp_path / "runs/*", **options))
    assert len(found) == 6 and found["b/step_2"] == roc_aucs(evaluate(task.wide()))["b"]


def test_a_column_of_models_is_not_pooled(evaluate, task):
    table = task.long().rename_columns({"net": "model"})
    assert_same(settled(evaluate, "model_column", table), evaluate(task.wide()))
    assert len(settled(evaluate, "by", table).slices[0].unique()) == 2


@pytest.mark.parametrize("splits", [("val", "test"), ("Train", "TEST"), ("train", "dev")])
def test_splits_are_not_pooled(evaluate, task, tmp_path, splits):
    data = task.wide(split=np.array(splits)[IDS % 2])
    expected = evaluate(task.wide(IDS[::2]))
    assert_same(settled(evaluate, "where", data), expected)
    assert "split" in str(refusal(evaluate, task.long(split=data["split"]), model_column="net"))
    paths = [save(tmp_path / f"{s}.parquet", task.wide(IDS[at::2])) for at, s in enumerate(splits)]
    assert len(settled(evaluate, "by", tmp_path).slices["_file"].unique()) == 2
    assert evaluate(paths).metrics["rows"].to_pylist() == [ROWS] * 2


@pytest.mark.parametrize("rows", [IDS, ORDER], ids=["in one order", "shuffled"])
def test_files_of_the_same_rows_are_not_shards(evaluate, task, tmp_path, rows):
    paths = [
        save(tmp_path / f"{model}.parquet", task.own(model, own, y=task.y, k=IDS * 7))
        for model, own in {"a": IDS, "b": rows}.items()
    ]
    pattern = refusal(evaluate, tmp_path).remedies[0].options["models"]
    assert_same(evaluate(paths[0], models=pattern, id="k"), evaluate(task.wide()))
    # A shell's glob names every checkpoint, so naming them cannot be what pools them.
    ranked = settled(evaluate, "model_column", paths).metrics.sort_by("model")
    expected = evaluate(task.wide()).metrics.sort_by("model")
    assert ranked["roc_auc"].to_pylist() == pytest.approx(expected["roc_auc"].to_pylist())
    assert len(settled(evaluate, "by", paths).slices["_file"].unique()) == 2


@pytest.mark.parametrize("rows", [IDS, ORDER], ids=["in one order", "shuffled"])
def test_files_that_repeat_one_model_are_pooled_only_if_asked(evaluate, task, tmp_path, rows):
    paths = [
        save(tmp_path / f"{name}.parquet", task.own("a", own, y=task.y, k=IDS * 7))
        for name, own in {"first": IDS, "again": rows}.items()
    ]
    assert "hold the same rows" in str(refusal(evaluate, tmp_path))
    other = save(tmp_path / "other.parquet", task.own("b", IDS, y=task.y, k=IDS * 7))
    for named in (paths, [*paths, other]):
        assert "hold the same rows" in str(refusal(evaluate, named))
    pooled = settled(evaluate, "by", paths)
    assert only(pooled.metrics)["rows"] == 2 * ROWS
    assert only(pooled.metrics)["roc_auc"] == pytest.approx(
        only(evaluate(paths[0]).metrics)["roc_auc"]
    )


def test_shards_that_number_their_own_rows_are_pooled(evaluate, tmp_path):
    for rank in (0, 1):
        own = sample(ROWS, 1, seed=rank)
        save(tmp_path / f"{rank}.parquet", {"y": own["y"], "p": own["m0"], "k": IDS})
    assert only(evaluate(tmp_path).metrics)["rows"] == 2 * ROWS


@pytest.mark.parametrize("layout", ["wide", "own files", "long"])
def test_only_padding_is_dropped(evaluate, task, layout):
    def run(ids, rows):
        given = {"id": "k", "duplicates": "first"}
        if layout == "long":
            table = task.long(rows, rows).append_column("k", pa.array(np.tile(ids, 2)))
            return evaluate(table, model_column="net", **given)
        if layout == "wide":
            return evaluate(task.wide(rows) | {"k": ids}, **given)
        models = {model: task.own(model, rows) | {"k": ids} for model in "ab"}
        return evaluate({"k": ids, "y": task.y[rows]}, models=models, **given)

    padded = np.append(IDS, IDS[:16])
    assert roc_aucs(run(padded, padded)) == roc_aucs(evaluate(task.wide()))
    with pytest.raises(gpu_eval.InputError, match="Most rows share an id"):
        run(IDS % (ROWS // 2), IDS)
    with pytest.raises(gpu_eval.InputError, match="Their labels differ"):
        run(IDS % (ROWS - 30), IDS)


@pytest.mark.parametrize("name", ["user_id", "PatientID", "session", "query_id"])
def test_a_repeating_user_is_the_group(evaluate, task, name):
    data = task.wide(**{name: IDS // 6})
    found = evaluate(data, baseline="a")
    assert_same(found, evaluate(data, baseline="a", group=name))
    assert f"grouped by '{name}' (guessed)" in what_was_read(found.manifest)[0]
    assert_same(evaluate(data, baseline="a", group=[]), evaluate(task.wide(), baseline="a"))
    long = evaluate(task.long(**{name: IDS // 6}), model_column="net", baseline="a")
    assert_same(long, found)


@pytest.mark.parametrize(
    ("columns", "options", "group"),
    [
        ({"session_id": IDS // 2, "user_id": IDS // 6}, {}, ["user_id"]),
        ({"session_id": IDS // 2, "user_id": IDS}, {}, ["session_id"]),
        ({"user_id": np.where(IDS % 50, IDS // 6, np.nan)}, {}, ["user_id"]),
        ({"user": IDS // 6, "item": IDS % 6}, {"id": ["user", "item"]}, ["user"]),
        ({"user": IDS // 6}, {"by": "user"}, []),
        ({"user": IDS // 6}, {"group": "none"}, []),
        ({"patient": IDS % 2, "device": IDS % 3, "superuser": IDS // 6}, {}, []),
        ({"user_id": np.ones((ROWS, 2), int)}, {}, []),
    ],
)
def test_which_column_is_guessed(evaluate, tmp_path, columns, options, group):
    path = save(tmp_path / "a.parquet", {"y": DATA["y"], "p": DATA["m0"]} | columns)
    manifest = evaluate(path, **options).manifest
    assert manifest["options"]["group"] == group
    assert ("--group none" in repeating_command(manifest)) == ("group" in options)


def test_a_user_of_each_models_row_is_no_group(evaluate, task):
    assert not evaluate(task.long(user=IDS), model_column="net").manifest["options"]["group"]


@pytest.mark.parametrize("spell", [int, str])
def test_a_row_without_a_group_stands_alone(evaluate, task, spell):
    users = [None if row % 5 == 0 else spell(row // 6) for row in IDS]
    found = evaluate(task.wide() | {"g": users}, group="g", baseline="a")
    apart = np.where(IDS % 5 == 0, 1000 + IDS, IDS // 6)
    assert_same(found, evaluate(task.wide(g=apart), group="g", baseline="a"))
    assert any("48 rows without a group" in notice for notice in found.manifest["notices"])


def with_gaps(task, layout):
    """Return the arguments with which model a lacks every third row, and b every fifth."""
    has = {"a": IDS % 3 > 0, "b": IDS % 5 > 0}
    gaps = Task(task.y, *(np.where(has[m], task.scores[m].T, np.nan).T for m in "ab"))
    present = {model: ORDER[flags[ORDER]] for model, flags in has.items()}
    labels = {"y": task.y, "k": IDS}
    return {
        "wide": {"data": gaps.wide()},
        "own files": {"data": labels, "models": {m: gaps.own(m) for m in "ab"}},
        "own ids": {
            "data": labels,
            "models": {model: task.own(model, rows, k=IDS) for model, rows in present.items()},
            "id": "k",
        },
        "long": {"data": gaps.long(), "model_column": "net"},
        "long ids": {"data": task.long(*present.values(), k=IDS), "model_column": "net", "id": "k"},
    }[layout]


@pytest.mark.parametrize("layout", ["wide", "own files", "long", "long ids"])
def test_models_on_different_rows_have_no_best(evaluate, task, layout):
    result = evaluate(**with_gaps(task, layout), missing="drop", baseline="best")
    assert result.metrics["roc_auc"].null_count == 0 and warned(result, "none is best")
    assert result.manifest["baseline"] is None and result.metrics["tied_with_best"].null_count == 2
    assert answer(result) == ["The models are on different rows, so none is best."]
    assert not result.check("roc_auc>0 for best") and result.check("roc_auc>0")


@pytest.mark.parametrize("layout", ["wide", "own files", "own ids", "long", "long ids"])
def test_models_may_be_ranked_on_the_rows_that_they_share(evaluate, task, layout):
    found = evaluate(**with_gaps(task, layout), missing="shared", baseline="best")
    assert_same(found, evaluate(task.wide(IDS[(IDS % 3 > 0) & (IDS % 5 > 0)]), baseline="best"))
    assert warned(found, "128 rows that they share") and found.check("roc_auc>0 for best")


def test_shared_rows_go_with_weights_slices_groups_and_filters(evaluate, task):
    facts = {"w": 1.0 + IDS % 4, "site": IDS % 2, "user": IDS // 6, "day": IDS % 7}
    options = {"weight": "w", "by": "site", "where": "day > 0", "baseline": "a", "intervals": True}
    given = with_gaps(task, "own ids")
    found = evaluate(**given | {"data": given["data"] | facts}, missing="shared", **options)
    expected = evaluate(task.wide(IDS[(IDS % 3 > 0) & (IDS % 5 > 0)], **facts), **options)
    assert_same(found, expected, weighted=True)


def test_a_crashed_model_takes_no_rows_and_a_new_one_is_not_hidden_by_resuming(evaluate, tmp_path):
    labels, out = save(tmp_path / "labels.parquet", {"y": DATA["y"]}), tmp_path / "out"
    given = {"models": tmp_path / "preds/*", "missing": "shared", "out": out}
    save(tmp_path / "preds/a.parquet", {"p": DATA["m0"]})
    save(tmp_path / "preds/crashed.parquet", {"p": np.full(ROWS, np.nan)})
    first = by_model(evaluate(labels, **given).metrics)
    assert first["a"]["rows"] == ROWS and "NaN" in first["crashed"]["error"]
    save(tmp_path / "preds/b.parquet", {"p": np.where(IDS < 40, np.nan, DATA["m1"])})
    assert roc_aucs(evaluate(labels, **given))["a"] == roc_auc(DATA["y"][40:], DATA["m0"][40:])


@pytest.mark.parametrize(("rank_by", "has_one"), [("roc_auc", False), ("accuracy", True)])
def test_slices_with_other_classes_have_no_worst(evaluate, rank_by, has_one):
    data = {"y": LEVEL, "p": CHANCES[0], "site": (IDS % 2) & (LEVEL < 2), "half": IDS % 2}
    row = only(evaluate(data, by="site", rank_by=rank_by).metrics)
    assert (row["worst_slice"] is not None) == has_one == ("some lack" not in (row["notes"] or ""))
    assert only(evaluate(data, by="half", rank_by=rank_by).metrics)["worst_slice"]
