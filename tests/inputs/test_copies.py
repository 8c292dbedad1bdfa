"""Copies of one test set are never pooled unasked, and the parts of one always are."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score
from support import only, refusal, roc_aucs, settled, warned

from gpu_eval.inputs import repeated_rows
from gpu_eval.inputs.formats.text import opening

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
    assert warned(evaluate(paths), "may hold the same rows", "_file")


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
    assert "same ids" in str(refusal(evaluate, data))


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
    "name", ["part-{}", "preds_rank{}", "test-0000{}-of-00003", "fold_{}/oof", "fold={0}/x{0}"]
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
