"""The options of a run, each declared once: its check, its flag, and whether numbers depend on it.

Their defaults and their documentation are those of `gpu_eval.evaluate`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from . import checks
from .checks import each, one_of, optional, real, whole
from .core.query import Sum
from .core.summary import Calibration
from .errors import InputError
from .metrics.declarations import METRICS, default_metrics, metrics_needing, optional_metrics
from .rules import THRESHOLD, Rule, parse_rule
from .sizes import parse_size

DEFAULT_MAX_FPR = 0.1
MAX_RULES = 1000
MAX_REPLICATES = 1_000_000
ROWS, POINTS = "columns and rows", "metrics and thresholds"  # The sections of --help.
UNCERTAINTY, RESOURCES = "uncertainty", "resources"


@dataclass(frozen=True)
class Option:
    """How one option is checked, and how the command offers it."""

    section: str
    placeholder: str | None  # What --help calls its value; None for a switch.
    help: str
    check: Callable[[str, Any], Any]
    is_list: bool = False  # Its flag may be repeated.
    parse: Callable[[str], Any] = str  # From the flag's text.
    # False only if each model's own numbers stay the same, so that resuming may reuse them.
    affects_numbers: bool = True


def option(*declaration: Any, **traits: Any) -> Any:
    return field(metadata={"option": Option(*declaration, **traits)})


def _resource(*declaration: Any, **traits: Any) -> Any:
    return option(RESOURCES, *declaration, affects_numbers=False, **traits)


def _as_given(name: str, value: Any) -> Any:
    return value


def _ranking_metric(name: str, value: Any) -> str:
    return one_of(*(each.name for each in METRICS.values() if each.can_rank))(name, value)


def _number_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


_NAME, _NAMES, _FOLDER = optional(checks.text), each(checks.text), optional(checks.path)


@dataclass(frozen=True)
class Options:
    """The checked options of a run."""

    label: str | None = option(
        ROWS, "COLUMN", "the labels (default: the one called label, y, target...)", _NAME
    )
    positive: Any = option(
        ROWS, "VALUE", "the positive label, unless 0/1, -1/1 or boolean", _as_given
    )
    scores: tuple[str, ...] = option(
        ROWS, "PATTERN", "score columns (default: all of non-integer numbers)", _NAMES, is_list=True
    )
    # Each model's own files are in its fingerprint instead.
    models: Any = option(
        ROWS,
        "GLOB",
        "one file or folder for each model, or NAME=PATH",
        _as_given,
        is_list=True,
        affects_numbers=False,
    )
    id: tuple[str, ...] = option(
        ROWS, "COLUMN", "matches those models' rows with the labels'", _NAMES, is_list=True
    )
    duplicates: str = option(
        ROWS, "error|first", "what to do with a repeated id", one_of("error", "first")
    )
    model_column: str | None = option(
        ROWS, "COLUMN", "in a long table, the column or Hive key naming the model", _NAME
    )
    where: str | None = option(
        ROWS, "FILTER", "keep only some rows, as in 'split == \"test\"'", _NAME
    )
    weight: str | None = option(ROWS, "COLUMN", "sampling weights", _NAME)
    by: tuple[str, ...] = option(
        ROWS, "COLUMN", "report each slice too; several columns are crossed", _NAMES, is_list=True
    )
    logits: bool = option(ROWS, None, "the scores are logits", checks.flag)
    missing: str = option(
        ROWS, "error|drop", "what to do with a NaN or null score", one_of("error", "drop")
    )
    at: tuple[Rule, ...] = option(
        POINTS,
        "RULE",
        "a threshold, max_f1, max_f_beta, youden, top_left, min_cost, fpr<=X, precision>=X, "
        "recall>=X or top=K (default: 0.5, or 0 for logits, and max_f1)",
        _as_given,
        is_list=True,
    )
    beta: float = option(
        POINTS,
        "B",
        "the weight of recall in F-beta",
        real("a positive number", lambda beta: 0 < beta < 1e50),
        parse=float,
    )
    costs: tuple[float, float] | None = option(
        POINTS,
        "FP,FN",
        "of a false positive and a false negative, for min_cost",
        optional(checks.costs),
        is_list=True,
    )
    # Each model's own thresholds are in its fingerprint instead.
    thresholds_from: Any = option(
        POINTS, "RESULTS", "apply the thresholds of saved results", _as_given, affects_numbers=False
    )
    metrics: tuple[str, ...] = option(
        POINTS, "NAME", "also {metrics}; or calibration, or all", _NAMES, is_list=True
    )
    max_fpr: float | None = option(
        POINTS,
        "X",
        "the bound of the partial AUC (default: 0.1)",
        optional(real("above 0 and at most 1", lambda bound: 0 < bound <= 1)),
        parse=float,
    )
    rank_by: str = option(
        POINTS,
        "METRIC",
        "orders the leaderboard and defines the best",
        _ranking_metric,
        affects_numbers=False,
    )
    curve_points: int | str = option(
        POINTS, "N|all", "the most points in a curve", checks.curve_points, parse=_number_or_word
    )
    baseline: str | None = option(
        UNCERTAINTY,
        "MODEL|best",
        "test the others against this model",
        _NAME,
        affects_numbers=False,
    )
    bootstrap: int = option(
        UNCERTAINTY,
        "N",
        "use N bootstrap replicates in place of DeLong's method",
        lambda name, count: whole(2, MAX_REPLICATES)(name, count) if count else 0,
        parse=int,
    )
    seed: int = option(UNCERTAINTY, "N", "the bootstrap's seed", whole(0, 2**64 - 1), parse=int)
    confidence: float = option(
        UNCERTAINTY,
        "LEVEL",
        "of intervals",
        real("between 0 and 1, like 0.95", lambda level: 0 < level < 1),
        parse=float,
    )
    backend: str = _resource(
        "auto|cuda|cpu", "auto takes a GPU for large jobs", one_of("auto", "cuda", "cpu")
    )
    devices: tuple[int, ...] = _resource(
        "N", "GPUs to use (default: all)", each(whole(0, 1023)), is_list=True, parse=_numbers
    )
    threads: int | None = _resource(
        "N", "(default: one for each core)", optional(whole(1, 1024)), parse=int
    )
    scheduler: Any = _resource("ADDRESS", "run on this Dask cluster", _as_given)
    memory_limit: int | None = _resource(
        "SIZE",
        "such as 4GB (default: 3/4 of what is available)",
        optional(lambda _, size: parse_size(size)),
    )
    scratch: str | None = _resource(
        "FOLDER", "for what does not fit (default: the temporary folder)", _FOLDER
    )
    out: str | None = _resource(
        "FOLDER", "save results here, and resume from what it holds", _FOLDER
    )
    fresh: bool = _resource(None, "evaluate every model, whatever --out holds", checks.flag)

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls)}

    @classmethod
    def validate(cls, **given: Any) -> "Options":
        values = {name: each.check(name, given[name]) for name, each in cls.declared().items()}
        values["at"] = _rules(given["at"], values)
        values["metrics"], values["max_fpr"] = _metrics(values)
        if values["models"] is not None and values["model_column"]:
            raise InputError("Give either `models` or `model_column`, not both.")
        if values["backend"] == "cpu" and values["devices"]:
            raise InputError("`devices` chooses GPUs, but the backend is cpu. Drop one of them.")
        return cls(**values)

    def asking_also(self, metrics: Iterable[str], rules: Iterable[Rule]) -> "Options":
        wanted, max_fpr = _metrics(vars(self) | {"metrics": (*self.metrics, *metrics)})
        at = _rules([*map(str, (*self.at, *rules))] or None, vars(self))
        return replace(self, metrics=wanted, max_fpr=max_fpr, at=at)

    @property
    def all_metrics(self) -> list[str]:
        """`metrics` holds only the optional ones."""
        return [*default_metrics(), *self.metrics]

    @property
    def calibration(self) -> bool:
        return any(name in self.metrics for name in metrics_needing(Calibration))

    @property
    def delong(self) -> bool:
        """Whether intervals and tests are DeLong's, which hold only for unweighted rows."""
        return not self.bootstrap and not self.weight

    def without_effect(self) -> list[str]:
        """A warning for each option that was given, but does nothing beside the others."""
        has_points = bool(self.at) or self.thresholds_from is not None
        unmet = {
            "seed": (self.seed and not self.bootstrap, "`bootstrap`"),
            "duplicates": (self.duplicates != "error" and not self.id, "`id`"),
            "fresh": (self.fresh and not self.out, "`out`"),
            "costs": (self.costs and Rule("min_cost") not in self.at, "min_cost in `at`"),
            "beta": (self.beta != 1 and not has_points, "a rule in `at`"),
            "confidence": (
                self.confidence != 0.95 and self.weight and not self.bootstrap,
                "`bootstrap`, where there are weights",
            ),
        }
        return [f"`{n}` has no effect without {need}." for n, (idle, need) in unmet.items() if idle]

    def affecting_numbers(self) -> dict[str, Any]:
        """As JSON values, the options that a model's own numbers depend on."""

        def plain(value: Any) -> Any:
            if isinstance(value, tuple):
                return [*map(plain, value)]
            return value if isinstance(value, str | int | float | None) else str(value)

        names = (name for name, each in self.declared().items() if each.affects_numbers)
        described = {name: plain(getattr(self, name)) for name in names}
        if isinstance(self.positive, float):  # It may be NaN, which JSON lacks.
            described["positive"] = str(self.positive)
        return described


