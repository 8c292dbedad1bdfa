"""Recognises scikit-learn's kinds of input, and hands its arguments to the pipeline's readers."""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from ..core.arrays import Array, is_on_device, on_host
from ..core.devices import wait_for_device
from ..core.threads import blocks
from ..engine import machine
from ..errors import AmbiguousInput, BadValues, InputError, counted, listing, quoted
from ..inputs.chunks import as_arrow, on_own_device
from ..inputs.classes import distinct_labels, read_classes
from ..inputs.formats.arrays import Converted, as_array
from ..inputs.formats.in_memory import ArrayShard
from ..inputs.labels import read_labels, read_weights
from ..inputs.on_gpu import as_float64
from ..inputs.open_models import MissingScores, ScoreColumn
from ..inputs.scores import as_floats, score_dtype
from ..inputs.table import Table
from ..inputs.truth import Truth
from ..inputs.workspace import Workspace

THREADED_ROWS = 1 << 20
# How far from 1 a row of probabilities may add up: scikit-learn's bound, or a half float's step.
SUM_TOLERANCE = 1.001e-5
HALF_TOLERANCES = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
SUMMED_CELLS = 1 << 22  # So many are converted to float64 at a time.
_IF_MATRIX = {
    "y_true": (
        ", and if they are labels, pass one of them (ROC-AUC and average precision also take a "
        "`y_score` of the same shape)"
    ),
    "y_score": ", and if they are classes, pass the positive one's, as `y_score[:, 1]`",
}


class InputMatrix(NamedTuple):
    """A caller's two-dimensional array of numbers, on the host or on a device."""

    values: Any
    dtype: str  # A NumPy type's name, or "bfloat16".


def threads_for(rows: int) -> int:
    return machine.usable_cores() if rows >= THREADED_ROWS else 1


def workspace_for(rows: int) -> Workspace:
    """Return a workspace without a memory limit, since the caller's arrays are in memory."""
    return Workspace(2**62, None, threads_for(rows))


@contextmanager
def naming_arguments(positive: Any = None) -> Iterator[None]:
    """Reword the readers' errors to name scikit-learn's arguments, not a table's columns."""
    try:
        yield
    except MissingScores:
        message = "`y_score` contains NaN or null. Correct those rows, or leave them out."
        raise InputError(message) from None
    except InputError as error:
        message = error.fact if isinstance(error, BadValues | AmbiguousInput) else str(error)
        if isinstance(error, BadValues) and error.about == "positive":
            given = "" if positive is None else f", which is {quoted(positive)}"
            message += f" Say which of them is positive with `pos_label`{given}."
        elif "more than two labels" in message:
            message += (
                " Pass one class against the rest, as `y_true == label`. ROC-AUC and average"
                " precision also take a `y_score` with a column for each class."
            )
        raise InputError(re.sub(r"[Cc]olumn '(\w+)' of the input", r"`\1`", message)) from None


def kind_of(
    labels: Any, scores: Any, weights: Any
) -> Literal["binary", "multi-label", "multi-class"]:
    """Tell the kind of input by its shapes. No values are read, so binary input pays nothing."""
    shapes = [_shape(labels), _shape(scores), _shape(weights)]
    label_shape, score_shape, _ = shapes
    # A matrix of one row stands for a column, if another argument is a column of that length.
    columns = {(1, shape[0]) for shape in shapes if shape and math.prod(shape[1:]) == 1}
    if len(score_shape) != 2 or score_shape[1] < 2 or score_shape in columns:
        return "binary"
    if len(label_shape) == 2 and label_shape[1] > 1:
        return "multi-label"
    return "multi-class" if score_shape[1] > 2 else "binary"


def _shape(values: Any) -> tuple[int, ...]:
    if hasattr(values, "shape"):
        return tuple(values.shape)
    if not hasattr(values, "__len__"):
        return ()
    if isinstance(values, list | tuple) and values and not isinstance(values[0], str | bytes):
        inner = _shape(values[0])
        # Uneven batches are joined into one array.
        if inner and all(hasattr(row, "__len__") for row in values):
            lengths = [*map(len, values)]
            return (len(values), *inner) if len(set(lengths)) == 1 else (sum(lengths), *inner[1:])
    return (len(values),)


def _is_sparse(values: Any) -> bool:
    """Say whether it is a sparse matrix of SciPy or CuPy, without importing either."""
    modules = map(sys.modules.get, ("scipy.sparse", "cupyx.scipy.sparse"))
    return any(module.issparse(values) for module in modules if module)


