"""How often 95% intervals hold the truth, and tests call two equally good models different.

python -m bench.coverage [--sets 2000] [--case NAME ...]
"""

import argparse
import functools
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import gpu_eval
from gpu_eval.metrics.rates import RATES

POPULATION_ROWS = 8_000_000
METRICS = (
    *("roc_auc", "partial_auc", "average_precision", "pr_auc", "log_loss", "normalized_entropy"),
    *("brier", "calibration_ratio", "group_roc_auc", "mean_group_roc_auc"),
)
COVERAGE, FALSE_ALARMS = (0.93, 0.97), (0.03, 0.07)  # The targets.


@dataclass(frozen=True)
class Case:
    """A kind of data set. Its two models are equally good, and err partly on the same rows."""

    title: str
    groups: int
    size: int  # Of a group. With 1, rows are independent.
    log_odds: float  # Of a positive, in the average group.
    group_effect: float = 0.0  # On the prevalence, on all scores, and on each model's skill.
    negative_weight: int = 1  # One negative in so many is kept.
    precision: float = 0.3  # For the rule precision>=x.

    def draw(self, random: np.random.Generator) -> dict[str, Any]:
        group = np.repeat(np.arange(self.groups), self.size)
        effects = self.group_effect * random.normal(size=(4, self.groups))[:, group]
        kept_odds = self.log_odds + np.log(self.negative_weight) + effects[0]
        y = random.random(group.size) < 1 / (1 + np.exp(-kept_odds))
        shared, *own = random.normal(size=(3, group.size))
        data = {"y": y, "group": group, "weight": np.where(y, 1.0, self.negative_weight)}
        for name, skill, noise in zip("ab", effects[2:], own, strict=True):
            signal = (1.5 + skill) * (y - 0.5) + 0.5 * effects[1] + 0.8 * shared + 0.6 * noise
            data[name] = 1 / (1 + np.exp(-(self.log_odds + 1.3 * signal)))
        return data

    @property
    def quantities(self) -> dict[str, str]:
        """What the table calls each, and what a result does."""
        rows = self.groups * self.size * (1 + self.negative_weight) / 2
        threshold = round(1 / (1 + np.exp(-self.log_odds - 0.7)), 4)
        return {
            **{name: name for name in METRICS if self.size > 1 or "group" not in name},
            **{f"{name}@threshold": f"{name}@{threshold}" for name in RATES if name != "f_beta"},
            "recall@fpr<=0.05": "recall@fpr<=0.05",
            "precision@fpr<=0.05": "precision@fpr<=0.05",
            "precision@recall>=0.7": "precision@recall>=0.7",
            "fpr@recall>=0.7": "fpr@recall>=0.7",
            "recall@precision>=x": f"recall@precision>={self.precision}",
            "precision@top=k": f"precision@top={round(rows / 10)}",
            "f1@max_f1": "f1@max_f1",
        }

    def evaluate(self, data: dict[str, Any], **options: Any) -> gpu_eval.Result:
        rules = [text.partition("@")[2] for text in self.quantities.values() if "@" in text]
        usual = {"scores": ["a", "b"], "at": rules, "curve_points": 0, "threads": 1}
        usual |= {"weight": "weight" if self.negative_weight > 1 else None, "backend": "cpu"}
        usual |= {"group": "group" if self.size > 1 else None}
        usual |= {"metrics": [name for name in METRICS if name in self.quantities]}
        with warnings.catch_warnings(action="ignore"):
            return gpu_eval.evaluate(data, **usual | options)


CASES = {
    "users": Case("500 users × 40 rows, 5% positive", 500, 40, -3.2, group_effect=0.7),
    "patients": Case("150 patients × 8 rows, 30%", 150, 8, -0.95, 0.7, precision=0.65),
    "weighted": Case("20,000 rows, negatives weighted", 20_000, 1, -5.3, 0, 10, precision=0.05),
    "small": Case("2,000 rows, 5%", 2000, 1, -2.95),
    "folds": Case("5 folds × 2,000 rows, 10%", 5, 2000, -2.2, group_effect=0.2, precision=0.4),
}


def _rows(result: gpu_eval.Result) -> dict[str, dict[str, Any]]:
    """Each model's metrics, and its rates as name@rule."""
    rows = {row["model"]: row for row in result.metrics.to_pylist()}
    for point in result.operating_points.to_pylist():
        for name in RATES:
            for ending in ("", "_low", "_high"):
                rows[point["model"]][f"{name}@{point['rule']}{ending}"] = point.get(name + ending)
    return rows


def truth(case: Case, rows: int = POPULATION_ROWS) -> dict[str, float]:
    """From one far larger data set, as the mean of the two models."""
    population = replace(case, groups=max(rows // case.size, 1))
    a, b = _rows(population.evaluate(population.draw(np.random.default_rng(2**32)))).values()
    return {label: (a[text] + b[text]) / 2 for label, text in population.quantities.items()}


def trial(case: Case, true: dict[str, float], seed: int) -> dict[str, tuple[Any, Any]]:
    """For each quantity: whether its interval holds the truth, and whether its test sounds."""
    data = case.draw(np.random.default_rng(seed))
    result = case.evaluate(data, intervals=True, baseline="b")
    row, found = _rows(result)["a"], {}
    tests = {test["metric"]: test["p_value"] for test in result.comparisons.to_pylist()}

    def judge(row: dict[str, Any], text: str, value: float, p: float | None) -> tuple[Any, Any]:
        low, high = row[f"{text}_low"], row[f"{text}_high"]
        return np.nan if low is None else low <= value <= high, np.nan if p is None else p < 0.05

    for label, text in case.quantities.items():
        found[label] = judge(row, text, true[label], tests[text])
    if case.size > 1:
        naive = case.evaluate(data, baseline="b", group=None, metrics=None, at=0.5)
        p = naive.comparisons["p_value"][0].as_py()
        found["roc_auc, groups ignored"] = judge(_rows(naive)["a"], "roc_auc", true["roc_auc"], p)
    return found


def simulate(
    case: Case, true: dict[str, float], sets: int, apply: Callable[..., Iterable[Any]] = map
) -> dict[str, tuple[float, float]]:
    """For each quantity, its coverage and its rate of false alarms, where it has them."""
    trials = list(apply(functools.partial(trial, case, true), range(sets)))
    return {name: (*np.nanmean([t[name] for t in trials], axis=0),) for name in trials[0]}


def _cell(rates: tuple[float, float] | None) -> str:
    def shown(rate: float, target: tuple[float, float]) -> str:
        text = f"{100 * rate:.1f}"
        return text if target[0] <= round(rate, 3) <= target[1] else f"**{text}**"

    return "" if rates is None else " / ".join(map(shown, rates, (COVERAGE, FALSE_ALARMS)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=2000)
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--processes", type=int, help="(default: one for each core)")
    flags = parser.parse_args()
    cases = [CASES[name] for name in flags.case or CASES]
    with ProcessPoolExecutor(flags.processes) as pool:
        apply = functools.partial(pool.map, chunksize=20)
        columns = [simulate(case, truth(case), flags.sets, apply) for case in cases]
    print(f"| Coverage / false alarms, % | {' | '.join(case.title for case in cases)} |")
    print("| --- |" + " --- |" * len(cases))
    for name in max(columns, key=len):
        print(f"| `{name}` | {' | '.join(_cell(column.get(name)) for column in columns)} |")


if __name__ == "__main__":
    main()