def _rules(at: Any, values: dict[str, Any]) -> tuple[Rule, ...]:
    if values["thresholds_from"] is not None:
        if at is not None:
            raise InputError("`thresholds_from` brings its own rules, so leave `at` out.")
        return ()
    if at is None:
        default = Rule(THRESHOLD, 0 if values["logits"] else 0.5), Rule("max_f1")
        return (*default, Rule("min_cost")) if values["costs"] else default
    rules = each(lambda _, rule: parse_rule(rule))("at", at)
    if len(rules) > MAX_RULES:
        raise InputError(f"`at` takes up to {MAX_RULES:,} rules. For more, use whole curves.")
    if Rule("min_cost") in rules and not values["costs"]:
        raise InputError(
            "The rule min_cost needs `costs`: of a false positive and a false negative."
        )
    return rules


def _metrics(values: dict[str, Any]) -> tuple[tuple[str, ...], float | None]:
    """The optional metrics that are wanted, in their fixed order, and `max_fpr` if one needs it."""
    groups = {"all": optional_metrics(), "calibration": metrics_needing(Calibration)}
    check = one_of(*METRICS, *groups)
    names = [
        check("metrics", name.strip()) for item in values["metrics"] for name in item.split(",")
    ]
    wanted = {metric for name in (*names, values["rank_by"]) for metric in groups.get(name, [name])}
    max_fpr, partial = values["max_fpr"], set(metrics_needing(Sum.PARTIAL_AREA))
    if max_fpr or wanted & partial:
        wanted, max_fpr = wanted | partial, max_fpr or DEFAULT_MAX_FPR
    return tuple(name for name in optional_metrics() if name in wanted), max_fpr
