"""Finding parts of a table that are copies of one test set, such as the rows of several models.

A look at a few stretches of rows picks out two parts that may be alike. Only then is the column
that marks them read whole, to decide. So an ordinary unused column costs next to nothing.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..core.arrays import Array
from ..core.draws import mix
from .chunks import CHUNK_ROWS, Chunk, as_arrow
from .rules.copies import (
    LEAST_SHARED_IDS,
    Copies,
    Cut,
    Likeness,
    Part,
    are_nearly_distinct,
    label_counts,
    repeated_places,
    scores_differ,
)
from .rules.samples import UNREADABLE, are_distinct
from .scores import as_matrix, as_numbers, is_list, list_lengths
from .stored_rows import Rows, StoredRows
from .table import MAX_COLUMNS

PROBED_ROWS = 8192  # At least so many rows are read at each place that is looked at.
MOST_PARTS = 3  # So many parts are compared with each other, since one may be cut short.
MOST_FILES = 9
SMALL_CHANCE = 0.002


@dataclass(frozen=True)
class _Suspicion:
    """Two values of a cut whose rows may be the same, and the columns that may be their ids."""

    cut: Cut
    values: tuple[int, int]
    ids: Sequence[str] = ()


@dataclass
class CopySearch:
    """The search for copies among one model's rows of a table."""

    stored: StoredRows
    likeness: Likeness
    keys: Sequence[str]  # These are the columns of integers or short text, which may be ids.
    model: Sequence[str]  # These columns name the model in a long table. The first one is searched.
    scores: str | None  # This is any column that may hold scores.

    def __post_init__(self) -> None:
        self._label, self._origin = self.likeness.label, int(next(self.stored.kept())[0])
        self._size = min(rows_to_compare(self.stored), CHUNK_ROWS)
        self._own = {name: self.stored.value_at(name, self._origin) for name in self.model}
        self._is_small = self.stored.count <= 2 * PROBED_ROWS
        self._span = range(self.stored.count) if self._is_small else self._stretch(self._origin)
        self._counted: dict[tuple[range, ...], Counter[int]] = {}

    def find(self, cuts: Sequence[Cut]) -> Copies | None:
        """Return two parts that hold the same rows. A column that cannot be read finds none."""
        span = self._span
        head = self.stored.read([self._label, *self.model], span)
        wanted = list(dict.fromkeys([*self.keys, *(cut.name for cut in cuts)]))
        for names in (wanted, *([name] for name in wanted)):
            with suppress(*UNREADABLE):
                head |= self.stored.read([name for name in names if name not in head], span)
        cuts = [cut for cut in cuts if cut.name in head]
        if self._is_small:
            kept = np.concatenate([*self.stored.kept()])
            return self._among_all(cuts, self._of_the_model({n: v[kept] for n, v in head.items()}))
        for each in self._suspicions(cuts, head):
            names = [self._label, each.cut.name, *each.ids, *self.model]
            names += [*self.likeness.slices, *(n for n in self.likeness.row_names if n in head)]
            with suppress(*UNREADABLE):
                chunks = map(self._of_the_model, self.stored.scan(list(dict.fromkeys(names))))
                if found := self._decide(each.cut, each.values, each.ids, chunks):
                    return found
        return None

    def _stretch(self, start: int, stop: float = math.inf) -> range:
        return range(start, int(min(start + self._size, stop, self.stored.count)))

    def _of_the_model(self, rows: Rows) -> Rows:
        if not self._own:
            return rows
        is_own = np.logical_and.reduce([rows[name] == own for name, own in self._own.items()])
        return {name: values[is_own] for name, values in rows.items()}

    def _among_all(self, cuts: Sequence[Cut], rows: Rows) -> Copies | None:
        """Decide for each cut of a table that is small enough to have been read whole."""
        ids = [key for key in self.keys if key in rows and not are_distinct(rows[key])]
        if missing := [name for name in self.likeness.slices if name not in rows]:
            chunks = map(self._of_the_model, self.stored.scan([*missing, *self.model]))
            rows = rows | _joined(list(chunks), missing)
        for cut in cuts:
            values = list(self._parts_by_path(cut) or _first_values(rows[cut.name], MOST_PARTS))
            cut = cut._replace(alternates=_alternates(rows[cut.name], rows[self._label]))
            if values[1:] and (found := self._decide(cut, values, ids, iter([rows]))):
                return found
        return None

    def _decide(
        self, cut: Cut, values: Sequence[int], ids: Sequence[str], chunks: Iterator[Rows]
    ) -> Copies | None:
        """Compare the parts that have those values, given all the rows."""
        counts: dict[int, Counter[int]] = defaultdict(Counter)
        firsts: dict[int, list[Rows]] = {value: [] for value in values}
        most = MAX_COLUMNS if cut.is_likely else math.isqrt(self.stored.count)
        for rows in chunks:
            marks, labels = rows[cut.name], rows[self._label]
            if count_values(marks) > most or len(counts) > most:
                return None  # With more parts than rows in each, they are groups and not models.
            # The filter may have left out the parts that were suspected.
            for value in _first_values(marks, MOST_PARTS) if len(counts) < MOST_PARTS else ():
                firsts.setdefault(value, [])
            for value, own in firsts.items():
                at = _places_to_keep(marks == value, labels, counts.get(value, Counter()))
                own.append({name: column[at] for name, column in rows.items()})
            pairs = mix(marks.view(np.uint64)) + labels.view(np.uint64)
            _, at, sizes = np.unique(pairs, return_index=True, return_counts=True)
            for mark, label, size in np.column_stack([marks[at], labels[at], sizes]).tolist():
                counts[mark][label] += size
        parts = [
            Part(v, _joined(rows, rows[0]), counts[v]) for v, rows in firsts.items() if v in counts
        ]
        for pair in combinations(parts, 2):
            found = self.likeness.of_whole_parts(cut, *pair, ids, counts)
            # Among a table's many columns, one may have equal counts by luck.
            is_weak = found and found.chance > SMALL_CHANCE and not cut.is_likely
            if found and (not is_weak or self._scores_differ(cut.name, found.values)):
                return found
        return None

    def _suspicions(self, cuts: Sequence[Cut], head: Rows) -> Iterator[_Suspicion]:
        own = self._of_the_model(head)
        repeats = {
            key: agreeing_repeats(own[key], own[self._label]) for key in self.keys if key in own
        }
        for cut in cuts:
            with suppress(*UNREADABLE):
                marks = head[cut.name]
                if (parts := self._parts_by_path(cut)) is not None:
                    yield from self._among_stretches(cut, parts, own)
                elif np.count_nonzero(np.diff(marks)) < MOST_PARTS:
                    yield from self._among_stretches(cut, self._runs(cut.name, marks), own)
                else:
                    yield from _by_repeated_ids(cut, own[cut.name], own[self._label], repeats)
                    yield from self._among_mixed_rows(cut, head)

    def _parts_by_path(self, cut: Cut) -> Mapping[int, Sequence[range]] | None:
        """Return the rows of the first few parts, if the files' paths give them."""
        parts = defaultdict(list)
        for shard, rows in self.stored.ranges.items():
            if (value := self.stored.constant(shard, cut.name)) is None:
                return None
            parts[value].append(range(max(rows.start, self._origin), rows.stop))
        chosen = list(parts)[: MOST_FILES if cut.names == "shards" else MOST_PARTS]
        # A stray copy of one file may be anywhere, but no third file is likely to be as long.
        sizes = {value: sum(map(len, own)) for value, own in parts.items()}
        alike = Counter(sizes.values())
        twins = sorted((v for v, size in sizes.items() if alike[size] == 2), key=sizes.__getitem__)
        return {value: parts[value] for value in (*chosen, *twins[:MOST_FILES])}

    def _runs(self, name: str, head: Array) -> Mapping[int, Sequence[range]]:
        """Return the first few runs of a column that seldom changes, each by its value."""
        runs: dict[int, list[range]] = {}
        start = self._origin
        for _ in range(MOST_PARTS):
            rest = head[start - self._origin :]
            value = int(rest[0]) if rest.size else self.stored.value_at(name, start)
            if (rest != value).any():
                stop = start + int((rest != value).argmax())
            else:
                stop = self.stored.end_of_run(name, start + max(rest.size - 1, 0), value)
            is_as_long = any(len(own[0]) == stop - start for own in runs.values())
            runs.setdefault(value, [range(start, stop)])
            if (start := stop) == self.stored.count or is_as_long:  # Then none was cut short.
                break
        return runs

    def _among_stretches(
        self, cut: Cut, parts: Mapping[int, Sequence[range]], head: Rows
    ) -> Iterator[_Suspicion]:
        """Compare parts that lie end to end, by their first rows and their labels' counts."""
        if len(parts) < 2:
            return
        is_first = head[cut.name] == head[cut.name][0]
        ids = [n for n in self.keys if n in head and are_nearly_distinct(head[n][is_first])]
        names, sizes = [self._label, *ids, *self.model], Counter[int]()
        found = []
        for value, own in parts.items():
            rows = self.stored.read(names, self._stretch(own[0].start, own[0].stop))
            if (rows := self._of_the_model(rows))[self._label].size:
                found.append(Part(value, rows, Counter(), size := sum(map(len, own))))
                sizes[size] += 1
        for first, second in combinations(found, 2):
            pair = first, second
            shared = [name for name in ids if self.likeness.shared_ids(*pair, name).size]
            is_alike = shared or self.likeness.have_equal_labels(*pair, is_certain=False)
            if not is_alike and self.likeness.may_go_by_counts(cut, *pair):
                ours, theirs = (self._counts_in(*parts[part.value]) for part in pair)
                is_alike = ours == theirs and self.likeness.are_telling(cut, ours)
            if is_alike:
                yield _Suspicion(cut, (first.value, second.value), shared)

    def _counts_in(self, *ranges: range) -> Counter[int]:
        if ranges not in self._counted:
            names = [self._label, *self.model]
            chunks = (chunk for rows in ranges for chunk in self.stored.chunks(names, rows))
            labels = (self._of_the_model(chunk)[self._label] for chunk in chunks)
            self._counted[ranges] = sum(map(label_counts, labels), Counter())
        return self._counted[ranges]

    def _among_mixed_rows(self, cut: Cut, head: Rows) -> Iterator[_Suspicion]:
        """Compare the parts that alternate in the first rows."""
        own = self._of_the_model(head)
        marks, parts = own[cut.name], []
        may_be_shuffled = cut.names != "shards" and not _alternates(marks, own[self._label])
        for value in _first_values(marks, MOST_PARTS):
            labels = own[self._label][marks == value]
            parts.append(Part(value, {self._label: labels}, label_counts(labels)))
        for first, second in combinations(parts, 2):
            values, total = (first.value, second.value), first.size + second.size
            is_alike = self.likeness.have_equal_labels(first, second, is_certain=False)
            is_even = (first.size - second.size) ** 2 < 25 * total
            if not is_alike and is_even and may_be_shuffled and total > 100:
                # Their counts show only in all rows, which are read if there is another sign.
                is_alike = first.counts == second.counts or cut.names == "models"
                is_alike = is_alike or self._first_scores_differ(head, cut.name, values)
            if is_alike:
                yield _Suspicion(cut, values)
                return

    def _first_scores_differ(self, head: Rows, name: str, values: Sequence[int]) -> bool:
        if self.scores is None:
            return False
        if self.scores not in head:
            head |= self.stored.read([self.scores], self._span, first_scores)
        return scores_differ(head[name], values, head[self._label], head[self.scores])

    def _scores_differ(self, name: str, values: Sequence[int]) -> bool:
        """Compare two parts' scores in a sample of all their rows."""
        if self.scores is None:
            return False
        names, step = [name, self._label, self.scores], self.stored.count // CHUNK_ROWS + 1
        chunks = self.stored.scan([*names, *self.model], {self.scores: first_scores})
        own = ((rows, np.isin(rows[name], values)) for rows in map(self._of_the_model, chunks))
        thinned = [{n: rows[n][is_in][::step].copy() for n in names} for rows, is_in in own]
        marks, labels, scores = _joined(thinned, names).values()
        return scores_differ(marks, values, labels, scores)