def _sparse_on_host(matrix: Any) -> Any:
    if is_on_device(matrix):
        wait_for_device(matrix.device.id)
    return on_host(matrix)


def _table_of(rows: int | None = None, **arrays: Any) -> Table:
    """Return a table of the arguments. Each must be one column, with `rows` rows if given."""
    table = Table.of("the input", [ArrayShard("the input", list(arrays.items()))])
    for name in arrays:
        several = f"it has several; if they are batches, join them first{_IF_MATRIX.get(name, '')}"
        if problem := table.columns[name].problem if name in table.columns else several:
            raise InputError(f"`{name}` must be one column of values, but {problem}.")
        if not table.rows:
            raise InputError(f"`{name}` is empty.")
        if rows not in (None, table.rows):
            raise InputError(
                f"`{name}` has {counted(table.rows, 'row')}, but `y_score` has {rows:,}. "
                "Give both a row for each sample."
            )
    return table


def binary_column(labels: Any, scores: Any, positive: Any, weights: Any) -> ScoreColumn:
    """Open binary input as a model. `positive` may be `max`, for the greater label."""
    if _is_sparse(labels) and labels.shape[1:] in ((), (1,)):
        labels = _sparse_on_host(labels).toarray()
    optional = {} if weights is None else {"sample_weight": weights}
    table = _table_of(y_true=labels, y_score=scores, **optional)
    workspace = workspace_for(table.rows)
    positive = _greatest_label(table) if positive is max else positive
    truth = Truth(read_labels(table, "y_true", positive, workspace).is_positive)
    if weights is not None:
        truth = truth.weighted(read_weights(table, "sample_weight", workspace), workspace)
    return ScoreColumn(truth, truth.restrict(table), "y_score", score_dtype(table, "y_score"))


def _greatest_label(table: Table) -> object:
    if table.columns["y_true"].is_bfloat16:
        return None
    chunks = [chunk for (chunk,) in table.scan(["y_true"])]
    if isinstance(chunks[0], pa.Array):
        return max(distinct_labels(table, "y_true", ()), default=None)
    with on_own_device(chunks[0]):
        return max(chunk.max().item() for chunk in chunks)


def cells_of(name: str, values: Any) -> InputMatrix:
    """Return a matrix as an array of its own type, where it lies."""
    if _is_sparse(values):
        raise InputError(f"`{name}` is sparse, but each cell needs a score. Pass its `toarray()`.")
    are_batches = isinstance(values, list | tuple) and getattr(values[0], "ndim", 1) == 2
    try:
        if isinstance(values, np.ma.MaskedArray):
            values = np.where(values.mask, np.nan, values) if values.mask.any() else values.data
        elif not hasattr(values, "__dlpack_device__") and not are_batches:
            values = np.asarray(values)  # Frames too, which `as_array` would take as structs.
        if isinstance(values, np.ndarray) and values.dtype.kind == "O":  # Columns of mixed types.
            values = values.astype(float)
        if isinstance(values, np.ndarray) and values.dtype.kind in "SUMmc":
            raise ValueError(f"it holds {values.dtype}")
        array, bfloat16 = as_array(values)
        if getattr(array, "ndim", 1) != 2 or array.dtype.kind not in "biuf" or array.itemsize > 8:
            raise ValueError(f"it holds {getattr(array, 'dtype', 'other values')}")
    except InputError:
        raise
    except (pa.ArrowException, ValueError, TypeError, OverflowError, BufferError) as error:
        raise InputError(
            f"`{name}` is not a matrix of numbers ({error}). Pass an array with a number in "
            "each cell."
        ) from None
    if not array.size:
        raise InputError(f"`{name}` is empty.")
    return InputMatrix(array, "bfloat16" if bfloat16 else array.dtype.name)


def positives_of_labels(labels: Any, scores: InputMatrix) -> Array:
    """Return which cells of a multi-label `y_true` are positive, on the host."""
    if (shape := _shape(labels)) != scores.values.shape:
        raise InputError(
            f"`y_true` has the shape {shape}, but `y_score` has {scores.values.shape}. "
            "Give both a row for each sample and a column for each label."
        )
    if not _is_sparse(labels):
        return _as_one_label(*cells_of("y_true", labels)).reshape(shape)
    # A copy, since adding up repeated entries would change the caller's matrix.
    sparse = _sparse_on_host(labels).tocsr(copy=True)
    sparse.sum_duplicates()
    _as_one_label(np.append(sparse.data, 0) if sparse.nnz < math.prod(shape) else sparse.data)
    return (sparse == 1).toarray()


