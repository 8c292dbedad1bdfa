"""What every backend does: it takes `Rows`, `Scores` and a `Query`, and gives a `Summary`.

A *segment* is one model on one slice of the rows; a *part* is a segment's positives or its
negatives. Keys are unsigned integers that ascend as scores descend (see `keys.py`).
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .arrays import Array
from .query import Baseline, Query
from .rows import Rows
from .summary import BinSums, Summary
from .terms import Blend, TermQuery, Terms

MAX_BATCH_SCORES = 2**31 - 1  # Positions within a batch are 32-bit.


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


class Footprint(NamedTuple):
    """The working memory that a backend needs, in bytes."""

    host_per_score: float
    host_fixed: int
    most_scores: int  # In one batch, as the device allows.
    batch_scores: int  # What is worth gathering into one batch.
    asynchronous: bool = False  # Whether work goes on after `start` returns.


class Sorted(Protocol):
    """A batch that a backend has sorted and still holds.

    It is valid until the backend's next `start`, or on an asynchronous backend, while it lives.
    """

    def bin_sums(self, edges: Array) -> BinSums:
        """`edges` holds ascending points as (segments, bins - 1): each is its bin's last."""

    def group_aucs(self) -> Array:
        """As `Rows.group_aucs`."""

    def terms(self, query: TermQuery) -> Terms: ...

    def arranged(self, values: Array) -> Array:
        """A value for each row, in the order in which rows have their terms."""


class Backend(Protocol):
    """What does all work that grows with the rows. One thread at a time may use an instance."""

    def footprint(self, key_bytes: int, ordered: bool, term_bytes: float = 0) -> Footprint:
        """`ordered` is as `Query.needs_order`; `term_bytes` is what terms take for each score."""

    def start(self, rows: Rows, scores: Scores, query: Query) -> Callable[[], Summary]:
        """Read the scores and begin; the function returned waits for the answer."""

    def baseline(self, rows: Rows, scores: Scores, paired: bool) -> Baseline: ...

    def squares(self, offsets: Array, own: Blend, less: Blend | None = None) -> Array:
        """The sums of the units' squared influences, as (segments, side, gradients).

        `offsets` are `Rows.unit_offsets`. `less` is one model's, to be taken from each of `own`.
        Columns may also be on the host.
        """

    def close(self) -> None: ...