def rows_to_compare(stored: StoredRows) -> int:
    """Return how many rows of two shuffled copies must be read to find dozens of shared ids."""
    return max(PROBED_ROWS, 8 * math.isqrt(stored.count))


def _places_to_keep(is_in_part: Array, labels: Array, earlier: Counter[int]) -> Array:
    """Return a chunk's share of a part's first rows.

    Rows of one label are limited apart from the others, so that sorted labels still vary.
    """
    at = np.flatnonzero(is_in_part)
    if not at.size:
        return at
    label = next(iter(earlier), int(labels[at].min()))
    has_it, seen = labels[at] == label, earlier[label]
    kept = np.where(has_it, seen + has_it.cumsum(), earlier.total() - seen + (~has_it).cumsum())
    return at[kept <= CHUNK_ROWS]


def first_scores(chunk: Chunk) -> Array:
    if is_list((array := as_arrow(chunk)).type):
        return as_matrix(array, int(list_lengths(array).max()))[0][:, 0]
    return as_numbers(array.cast("float64"), "float64")


def _joined(chunks: Sequence[Rows], names: Sequence[str] | Rows) -> Rows:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in names}


def count_values(marks: Array) -> int:
    return int(np.count_nonzero(np.diff(np.sort(marks)))) + 1


def _alternates(marks: Array, labels: Array) -> bool:
    """Return whether parts take strict turns, though their labels differ from row to row.

    Models that take turns would each have the same row in one round.
    """
    parts = count_values(marks)
    rounds = labels[: labels.size // parts * parts].reshape(-1, parts)
    return bool((marks[parts:] == marks[:-parts]).all() and (rounds != rounds[:, :1]).any())


def _first_values(marks: Array, most: int) -> list[int]:
    values: list[int] = []
    while marks.size and len(values) < most:
        values.append(int(marks[0]))
        marks = marks[marks != marks[0]]
    return values


def agreeing_repeats(ids: Array, labels: Array) -> tuple[Array, Array] | None:
    """Return the pairs of rows that have one id, or None unless each pair has one label too."""
    for size in (256, ids.size):  # Most columns fail in their first rows.
        earlier, later = repeated_places(ids[:size])
        if (labels[earlier] != labels[later]).any():
            return None
    return (earlier, later) if earlier.size >= LEAST_SHARED_IDS else None


def _by_repeated_ids(
    cut: Cut, marks: Array, labels: Array, repeats: Mapping[str, tuple[Array, Array] | None]
) -> Iterator[_Suspicion]:
    """Suspect a cut if some ids come again with the same labels, but never within one part.

    This looks at all parts at once, so it sees copies whose rows are shuffled together.
    """
    for name, (earlier, later) in ((name, own) for name, own in repeats.items() if own):
        parts, is_across = count_values(marks), marks[earlier] != marks[later]
        # Ids that repeat at random would meet within a part about once in `parts` times.
        is_telling = earlier.size >= 8 * (parts - 1) or np.ptp(labels[earlier])
        if is_telling and 4 * parts * (~is_across).sum() < earlier.size and 2 * parts < marks.size:
            at = int(is_across.argmax())
            yield _Suspicion(cut, (int(marks[earlier[at]]), int(marks[later[at]])), [name])
