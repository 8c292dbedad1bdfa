"""Copies of one test set are never pooled unasked, and the parts of one always are."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from missing import optional
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score
from support import only, refusal, roc_aucs, settled

import gpu_eval
from gpu_eval.inputs import repeated_rows
from gpu_eval.inputs.formats.text import opening
from gpu_eval.inputs.rules import unmarked_copies
from gpu_eval.text import as_flags

pl = optional("polars")

ROWS = 900


@pytest.fixture(params=["read whole", "probed"])
def any_size(request, monkeypatch):
    """Make a small table count as a large one, of which only stretches are read."""
    if request.param == "probed":
        monkeypatch.setattr(repeated_rows, "PROBED_ROWS", 256)
        monkeypatch.setattr(opening, "MOST_BLOCK_BYTES", 4096)


def copies(order="shuffled", ids=False, kept=(1, 1, 1), classes=2, balanced=False):
    """Return a frame for each of three models, with the given shares of one test set."""
    random = np.random.default_rng(22)
    y = np.arange(ROWS) % classes if balanced else random.binomial(classes - 1, 0.3, ROWS)
    y = np.sort(y) if order == "by label" else y
    frames = []
    for gain, share in zip((0.5, 1.5, 3), kept, strict=True):
        chances = softmax(random.normal(size=(ROWS, classes)) + gain * np.eye(classes)[y], axis=1)
        frame = pd.DataFrame({"y": y, "p": chances[:, 1] if classes == 2 else chances.tolist()})
        frame = frame.assign(k=np.arange(ROWS) * 3) if ids else frame
        frame = frame.iloc[random.permutation(ROWS)] if order == "shuffled" else frame
        frames.append(frame[: int(ROWS * share)])
    return frames


def areas(frames):
    scores = (np.array(frame["p"].tolist()) for frame in frames)
    pairs = zip(frames, scores, strict=True)
    return pytest.approx([roc_auc_score(f["y"], p, multi_class="ovr") for f, p in pairs])


def ranked(result):
    return sorted(roc_aucs(result).values())


def stacked(frames, name="who"):
    return pd.concat([f.assign(**{name: "abc"[at]}) for at, f in enumerate(frames)]).reset_index(
        drop=True
    )


def saved(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_parquet(path, index=False, row_group_size=400)
    return path


KINDS = {
    "shuffled": {},
    "sorted by label": {"order": "by label"},
    "the first cut short": {"kept": (0.63, 1, 1)},
    "all of other lengths": {"order": "same", "kept": (0.71, 1, 0.87)},
    "ids of other lengths": {"ids": True, "kept": (0.71, 1, 0.87)},
    "classes": {"classes": 3},
}


@pytest.mark.parametrize("form", ["memory", "t.parquet", "t.csv"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("any_size")
def test_a_long_table_is_seen(evaluate, tmp_path, kind, form):
    data = stacked(frames := copies(**KINDS[kind]))
    if (kind, form) == ("classes", "t.csv"):
        data = data.join(pd.DataFrame(data.pop("p").tolist()).add_prefix("p"))
    data = data if form == "memory" else saved(data, tmp_path / form)
    assert ranked(settled(evaluate, "model_column", data)) == areas(frames)


@pytest.mark.parametrize("kind", ["shuffled", "ids of other lengths", "classes"])
@pytest.mark.usefixtures("any_size")
def test_models_whose_rows_are_shuffled_together_are_seen(evaluate, kind):
    data = stacked(frames := copies(**KINDS[kind])).sample(frac=1, random_state=0)
    assert ranked(settled(evaluate, "model_column", data)) == areas(frames)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("kind", ["shuffled", "sorted by label", "the first cut short", "balanced"])
@pytest.mark.usefixtures("any_size")
def test_files_without_ids_are_seen(evaluate, tmp_path, kind, suffix):
    frames = copies(**KINDS.get(kind, {"balanced": True}))
    paths = [saved(f, tmp_path / f"{name}.{suffix}") for name, f in zip("abc", frames, strict=True)]
    assert ranked(settled(evaluate, "model_column", tmp_path)) == areas(frames)
    assert not settled(evaluate, "by", tmp_path).manifest["warnings"]
    assert "may hold the same rows" in str(refusal(evaluate, paths))
    assert ranked(settled(evaluate, "model_column", paths)) == areas(frames)
    assert ranked(settled(evaluate, "by", paths)) == areas([pd.concat(frames)])


def test_shuffled_files_in_models_are_pointed_to_their_own_labels(evaluate, tmp_path):
    paths = [saved(f, tmp_path / f"{at}.parquet") for at, f in enumerate(copies())]
    assert "_file as `model_column`" in str(refusal(evaluate, paths[0], models=tmp_path / "*"))


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "step_{model}/part-0000{shard}-{model}f3a9c2{shard}-c000.snappy",
        "net{model}/{word}",
        "rank{shard}_step{model}",
        "s{model}_{shard}",
        "fold_{shard}/net{model}",
    ],
)
@pytest.mark.usefixtures("any_size")
def test_models_of_several_files_are_seen(evaluate, tmp_path, name, ids):
    for model, frame in enumerate(frames := copies(ids=ids)):
        for shard, word in enumerate(("first", "second")):
            path = name.format(model=model, shard=shard, word=word) + ".parquet"
            saved(frame[shard::2], tmp_path / path)
    found = evaluate(**refusal(evaluate, tmp_path).remedies[0].options)
    assert ranked(found) == areas(frames if ids else frames[:1])


@pytest.mark.usefixtures("any_size")
def test_a_stray_copy_of_a_late_shard_is_seen(evaluate, tmp_path):
    data, edges = copies("same")[0], np.arange(13) ** 2 * 6
    for number, (start, stop) in enumerate(pairwise(edges)):
        saved(data[start:stop], tmp_path / f"part-{number}.parquet")
    assert only(evaluate(tmp_path).metrics)["rows"] == edges[-1]
    saved(data[edges[10] : edges[11]], tmp_path / "part-99.parquet")
    assert "part-10.parquet and" in str(refusal(evaluate, tmp_path))


@pytest.mark.usefixtures("any_size")
def test_padding_does_not_hide_copies(evaluate):
    data = stacked(
        [pd.concat([frame, frame[: 5 + at]]) for at, frame in enumerate(copies(ids=True))]
    )
    assert "same values of 'k'" in str(refusal(evaluate, data))


@pytest.mark.usefixtures("any_size")
def test_copies_are_seen_among_the_rows_that_pass_a_filter(evaluate):
    frames, random = copies(), np.random.default_rng(0)
    others = pd.DataFrame({"y": random.integers(0, 2, 2000), "p": 0.5, "who": "a", "day": 1})
    data = pd.concat([others, stacked(frames).assign(day=2)], ignore_index=True)
    assert ranked(settled(evaluate, "model_column", data, where="day == 2")) == areas(frames)


@pytest.mark.usefixtures("any_size")
def test_one_model_of_a_long_table_does_not_pool_its_epochs(evaluate):
    epochs = stacked(frames := copies("same"), "stage_name")
    data = pd.concat([epochs.assign(net=net, size=len(net)) for net in ("vit", "resnet")])
    found = settled(evaluate, "model_column", data.reset_index(drop=True), model_column="net")
    assert ranked(found)[::2] == areas(frames) and len(ranked(found)) == 6


def stratified():
    """Return three parts of one test set that have equally many positives."""
    random = np.random.default_rng(3)
    labels = (random.permutation(ROWS) < 271 for _ in range(3))
    return [pd.DataFrame({"y": y, "p": expit(y + random.normal(size=ROWS))}) for y in labels]


@pytest.mark.parametrize(
    "name",
    [
        "part-{}",
        "preds_rank{}",
        "test-0000{}-of-00003",
        "fold_{}/oof",
        "fold={0}/x{0}",
        "2026-12-0{}",
    ],
)
@pytest.mark.usefixtures("any_size")
def test_stratified_files_that_are_named_as_shards_are_pooled(evaluate, tmp_path, name):
    for number, frame in enumerate(frames := stratified()):
        saved(frame, tmp_path / f"{name.format(number)}.parquet")
    found = evaluate(tmp_path)
    assert ranked(found) == areas([pd.concat(frames)]) and not found.manifest["warnings"]


@pytest.mark.usefixtures("any_size")
def test_other_ids_show_that_stratified_parts_differ(evaluate, tmp_path):
    data = stacked(stratified(), "site").assign(image_id=np.arange(3 * ROWS))
    for site, frame in data.groupby("site"):
        saved(frame.drop(columns="site"), tmp_path / f"{site}.parquet")
    assert ranked(evaluate(data)) == ranked(evaluate(tmp_path)) == areas([data])
    assert ranked(evaluate(data.rename(columns={"image_id": "k"}), id="k")) == areas([data])
    assert "'epoch'" in str(refusal(evaluate, data.rename(columns={"site": "epoch"})))


@pytest.mark.usefixtures("any_size")
def test_a_name_decides_what_balanced_parts_are(evaluate):
    frames = copies(balanced=True)
    assert ranked(evaluate(stacked(frames, "generator"))) == areas([pd.concat(frames)])
    assert ranked(evaluate(stacked(stratified(), "kfold"))) == areas([pd.concat(stratified())])
    assert ranked(settled(evaluate, "model_column", stacked(frames, "epoch"))) == areas(frames)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("any_size")
def test_ordinary_columns_stop_nothing(evaluate, seed):
    random, rows = np.random.default_rng(seed), 6000
    card = random.integers(0, rows // 2, rows)
    y = (random.random(rows) < 0.2)[card] if seed % 2 else random.random(rows) < 0.01
    data = {"y": y, "p": random.random(rows), "card": card, "turn": np.arange(rows) % 2}
    data |= {"day": np.sort(random.integers(0, 12, rows)), "kind": random.integers(0, 40, rows)}
    data |= {"step": np.arange(rows) // 1000, "item": np.arange(rows) % 1000}
    assert only(evaluate(data).metrics)["roc_auc"] == pytest.approx(roc_auc_score(y, data["p"]))


@pytest.mark.parametrize(
    "marks",
    [
        [0.1, 0.01, 0.001],
        [True, False],
        pd.date_range("2026", periods=3),
        ["Classify this review. " * 20 + end for end in "abc"],
    ],
    ids=["floats", "flags", "times", "prompts"],
)
@pytest.mark.parametrize("form", ["frame", "stream", "lazy frame", "file"])
@pytest.mark.usefixtures("any_size")
def test_a_column_of_any_type_may_mark_copies(evaluate, tmp_path, marks, form):
    frames = copies("same")[: len(marks)]
    data = pd.concat([f.assign(who=mark) for f, mark in zip(frames, marks, strict=True)])
    table = pa.Table.from_pandas(data := data.reset_index(drop=True))
    forms = {"frame": data, "stream": table.to_reader(), "lazy frame": pl.from_arrow(table).lazy()}
    given = forms[form] if form in forms else saved(data, tmp_path / "t.parquet")
    chosen = refusal(evaluate, given, scores="p").remedies[0].options
    assert ranked(evaluate(data, **chosen)) == areas(frames)


@pytest.mark.parametrize("name", ["epoch", "model"])
@pytest.mark.usefixtures("any_size")
def test_a_filter_that_leaves_several_models_settles_nothing(evaluate, tmp_path, name):
    data = stacked(frames := copies("same"), name)
    data.to_parquet(tmp_path, partition_cols=[name], index=False)
    for given in (data, tmp_path):
        found = settled(evaluate, "model_column", given, where=f'{name} != "b"')
        assert ranked(found) == areas(frames[::2])
        assert ranked(evaluate(given, where=f'{name} == "b"')) == areas(frames[1:2])


@pytest.mark.parametrize("ids", ["ascending", "text", "shuffled"])
@pytest.mark.parametrize("most", [100_000, 300], ids=["short", "long"])
def test_copies_that_nothing_marks_are_seen_by_their_id(evaluate, monkeypatch, ids, most):
    monkeypatch.setattr(unmarked_copies, "MOST_COMPARED_IDS", most)
    monkeypatch.setattr(repeated_rows, "PROBED_ROWS", 256)
    frames = copies("shuffled" if ids == "shuffled" else "same", ids=True)
    data = stacked(frames).rename(columns={"k": "id"})
    data["id"] = data["id"].astype(str) if ids == "text" else data["id"] // 3
    assert "most ids several times" in str(refusal(evaluate, data.drop(columns="who")))
    assert only(settled(evaluate, "group", data.drop(columns="who")).metrics)["rows"] == 3 * ROWS
    assert only(evaluate(data, by="who").metrics)["rows"] == 3 * ROWS


@pytest.mark.parametrize("order", ["same", "shuffled"])
@pytest.mark.usefixtures("any_size")
def test_appended_copies_are_seen_by_an_id_of_another_name(evaluate, order):
    data = pd.concat(copies(order, ids=True)).rename(columns={"k": "image_id"})
    assert "'image_id'" in str(refusal(evaluate, data))
    assert ranked(settled(evaluate, "group", data)) == areas([data])
    # Ids that do not come in rounds name groups, such as the frames of a video.
    for own in (data.sort_values("image_id"), data.sample(frac=1, random_state=0)):
        assert ranked(evaluate(own)) == areas([data])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", ["memory", "t.parquet"])
@pytest.mark.usefixtures("any_size")
def test_labels_that_start_over_are_copies(evaluate, tmp_path, form, classes):
    def stored(frame):
        return frame if form == "memory" else saved(frame, tmp_path / form)

    data = pd.concat(frames := copies("same", classes=classes), ignore_index=True)
    data["row_index"] = data.index
    error = refusal(evaluate, stored(data))
    assert "start over after 900 rows" in str(error) and "--group none" in error.lines(as_flags)[1]
    assert ranked(settled(evaluate, "group", stored(data))) == areas([data])
    assert ranked(evaluate(stored(data), where="row_index < 900")) == areas(frames[:1])
    assert ranked(evaluate(stored(pd.concat(frames[:1] * 3)))) == areas(frames[:1])
    paths = [f"{row}.png" for row in data.index]
    assert ranked(evaluate(stored(data.assign(path=paths)))) == areas([data])


@pytest.mark.parametrize(("classes", "each"), [(30, 1), (10, 3), (15, 15)])
def test_classes_that_take_turns_do_not_start_over(evaluate, classes, each):
    y = np.arange(ROWS) // each % classes
    chances = np.random.default_rng(0).dirichlet(np.ones(classes), ROWS)
    data = pd.DataFrame({"y": y, "p": chances.tolist()})
    assert ranked(evaluate(data)) == areas([data])


@pytest.mark.parametrize(("rows", "positives", "times"), [(200, 60, 53), (20_000, 10, 3)])
def test_many_copies_or_few_positives_start_over_too(evaluate, rows, positives, times):
    random = np.random.default_rng(0)
    y = random.permutation(rows) < positives
    data = {"y": np.tile(y, times), "p": random.random(rows * times)}
    assert f"start over after {rows:,} rows" in str(refusal(evaluate, data))


@pytest.mark.parametrize("order", ["same", "shuffled"])
@pytest.mark.parametrize("form", ["memory", "t.csv", "partitions"])
def test_a_long_table_does_not_pool_unmarked_epochs(evaluate, tmp_path, order, form):
    frames = [f.rename(columns={"k": "id"}) for f in copies(order, ids=order == "shuffled")]
    data = pd.concat([f.assign(net=net, day=1) for f in frames for net in "ab"], ignore_index=True)
    if form == "partitions":
        data.to_parquet(tmp_path, partition_cols=["net"], index=False)
    given = saved(data, tmp_path / form) if "." in form else data if form == "memory" else tmp_path
    error = refusal(evaluate, given, model_column="net", where="day == 1")
    assert "(model 'a')" in str(error) and "append to one table" in str(error)


def test_a_named_group_does_not_hide_appended_ids(evaluate):
    data = pd.concat(copies(ids=True)).rename(columns={"k": "id"})
    data["clinic"] = data["id"] // 12
    assert "most ids several times" in str(refusal(evaluate, data, group="clinic"))
    assert ranked(evaluate(data.sort_values("id"), group="clinic")) == areas([data])


def test_labels_on_a_gpu_that_start_over_are_copies(cupy):
    data = pd.concat(copies("same"))
    on_gpu = {name: cupy.asarray(column.to_numpy()) for name, column in data.items()}
    assert "start over after 900 rows" in str(refusal(gpu_eval.evaluate, on_gpu))


def test_a_guessed_group_does_not_hide_appended_copies(evaluate):
    data = pd.concat(copies("same", ids=True))
    images = data.assign(patient_id=data["k"] // 12).rename(columns={"k": "image_id"})
    assert "'image_id'" in str(refusal(evaluate, images))
    assert ranked(settled(evaluate, "group", images.drop(columns="image_id"))) == areas([data])


def test_patients_who_come_again_in_the_same_order_need_to_be_named_as_groups(evaluate):
    data = pd.concat(copies("same", ids=True)).rename(columns={"k": "patient_id"})
    assert refusal(evaluate, data).remedies[0].options == {"group": ["patient_id"]}
    assert ranked(settled(evaluate, "group", data)) == areas([data])


def test_a_guessed_group_may_tell_apart_labels_that_start_over(evaluate):
    data = pd.concat(copies("same", ids=True))
    ratings = data.rename(columns={"k": "item_id"}).assign(user=np.arange(len(data)) // ROWS)
    ratings = pd.concat([ratings.assign(user=ratings["user"] + 3 * at) for at in range(4)])
    assert ranked(evaluate(ratings)) == areas([data])


def test_the_keys_of_a_concatenation_name_its_models(evaluate):
    data = pd.concat(dict(zip("abc", frames := copies("same"), strict=True)))
    found = settled(evaluate, "model_column", data)
    assert [roc_aucs(found)[name] for name in "abc"] == areas(frames)


def test_epochs_are_not_pooled_though_nothing_shows_that_their_rows_are_the_same(evaluate):
    data = stacked(frames := copies(kept=(0.9, 1, 0.8)), "Epoch")
    assert ranked(settled(evaluate, "model_column", data)) == areas(frames)
    windows = data.assign(Epoch=np.arange(len(data)) % 700)  # A recording is cut into epochs.
    assert ranked(evaluate(windows)) == areas([data])


@pytest.mark.parametrize("form", ["memory", "t.csv", "partitions"])
@pytest.mark.usefixtures("any_size")
def test_a_later_model_of_a_long_table_does_not_pool_its_seeds(evaluate, tmp_path, form):
    frames = copies("same")
    data = pd.concat(
        [frames[0].assign(net="base", seed="a"), stacked(frames, "seed").assign(net="vit")]
    )
    if form == "partitions":
        data.to_parquet(tmp_path, partition_cols=["net"], index=False)
        data = tmp_path
    elif form != "memory":
        data = saved(data, tmp_path / form)
    found = settled(evaluate, "model_column", data, model_column="net")
    assert ranked(found) == areas([frames[0], *frames])


@pytest.mark.parametrize(
    "name", ["part-0000{shard}-{model}f3a9c2b-77b1-c000.snappy", "2026-03-0{model}/part-{shard}"]
)
@pytest.mark.usefixtures("any_size")
def test_jobs_that_append_their_shards_to_one_folder_are_seen(evaluate, tmp_path, name):
    for model, frame in enumerate(frames := copies(ids=True), 1):
        for shard in range(8):
            saved(frame[shard::8], tmp_path / f"{name.format(model=model, shard=shard)}.parquet")
    assert ranked(evaluate(**refusal(evaluate, tmp_path).remedies[0].options)) == areas(frames)


def test_the_table_of_labels_is_checked_beside_models(evaluate):
    data = stacked(copies("same"))
    given = {"data": data.drop(columns="p"), "models": {"m": data["p"].to_numpy()}}
    assert [each.options for each in refusal(evaluate, **given).remedies] == [{"by": "who"}]


@pytest.mark.parametrize("options", [{}, {"id": "k"}])
@pytest.mark.usefixtures("any_size")
def test_a_checkpoint_that_crashed_within_the_first_class_is_seen(evaluate, tmp_path, options):
    frames = copies("by label", ids=True, kept=(0.6, 1, 1))
    assert frames[0]["y"].nunique() == 1
    assert "'who'" in str(refusal(evaluate, stacked(frames[:2]), **options))
    frames = copies("same", ids=True, kept=(0.6, 1, 1))
    for epoch, frame in enumerate(frames):
        saved(frame, tmp_path / f"epoch_{epoch}.parquet")
    found = settled(evaluate, "model_column", tmp_path, **options)
    assert ranked(found) == areas([frame[: len(frames[0])] for frame in frames])


def test_features_do_not_have_equal_counts_by_luck(evaluate):
    for seed in range(20):
        random = np.random.default_rng(seed)
        data = {f"f{at}": random.integers(0, 2 + at % 4, 200) for at in range(30)}
        data |= {"y": random.random(200) < 0.3, "p": random.random(200)}
        assert only(evaluate(data).metrics)["rows"] == 200


@pytest.mark.usefixtures("any_size")
def test_lists_and_views_can_be_one_test_set(evaluate):
    rows, random = np.arange(2400), np.random.default_rng(4)
    lists = {"y": rows % 60 == 0, "p": random.random(rows.size), "place": rows % 60}
    assert only(evaluate(lists | {"query_id": rows // 60}).metrics)["rows"] == rows.size
    assert only(settled(evaluate, "group", lists | {"q": rows // 60}).metrics)["rows"] == rows.size
    views = {"y": (random.random(600) < 0.3)[rows // 4], "p": lists["p"], "view": rows % 4}
    paths = [f"{row}.png" for row in rows]
    assert only(evaluate(views | {"path": paths}).metrics)["rows"] == rows.size
    assert only(settled(evaluate, "id", views | {"id": rows}).metrics)["rows"] == rows.size
