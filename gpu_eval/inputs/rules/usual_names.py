"""The names by which a column is taken as the label or the group, when no option names one."""

import re

from ...names import words_of

USUAL_LABELS = {"label", "labels", "y", "target", "class", "truth", "ground_truth", "actual"}
USUAL_LABELS |= {"y_true", "true_label", "true_class", "actual_label", "actual_class", "gold_label"}
# Of several such columns, the first is taken: a user's sessions all lie within that user.
SUBJECTS = (
    *("household", "user", "patient", "subject", "participant", "person", "customer", "client"),
    *("account", "member", "speaker", "visitor", "device", "session", "encounter", "query"),
)
# Without a suffix such as id, these often name a category.
_ALSO_KINDS = {"client", "account", "member", "device"}
_NAME = re.compile(rf"(?:.*_)?({'|'.join(SUBJECTS)})_?(?:ids?|key|no|nr|num|number|uuid|hash|name)")


def is_usual_label(name: str) -> bool:
    """Return whether it is a usual name for labels, in any case and with any separators."""
    return (
        len(name) < 20 and "_".join(words_of(name)) in USUAL_LABELS and not re.search(r"\d", name)
    )


def subject_of(name: str) -> str | None:
    """Return the kind of subject that a column's name identifies, such as "user" for userId."""
    spelled = "_".join(words_of(name))
    if spelled in SUBJECTS and spelled not in _ALSO_KINDS and not re.search(r"\d", name):
        return spelled
    found = _NAME.fullmatch(spelled)
    return found[1] if found else {"uid": "user", "mrn": "patient", "qid": "query"}.get(spelled)
