"""The options of a run, validated once into one immutable object."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, TypeVar

from .errors import InputError, quoted, suggestion
from .rules import THRESHOLD, Rule, parse_number, parse_rule
from .sizes import parse_size

T = TypeVar("T")

DEFAULT_METRICS = ("roc_auc", "average_precision", "pr_auc")
CALIBRATION_METRICS = ("log_loss", "brier", "ece", "calibration_ratio")
OPTIONAL_METRICS = (
    "pr_auc_trapezoid",
    "partial_auc",
    "partial_auc_raw",
    "ks",
    *CALIBRATION_METRICS,
)
LOWER_IS_BETTER = ("log_loss", "brier", "ece")
_UNRANKABLE = ("pr_auc_trapezoid", "calibration_ratio")
RANKING_METRICS = tuple(m for m in DEFAULT_METRICS + OPTIONAL_METRICS if m not in _UNRANKABLE)
DEFAULT_MAX_FPR = 0.1
MAX_RULES = 1000
MAX_REPLICATES = 1_000_000
MAX_CURVE_POINTS = 1_000_000


@dataclass(frozen=True)
class Options:
    """See `gpu_eval.evaluate` for what each means."""

    label: str | None
    positive: Any
    scores: tuple[str, ...]
    models: Any
    id: tuple[str, ...]
    duplicates: str
    model_column: str | None
    where: str | None
    weight: str | None
    by: tuple[str, ...]
    logits: bool
    missing: str
    at: tuple[Rule, ...]
    beta: float
    costs: tuple[float, float] | None
    thresholds_from: Any
    metrics: tuple[str, ...]  # The optional ones, in their fixed order.
    max_fpr: float | None
    rank_by: str
    curve_points: int | str
    baseline: str | None
    bootstrap: int
    seed: int
    confidence: float
    backend: str
    devices: tuple[int, ...]
    threads: int | None
    scheduler: Any
    memory_limit: int | None
    scratch: str | None
    out: str | None
    fresh: bool

    @classmethod
    def validate(cls, **given: Any) -> "Options":
        values = dict(given)
        for name, check in _CHECKS.items():
            values[name] = check(name, given[name])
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
    def calibration(self) -> bool:
        return any(metric in CALIBRATION_METRICS for metric in self.metrics)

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

    def describing_results(self) -> dict[str, Any]:
        """As JSON values, the options that a model's own numbers depend on."""
        names = "label scores id duplicates model_column where weight by logits missing beta costs"
        names += " metrics max_fpr curve_points bootstrap seed confidence"
        described = {name: getattr(self, name) for name in names.split()}
        plain = isinstance(self.positive, str | int | None)
        return {
            **{name: list(v) if isinstance(v, tuple) else v for name, v in described.items()},
            "positive": self.positive if plain else str(self.positive),
            "at": [str(rule) for rule in self.at],
        }


def _refuse(name: str, value: object, expected: str) -> InputError:
    return InputError(f"`{name}` must be {expected}, not {quoted(value)}.")


def _optional(check: Callable[[str, Any], T]) -> Callable[[str, Any], T | None]:
    return lambda name, value: None if value is None else check(name, value)


def _each(check: Callable[[str, Any], T]) -> Callable[[str, Any], tuple[T, ...]]:
    """For options that take one value or a list of them."""

    def checked(name: str, value: Any) -> tuple[T, ...]:
        many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        values = () if value is None else value if many else [value]
        return tuple(dict.fromkeys(check(name, item) for item in values))

    return checked


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _refuse(name, value, "text")
    return str(value)


def _path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike) or "://" in str(value) or not str(value):
        raise InputError(f"`{name}` must be the path of a local folder.")
    return os.path.expanduser(os.fspath(value))


def _flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise _refuse(name, value, "True or False")
    return bool(value)


def _one_of(*choices: str) -> Callable[[str, Any], str]:
    def checked(name: str, value: object) -> str:
        if not isinstance(value, str) or value not in choices:
            advice = suggestion(str(value), choices) if len(choices) > 3 else ""
            message = f"`{name}` must be one of {', '.join(choices)}, not {quoted(value)}."
            raise InputError(f"{message} {advice if advice.startswith('Did') else ''}".strip())
        return value

    return checked


def _whole(least: int, most: int) -> Callable[[str, Any], int]:
    def checked(name: str, value: Any) -> int:
        if (
            isinstance(value, bool)
            or not isinstance(value, Integral)
            or not least <= int(value) <= most
        ):
            raise _refuse(name, value, f"a whole number from {least} to {most:,}")
        return int(value)

    return checked


