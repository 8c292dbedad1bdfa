"""Which parts of a table may be copies of one test set, and the signs that two of them are."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...names import words_of
from ..chunks import CHUNK_ROWS
from ..stored_rows import Rows
from .samples import are_distinct
from .usual_names import subject_of

LEAST_PATTERNS = 12
LEAST_SHARED_IDS = 4
LEAST_COUNTED_ROWS = 20  # In smaller parts, equal counts of the labels say nothing.
MOST_CHANCE = 0.2  # Nor do they if rows that were dealt out at random would give them more often.
MANY_PARTS = 10
MOST_PADDING = 0.1  # This share of a part's ids may repeat, as a sampler's padding does.
# A name alone never makes a refusal. It only decides what a weak sign means.
_SHARDS = ["part", "partition", "shard", "rank", "chunk", "batch", "fold", "kfold", "cv", "split"]
_SHARDS += ["worker", "gpu", "node", "bucket", "date", "dt", "month", "week", "day", "hour"]
_MODELS = {"model", "checkpoint", "ckpt", "epoch", "step", "iter", "iteration", "seed", "run"}
_MODELS |= {"trial", "version", "variant", "method", "algorithm", "algo", "arch", "net", "config"}
_MODELS |= {"experiment", "exp", "classifier", "estimator", "system"}
_ROW_NAMES = {"id", "idx", "index", "key", "uid", "uuid", "guid", "path", "file", "filename"}
_DATE = r"20\d\d[-_/]?[01]\d[-_/]?[0-3]\d(?!\d)"
_HIVE_KEY = re.compile(r"(?<![^/])([^/=]+=)[^/]*/")
_JOB_PART = re.compile(r"(?<=part-)\d+(?=-[0-9a-f]{8})")
_SHARD_NUMBER = re.compile(  # Spark and others put a job's random name after a part's number.
    rf"(?<![a-z])(part-(r-)?\d+-[0-9a-f]{{8}}[^/]*|({'|'.join(_SHARDS)})[-_.]?\d+|\d+-of-\d+|{_DATE})",
    re.I,
)


class Cut(NamedTuple):
    """A way to cut a table into parts: by a column's values, or by the files' paths."""

    name: str
    names: Literal["shards", "models", "groups", ""]  # Its name suggests that the parts are these.
    is_a_path: bool = False
    by_files: bool = False  # Each file lies in one part, as with a Hive key too.
    alternates: bool = False  # Its parts take strict turns, with rows that are not the same.

    @property
    def is_likely(self) -> bool:
        """Whether models are commonly stored that way."""
        return self.by_files or self.names == "models"


def column_cut(name: str, by_files: bool) -> Cut:
    words = set(words_of(name))
    if subject_of(name):
        return Cut(name, "groups", by_files=by_files)
    if words & _MODELS:
        return Cut(name, "models", by_files=by_files)
    return Cut(name, "shards" if words.intersection(_SHARDS) else "", by_files=by_files)


def path_cuts(paths: list[str]) -> dict[Cut, list[str]]:
    """Return the ways in which files may form models, each with a glob of each file's model.

    `paths` are relative to the files' common folder. Their Hive keys are cuts as columns.
    """
    plain = [_HIVE_KEY.sub(r"\1*/", path) for path in paths]
    unnumbered = [_SHARD_NUMBER.sub("*", path) for path in plain]
    folders, numbered_folders = (
        [re.sub(r"[^/]*$", "*", path, count=1) for path in own] for own in (unnumbered, plain)
    )
    jobs = [re.sub(r"(?<=[-.]c)\d{3}", "*", _JOB_PART.sub("*", path)) for path in plain]
    stems = [re.sub(r"\d+(?=\D*$)", "*", path) for path in unnumbered]
    keys = ["".join(key[0] for key in _HIVE_KEY.finditer(path)) for path in paths]
    cuts: dict[Cut, list[str]] = {}
    seen = {(0,) * len(paths), numbered(keys)}
    for globs in (unnumbered, folders, stems, numbered_folders, jobs, paths):
        if (grouping := numbered(globs)) not in seen:
            seen.add(grouping)
            are_shards = globs not in (unnumbered, folders, stems)
            cuts[Cut(f"\0path {len(cuts)}", "shards" if are_shards else "", True, True)] = globs
    return cuts


def numbered(values: Iterable[str]) -> tuple[int, ...]:
    """Number the distinct values in the order in which they first come."""
    numbers: dict[str, int] = {}
    return tuple(numbers.setdefault(value, len(numbers)) for value in values)


def names_rows(name: str) -> bool:
    """Return whether a column is called what ids usually are."""
    return bool(_ROW_NAMES.intersection(words_of(name)[-1:]))


@dataclass
class Part:
    """The rows that have one value of a cut."""

    value: int
    rows: Rows  # These are its first rows.
    counts: Counter[int]  # This is how many rows have each label, if that is known.
    size: int = 0

    def __post_init__(self) -> None:
        self.size = self.size or self.counts.total()


class Copies(NamedTuple):
    """Two parts that seem to hold the same rows."""

    cut: Cut
    values: tuple[int, int]
    sign: Literal["order", "ids", "counts"]  # They have the same labels in one order, or else so.
    sizes: Mapping[int, int]  # This is the number of rows in each of the cut's parts.
    id: str = ""  # This column pairs their rows, if position does not.
    row_name: str = ""  # This column is called an id, and says that their rows differ.
    chance: float = 0  # This is how often rows that were dealt out at random would look so alike.


def are_nearly_distinct(values: Array) -> bool:
    return bool(np.count_nonzero(np.diff(np.sort(values)) == 0) <= MOST_PADDING * values.size)


def repeated_places(values: Array) -> tuple[Array, Array]:
    """Return each place whose value comes again, and the next place at which it does."""
    if are_distinct(values):  # Sorting the values alone is much quicker.
        return np.empty(0, int), np.empty(0, int)
    order = values.argsort(kind="stable")
    at = np.flatnonzero(np.diff(values[order]) == 0)
    return order[at], order[at + 1]


def label_counts(labels: Array) -> Counter[int]:
    values, counts = np.unique(labels, return_counts=True)
    return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))


def are_irregular(labels: Array, is_certain: bool) -> bool:
    """Return whether the labels are neither sorted nor go round in a short cycle.

    Unless the answer must be certain, labels that change too seldom to tell count as irregular.
    """
    ends = np.flatnonzero(np.diff(labels))[:8192]
    runs = list(zip(labels[ends].tolist(), np.diff(ends, prepend=-1).tolist(), strict=True))
    patterns = {tuple(runs[at : at + 4]) for at in range(len(runs))}
    if not is_certain and labels.size > 1000 and 1 < len(runs) < LEAST_PATTERNS:
        return True
    return len(patterns) >= LEAST_PATTERNS and len({value for value, _ in runs}) < len(runs)


def scores_differ(marks: Array, values: Sequence[int], labels: Array, scores: Array) -> bool:
    """Return whether two parts' scores plainly differ among the rows of the commonest label."""
    has_label = labels == label_counts(labels).most_common(1)[0][0]
    ours, theirs = (np.sort(scores[has_label & (marks == value)]) for value in values)
    grid, pairs = np.concatenate([ours[::16], theirs[::16]]), ours.size * theirs.size
    gaps = ours.searchsorted(grid) * theirs.size - theirs.searchsorted(grid) * ours.size
    # This is the Kolmogorov-Smirnov test, at a level of about 0.001.
    return bool(np.abs(gaps).max(initial=0) > 2 * math.sqrt(pairs * (ours.size + theirs.size)))


