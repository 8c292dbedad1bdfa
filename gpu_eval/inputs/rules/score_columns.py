"""Which columns hold scores: those that `scores` names, or else those that certainly do."""

import re
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa

from ...errors import (
    AmbiguousInput,
    InputError,
    Remedy,
    last_resort,
    listing,
    quoted,
    remedy,
    suggestion,
)
from ...fields import as_glob, field_names, fields_of
from ...names import lookup, words_of
from ..scores import holds_fractional_numbers, holds_lists, sampled_scores, stored_dtype, width
from ..table import Table
from ..workspace import Workspace
from .pairs import rough_roc_auc
from .samples import codes, first_rows, may_be_a_key

ALL_SCORES = "*"
MOST_LISTED = 12  # A remedy that lists more columns than this is too long to paste.
MOST_SAMPLED = 8
LEAST_SCORES = 10  # Integers with fewer distinct values are classes, flags or codes.
_WEIGHTS = {"w", "weight", "weights", "sample_weight", "sample_weights"}
_NUMBER = re.compile(r"\d+(\.\d+)?(e-?\d+)?")
_PROBABILITY = r"[01]\.\d*(e-\d+)?"
_PROBABILITIES_AS_TEXT = re.compile(
    rf"\s*(tensor|array)?[\s(\[{{]*{_PROBABILITY}([\s,]+{_PROBABILITY})?[\s)\]}}]*"
)


def could_be_scores(table: Table, name: str) -> bool:
    column = table.columns[name]
    is_unusable = column.is_index or column.is_repeated
    return not is_unusable and bool(column.problem or stored_dtype(column))


def float_columns(table: Table, names: Sequence[str], widest: int = 2) -> list[str]:
    """Return the columns of non-integer numbers, except for lists wider than `widest`.

    Those are embeddings or features.

    An empty column counts if it is named like one of them, so that a crashed model is seen.
    """
    found = {
        name
        for name in names
        if not holds_lists(table, name) or width(table, name) <= widest
        if holds_fractional_numbers(table, name) and could_be_scores(table, name)
    }
    columns = table.columns
    if empty := [n for n in names if columns[n].type == pa.null() and not columns[n].problem]:
        stems = {words_of(name)[:1] for name in found}
        found |= {name for name in empty if words_of(name)[:1] in stems or not stems}
    return [name for name in names if name in found and not columns[name].is_index]


def named_scores(
    table: Table,
    patterns: Sequence[str],
    free: Sequence[str],
    workspace: Workspace,
    widest: int = 2,
) -> list[str]:
    """Return the columns that `scores` names. A pattern takes only free columns of numbers."""
    chosen: list[str] = []
    for pattern in patterns:
        if (exact := lookup(pattern, table.columns)) is not None:
            chosen.append(exact)
            continue
        globs = (pattern, str), (f"{pattern}.*", str), (pattern.casefold(), str.casefold)
        matches = ([n for n in free if fnmatchcase(fold(n), glob)] for glob, fold in globs)
        found = next(filter(None, matches), None)
        if field_names([pattern]):
            found = [name for name in free if fields_of(pattern, name) is not None]
        if not found:
            advice = suggestion(pattern, list(table.columns))
            raise InputError(f"{table.name} has no column {quoted(pattern)}. {advice}")
        floats = float_columns(table, found, widest) if as_glob(pattern) == ALL_SCORES else []
        own = floats or [name for name in found if could_be_scores(table, name)] or found
        report_skipped(without_ids(table, found) if floats else found, own, workspace)
        chosen += own
    return list(dict.fromkeys(chosen))


def without_ids(table: Table, names: Sequence[str]) -> list[str]:
    """Leave out indexes, and integers or text that are called an id or only ever ascend."""
    keys = [name for name in names if may_be_a_key(table.columns[name].type)]
    ids = {name for name in keys if words_of(name)[-1:] == ("id",)}
    whole = (n for n in keys if n not in ids and pa.types.is_integer(table.columns[n].type))
    steps = {name: np.diff(codes(own)) for name, own in first_rows(table, whole, 100).items()}
    ids |= {name for name, own in steps.items() if own.size >= LEAST_SCORES and (own > 0).all()}
    return [name for name in names if name not in ids and not table.columns[name].is_index]


def report_skipped(
    candidates: Sequence[str], chosen: Collection[str], workspace: Workspace
) -> None:
    """Add a notice that lists the candidates which were not taken as scores."""
    taken = set(chosen)
    if skipped := [name for name in candidates if name not in taken]:
        workspace.notices.add(
            f"Not taken as scores: {listing(skipped, len(skipped), 12)}. "
            "To evaluate any of them, name it with `scores`.",
            kind="skipped columns",
        )


def choosing(names: Sequence[str], when: str) -> list[Remedy]:
    """Return the remedy that takes just those columns, unless there are none or too many."""
    chosen = names[0] if len(names) == 1 else list(names)
    return [remedy(when, scores=chosen)] if 0 < len(names) <= MOST_LISTED else []


def taking_all(when: str = "if all of them are models") -> Remedy:
    return remedy(when, scores=ALL_SCORES)


