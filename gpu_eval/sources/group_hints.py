"""Noticing a column that says which rows belong together, though the run was not told so."""

from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from ..errors import quoted
from ..messages import Message
from ..names import words_of
from .roles import Roles
from .table import Table

SAMPLED_ROWS = 20_000  # Enough for shuffled rows of millions of users to meet.
MOST_SAMPLED = 3
_SUBJECTS = {
    *("user", "patient", "subject", "participant", "person", "customer", "client", "account"),
    *("member", "session", "visitor", "query", "device", "household", "speaker", "encounter"),
}
_ID_WORDS = {"id", "ids", "key", "no", "nr", "num", "number", "uuid", "hash", "name"}
_RUN_TOGETHER = {f"{subject}id" for subject in _SUBJECTS} | {"uid", "qid", "mrn"}


def _sounds_like_a_group(name: str) -> bool:
    words = words_of(name)
    if words[-1:] and words[-1] in _ID_WORDS:
        return len(words) > 1 and words[-2] in (*_SUBJECTS, "group", "request", "study")
    return len(words) == 1 and words[0] in _SUBJECTS - {"device"} | _RUN_TOGETHER


def hints_at_groups(table: Table, roles: Roles) -> Iterator[Message]:
    used = {*roles.by, roles.label, roles.weight, roles.model}
    unused = (name for name in table.columns if name not in used and not roles.group)
    for name in islice(filter(_sounds_like_a_group, unused), MOST_SAMPLED):
        if _repeats(table, name, roles.model):
            yield Message(
                f"Rows share values of {quoted(name)}, but intervals and tests take them as "
                f"independent. If they belong together, give --group {name}."
            )
            return


def _repeats(table: Table, name: str, model: str | None) -> bool:
    """In a long table, within one model's rows."""
    names = [name, model] if model and model not in table.shards[0].constants else [name]
    sample = table.sample(names, SAMPLED_ROWS)
    if not sample or pa.types.is_nested(sample[0].type):
        return False
    values = sample[0]
    try:
        if len(sample) > 1:
            import pyarrow.compute as pc

            values = values.filter(pc.equal(sample[1], sample[1][0]))
        return 1 < len(values.drop_null().unique()) < len(values) - values.null_count
    except pa.ArrowException:
        return False
