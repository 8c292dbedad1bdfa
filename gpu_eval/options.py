"""The options of a run, each declared once: its check, its flag, and whether numbers depend on it.

Their defaults and their documentation are those of `gpu_eval.evaluate`.
"""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

from . import checks
from .checks import COLUMN, COLUMNS, Kind, each, one_of, optional, real, text, whole
from .core.query import Sum
from .core.summary import BinSums
from .errors import InputError, listing, quoted
from .fields import SEED, field_names
from .metrics.declarations import (
    METRICS,
    calibration_metrics,
    class_metrics,
    default_metrics,
    is_of_classes,
    metrics_needing,
    needs_of,
    optional_metrics,
)
from .metrics.quantities import ALIASES, Quantity
from .metrics.rates import RATES
from .names import natural_key
from .rules import CONFIDENT, THRESHOLD, Rule, parse_rule

DEFAULT_MAX_FPR = 0.1
DEFAULT_CURVE_POINTS = checks.Default(1000)
CURVE_POINTS_OF_ALL_LABELS, FEWEST_CURVE_POINTS = 20_000, 20
MAX_RULES = 1000
MAX_REPLICATES = 1_000_000


class Option(NamedTuple):
    """One option of `evaluate`, which is also a flag of the command."""

    kind: Kind
    help: str
    # This is False only if the option leaves each model's own numbers unchanged, so that a resumed
    # run may reuse them.
    affects_numbers: bool = True


def option(kind: Kind, help: str) -> Any:
    """Declare an option that affects a model's numbers, and so is part of its fingerprint."""
    return field(metadata={"option": Option(kind, help)})


def setting(kind: Kind, help: str) -> Any:
    """Declare an option that does not affect a model's numbers, and so is not fingerprinted."""
    return field(metadata={"option": Option(kind, help, affects_numbers=False)})


class Level(Enum):
    """What a set of tables is about."""

    BINARY = auto()  # The tables are about the only label of a run.
    LABEL = auto()  # They are about one of several labels or classes.
    AVERAGE = auto()  # They are about the average over all labels or classes.


class Asked(NamedTuple):
    """What a gate needs of a run, beyond its metrics and rules."""

    intervals: tuple[Quantity, ...] = ()
    tests: tuple[Quantity, ...] = ()
    slice_tests: tuple[Quantity, ...] = ()


def _ranking_quantity(name: str, value: Any) -> Any:
    value = ALIASES.get(text("METRIC").check(name, value), value)
    if "@" in value or (value in RATES and value not in METRICS):
        quantity = Quantity.parse(value)
        if not quantity.declared.can_rank:
            raise InputError(
                f"{quantity.name} cannot rank models, since neither more nor less is better. Give "
                "`rank_by` another metric."
            )
        if quantity.at and quantity.name in quantity.at.bounded_rates:
            raise InputError(
                f"{quantity} cannot rank models, since the rule gives them all about the same "
                f"{quantity.name}. Rank by another rate at that rule."
            )
        return str(quantity)
    if is_of_classes(value):
        return value
    return one_of(*(each.name for each in METRICS.values() if each.can_rank)).check(name, value)


def _replicates(name: str, count: Any) -> Any:
    return whole(2, MAX_REPLICATES).check(name, count) if count else 0


# The option that opens each section of --help.
SECTIONS = {"label": "columns and rows", "at": "metrics and thresholds"}
SECTIONS |= {"baseline": "uncertainty", "backend": "resources"}


