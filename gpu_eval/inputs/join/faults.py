"""Finding missing, extra and repeated ids in bounded memory, and naming a few of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...arrow import from_numpy, python_values
from ...core.arrays import Array
from ...core.threads import blocks
from ...errors import AmbiguousInput, BadValues, counted, listing, remedy
from ..budget import RowValues
from ..rules.pairing import are_equal
from ..table import UUID_BYTES, Table, conformed

UNKNOWN, REPEATED = -1, -2  # These stand in place of a label's row number.
EXAMPLES = 3


@dataclass
class FaultyRows:
    """How many rows have some fault, and the first few."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, flags: Array, start: int) -> None:
        if count := int(np.count_nonzero(flags)):
            rows = np.flatnonzero(flags)[:EXAMPLES] + start
            self.count += count
            self.first = sorted([*self.first, *rows.tolist()])[:EXAMPLES]

    @classmethod
    def of(cls, chunks: Iterable[Array]) -> "FaultyRows":
        rows, start = cls(), 0
        for flags in chunks:
            rows.add(flags, start)
            start += flags.size
        return rows

    def examples(self, table: Table, names: Sequence[str]) -> str:
        """List the ids of the first faulty rows. Only the pieces that hold them are read again."""
        shown = []
        for start, piece in table.placed_pieces():
            if any(start <= row < start + piece.rows for row in self.first):
                for ids in table.of_piece(piece).scan_arrow(names):
                    rows = [row - start for row in self.first if 0 <= row - start < len(ids[0])]
                    shown += [tuple(_spelled(c[r : r + 1]) for c in ids) for r in rows]
                    start += len(ids[0])
        keys = dict.fromkeys(key if len(key) > 1 else key[0] for key in shown)
        told = listing(keys, len(keys))
        return told + "; a null id matches no label" * any(None in key for key in shown)


def _spelled(one: pa.Array) -> object:
    """Return one id as a Python value. A UUID becomes text, which the user can search for."""
    return python_values(conformed(one, pa.string()) if one.type == UUID_BYTES else one)[0]


def are_padding(repeats: int, rows: int) -> bool:
    """Return whether so few rows repeat that they may be a sampler's padding of its last batch."""
    return 3 * repeats <= rows


class Repeats:
    """The rows of a table whose id has come before, each with the row in which it first came."""

    def __init__(self, rows: int) -> None:
        self._rows, self._start, self._count = rows, 0, 0
        self._pairs: list[Array] = []

    def add(self, first_rows: Array) -> Array:
        """Record the next rows, given the first row of each one's id, and flag the first ones."""
        rows = np.arange(self._start, self._start + first_rows.size)
        is_first, self._start = first_rows == rows, self._start + rows.size
        self._count += rows.size - int(np.count_nonzero(is_first))
        if are_padding(self._count, self._rows):
            self._pairs.append(np.stack([rows[~is_first], first_rows[~is_first]]))
        return is_first

    def require_padding(
        self,
        table: Table,
        ids: Sequence[str],
        labels: Sequence[str],
        repeats: FaultyRows,
        may_drop: bool,
    ) -> None:
        """Refuse repeated ids, unless they may be dropped and are only copies of a few rows."""
        if not repeats.count:
            return
        fact = f"{table.name} has {counted(repeats.count, 'duplicate id')}, such as "
        fact += f"{repeats.examples(table, ids)}."
        is_few = are_padding(repeats.count, self._rows)
        if not is_few or self._differ_in(table.holding(labels), labels):
            reason = "Their labels differ" if is_few else "Most rows share an id with another"
            raise AmbiguousInput(
                f"{fact} {reason}, so they are not a sampler's padding. If several models, epochs "
                "or seeds have scored the same rows, name their column in `model_column`. If each "
                "rank or file numbers its own rows from 0, add that column to `id`."
            )
        if not may_drop:
            advice = "To keep each id's first row, set `duplicates` to first."
            raise BadValues(fact, advice, choices=[remedy("", duplicates="first")])

    def _differ_in(self, table: Table, names: Sequence[str]) -> bool:
        """Return whether any repeat differs from its id's first row in these columns."""
        pairs = np.concatenate(self._pairs, axis=1)
        wanted, start = np.unique(pairs), 0
        found: list[pa.RecordBatch] = []
        for arrays in table.scan_arrow(names):
            own = wanted[slice(*wanted.searchsorted([start, start + len(arrays[0])]))] - start
            found.append(pa.record_batch(arrays, list(names)).take(from_numpy(own)))
            start += len(arrays[0])
        values = pa.concat_batches(found)
        later, first = (values.take(from_numpy(places)) for places in wanted.searchsorted(pairs))
        return not all(map(are_equal, later.columns, first.columns))


def note_on_duplicates(dropped: int) -> str | None:
    return f"dropped {counted(dropped, 'row')} with a duplicate id" if dropped else None


def check_targets(
    targets: RowValues, labels: int, room: float, compiled: bool
) -> tuple[FaultyRows, FaultyRows]:
    """Return the labels that a model lacks, and the model's rows that repeat a label.

    Those rows are marked `REPEATED` in `targets`.
    """
    missing, repeats = FaultyRows(), FaultyRows()
    for own in blocks(labels, max(int(room // 2), 1)):
        is_seen, matched = _seen(targets, own, compiled)
        missing.add(~is_seen, own.start)
        if matched > np.count_nonzero(is_seen):
            _mark_repeats(targets, own, repeats)
    return missing, repeats


def _seen(targets: RowValues, labels: slice, compiled: bool) -> tuple[Array, int]:
    """Return whether each of those labels is a target, and how many rows have one of them."""
    size, matched = labels.stop - labels.start, 0
    if compiled:
        from .loops import mark_seen

        bits = np.zeros(size // 8 + 1, np.uint8)
        matched = sum(mark_seen(chunk, labels.start, size, bits) for chunk in targets.chunks())
        return np.unpackbits(bits, count=size, bitorder="little").view(bool), matched
    is_seen = np.zeros(size + 1, bool)
    for chunk in targets.chunks():
        is_seen[rows := _within(chunk, labels)] = True
        matched += int(np.count_nonzero(rows < size))
    return is_seen[:size], matched


def _within(targets: Array, labels: slice) -> Array:
    """Return each target's position among those labels, or one past the last if it is outside."""
    places = np.subtract(targets, labels.start, dtype=np.int64).view(np.uint64)
    return np.minimum(places, labels.stop - labels.start, out=places).view(np.int64)


def _mark_repeats(targets: RowValues, labels: slice, repeats: FaultyRows) -> None:
    size, start = labels.stop - labels.start, 0
    is_seen = np.zeros(size + 1, bool)
    for chunk in targets.chunks():
        rows, is_repeat = _within(chunk, labels), np.ones(chunk.size, bool)
        distinct, firsts = np.unique(rows, return_index=True)
        is_repeat[firsts], is_seen[distinct] = is_seen[distinct], True
        is_repeat &= rows < size
        repeats.add(is_repeat, start)
        targets.write(start, np.where(is_repeat, REPEATED, chunk))
        start += chunk.size
