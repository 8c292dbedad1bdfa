"""The options of a run, each declared once: its check, its flag, and whether numbers depend on it.

Their defaults and their documentation are those of `gpu_eval.evaluate`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

from . import checks
from .checks import COLUMN, COLUMNS, Kind, each, one_of, optional, real, text, whole
from .core.query import Sum
from .core.summary import Calibration
from .errors import InputError
from .metrics.declarations import METRICS, default_metrics, metrics_needing, optional_metrics
from .rules import THRESHOLD, Rule, parse_rule

DEFAULT_MAX_FPR = 0.1
MAX_RULES = 1000
MAX_REPLICATES = 1_000_000


class Option(NamedTuple):
    """One option of `evaluate`, which is also a flag of the command."""

    kind: Kind
    help: str
    # False only if each model's own numbers stay the same, so that resuming may reuse them.
    affects_numbers: bool = True


def option(kind: Kind, help: str) -> Any:
    return field(metadata={"option": Option(kind, help)})


def setting(kind: Kind, help: str) -> Any:
    """An option that does not affect a model's numbers, and so is not in its fingerprint."""
    return field(metadata={"option": Option(kind, help, affects_numbers=False)})


def _ranking_metric(name: str, value: Any) -> Any:
    return one_of(*(each.name for each in METRICS.values() if each.can_rank)).check(name, value)


def _replicates(name: str, count: Any) -> Any:
    return whole(2, MAX_REPLICATES).check(name, count) if count else 0


# The option that opens each section of --help.
SECTIONS = {"label": "columns and rows", "at": "metrics and thresholds"}
SECTIONS |= {"baseline": "uncertainty", "backend": "resources"}


@dataclass(frozen=True)
class Options:
    """The checked options of a run. Each model's own files and thresholds are fingerprinted too."""

    label: str | None = option(COLUMN, "the labels (default: the one called label, y, target...)")
    positive: Any = option(Kind("VALUE"), "the positive label, unless 0/1, -1/1 or boolean")
    scores: tuple[str, ...] = option(
        each(text("PATTERN")), "score columns (default: all of non-integer numbers)"
    )
    models: Any = setting(
        Kind("GLOB", is_list=True), "one file or folder for each model, or NAME=PATH"
    )
    id: tuple[str, ...] = option(COLUMNS, "matches those models' rows with the labels'")
    duplicates: str = option(one_of("error", "first"), "what to do with a repeated id")
    model_column: str | None = option(COLUMN, "a long table's column or Hive key of model names")
    where: str | None = option(optional(text("FILTER")), "keep only some rows, as in 'fold == 1'")
    weight: str | None = option(COLUMN, "sampling weights")
    by: tuple[str, ...] = option(COLUMNS, "report each slice too; several columns are crossed")
    logits: bool = option(checks.SWITCH, "the scores are logits")
    missing: str = option(one_of("error", "drop"), "what to do with a NaN or null score")
    at: tuple[Rule, ...] = option(
        Kind("RULE", is_list=True),
        "a threshold, max_f1, max_f_beta, youden, top_left, min_cost, fpr<=X, precision>=X, "
        "recall>=X or top=K (default: 0.5, or 0 for logits, and max_f1)",
    )
    beta: float = option(
        real("B", "a positive number", lambda b: 0 < b < 1e50), "the weight of recall in F-beta"
    )
    costs: tuple[float, float] | None = option(checks.COSTS, "of a false positive and negative")
    thresholds_from: Any = setting(Kind("RESULTS"), "apply the thresholds of saved results")
    metrics: tuple[str, ...] = option(each(text("NAME")), "also {metrics}; or calibration, or all")
    max_fpr: float | None = option(
        optional(real("X", "above 0 and at most 1", lambda bound: 0 < bound <= 1)),
        "the bound of the partial AUC (default: 0.1)",
    )
    rank_by: str = setting(Kind("METRIC", _ranking_metric), "defines the best model")
    curve_points: int | str = option(checks.CURVE_POINTS, "the most points in a curve")
    baseline: str | None = setting(
        optional(text("MODEL|best")), "test the others against this model"
    )
    bootstrap: int = option(Kind("N", _replicates, int), "use N replicates, not DeLong's method")
    seed: int = option(whole(0, 2**64 - 1), "the bootstrap's seed")
    confidence: float = option(
        real("LEVEL", "between 0 and 1, like 0.95", lambda level: 0 < level < 1), "of intervals"
    )
    backend: str = setting(one_of("auto", "cuda", "cpu"), "auto takes a GPU for large jobs")
    devices: tuple[int, ...] = setting(checks.DEVICES, "GPUs to use (default: all)")
    threads: int | None = setting(optional(whole(1, 1024)), "(default: one for each core)")
    scheduler: Any = setting(Kind("ADDRESS"), "run on this Dask cluster")
    memory_limit: int | None = setting(checks.SIZE, "such as 4GB (default: 3/4 of what is free)")
    scratch: str | None = setting(checks.FOLDER, "for spilling (default: the temporary folder)")
    out: str | None = setting(checks.FOLDER, "save results here, and resume from what it holds")
    fresh: bool = setting(checks.SWITCH, "evaluate every model, whatever --out holds")

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls)}

    @classmethod
    def validate(cls, **given: Any) -> "Options":
        values = {name: o.kind.check(name, given[name]) for name, o in cls.declared().items()}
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
    rules = each(Kind("RULE", lambda _, rule: parse_rule(rule))).check("at", at)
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
    check = one_of(*METRICS, *groups).check
    names = [
        check("metrics", name.strip()) for item in values["metrics"] for name in item.split(",")
    ]
    wanted = {metric for name in (*names, values["rank_by"]) for metric in groups.get(name, [name])}
    max_fpr, partial = values["max_fpr"], set(metrics_needing(Sum.PARTIAL_AREA))
    if max_fpr or wanted & partial:
        wanted, max_fpr = wanted | partial, max_fpr or DEFAULT_MAX_FPR
    return tuple(name for name in optional_metrics() if name in wanted), max_fpr
