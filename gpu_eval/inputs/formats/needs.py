"""What a run needs from a table, as far as that affects how the table is opened."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from ...names import lookup
from ..filters.parsing import Filter
from ..rules.usual_names import is_usual_label, subject_of

# Yields the row counts that would pair with the labels by position: after `where`, then before it.
# The second may take a pass over the labels' file, so it is found only if the first does not fit.
LabelRows = Callable[[], Iterator[int]]


@dataclass(frozen=True)
class TableNeeds:
    """The columns that a run will use, and how it will use them.

    The other columns can still be read, at the cost of a second pass over a text file. Only a
    stream or a lazy frame leaves some of them out for good, and not with `keeps_all`.
    """

    where: Filter | None = None
    keys: Collection[str] = ()  # Columns whose values tell rows apart: ids, slices, groups, models.
    text_keys: Collection[str] = ()  # Those of them that will be matched with text.
    others: Collection[str] = ()  # Names or patterns of labels, weights and scores.
    guesses_scores: bool = True  # If so, any column of fractions may be read.
    label_rows: LabelRows | None = None  # Given for a model's table that pairs by position.
    binned: Collection[str] = ()  # `by` may cut these into bins. Their spelling is no matter.
    # Rows that pair by position are checked against every column that their tables share.
    keeps_all: bool = True

    @property
    def tested(self) -> list[str]:
        """The columns whose values are compared: with a filter, or with each other."""
        return [*self.keys, *self.binned, *(self.where.columns if self.where else ())]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        items = [item.strip() for item in (*self.tested, *self.others)]
        exact = [re.escape(item) + r"\Z" for item in items]
        # A label may be LABEL=SCORES, and a name also stands for the fields of an object.
        globs = [f"{part}{end}" for i in items for part in i.split("=") for end in ("", ".*")]
        return re.compile("|".join([*exact, *map(fnmatch.translate, globs)]) or "(?!)", re.I)

    def names(self, column: str) -> bool:
        """Return whether the run names the column, in any letter case."""
        return bool(self._pattern.match(column.strip()))

    def wants(self, column: str) -> bool:
        """Return whether the column or a field of it is named, or may get a role by its name."""
        if self.names(column) or is_usual_label(column) or subject_of(column):
            return True
        items = {
            p.strip() for item in (*self.tested, *self.others) for p in (item, *item.split("="))
        }
        stem = f"{column.strip().casefold()}."
        for item in items:
            start, *wildcard = re.split(r"[*?\[]", item.casefold(), maxsplit=1)
            if start.startswith(stem) or (wildcard and stem.startswith(start)):
                return True
        return column == "label_ids" or any(lookup(item, [column]) for item in items)