def no_scores(table: Table, free: Sequence[str]) -> InputError:
    """Return the error for a table in which no column can be taken as scores."""
    others = f" Its other columns are {listing(free, len(free), 8)}." if free else ""
    problems = (f"In {quoted(n)}, {p}." for n in free if (p := table.columns[n].problem))
    advice = _scores_as_text(table, free) or next(problems, "Name the scores with `scores`.")
    return InputError(
        f"{table.name} has no column of non-integer numbers to take as scores.{others} {advice}"
    )


def _scores_as_text(table: Table, names: Sequence[str]) -> str | None:
    """Return a sentence on the first of these columns that holds text such as "[0.1, 0.9]"."""
    for name in [name for name in names if table.columns[name].type == pa.string()][:MOST_SAMPLED]:
        sample = table.sample([name], 20)
        texts = [t for t in dict.fromkeys(sample[0].to_pylist()) if t is not None] if sample else []
        is_varied = len(texts) > 2 or "[" in "".join(texts)  # A version, 1.0, is neither.
        if is_varied and all(map(_PROBABILITIES_AS_TEXT.fullmatch, texts)):
            return (
                f"Column {quoted(name)} holds text such as {quoted(texts[0])}. If those are the "
                "scores, store them as numbers."
            )
    return None


def require_a_certain_guess(table: Table, names: Sequence[str], skipped: Sequence[str]) -> None:
    """Refuse to take `names` as the models if one may not be, or if a skipped column may be."""
    for name in (name for name in names if "_".join(words_of(name)) in _WEIGHTS):
        if not _NUMBER.search(name):
            raise AmbiguousInput(
                f"Column {quoted(name)} of {table.name} may hold weights, not a model's scores.",
                remedy("to weight the rows by it", weight=name),
                *choosing([other for other in names if other != name], "to leave it out"),
                taking_all("if it is a model"),
            )
    repeated = (name for name in skipped if table.columns[name].is_repeated)
    doubts = (
        f"Several columns are named {quoted(name)}. If they are models, give each its own name."
        for name in repeated
        if pa.types.is_floating(table.columns[name].type)
    )
    if doubt := next(doubts, None) or _scores_as_text(table, skipped):
        raise AmbiguousInput(
            f"Some scores of {table.name} may be unreadable. {doubt}",
            last_resort(f"the models are just {listing(names, len(names))}", scores=ALL_SCORES),
        )
    require_like_columns(table, names, lambda name: _start_within_0_and_1(table, name))


def require_no_better_integers(
    table: Table, name: str, skipped: Sequence[str], labels: Table, label: str
) -> None:
    """Refuse the only float column if it is outside [0, 1] and skipped integers rank far better."""
    whole = [other for other in skipped if pa.types.is_integer(table.columns[other].type)]
    if not whole or _start_within_0_and_1(table, name):
        return
    scores, truth = sampled_scores(table, name, 4000), labels.sample([label], 4000)
    if scores is None or not truth or pa.types.is_nested(truth[0].type):
        return
    rows = min(len(scores), len(truth[0]))
    classes = codes(truth[0])[:rows]
    if len(set(classes.tolist())) != 2:
        return
    side = classes == classes[0]
    # This is the standard error of a ROC-AUC at chance.
    error = (1 / side.sum() / 12 + 1 / (~side).sum() / 12) ** 0.5
    least = abs(rough_roc_auc(side, scores[:rows]) - 0.5) + max(0.1, 3 * error)
    for other, sample in first_rows(table, without_ids(table, whole), rows).items():
        is_varied = len(set((values := codes(sample)).tolist())) >= LEAST_SCORES
        if is_varied and len(values) == rows and abs(rough_roc_auc(side, values) - 0.5) > least:
            raise AmbiguousInput(
                f"Cannot tell which column of {table.name} holds the scores. {quoted(name)} has "
                f"the only non-integer numbers, but the integers in {quoted(other)} rank the "
                "labels far better.",
                remedy("if the integers are the scores", scores=other),
                remedy("if the non-integer numbers are the scores", scores=name),
            )


def require_like_columns(
    table: Table, names: Sequence[str], are_probabilities: Callable[[str], bool]
) -> None:
    """Refuse several columns unless they are a dict's, differ only in numbers, or lie in [0, 1]."""
    # The fields of a dict's column of objects are not its keys.
    are_keys = table.shards[0].is_a_dict and not any(table.columns[n].path[1:] for n in names)
    if are_keys or len({_NUMBER.sub("0", name) for name in names}) < 2:
        return
    if odd := [name for name in names if not are_probabilities(name)]:
        others = [name for name in names if name not in odd]
        raise AmbiguousInput(
            f"Cannot tell which columns of {table.name} are models: {listing(names, len(names))}. "
            f"There are values outside [0, 1] in {listing(odd, len(odd))}.",
            *choosing(others, "for the probabilities alone"),
            *(each for name in odd[:3] for each in choosing([name], "for that one alone")),
            taking_all(),
        )


def _start_within_0_and_1(table: Table, name: str) -> bool:
    """Return whether the column's first rows lie in [0, 1].

    This lets most bad tables be refused early. The other rows are checked once they have been read.
    """
    values = None if holds_lists(table, name) else sampled_scores(table, name, 100)
    with np.errstate(invalid="ignore"):
        return values is None or not ((values < 0) | (values > 1)).any()
