"""In memory too, a column that the run does not use neither costs it nor fails it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from missing import optional
from sklearn.metrics import roc_auc_score
from support import assert_same, by_model, refusal, roc_aucs

from gpu_eval.inputs.formats import arrays, deferred, record_batches

pl = optional("polars")

RANDOM, ROWS = np.random.default_rng(5), 100_000
Y, IDS = RANDOM.random(ROWS) < 0.3, np.arange(ROWS)
S = RANDOM.random(ROWS) * 0.8 + 0.2 * Y
AREA = {"s": pytest.approx(roc_auc_score(Y, S))}
WORDS = np.array(["de", "fr", "it"], object)


def objects(values):
    return pd.Series(list(values), dtype=object)


@pytest.fixture
def converted(monkeypatch):
    """The lengths of the columns, or parts of columns, that are converted from Python objects."""
    lengths, convert = [], arrays.from_objects
    for module in (arrays, deferred):
        monkeypatch.setattr(module, "from_objects", lambda v: lengths.append(len(v)) or convert(v))
    return lengths


UNUSED = {
    "ids": lambda: map(str, IDS),
    "categories": lambda: WORDS[RANDOM.integers(0, 3, ROWS)],
    "one value": lambda: ["v1"] * ROWS,
    "sorted": lambda: WORDS[np.sort(RANDOM.integers(0, 3, ROWS))],
    "mostly null": lambda: [None] * (ROWS // 2) + ["late"] * (ROWS // 2),
    "lists": lambda: [[0.5, 1.5, 2.5]] * ROWS,
    "dicts": lambda: [{"a": "x"}] * ROWS,
    "unreadable at the end": lambda: [*map(str, IDS[1:]), object()],
}


@pytest.mark.parametrize("container", ["frame", "dict"])
@pytest.mark.parametrize("kind", UNUSED)
def test_unused_objects_are_not_converted(evaluate, converted, kind, container):
    data = pd.DataFrame({"y": Y, "s": S, "other": objects(UNUSED[kind]())})
    if container == "dict":
        data = {"y": Y, "s": S, "other": data["other"].tolist()}
    assert roc_aucs(evaluate(data, scores="s")) == AREA
    assert 0 < sum(converted) < ROWS / 2
    if kind not in ("lists", "dicts"):  # Those may hold scores.
        converted.clear()
        assert roc_aucs(evaluate(data)) == AREA and sum(converted) < ROWS / 2


@pytest.mark.parametrize("last", [0.5, 2**70, None], ids=["a fraction", "huge", "null"])
def test_a_column_that_is_read_has_the_type_of_all_its_rows(evaluate, monkeypatch, last):
    data = pd.DataFrame({"y": Y, "s": S, "late": objects([*(IDS[1:] % 2).tolist(), last])})
    found = evaluate(data)
    assert ("late" in roc_aucs(found)) == (last == 0.5)
    monkeypatch.setattr(deferred, "LEAST_DEFERRED_ROWS", 2 * ROWS)
    assert_same(found, evaluate(data))


def test_the_fields_of_objects_are_not_the_keys_of_a_dict(evaluate):
    data = {"y": Y[:500], "s": S[:500], "meta": [{"length": at + 0.5} for at in range(500)]}
    assert refusal(evaluate, data).remedies[0].options == {"scores": "s"}


def test_fields_that_few_rows_have_can_be_named(evaluate):
    rows = [{"n": 1} for _ in IDS]
    rows[1:5] = [{"n": 1, "p": p} for p in S[1:5]]
    found = by_model(evaluate({"y": Y, "out": rows}, scores="out.p", missing="drop").metrics)
    assert found["out.p"]["rows"] == 4


def test_an_unreadable_column_does_not_fail_a_long_table(evaluate):
    data = pd.DataFrame({"y": [*Y, *Y], "s": [*S, *S], "net": np.repeat([1, 2], ROWS)})
    data["note"] = objects(["a"] * (2 * ROWS - 1) + [object()])
    found = evaluate(data, model_column="net", baseline="1")
    assert roc_aucs(found) == {"1": AREA["s"], "2": AREA["s"]}


def test_a_shared_column_of_objects_still_checks_the_order(evaluate):
    names = objects(map(str, IDS))
    model = pd.DataFrame({"s": S, "name": objects([*names[:-2], *names[:-3:-1]])})
    error = refusal(evaluate, pd.DataFrame({"y": Y, "name": names}), models={"m": model})
    assert "'name'" in str(error)


@pytest.fixture
def kept(monkeypatch):
    """The columns that are kept from streams."""
    names, keep = set(), record_batches.keep_batch

    def spy(batch, memory):
        names.update(batch.schema.names)
        return keep(batch, memory)

    monkeypatch.setattr(record_batches, "keep_batch", spy)
    return names


def wide_table(rows=3000):
    columns = {"True Label": Y * 1.0, "s": S, "amount": S * 9, "w": 1 + S, "UserID": IDS // 4 * 1.0}
    columns = {name: values[:rows] for name, values in columns.items()}
    columns |= {"embedding": [[0.1, 0.2, 0.3]] * rows, "tokens": [[7, 0, 0]] * rows}
    return pa.table(columns | {"text": [f"{n:300}" for n in range(rows)], "k": IDS[:rows]})


@pytest.mark.parametrize("form", ["memory", "file"])
def test_a_stream_keeps_only_what_may_be_read(evaluate, tmp_path, kept, form):
    table = wide_table()
    with pa.ipc.new_stream(path := tmp_path / "a.arrows", table.schema) as file:
        file.write_table(table, 700)
    options = {"scores": "S", "weight": "w", "intervals": True}
    found = evaluate(path if form == "file" else table.to_reader(700), **options)
    assert kept == {"True Label", "s", "w", "UserID", "k"}
    assert_same(found, evaluate(table, **options, group="UserID"), weighted=True)
    assert "'amount'" in str(refusal(evaluate, table.to_reader(700), scores="amonut"))


def test_a_stream_that_pairs_by_position_is_checked_by_its_long_text(evaluate):
    table = wide_table()
    model = table.select(["s", "text"]).take(pa.array([*range(2998), 2999, 2998]))
    given = {"models": {"m": model.to_reader(700)}, "scores": "s"}
    assert "'text'" in str(refusal(evaluate, table.to_reader(700), **given))


@pytest.mark.parametrize("options", [{}, {"id": "k"}], ids=["by position", "by id"])
def test_streams_are_read_once_however_often_they_are_needed(evaluate, options):
    labels = pa.table({"k": IDS, "y": Y, "amount": IDS / 2})
    models = {
        name: labels.drop(["y"]).append_column("s", [own])
        for name, own in {"a": S, "b": S**2 - Y / 9}.items()
    }
    options |= {"scores": "s", "where": "amount > 10.5", "baseline": "best"}
    streams = {name: table.to_reader(7000) for name, table in models.items()}
    found = evaluate(labels.to_reader(7000), models=streams, **options)
    assert roc_aucs(found)["a"] == pytest.approx(roc_auc_score(Y[22:], S[22:]))
    assert_same(found, evaluate(labels, models=models, **options))


def test_a_lazy_frame_computes_only_what_may_be_read(evaluate):
    sizes = []
    noted = pl.col("s").map_batches(
        lambda s: sizes.append(len(s)) or s, pl.Float64, is_elementwise=True
    )
    frame = pl.LazyFrame({"y": Y, "s": S}).with_columns(amount=noted)
    assert roc_aucs(evaluate(frame, scores="s")) == AREA and 0 < sum(sizes) < ROWS / 10


@pytest.mark.parametrize("type", ["Float64", "Int64"])
def test_only_a_used_column_of_a_lazy_frame_can_fail_the_run(evaluate, type):
    frame = pl.LazyFrame({"y": Y, "s": S, "raw": ["1"] * (ROWS - 1) + ["x"]})
    frame = frame.with_columns(pl.col("raw").cast(getattr(pl, type)))
    assert roc_aucs(evaluate(frame, scores="s")) == AREA
    assert "Polars cannot compute" in str(refusal(evaluate, frame, scores="s", weight="raw"))


def test_nullable_integers_in_a_dict_are_no_model(evaluate):
    ages = pd.array([30, None] * (ROWS // 2), "Int64")
    assert roc_aucs(evaluate({"y": Y, "s": S, "age": ages})) == AREA
