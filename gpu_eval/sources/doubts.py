"""Signs that a column is not what the run takes it for. Each is only ever a warning."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrow import python_values
from ..core.arrays import Array
from ..errors import InputError, listing, quoted
from ..messages import Message
from ..names import words_of
from ..options import Options
from .dataset import Dataset, Model
from .files.finding import Source
from .labels import Classes
from .roles import Roles, numbers_as_text, sounds_like_scores, usual_labels
from .scores import PAIR_TOLERANCE, as_floats, as_scores, score_dtype, width
from .table import Table

MOST_SAMPLED = 8  # Columns, or pairs of them, whose first rows one check may read.
_TRUTH_WORDS = {"true", "truth", "actual", "actuals", "gold", "gt", "observed", "expected", "real"}
_LABEL_WORDS = {"label", "labels", "class", "y", "target", "outcome", "ground", "standard", "value"}
_VERDICT_WORDS = {"pred", "prediction", "predicted", "class"}
_SPLITS = {"train", "val", "valid", "validation", "dev", "eval", "test"}
_MODEL_NAMES = {("model",), ("model", "name"), ("model", "id"), ("checkpoint",), ("ckpt",)}
# What a table of predictions often holds beside them. The last word of a name says what it is.
_NOT_MODELS = {
    *("w", "wt", "weight", "weights", "propensity", "count", "fold", "seed", "epoch", "lr"),
    *("loss", "losses", "error", "residual", "entropy", "nll", "uncertainty", "std", "variance"),
    *("amount", "amt", "price", "cost", "revenue", "income", "balance", "fare", "age"),
    *("latency", "duration", "seconds", "ms", "threshold", "latitude", "longitude", "lat", "lon"),
    *("label", "labels", "target", "truth", "feature"),
}


def about_the_label(table: Table, roles: Roles, options: Options) -> Iterator[Message]:
    """A guessed `Label` may be the predicted class, where another column claims to be true."""
    for name in table.columns if options.label is None and not roles.has_several_labels else ():
        words = set(words_of(name))
        sounds_true = words & _TRUTH_WORDS and words <= _TRUTH_WORDS | _LABEL_WORDS
        if sounds_true and name not in roles.names:
            yield Message(
                f"{quoted(roles.label)} is taken as the label, but {quoted(name)} may be the true "
                "one. Name the right one with `label`."
            )


def about_the_scores(
    table: Table, names: Sequence[str], roles: Roles, classes: Classes, options: Options
) -> Iterator[Message]:
    """`names` are the table's score columns."""
    if not options.scores:
        yield from _about_the_guess(table, names, roles)
    yield from _about_confidences(table, names, roles, options)
    if options.models is None and roles.label in names:
        yield Message(f"{quoted(roles.label)} is taken both as the label and as scores.")
    if (
        options.logits
        and not table.shards[0].has_plain_pairs
        and (pair := _first_pair(table, names))
    ):
        yield Message(
            f"Column {quoted(pair)} holds pairs, and one of each is taken as the logit. For a "
            "softmax, give `classes`: the second minus the first has other thresholds and "
            "calibration."
        )
    if classes.may_be_first and classes.pair_entry and (pair := _first_pair(table, names)):
        yield Message(
            f"Column {quoted(pair)} holds pairs, and the second of each is taken as the score of "
            f"{quoted(classes.positive)}. But where classes are sorted, the second is that of "
            f"{quoted(classes.negative)}. To be sure, store the positive class's score alone."
        )


def _first_pair(table: Table, names: Sequence[str]) -> str | None:
    return next((name for name in names if width(table, name) == 2), None)


def _about_the_guess(table: Table, names: Sequence[str], roles: Roles) -> Iterator[Message]:
    def is_odd(name: str) -> bool:
        # Beside focal_loss stands hinge_loss: a model can be named after how it was trained.
        words = words_of(name)
        is_a_family = len(words) > 1 and endings[words[-1:]] > 1 and words[0] not in _SPLITS
        return bool({*words[-1:]} & _NOT_MODELS) and not (sounds_like_scores(name) or is_a_family)

    endings = Counter(words_of(name)[-1:] for name in names)
    if odd := [*filter(is_odd, names)]:
        yield Message(
            f"Taken as scores, but by the name may not be a model: {listing(odd, len(odd))}. "
            "Choose the models with `scores`, and name weights with `weight`."
        )
    verdicts = (name for name in names if {*words_of(name)[-1:]} & _VERDICT_WORDS)
    for name in islice(verdicts, MOST_SAMPLED):
        if (scores := sampled_scores(table, name)) is not None and set(scores) == {0, 1}:
            yield Message(
                f"{quoted(name)} is taken as scores, but holds only 0 and 1, like predicted "
                "classes. Name the probabilities, or this column, with `scores`."
            )
    chosen = {*names, *roles.names}
    skipped = [name for name in table.columns if name not in chosen]
    suspects = [name for name in skipped if sounds_like_scores(name) or len(odd) == len(names)]
    if not any(map(sounds_like_scores, names)) and (found := numbers_as_text(table, suspects)):
        yield Message(f"{found} Taken in their place: {listing(names, len(names))}.")
    for name in skipped:
        if table.columns[name].is_repeated and pa.types.is_floating(table.columns[name].type):
            yield Message(
                f"Several columns are named {quoted(name)}, so none of them is taken as scores. "
                "If they are models, give each its own name.",
                "repeated names",
            )