@dataclass(frozen=True)
class Options:
    """The checked options of a run. Each model's own files and thresholds are fingerprinted too."""

    label: str | tuple[str, ...] | None = option(
        checks.LABELS,
        "the column of true labels (default: the one called label, y, target...); for several "
        "labels, give a pattern or repeat the flag; LABEL=PATTERN also names that label's scores",
    )
    positive: Any = option(
        Kind("VALUE"), "the positive class; not needed for 0/1, -1/1 or boolean labels"
    )
    classes: tuple[Any, ...] = option(
        checks.CLASSES, "the classes, in the order of the score columns"
    )
    ignore_label: tuple[Any, ...] = option(
        checks.LABEL_VALUES, "leave out rows with this label, which may be null"
    )
    average: str = option(
        one_of("macro", "weighted", "micro"), "how to average over labels or classes"
    )
    scores: tuple[str, ...] = option(
        each(text("PATTERN")),
        "the score columns; * takes every column of non-integer numbers; a pattern may name "
        "the parts of a sweep, as in --models",
    )
    models: Any = setting(
        Kind("GLOB", is_list=True),
        "one file or folder for each model, or NAME=PATH; fields name the parts of a sweep, as in "
        "'runs/{{config}}/seed{{seed}}/epoch_{{step}}.parquet'",
    )
    id: tuple[str, ...] = option(COLUMNS, "the column that joins each model's rows to the labels")
    duplicates: str = option(one_of("error", "first"), "what to do with a repeated id")
    model_column: str | tuple[str, ...] | None = option(
        checks.ONE_OR_MORE_COLUMNS,
        "the column or Hive key that names each row's model; repeat it for the parts of a sweep",
    )
    where: str | None = option(optional(text("FILTER")), "keep only some rows, as in 'fold == 1'")
    weight: str | None = option(COLUMN, "the column of sample weights")
    value: str | None = option(
        COLUMN, "the column of each positive row's value, such as an amount; adds value_recall"
    )
    by: tuple[str, ...] = option(
        COLUMNS,
        "also report each slice (value) of this column; several columns are crossed; amount:4 "
        "slices by quartile, and time:day by day",
    )
    group: tuple[str, ...] = option(
        checks.GROUPS,
        "the column that groups correlated rows, for intervals and tests, or none (default: "
        "a user, patient or session column)",
    )
    logits: bool = option(checks.SWITCH, "the scores are logits")
    missing: str = option(one_of("error", "drop", "shared"), "what to do with a NaN or null score")
    at: tuple[Rule, ...] = option(
        Kind("RULE", is_list=True),
        "where to report precision, recall and other rates: a threshold, max_f1, max_f_beta, "
        "youden, top_left, min_cost, fpr<=X, specificity>=X, precision>=X, recall>=X, tpr>=X or "
        "top=K; or, for a bound that should also hold on new data, fpr_high<=X, recall_low>=X or "
        "precision_low>=X (default: 0.5, or 0 for logits, and max_f1)",
    )
    beta: float = option(
        real("B", "a positive number", lambda b: 0 < b < 1e50), "the weight of recall in F-beta"
    )
    costs: tuple[float, float] | None = option(
        checks.COSTS, "the costs of a false positive and a false negative, for --at min_cost"
    )
    thresholds_from: Any = setting(Kind("RESULTS"), "apply the thresholds of saved results")
    picks_from: Any = setting(
        Kind("RESULTS"),
        "evaluate only each training run's best checkpoint in these saved results, at its "
        "saved thresholds",
    )
    metrics: tuple[str, ...] = option(
        each(text("NAME")),
        "more metrics to compute: {metrics}, top5_accuracy (any number); or calibration, or all",
    )
    max_fpr: float | None = option(
        optional(real("X", "above 0 and at most 1", lambda bound: 0 < bound <= 1)),
        "the highest FPR of the partial AUC (default: 0.1)",
    )
    rank_by: str = setting(
        Kind("METRIC|RATE@RULE", _ranking_quantity), "the metric that ranks the models"
    )
    curve_points: int | str = option(checks.CURVE_POINTS, "the most points in a curve")
    baseline: str | None = setting(
        optional(text("MODEL|best")), "test the others against this model"
    )
    flips: bool = setting(checks.SWITCH, "count the rows whose decision differs from --baseline's")
    flips_to: str | None = setting(checks.FILE, "write those rows to this Parquet file")
    intervals: bool = option(
        checks.SWITCH,
        "add confidence intervals to every metric and rate, and tests with --baseline",
    )
    bootstrap: int = option(
        Kind("N", _replicates, int),
        "bootstrap ROC-AUC, average precision and PR-AUC with N replicates",
    )
    seed: int = option(whole(0, 2**64 - 1), "the bootstrap's seed")
    confidence: float = option(
        real("LEVEL", "between 0 and 1, like 0.95", lambda level: 0 < level < 1),
        "the confidence level of intervals and tests",
    )
    backend: str = setting(
        one_of("auto", "cuda", "cpu"),
        "where to compute; auto uses a GPU, if there is one, for large jobs",
    )
    devices: tuple[int, ...] = setting(checks.DEVICES, "GPUs to use (default: all)")
    threads: int | None = setting(
        optional(whole(1, 1024)), "CPU threads to use (default: one for each core)"
    )
    scheduler: Any = setting(Kind("ADDRESS"), "run on this Dask cluster")
    memory_limit: int | None = setting(
        checks.SIZE, "the most memory to use, such as 4GB (default: 3/4 of what is free)"
    )
    scratch: str | None = setting(
        checks.FOLDER,
        "the folder for data that does not fit in memory (default: the temporary folder)",
    )
    out: str | None = setting(checks.FOLDER, "save results here, and resume from what it holds")
    fresh: bool = setting(
        checks.SWITCH, "evaluate every model again, even if --out holds its results"
    )
    asked: Asked = field(default=Asked())
    carried: tuple[Rule, ...] = ()  # These are the rules of `thresholds_from`, once it is read.
    carried_from_rows: int = 0  # The saved thresholds were chosen on this many rows.
    level: Level = Level.BINARY
    label_count: int = 1
    # `rank_by` picks from this many models. It is set only if its rule corrects for that choice.
    contenders: int = 1
    guesses_group: bool = False  # Nothing was said about `group`, so the run looks for one.
    fields: tuple[str, ...] = ()  # The fields of a sweep, such as config, seed and step.

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Return the declaration of each option that users can give, by name."""
        return {
            each.name: each.metadata["option"] for each in dataclasses.fields(cls) if each.metadata
        }

    @classmethod
    def validate(cls, **given: Any) -> "Options":
        """Check the value of every option, and return them as `Options`."""
        values = {name: o.kind.check(name, given[name]) for name, o in cls.declared().items()}
        if values["thresholds_from"] is None:
            values["thresholds_from"] = values["picks_from"]
        values["flips"] |= values["flips_to"] is not None
        if os.path.splitext(values["flips_to"] or "")[1].lower() not in ("", ".parquet", ".pq"):
            raise InputError("`flips_to` writes a Parquet file, so its name must end in .parquet.")
        if values["flips"] and values["baseline"] is None:
            raise InputError("`flips` needs a `baseline`: the model whose decisions are compared.")
        values["at"] = _rules(given["at"], values)
        values["metrics"], values["max_fpr"] = _metrics(values)
        if values["models"] is not None and values["model_column"]:
            raise InputError("Give either `models` or `model_column`, not both.")
        if values["backend"] == "cpu" and values["devices"]:
            raise InputError("`devices` chooses GPUs, but the backend is cpu. Drop one of them.")
        options = cls(**values, guesses_group=given["group"] is None, fields=_field_names(values))
        if options.rank_by in default_metrics():
            return options
        return options.asking_also([options.ranking], Asked())

    def asking_also(self, quantities: Iterable[Quantity], asked: Asked) -> "Options":
        """Return these options with the metrics and rules that the quantities need.

        No rule is added when the thresholds come from `thresholds_from`.
        """
        quantities = list(quantities)
        if not self.value and any(quantity.is_of_value for quantity in quantities):
            raise InputError(
                "value_recall needs `value`: the column of each row's value, such as an amount."
            )
        metrics = [quantity.name for quantity in quantities if not quantity.at]
        wanted, max_fpr = _metrics(vars(self) | {"metrics": (*self.metrics, *metrics)})
        rules = [each.at for each in quantities if each.at and self.thresholds_from is None]
        at = _rules([*map(str, (*self.at, *rules))], vars(self)) if rules else self.at
        return replace(self, metrics=wanted, max_fpr=max_fpr, at=at, asked=asked)

    @property
    def thresholds_option(self) -> str:
        """The name of the option by which the user gave the saved thresholds."""
        return "picks_from" if self.thresholds_from is self.picks_from else "thresholds_from"

    def with_saved_thresholds(self, rules: Iterable[str], rows: int) -> "Options":
        """Return these options with the rules of `thresholds_from`, chosen on `rows` rows."""
        carried = tuple(map(parse_rule, rules))
        if self.ranking.at and self.ranking.at not in carried:
            raise InputError(
                f"`rank_by` {quoted(self.rank_by)} needs its rule among those of "
                f"`{self.thresholds_option}`: "
                f"{listing(map(str, carried), len(carried)) or 'it has none'}. Add the rule to "
                "`at` in that run."
            )
        return replace(self, carried=carried, carried_from_rows=rows)

    def ranking_among(self, models: int) -> "Options":
        """Return these options with the number of models, if the ranking rule depends on it."""
        is_shared = any(rule == self.ranking.at and rule.kind in CONFIDENT for rule in self.at)
        return replace(self, contenders=models) if is_shared else self

    def of_average(self, labels: int, are_classes: bool) -> "Options":
        """Return the options for the average over that many labels or classes."""
        points = self.curve_points
        if isinstance(points, checks.Default):
            points = min(points, max(CURVE_POINTS_OF_ALL_LABELS // labels, FEWEST_CURVE_POINTS))
        metrics = dict.fromkeys((*self.metrics, *class_metrics() * are_classes))
        average = replace(self, level=Level.AVERAGE, label_count=labels)
        return replace(average, curve_points=points, metrics=tuple(metrics))

    def of_label(self) -> "Options":
        """Return the options for one label, without the metrics that need all classes at once."""

        def own(quantities: Iterable[Quantity]) -> tuple[Quantity, ...]:
            return tuple(each for each in quantities if not each.is_of_classes)

        metrics = tuple(each.name for each in own(map(Quantity, self.metrics)))
        rank_by, asked = self.rank_by if own([self.ranking]) else "roc_auc", map(own, self.asked)
        return replace(
            self, level=Level.LABEL, metrics=metrics, rank_by=rank_by, asked=Asked(*asked)
        )

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules of the operating points: the saved ones if there are any, or else `at`."""
        return self.carried or self.at

    @property
    def rates(self) -> list[str]:
        return [name for name, rate in RATES.items() if self.value or not rate.is_of_value]

    @cached_property
    def ranking(self) -> Quantity:
        return Quantity.parse(self.rank_by)

    def _with_known_rules(self, quantities: Iterable[Quantity]) -> list[Quantity]:
        return list(dict.fromkeys(q for q in quantities if not q.at or q.at in self.rules))

    @cached_property
    def resampled(self) -> list[Quantity]:
        """The quantities that the bootstrap resamples."""
        return [*map(Quantity, default_metrics())] if self.bootstrap else []

    @cached_property
    def _everything(self) -> list[Quantity]:
        """Every quantity that `intervals` asks for, or none if it is off."""
        rates = (Quantity(name, rule) for rule in self.rules for name in self.rates)
        every = (*map(Quantity, self.all_metrics), *rates) if self.intervals else ()
        return [quantity for quantity in every if quantity.has_influence]

    @cached_property
    def compared(self) -> list[Quantity]:
        """The quantities that are compared with the baseline, and so appear in `comparisons`."""
        first = Quantity("roc_auc"), *self.resampled, self.ranking
        wanted = self._with_known_rules((*first, *self.asked.tests, *self._everything))
        return [] if self.baseline is None else wanted

    @cached_property
    def compared_in_slices(self) -> list[Quantity]:
        """The quantities that are compared with the baseline within each slice."""
        wanted = [*self._everything, *self.asked.slice_tests]
        wanted += [self.ranking] * bool(wanted and self.ranking.has_influence)
        return self._with_known_rules(wanted) if self.by and self.baseline is not None else []

    @cached_property
    def with_slice_tests(self) -> "Options":
        """The options for a model whose slices are tested for `rank_by`, though none were asked."""
        tests = self.asked.slice_tests or (self.ranking,) * self.ranking.has_influence
        return replace(self, asked=self.asked._replace(slice_tests=tests))

    @property
    def model_columns(self) -> tuple[str, ...]:
        return _as_tuple(self.model_column)

    @property
    def sketched(self) -> list[Quantity]:
        """The quantity whose covariance between models is needed, to compare seeds; or none."""
        return [self.ranking] if SEED in self.fields and self.ranking.has_influence else []

    @property
    def is_wide(self) -> bool:
        """Whether every model is a column of the table that holds the labels."""
        return self.models is None and not self.model_column

    @property
    def pairs_rows(self) -> bool:
        """Whether some test pairs the rows of one model with those of another."""
        return self.baseline is not None or bool(self.sketched)

    @cached_property
    def with_intervals(self) -> list[Quantity]:
        """The quantities that get an interval.

        A rate that has an interval at one rule has one at every rule, since they share its columns.
        """
        asked = (quantity for quantities in self.asked for quantity in quantities)
        wanted = Quantity("roc_auc"), *self.resampled, self.ranking, *asked, *self._everything
        if self.weight or self.group:  # Otherwise the error of a bounded rate is simply binomial.
            wanted += tuple(Quantity(rule.rate, rule) for rule in self.carried if rule.rate)
        names = {(each.name, not each.at) for each in wanted if each.has_influence}
        rates = (Quantity(name, rule) for rule in self.rules for name in self.rates)
        return [
            q for q in (*map(Quantity, self.all_metrics), *rates) if (q.name, not q.at) in names
        ]

    def by_influence(self, quantities: Iterable[Quantity]) -> list[Quantity]:
        """Return the quantities whose errors come from influence, not the bootstrap or DeLong."""
        is_summed = self.delong and self.level is Level.BINARY  # An average needs the influence.
        others = [Quantity("roc_auc")] if is_summed else self.resampled
        return [each for each in quantities if each.has_influence and each not in others]

    @property
    def all_metrics(self) -> list[str]:
        """The default metrics, followed by the optional ones in `metrics`."""
        return [*default_metrics(), *self.metrics]

    @cached_property
    def calibration(self) -> bool:
        return any(METRICS[name].judges_probabilities for name in self.metrics)

    @cached_property
    def reliability(self) -> bool:
        return any(need is BinSums for need in needs_of(self.metrics))

    @property
    def has_top_k(self) -> bool:
        """Whether a metric asks for more than the class of the highest score."""
        return any(METRICS[name].top > 1 for name in self.metrics)

    @cached_property
    def per_group(self) -> bool:
        return any(METRICS[name].is_per_group for name in self.metrics)

    @property
    def delong(self) -> bool:
        """Whether ROC-AUC's interval and test are DeLong's: for unweighted, independent rows."""
        return not (self.bootstrap or self.weight or self.group or self.level is Level.AVERAGE)

    def without_effect(self) -> list[str]:
        """Return a warning for each option that was given but has no effect without another."""
        has_points = bool(self.at) or self.thresholds_from is not None
        unmet = {
            "average": (self.average != "macro" and self.level is Level.BINARY, "several labels"),
            "seed": (self.seed and not self.bootstrap, "`bootstrap`"),
            "duplicates": (self.duplicates != "error" and not self.id, "`id`"),
            "fresh": (self.fresh and not self.out, "`out`"),
            "costs": (self.costs and Rule("min_cost") not in self.at, "min_cost in `at`"),
            "flips": (
                self.flips and not has_points and self.level is Level.BINARY,
                "a rule in `at`",
            ),
            "value": (self.value and not has_points, "a rule in `at`"),
            "beta": (self.beta != 1 and not has_points, "a rule in `at`"),
        }
        return [f"`{n}` has no effect without {need}." for n, (idle, need) in unmet.items() if idle]

    def affecting_numbers(self) -> dict[str, Any]:
        """Return the options that a model's own numbers depend on, as JSON values."""
        names = (name for name, each in self.declared().items() if each.affects_numbers)
        described = {name: _as_json(getattr(self, name)) for name in names}
        if isinstance(self.positive, float):  # It may be NaN, which JSON lacks.
            described["positive"] = str(self.positive)
        described["with_intervals"] = list(dict.fromkeys(q.family for q in self.with_intervals))
        described["contenders"] = self.contenders
        described["ranking_column"] = self.rank_by if self.ranking.at else None
        described["sketched"] = [*map(str, self.sketched)]
        return described

    def described(self) -> dict[str, Any]:
        """Return the options as a manifest records them."""
        ranking = {"rank_by": self.rank_by, "baseline": self.baseline}
        described = self.affecting_numbers() | ranking | self.affecting_comparisons()
        del described["ranking_column"], described["sketched"]
        return described

    def affecting_comparisons(self) -> dict[str, Any]:
        """Return the quantities that are compared with the baseline, as JSON values."""
        wanted = {"compared": self.compared, "compared_in_slices": self.compared_in_slices}
        described = {name: [*map(str, quantities)] for name, quantities in wanted.items()}
        return described | {"flips": self.flips}