@dataclass(frozen=True)
class Likeness:
    """Compares two parts of a table."""

    label: str
    slices: Sequence[str]  # If one of these columns tells two parts apart, the user knows of them.
    row_names: Sequence[str]  # These unused columns are called what ids usually are.

    def of_whole_parts(
        self,
        cut: Cut,
        first: Part,
        second: Part,
        ids: Sequence[str],
        every: Mapping[int, Counter[int]],
    ) -> Copies | None:
        """Return how two parts are alike. `every` has the counts of all the cut's parts."""
        pair, sizes = (first, second), {value: own.total() for value, own in every.items()}
        if any(_are_disjoint(*pair, name) for name in self.slices):
            return None
        if not cut.is_likely and first.size * second.size < sum(sizes.values()):
            return None  # There are more parts than rows in each, so they are groups, not models.
        if cut.names == "groups" and len(sizes) >= MANY_PARTS:
            return None  # Every query may list its positive first, for example.
        row_name = self._telling_apart(*pair)
        if row_name and not cut.is_likely and not counts_rows(first.rows[row_name]):
            return None
        found = Copies(cut, (first.value, second.value), "order", sizes, row_name=row_name)
        # Each shard may number its own rows, and have its labels sorted.
        ids = [n for n in ids if cut.names != "shards" or not counts_rows(first.rows[n])]
        shared = (name for name in ids if name != cut.name and self.shared_ids(*pair, name).size)
        if self.have_equal_labels(*pair, is_certain=True):
            return found._replace(id=next(shared, "") if len(set(sizes.values())) > 1 else "")
        if len(first.counts | second.counts) > 1 and (name := next(shared, "")):
            return found._replace(sign="ids", id=name)
        if first.counts != second.counts or not self.may_go_by_counts(cut, *pair):
            return None
        as_long = [counts for counts in every.values() if counts.total() == first.size]
        # One model may have crashed. More parts of other lengths suggest a coincidence.
        are_most = len(as_long) >= len(every) - 1 or len(as_long) > 2
        if are_most and all(counts == first.counts for counts in as_long):
            chance = _chance_of_equal_counts(first.counts, len(as_long))
            if chance <= MOST_CHANCE and self.are_telling(cut, first.counts):
                return found._replace(sign="counts", chance=chance)
        return None

    def _telling_apart(self, first: Part, second: Part) -> str:
        """Return a column that is called an id and has other values in each part, or else ""."""
        names = (
            n for n in self.row_names if n in first.rows and are_nearly_distinct(first.rows[n])
        )
        return next((name for name in names if _are_disjoint(first, second, name)), "")

    def shared_ids(self, first: Part, second: Part, name: str) -> Array:
        """Return the labels of the ids that both parts have, if they suggest copies, or else none.

        Those labels must all agree, and ids must repeat between the parts rather than within them.
        """
        pair, none = (first, second), first.rows[self.label][:0]
        if not all(are_nearly_distinct(part.rows[name][:100]) for part in pair):
            return none
        ids, labels = (np.concatenate([p.rows[key] for p in pair]) for key in (name, self.label))
        (earlier, later), read = repeated_places(ids), [part.rows[name].size for part in pair]
        is_shared = (earlier < read[0]) & (later >= read[0])
        # This is half of what the rows that were read would share, if the copies were shuffled.
        least = max(math.prod(read) / max(first.size, second.size) / 2, LEAST_SHARED_IDS)
        shared = np.count_nonzero(is_shared)
        if shared < least or earlier.size - shared > 2 * MOST_PADDING * shared:
            return none
        return labels[earlier[is_shared]] if (labels[earlier] == labels[later]).all() else none

    def have_equal_labels(self, first: Part, second: Part, is_certain: bool) -> bool:
        """Return whether two parts start with the same labels, in an irregular order."""
        size = min(first.rows[self.label].size, second.rows[self.label].size, CHUNK_ROWS)
        ours, theirs = (part.rows[self.label][:size] for part in (first, second))
        return bool((ours == theirs).all()) and are_irregular(ours, is_certain)

    def may_go_by_counts(self, cut: Cut, first: Part, second: Part) -> bool:
        """Return whether equal counts of the labels would suggest that the parts are copies.

        That is all that is left of shuffled copies without ids. But stratified folds have them too.
        """
        is_even = first.size == second.size >= LEAST_COUNTED_ROWS
        if cut.names == "shards" or cut.alternates or not is_even:
            return False
        # A log of several models may give each prediction an id of its own.
        return cut.names == "models" or not self._telling_apart(first, second)

    @staticmethod
    def are_telling(cut: Cut, counts: Counter[int]) -> bool:
        """Return whether parts would not all have these counts by design.

        A benchmark may well have one positive for every four negatives of each kind.
        """
        sizes = list(counts.values())
        return len(sizes) > 1 and (cut.is_likely or any(size % min(sizes) for size in sizes))


def _chance_of_equal_counts(counts: Counter[int], parts: int) -> float:
    """Return the chance that so many parts' rows, if dealt out afresh, would divide evenly."""

    def log_orders(times: int) -> float:
        each = sum(math.lgamma(times * size + 1) for size in counts.values())
        return math.lgamma(times * counts.total() + 1) - each

    return math.exp(parts * log_orders(1) - log_orders(parts))


def counts_rows(values: Array) -> bool:
    """Return whether the values go up in even steps, as the numbers of a table's rows may."""
    steps = np.diff(values)
    return bool((steps == steps[:1]).all())


def _are_disjoint(first: Part, second: Part, name: str) -> bool:
    return not np.isin(first.rows[name], second.rows[name]).any()