def sampled_scores(table: Table, name: str) -> Array | None:
    """The first rows' scores, with NaN for null."""
    try:
        if not (sample := table.sample([name])):
            return None
        dtype = score_dtype(table, name)
        values, nulls = as_scores(sample[0], dtype)
    except InputError:
        return None
    return np.where(False if nulls is None else nulls, np.nan, as_floats(values, dtype))


def _looks_binary(table: Table, name: str) -> bool:
    sample = table.sample([name])
    return sample is not None and len(set(python_values(sample[0])) - {None}) == 2


def _about_confidences(
    table: Table, names: Sequence[str], roles: Roles, options: Options
) -> Iterator[Message]:
    """Some tools write the predicted class and their confidence in it, which is at least a half."""
    chosen = {*names, *roles.others, *([roles.label] if options.models is None else [])}
    rivals = usual_labels(table)
    classes = (
        name
        for name in table.columns
        if name not in chosen and (name in rivals or sounds_like_scores(name))
        if not pa.types.is_nested(table.columns[name].type)
    )
    predicted = next((n for n in islice(classes, MOST_SAMPLED) if _looks_binary(table, n)), None)
    for name in islice((n for n in names if predicted or "conf" in n.lower()), MOST_SAMPLED):
        if (scores := sampled_scores(table, name)) is None:
            continue
        if any(whole / 2 <= scores.min() < scores.max() <= whole for whole in (1, 100)):
            whichever = f", whichever class {quoted(predicted)} holds" if predicted else ""
            yield Message(
                f"{quoted(name)} is never below a half{whichever}, so it may be the confidence in "
                "the predicted class. Ranking needs the positive class's probability: where the "
                "prediction is negative, 1 minus the confidence."
            )


def about_pooling(table: Table, names: Sequence[str], roles: Roles) -> Iterator[Message]:
    """A wide table's rows are all one test set. But they may be several models', or splits."""
    first_pieces = {piece.shard: piece for piece in reversed(table.pieces)}
    unsliced = [shard for shard in table.shards if not shard.constants.keys() & set(roles.by)]
    for a, b in islice(pairwise(unsliced), MOST_SAMPLED):
        if sum(a.group_rows) == sum(b.group_rows):
            heads = (replace(table, pieces=[first_pieces[shard]]) for shard in (a, b))
            ours, theirs = (head.sample([roles.label]) for head in heads)
            labels = python_values(ours[0]) if ours and ours == theirs else []
            if sum(x != y for x, y in pairwise(labels)) >= 20:  # Too irregular to be chance.
                yield Message(
                    f"{a.name} and {b.name} seem to hold the same rows, but are read as shards of "
                    "one table. If each is a model's, give them as `models`."
                )
                break
    starts = {words_of(shard.name.rpartition("/")[2])[:1] for shard in table.shards}
    if ("train",) in starts and any(start and start[0] in _SPLITS - {"train"} for start in starts):
        yield Message(f"{table.name} has files for training and for testing, and all are read.")
    for name in table.columns if len(names) == 1 else ():
        if words_of(name) in _MODEL_NAMES and name not in (*names, *roles.names):
            with suppress(InputError, pa.ArrowException):
                values = (v for (chunk,) in table.scan_arrow([name]) for v in chunk.unique())
                first = next(values)
                if any(value != first for value in values):
                    yield Message(
                        f"The rows of every {quoted(name)} are pooled as one model's. To rank "
                        "them, give that column as `model_column`."
                    )


def about_pandas_indexes(indexes: Mapping[str, Any]) -> Iterator[Message]:
    """`indexes` holds the label's first. Rows pair by position here, but in pandas by index."""
    known = list(indexes.items())
    for name, index in known[1:]:
        first_name, first = known[0]
        if index is first or index.equals(first):
            continue
        # Fresh predictions are numbered from 0 beside labels that keep their old row numbers.
        is_fresh = any(list(i[:2]) == [0, 1] and hasattr(i, "step") for i in (index, first))
        shared = index.isin(first)
        if shared.all() or (shared.any() and not is_fresh):
            yield Message(
                f"The pandas indexes of {quoted(first_name)} and {quoted(name)} differ, and rows "
                "are paired by position. If that is right, pass arrays; to pair them by index, "
                "put both in one DataFrame.",
                "indexes",
            )