def _real(expected: str, accept: Callable[[float], bool]) -> Callable[[str, Any], float]:
    def checked(name: str, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not accept(value):  # type: ignore[arg-type]
            raise _refuse(name, value, expected)
        return float(value)

    return checked


def _curve_points(name: str, value: Any) -> int | str:
    if value == "all" or value == 0:
        return value if value == "all" else 0
    try:
        return _whole(3, MAX_CURVE_POINTS)(name, value)
    except InputError:
        raise _refuse(name, value, f'0, "all", or from 3 to {MAX_CURVE_POINTS:,}') from None


def _costs(name: str, value: Any) -> tuple[float, float]:
    """A pair, a mapping with the keys fp and fn, or either written as text: "1,5", "fp=1,fn=5"."""
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
    if isinstance(value, Mapping):
        items = [f"{key}={cost}" for key, cost in value.items()]
    parts = [part.strip().rpartition("=") for item in items for part in str(item).split(",")]
    keys, costs = [key for key, _, _ in parts], [parse_number(cost) for _, _, cost in parts]
    valid = [float(cost) for cost in costs if cost is not None and 0 <= cost < 1e100]
    if keys not in (["", ""], ["fp", "fn"], ["fn", "fp"]) or len(valid) != 2 or not any(valid):
        raise _refuse(name, value, "the costs of a false positive and a false negative, like 1,5")
    return (valid[1], valid[0]) if keys[0] == "fn" else (valid[0], valid[1])


def _rules(at: Any, values: dict[str, Any]) -> tuple[Rule, ...]:
    if values["thresholds_from"] is not None:
        if at is not None:
            raise InputError("`thresholds_from` brings its own rules, so leave `at` out.")
        return ()
    if at is None:
        default = Rule(THRESHOLD, 0 if values["logits"] else 0.5), Rule("max_f1")
        return (*default, Rule("min_cost")) if values["costs"] else default
    rules = _each(lambda _, rule: parse_rule(rule))("at", at)
    if len(rules) > MAX_RULES:
        raise InputError(f"`at` takes up to {MAX_RULES:,} rules. For more, use whole curves.")
    if Rule("min_cost") in rules and not values["costs"]:
        raise InputError(
            "The rule min_cost needs `costs`: of a false positive and a false negative."
        )
    return rules


def _metrics(values: dict[str, Any]) -> tuple[tuple[str, ...], float | None]:
    groups = {"all": OPTIONAL_METRICS, "calibration": CALIBRATION_METRICS}
    check = _one_of(*DEFAULT_METRICS, *OPTIONAL_METRICS, *groups)
    names = [
        check("metrics", name.strip()) for item in values["metrics"] for name in item.split(",")
    ]
    wanted = {metric for name in (*names, values["rank_by"]) for metric in groups.get(name, [name])}
    max_fpr = values["max_fpr"]
    if max_fpr or wanted & {"partial_auc", "partial_auc_raw"}:
        wanted |= {"partial_auc", "partial_auc_raw"}
        max_fpr = max_fpr or DEFAULT_MAX_FPR
    return tuple(metric for metric in OPTIONAL_METRICS if metric in wanted), max_fpr


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("label", "model_column", "where", "weight", "baseline"), _optional(_text)),
    **dict.fromkeys(("scores", "id", "by", "metrics"), _each(_text)),
    **dict.fromkeys(("logits", "fresh"), _flag),
    **dict.fromkeys(("scratch", "out"), _optional(_path)),
    "duplicates": _one_of("error", "first"),
    "missing": _one_of("error", "drop"),
    "backend": _one_of("auto", "cuda", "cpu"),
    "rank_by": _one_of(*RANKING_METRICS),
    "beta": _real("a positive number", lambda beta: 0 < beta < math.sqrt(1e100)),
    "max_fpr": _optional(_real("above 0 and at most 1", lambda bound: 0 < bound <= 1)),
    "confidence": _real("between 0 and 1, like 0.95", lambda level: 0 < level < 1),
    "costs": _optional(_costs),
    "curve_points": _curve_points,
    "bootstrap": lambda name, value: _whole(2, MAX_REPLICATES)(name, value) if value else 0,
    "seed": _whole(0, 2**64 - 1),
    "devices": _each(_whole(0, 1023)),
    "threads": _optional(_whole(1, 1024)),
    "memory_limit": _optional(lambda _, value: parse_size(value)),
}