def _as_tuple(names: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


def _field_names(values: dict[str, Any]) -> tuple[str, ...]:
    """Return the fields that the options name. Opening the input shows which are real."""
    models, columns = values["models"], _as_tuple(values["model_column"])
    paths = models if isinstance(models, list | tuple) else [models]
    patterns = [each for each in paths if isinstance(each, str | os.PathLike)]
    return (*columns * (len(columns) > 1), *field_names([*patterns, *values["scores"]]))


def _as_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [*map(_as_json, value)]
    return value if isinstance(value, str | int | float | None) else str(value)


def _rules(at: Any, values: dict[str, Any]) -> tuple[Rule, ...]:
    """Parse `at`, or return the default rules if it was not given."""
    if values["thresholds_from"] is not None:
        if at is not None:
            source = "picks_from" if values["picks_from"] is not None else "thresholds_from"
            raise InputError(
                f"`{source}` reuses the thresholds of those results, so leave `at` out. For "
                "another rule, give `at` to the run that saves them."
            )
        return ()
    if at is None:
        default = Rule(THRESHOLD, 0 if values["logits"] else 0.5), Rule("max_f1")
        return (*default, Rule("min_cost")) if values["costs"] else default
    rules = each(Kind("RULE", lambda _, rule: parse_rule(rule))).check("at", at)
    if len(rules) > MAX_RULES:
        raise InputError(
            f"`at` takes up to {MAX_RULES:,} rules. To see every threshold, set `curve_points` "
            "to all."
        )
    if Rule("min_cost") in rules and not values["costs"]:
        raise InputError(
            "The rule min_cost needs `costs`: those of a false positive and a false negative, "
            "like 1,5."
        )
    return rules


def _metrics(values: dict[str, Any]) -> tuple[tuple[str, ...], float | None]:
    """Return the requested optional metrics in their fixed order, and `max_fpr` if one needs it."""
    if not values["metrics"] and not values["max_fpr"]:
        return (), values["max_fpr"]
    possible = [name for name in METRICS if values["group"] or not METRICS[name].is_per_group]
    sets = {"all": set(possible) - set(class_metrics()), "calibration": calibration_metrics()}
    sets["reliability"], check = (
        metrics_needing(BinSums),
        one_of(*METRICS, *sets, "reliability").check,
    )
    given = (name.strip() for item in values["metrics"] for name in item.split(","))
    names = [n if n in METRICS else check("metrics", ALIASES.get(n, n)) for n in given]
    tops = sorted({name for name in names if name not in [*METRICS, *sets]}, key=natural_key)
    wanted = {metric for name in names for metric in sets.get(name, [name])}
    for name in wanted - {*possible, *tops}:
        raise InputError(f"The metric {name} needs `group`: the column of users, queries or folds.")
    max_fpr, partial = values["max_fpr"], set(metrics_needing(Sum.PARTIAL_AREA))
    if max_fpr or wanted & partial:
        wanted, max_fpr = wanted | partial, max_fpr or DEFAULT_MAX_FPR
    return (*(name for name in optional_metrics() if name in wanted), *tops), max_fpr