def _as_one_label(values: Any, dtype: str = "") -> Array:
    """Read all cells as one binary label, so that the calls do not grow with the columns."""
    with on_own_device(values):
        table = _table_of(y_true=Converted(values.ravel(), dtype == "bfloat16"))
    try:
        return read_labels(table, "y_true", None, workspace_for(table.rows)).is_positive.whole()
    except (BadValues, AmbiguousInput):
        found = np.unique(as_floats(values, dtype)).tolist()
        raise InputError(
            f"`y_true` is a matrix that holds {listing(found, len(found))}. Mark each row's labels "
            "with 1 and the others with 0, or pass one column of classes."
        ) from None


def positives_of_classes(labels: Any, scores: InputMatrix, named: Any = None) -> Array:
    """Return which cell of each row is its class's. `named` is the argument `labels`."""
    rows, columns = scores.values.shape
    table = _table_of_classes("y_true", labels, rows)
    found = distinct_labels(table, "y_true", (), most=rows)
    codes = read_classes(table, ["y_true"], found, (), workspace_for(rows)).whole()
    classes = found if named is None else _named_classes(named)
    if len(classes) != columns:
        raise InputError(
            f"`{'y_true' if named is None else 'labels'}` holds {counted(len(classes), 'label')} "
            f"({listing(classes, len(classes))}), but `y_score` has {columns:,} columns. Give each "
            "class one column, in sorted order. If some class has no rows, name them all in "
            "`labels` of `roc_auc_score`, or pass `y_true` as a matrix of 0 and 1."
        )
    places = {label: place for place, label in enumerate(classes)}
    if unknown := [label for label in found if label not in places]:
        raise InputError(
            f"`y_true` holds {listing(unknown, len(unknown))}, which `labels` lacks. "
            "Name every class in `labels`, or leave those rows out."
        )
    positive = np.zeros((columns, rows), bool)  # So that each column is contiguous.
    positive[np.array([places[label] for label in found])[codes], np.arange(rows)] = True
    return positive.T


def _table_of_classes(name: str, values: Any, rows: int | None = None) -> Table:
    table = _table_of(rows, **{name: values})
    if pa.types.is_nested((column := table.columns[name]).type):
        raise InputError(f"`{name}` holds {column.type}. Pass one number or text for each class.")
    if column.is_bfloat16:
        return table.derived(name, pa.float32(), [name], lambda c: as_floats(c[0], "bfloat16"))
    if pa.types.is_float16(column.type):  # Arrow cannot find its distinct values.
        return table.derived(name, pa.float32(), [name], lambda c: as_arrow(c[0]).cast("float32"))
    return table


def _named_classes(named: Any) -> list[Any]:
    table = _table_of_classes("labels", named)
    classes = [each for (chunk,) in table.scan(["labels"]) for each in as_arrow(chunk).to_pylist()]
    if any(each is None or each != each for each in classes):
        raise InputError("`labels` contains NaN or null. Name a class for each column.")
    if len(set(classes)) < len(classes):
        raise InputError("`labels` names a class more than once. Give one for each column.")
    if any(left > right for left, right in pairwise(classes)):
        raise InputError("`labels` is not sorted. Sort it, and the columns of `y_score` with it.")
    return classes


def weights_of_rows(weights: Any, scores: InputMatrix) -> Array | None:
    """Return `sample_weight` as float64 on the host."""
    if weights is None:
        return None
    table = _table_of(len(scores.values), sample_weight=weights)
    return read_weights(table, "sample_weight", workspace_for(table.rows)).whole()


def require_probabilities(scores: InputMatrix) -> None:
    values = scores.values
    with on_own_device(values), np.errstate(invalid="ignore", over="ignore"):
        by_block = (
            values[rows] for rows in blocks(len(values), -(-SUMMED_CELLS // values.shape[1]))
        )
        sums = np.concatenate([on_host(as_float64(b, scores.dtype).sum(axis=1)) for b in by_block])
        usable = np.abs(sums - 1) <= HALF_TOLERANCES.get(scores.dtype, SUM_TOLERANCE)
        if usable.all():
            return
        row = int(usable.argmin())
        if np.isnan(as_floats(values[row], scores.dtype)).any():
            raise MissingScores
    raise InputError(
        f"Row {row:,} of `y_score` adds up to {sums[row]:.7g}, but multi-class ROC-AUC needs "
        "probabilities that add up to 1. Normalise each row, as a softmax does for logits."
    )
