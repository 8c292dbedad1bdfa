"""Holding a result to requirements. What is undefined, failed or absent never passes."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from ..errors import InputError, counted, listing, quoted, suggestion
from ..metrics.tabulation import slice_label
from ..rules import parse_rule
from ..text import number, printable
from .preview import aligned
from .requirements import OPERATORS, Requirement

_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("requirement", "model", "slice")),
        *((name, pa.float64()) for name in ("value", "bound")),
        ("passed", pa.bool_()),
        ("notes", pa.string()),
    ]
)


class _Result(Protocol):
    @property
    def metrics(self) -> pa.Table: ...
    @property
    def manifest(self) -> dict[str, Any]: ...


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """True if every requirement was met.

    `table` has a row for each requirement and model: `requirement model slice value bound passed
    notes`. For a requirement on slices, the row shows the worst of them.
    """

    table: pa.Table

    @property
    def passed(self) -> bool:
        return all(self.table["passed"].to_pylist())

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failed = [row for row in self.table.to_pylist() if not row["passed"]]
        rows = [
            [
                *(printable(row[n] or "") for n in ("requirement", "model", "slice")),
                number(row["value"], 6),
            ]
            + [printable(row["notes"] or "")]
            for row in failed
        ]
        return "\n".join([tally(self), *aligned(rows)])


def tally(verdict: Verdict) -> str:
    checks = verdict.table["passed"].to_pylist()
    if all(checks):
        return f"Gate passed: {counted(len(checks), 'check')}."
    return f"Gate failed: {checks.count(False):,} of {counted(len(checks), 'check')}."


class _Value(NamedTuple):
    value: float | None
    note: str | None


Values = dict[str, dict[str | None, _Value]]  # By model, then by slice.


@dataclass(frozen=True)
class Gate:
    requirements: list[Requirement]
    model: str | None
    against: Any

    @classmethod
    def read(cls, require: Any, rules: Any, model: str | None, against: Any) -> "Gate":
        settings = _read_rules(Path(rules)) if rules is not None else {}
        texts = [*_as_list(settings.get("require", [])), *_as_list(require)]
        if not texts:
            raise InputError("A gate needs a requirement, such as 'roc_auc>=0.9'.")
        against = settings.get("against") if against is None else against
        gate = cls([*map(Requirement.parse, texts)], model or settings.get("model"), against)
        if against is None and any(requirement.relative for requirement in gate.requirements):
            raise InputError("`previous` in a requirement needs `against`, the earlier results.")
        return gate

    def judge(self, result: _Result, earlier: _Result | None) -> Verdict:
        rows = [row for wanted in self.requirements for row in self._rows(wanted, result, earlier)]
        return Verdict(pa.Table.from_pylist(rows, _SCHEMA))

    def _rows(
        self, wanted: Requirement, result: _Result, earlier: _Result | None
    ) -> Iterator[dict[str, Any]]:
        scope, values = wanted.model or self.model, _values(wanted, result, sized=True)
        previous = _values(wanted, earlier, sized=False) if wanted.relative and earlier else {}
        errors = dict(
            zip(*result.metrics.select(["model", "error"]).to_pydict().values(), strict=True)
        )
        models = _models(scope, result)
        if wanted.compared:
            models = [name for name in models if name != result.manifest["baseline"]]
        if not models:
            yield {"requirement": wanted.text, "passed": False, "notes": "it applies to no model"}
        for name in models:
            # The best is held to the earlier best, whatever their names.
            then = (
                next(iter(_models(scope, earlier)), name) if earlier and scope == "best" else name
            )
            found = values.get(name, {})
            if errors[name] or not found:
                note = (
                    f"the model failed: {errors[name]}"
                    if errors[name]
                    else "it applies to no slice"
                )
                yield {"requirement": wanted.text, "model": name, "passed": False, "notes": note}
            else:
                yield {
                    "requirement": wanted.text,
                    "model": name,
                    **_worst(wanted, found, previous.get(then, {})),
                }


def _worst(
    wanted: Requirement, found: dict[str | None, _Value], previous: dict[str | None, _Value]
) -> dict[str, Any]:
    checks = []
    for label, (value, note) in found.items():
        start = previous.get(label, _Value(None, None)).value if wanted.relative else 0
        bound = None if start is None else float(start + wanted.bound)
        if value is None or bound is None:
            note = f"undefined: {note}" if value is None else "the earlier result has no such value"
            passed, margin = False, float("-inf")
        else:
            passed, note = OPERATORS[wanted.operator](value, bound), None
            margin = (value - bound) * (1 if ">" in wanted.operator else -1)
        shown = None if value is None else float(value)
        row = {"slice": label, "value": shown, "bound": bound, "passed": passed, "notes": note}
        checks.append((passed, margin, row))
    worst = min(checks, key=lambda check: check[:2])[2]
    if wanted.slice_rows is not None:
        share = f"{sum(check[0] for check in checks):,} of {counted(len(checks), 'slice')} pass"
        worst["notes"] = "; ".join(filter(None, (share, worst["notes"])))
    return worst


def _models(scope: str | None, result: _Result) -> list[str]:
    names = result.metrics["model"].to_pylist()
    if scope is None:
        return list(names)
    if scope == "best":
        return (
            names[:1] if result.metrics[result.manifest["options"]["rank_by"]][0].is_valid else []
        )
    if scope in names:
        return [scope]
    if not any(wildcard in scope for wildcard in "*?["):
        raise InputError(f"There is no model {quoted(scope)}. {suggestion(scope, names)}")
    return [name for name in names if fnmatchcase(name, scope)]


def _values(wanted: Requirement, result: _Result, sized: bool) -> Values:
    """`sized` leaves out the slices that are too small for the requirement."""
    sliced = wanted.slice_rows is not None
    name = ("slice_operating_points" if sliced else "operating_points") if wanted.at else None
    table = getattr(
        result, name or ("comparisons" if wanted.compared else "slices" if sliced else "metrics")
    )
    if remedy := _lacking(wanted, result, table):
        raise InputError(f"The results cannot answer {quoted(wanted.text)}: run with {remedy}.")
    by = table.column_names[: table.column_names.index("model")]

    def label(row: dict[str, Any]) -> str | None:
        return slice_label({name: row[name] for name in by}) if sliced else None

    small = set()
    if sized and wanted.slice_rows:
        sizes = getattr(result, "slices").select([*by, "model", "rows"]).to_pylist()  # noqa: B009
        small = {(row["model"], label(row)) for row in sizes if row["rows"] < wanted.slice_rows}
    key = "rule" if wanted.at else "metric" if wanted.compared else None
    rules = {rule for rule in result.manifest["options"]["at"] if parse_rule(rule) == wanted.at}
    values: Values = defaultdict(dict)
    for row in table.select(
        [*by, "model", wanted.column, "notes", *filter(None, [key])]
    ).to_pylist():
        if (not key or row[key] in (*rules, wanted.compared)) and (
            row["model"],
            label(row),
        ) not in small:
            values[row["model"]][label(row)] = _Value(row[wanted.column], row["notes"])
    return values


def _lacking(wanted: Requirement, result: _Result, table: pa.Table) -> str | None:
    """The option that the run needed for this requirement, and did not have."""
    options = result.manifest["options"]
    if wanted.slice_rows is not None and not options["by"]:
        return "`by`"
    if wanted.at and wanted.at not in map(parse_rule, options["at"]):
        return f"`at` {wanted.at} (it had {listing(options['at'], len(options['at'])) or 'none'})"
    if wanted.compared and options["baseline"] is None:
        return "`baseline`"
    if wanted.compared and len(table) and wanted.compared not in table["metric"].to_pylist():
        return "`bootstrap`, or with that metric as `rank_by`"
    if wanted.column not in table.column_names:
        return (
            "`bootstrap`"
            if wanted.column.endswith(("_low", "_high"))
            else f"`metrics` {wanted.column}"
        )
    return None


def _as_list(require: Any) -> Sequence[object]:
    return list(require) if isinstance(require, list | tuple | set) else [require]


def _read_rules(path: Path) -> dict[str, Any]:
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
