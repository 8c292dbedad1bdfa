"""The language of gates: QUANTITY OPERATOR BOUND [on slices [>= ROWS]] [for MODEL]."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.query import Sum
from ...core.summary import Calibration
from ...errors import InputError, quoted, suggestion
from ...metrics.declarations import METRICS, default_metrics, metrics_needing
from ...metrics.schema import COUNTS, DIFFERENCES, RATES, interval_columns
from ...rules import Rule, parse_number, parse_rule

MAX_LENGTH = 1000
POINT_COLUMNS = (*RATES, *COUNTS, "threshold")
OPERATORS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_EXAMPLES = (
    "Write it like 'roc_auc>=0.9', 'recall@fpr<=0.01 >= 0.6 for best', "
    "'roc_auc.difference_low>=-0.002', 'roc_auc>=0.8 on slices>=1000' or 'roc_auc>=previous-0.01'."
)
_SLICES = re.compile(r" on slices(?: ?>= ?(?P<rows>[0-9]{1,18}))?$")
_COMPARISON = re.compile(
    r"(?P<quantity>.*[^<>= ]) ?(?P<operator>>=|<=|>|<) ?(?P<previous>previous)? ?(?P<bound>[^<>=]*)"
)


@dataclass(frozen=True)
class Requirement:
    """One condition of a gate, such as "roc_auc>=0.9 for best", taken apart."""

    text: str
    column: str
    at: Rule | None  # For a column of the operating points.
    compared: str | None  # The metric, for a column of the comparisons.
    operator: str
    bound: float  # Added to the earlier result's value, if `relative`.
    relative: bool
    slice_rows: int | None  # The least size of the slices that it applies to.
    model: str | None

    @classmethod
    def parse(cls, text: object) -> "Requirement":
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise InputError(f"{quoted(text)} is not a requirement. {_EXAMPLES}")
        condition, _, model = text.strip().partition(" for ")
        condition = " ".join(condition.split())
        slices = _SLICES.search(condition)
        match = _COMPARISON.fullmatch(condition[: slices.start()] if slices else condition)
        bound = match and _bound(match["bound"], is_relative=bool(match["previous"]))
        if not match or bound is None:
            raise InputError(f"Cannot read the requirement {quoted(text)}. {_EXAMPLES}")
        column, at, compared = _quantity(match["quantity"], text)
        if compared and slices:
            raise InputError(f"In {quoted(text)}: models are not compared within slices.")
        return cls(
            text=text,
            column=column,
            at=at,
            compared=compared,
            operator=match["operator"],
            bound=bound,
            relative=bool(match["previous"]),
            slice_rows=int(slices["rows"] or 0) if slices else None,
            model=model.strip() or None,
        )

    def options_that_define(self) -> list[str]:
        """With another value of any of these, the quantity is another quantity."""
        rule, metric = self.at and self.at.kind, self.compared or self.column
        applies = {
            "max_fpr": metric in metrics_needing(Sum.PARTIAL_AREA),
            "beta": metric == "f_beta" or rule == "max_f_beta",
            "costs": rule == "min_cost",
        }
        return [name for name, does in applies.items() if does]

    def options_that_bear_on(self) -> list[str]:
        """With another value of any of these, comparing the quantity may or may not be meant."""
        applies = {
            **dict.fromkeys(("label", "positive", "scores", "weight", "where"), True),
            "thresholds_from": bool(self.at),
            "logits": (self.compared or self.column) in metrics_needing(Calibration),
            "confidence": self.column.endswith(("_low", "_high")),
            "baseline": bool(self.compared),
        }
        return [name for name, does in applies.items() if does]


def _bound(text: str, is_relative: bool) -> float | None:
    if is_relative and not text.startswith(("+", "-")):  # After `previous`: an offset, or nothing.
        return None if text else 0
    return parse_number(text.replace(" ", ""))


def _quantity(quantity: str, text: str) -> tuple[str, Rule | None, str | None]:
    name, at, rule = (part.strip() for part in quantity.partition("@"))
    metric, _, column = name.rpartition(".")
    model_columns = (*METRICS, *interval_columns(), "rows", "positives", "negatives")
    if at and name in POINT_COLUMNS:
        return name, parse_rule(rule), None
    if not at and name in model_columns:
        return name, None, None
    if not at and column in DIFFERENCES and metric in ("", *METRICS):
        return column, None, metric or "roc_auc"
    if name in POINT_COLUMNS:
        raise InputError(f"In {quoted(text)}: say where, as in {name}@0.5 or {name}@max_f1.")
    differences = [f"{metric}.{column}" for metric in default_metrics() for column in DIFFERENCES]
    known = POINT_COLUMNS if at else (*model_columns, *differences)
    advice = suggestion(name, known)
    raise InputError(f"In {quoted(text)}: {quoted(name)} is unknown here. {advice}")


def read_gate_file(path: Path) -> dict[str, Any]:
    """A TOML file's `require`, `model` and `against`, the last relative to the file."""
    import tomllib

    try:
        content = path.read_bytes()
        utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        settings = tomllib.loads(content.decode("utf-16" if utf16 else "utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    known = ["require", "model", "against"]
    for key, value in settings.items():
        if key not in known:
            raise InputError(f"{path} has the unknown key {quoted(key)}. {suggestion(key, known)}")
        if key != "require" and not isinstance(value, str):
            raise InputError(f"In {path}, `{key}` must be text in quotes, not {quoted(value)}.")
    if "against" in settings:
        settings["against"] = path.parent / Path(settings["against"]).expanduser()
    return settings
