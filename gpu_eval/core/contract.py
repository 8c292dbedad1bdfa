"""What a backend is asked, and what it answers.

A *segment* is one model on one slice of the rows; a *part* is a segment's positives or its
negatives. Keys are unsigned integers that ascend as scores descend (see `keys.py`). Counts
travel as float64, which is exact up to 2^53 rows, so weighted and plain runs share every formula.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from .arrays import Array
from .keys import KeyCodec
from .rows import Rows

MAX_BATCH_SCORES = 2**31 - 1  # Positions within a batch are 32-bit.
CALIBRATION_BINS = 15

# A point of a curve. `value` is its objective, and minus infinity where there is no such point.
POINT = np.dtype([("key", "u8"), ("tp", "f8"), ("fp", "f8"), ("value", "f8")])
NO_POINT = (0, 0.0, 0.0, -np.inf)


def as_points(keys: Array, tp: Array, fp: Array) -> Array:
    points = np.zeros(keys.size, POINT)
    points["key"], points["tp"], points["fp"] = keys, tp, fp
    return points


class PlacedChunk(NamedTuple):
    """Some consecutive scores of one model, on the host or on a device."""

    model: int
    start: int  # The first one's row.
    values: Any


class Scores(Protocol):
    """Columns of one type over the same rows."""

    @property
    def dtype(self) -> str:
        """A NumPy type's name, or "bfloat16", whose chunks hold the bits as uint16."""

    @property
    def models(self) -> int: ...

    def pieces(self) -> Sequence[Callable[[], Iterable[PlacedChunk]]]:
        """Readers that together yield every score once, and that may run at the same time."""


@dataclass(frozen=True)
class HostScores:
    """`Scores` that are already in memory."""

    columns: Sequence[Array]
    dtype: str

    @property
    def models(self) -> int:
        return len(self.columns)

    def pieces(self) -> Sequence[Callable[[], Iterable[PlacedChunk]]]:
        step = 1 << 20
        return [
            [PlacedChunk(model, start, column[start : start + step])].copy
            for model, column in enumerate(self.columns)
            for start in range(0, len(column), step)
        ]


class Sum(IntEnum):
    """The columns of `Summary.sums`; `formulas.py` gives each one's term."""

    MISORDERED = 0
    PRECISION = 1
    PR_AREA = 2
    POSITIVE_SQUARES = 3
    NEGATIVE_SQUARES = 4
    TRAPEZOID = 5
    PARTIAL_AREA = 6


BOOTSTRAP_SUMS = 3  # A replicate keeps the first three sums, then its two class totals.


class Goal(IntEnum):
    F_SCORE = 0  # a: beta squared
    GAIN = 1  # a: worth of a true positive; b: cost of a false one
    YOUDEN = 2
    TOP_LEFT = 3
    CLASS_GAP = 4
    FPR_AT_MOST = 5  # a: the bound, as for the next two
    PRECISION_AT_LEAST = 6
    RECALL_AT_LEAST = 7


class Objective(NamedTuple):
    """Something to maximise over the thresholds; among equals, the highest threshold wins."""

    goal: Goal
    a: float = 0.0
    b: float = 0.0


class Window(NamedTuple):
    """Places a range of keys within its column. Each pair is (positives, negatives)."""

    above: tuple[float, float]
    totals: tuple[float, float]


class Baseline(NamedTuple):
    """One model, held where the backend computes, for others on equal rows to be compared with."""

    rises: Any  # `curves.Rises`
    placements: Any  # See `pairing.py`; None unless the comparison is paired.


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Query:
    objectives: tuple[Objective, ...] = ()
    # Each of the next four asks for points of the curve.
    cutoffs: Array | None = None  # (models, n) uint64: the last point at or before each key.
    budgets: Array = field(default_factory=_nothing)  # The last with tp + fp within each.
    tp_levels: Array = field(default_factory=_nothing)  # The first to reach each; ascending.
    fp_levels: Array = field(default_factory=_nothing)
    whole_curve: bool = False
    max_fpr: float | None = None  # Also turns on the trapezoid sum.
    calibration: bool = False
    logits: bool = False
    replicates: int = 0
    seed: int = 0
    baseline: Baseline | None = None
    paired: bool = False  # Add DeLong's paired sums to the comparison with it.
    window: Window | None = None
    sweep: bool = True  # Without it, the sums and best points stay blank.
    sorted_rows: bool = False  # Return `Summary.sorted_keys` and their weights.

    def needs_order(self, rows: Rows) -> bool:
        """Whether sorted keys must be traced back to their rows."""
        return rows.weights is not None or self.paired or self.replicates > 0


class Dominance(NamedTuple):
    """How a ROC curve lies against the baseline's."""

    above: bool
    below: bool
    crossings: int
    crossing_fprs: list[float]


@dataclass
class Summary:
    """The answer to a query. Arrays have a row for each segment, model by model."""

    sums: Array
    ends: Array  # The first and the last point; the last one holds the class totals.
    best: Array  # A point for each objective.
    cutoffs: Array
    budgets: Array
    levels: Array  # For `tp_levels`, then `fp_levels`.
    curves: list[Array] = field(default_factory=list)  # Whole, as points.
    # (segments, class, 3 * bins + 2): rows, weight and weighted probability by bin, then the
    # weighted log loss and squared error.
    calibration: Array | None = None
    replicates: Array | None = None  # (segments, replicates, BOOTSTRAP_SUMS + 2)
    paired_squares: Array | None = None  # (segments, class)
    dominance: list[Dominance] = field(default_factory=list)
    sorted_keys: Array | None = None  # Part by part; valid until the backend's next call.
    sorted_weights: Array | None = None

    def holds_nan(self, codec: KeyCodec) -> Array:
        """For each segment. NaNs sort to the ends, so the backend need not look for them."""
        return (np.isnan(codec.decode(self.ends["key"])) & (self.ends["value"] == 0)).any(axis=1)

    @classmethod
    def blank(cls, segments: int, query: Query) -> "Summary":
        def points(count: int) -> Array:
            found = np.zeros((segments, count), POINT)
            found["value"] = -np.inf
            return found

        return cls(
            sums=np.zeros((segments, len(Sum))),
            ends=points(2),
            best=points(len(query.objectives)),
            cutoffs=points(0 if query.cutoffs is None else query.cutoffs.shape[1]),
            budgets=points(query.budgets.size),
            levels=points(query.tp_levels.size + query.fp_levels.size),
        )


class Footprint(NamedTuple):
    """The working memory that a backend needs, in bytes."""

    host_per_score: float
    host_fixed: int
    most_scores: int  # In one batch, as the device allows.
    batch_scores: int  # What is worth gathering into one batch.
    asynchronous: bool = False  # Whether work goes on after `start` returns.


class Backend(Protocol):
    """Does all work that grows with the rows. One thread at a time may use an instance."""

    def footprint(self, key_bytes: int, ordered: bool) -> Footprint:
        """`ordered` is as `Query.needs_order`."""

    def start(self, rows: Rows, scores: Scores, query: Query) -> Callable[[], Summary]:
        """Read the scores and begin; the function returned waits for the answer."""

    def baseline(self, rows: Rows, scores: Scores, paired: bool) -> Baseline: ...

    def close(self) -> None: ...