def about_the_order_of_files(labels: Source, model: Source) -> Iterator[Message]:
    """For rows paired by position. Two tables that are split alike pair up in either order."""

    def numbers(source: Source) -> list[list[str]]:
        return [re.findall(r"\d+", path)[:1] for path in source.disputed_order]

    for source in [] if numbers(labels) == numbers(model) else [labels, model]:
        if ours := source.disputed_order:
            theirs = sorted(ours)
            start = next((at for at, path in enumerate(ours) if path != theirs[at]), 0)
            shown = slice(max(start - 1, 0), start + 2)
            yield Message(
                f"The files of {source.name} are read by their numbers ({', '.join(ours[shown])}), "
                f"but pyarrow and others go by their letters ({', '.join(theirs[shown])}). If the "
                "other table was made in that order, the rows are paired wrongly: give `id`.",
                "order of files",
            )


def about_the_ranking(
    dataset: Dataset, roc_aucs: Mapping[str, float], options: Options
) -> Iterator[Message]:
    """What shows only once the models are evaluated."""
    perfect = [name for name, area in roc_aucs.items() if area in (0, 1)]
    label, positives = dataset.roles.label, round(dataset.rows * dataset.positive_share)
    by_luck = dataset.rows < 20 and math.comb(dataset.rows, positives) < 20  # As in a toy example.
    if perfect and not options.scores and not by_luck:
        yield Message(
            "Taken as scores, but separates the labels perfectly, so may not be a model: "
            f"{listing(perfect, len(perfect))}. If it is one, name its column with `scores`."
        )
    elif perfect and not by_luck and options.label is None and label.lower() in ("label", "class"):
        yield Message(
            f"{quoted(perfect[0])} separates {quoted(label)} perfectly, so that may be its "
            "predicted class. Name the true labels with `label`."
        )
    for first in (name for name in roc_aucs if name.endswith(".0") and f"{name[:-1]}2" in roc_aucs):
        if roc_aucs[first] < 0.45 and max(roc_aucs.get(f"{first[:-1]}{n}", 0) for n in "12") > 0.55:
            yield Message(
                f"The columns of {quoted(first[:-2])} are ranked as models, but look like one "
                "model's classes, of which the label has only two. If they are, give `classes`.",
                "pairs",
            )
    if options.baseline == "best" and "best" in roc_aucs:
        yield Message("`baseline` best means the highest ranked, not the model named 'best'.")
    columns = [model for model in dataset.models if model.name in roc_aucs and model.column]
    neighbours = ((a, b) for a, b in pairwise(columns) if a.owner == b.owner)
    suspects = (
        (a, b)
        for a, b in neighbours
        if abs(roc_aucs[a.name] + roc_aucs[b.name] - 1) < PAIR_TOLERANCE
        or (options.logits and _are_numbered_classes(a, b, roc_aucs))
    )
    for a, b in islice(suspects, MOST_SAMPLED):
        if options.logits and _are_numbered_classes(a, b, roc_aucs):
            sign, remedy = "look like the two logits", "the second minus the first"
        elif _add_up_to_one(a, b):
            sign, remedy = "add up to 1, like the two probabilities", "the positive class's alone"
        else:
            continue
        yield Message(
            f"{quoted(a.name)} and {quoted(b.name)} {sign} of one model, but are ranked as two "
            f"models. If they are one, give `classes`, or evaluate {remedy}.",
            "pairs",
        )


def _are_numbered_classes(a: Model, b: Model, roc_aucs: Mapping[str, float]) -> bool:
    stem = a.name[:-1]
    if (a.name, b.name) != (f"{stem}0", f"{stem}1") or f"{stem}2" in roc_aucs:
        return False
    oppose = (roc_aucs[a.name] - 0.5) * (roc_aucs[b.name] - 0.5) < 0
    return oppose or bool(re.search(r"logit|\.$", stem, re.IGNORECASE))  # An array's columns.


def _add_up_to_one(a: Model, b: Model) -> bool:
    try:
        first, second = (sampled_scores(c.table, c.name) for c in (a.open(), b.open()))
    except InputError:
        return False
    if first is None or second is None or (first == second).all():
        return False
    with np.errstate(invalid="ignore"):
        return not (np.abs(first + second - 1) > PAIR_TOLERANCE).any()
