"""What `evaluate` returns and `load` reads back."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..errors import InputError
from ..metrics.schema import LATER_TABLES, TABLES
from ..metrics.sheet import empty_table
from . import preview

if TYPE_CHECKING:
    from .gates.gate import Verdict

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result:
    """The tables of a run, best model first. A table that was not asked for is empty.

    `manifest` says how the run was made: inputs, options, versions, backend, timings, failures.
    """

    metrics: pa.Table
    operating_points: pa.Table
    curves: pa.Table
    slices: pa.Table
    slice_operating_points: pa.Table
    calibration: pa.Table
    comparisons: pa.Table
    reliability: pa.Table = field(default_factory=lambda: empty_table(LATER_TABLES["reliability"]))
    slice_comparisons: pa.Table = field(
        default_factory=lambda: empty_table(LATER_TABLES["slice_comparisons"])
    )
    label_metrics: pa.Table = field(
        default_factory=lambda: empty_table(LATER_TABLES["label_metrics"])
    )
    confusion: pa.Table = field(default_factory=lambda: empty_table(LATER_TABLES["confusion"]))
    manifest: dict[str, Any]

    @property
    def backend(self) -> str:
        """Which backend ran: "cuda" or "cpu". `manifest["backend_reason"]` says why."""
        return str(self.manifest["backend"])

    def save(self, path: StrPath) -> None:
        """Write to a folder, replacing earlier results there at once and touching nothing else."""
        from . import store

        with store.locked(_local(path)):
            store.write(_local(path), self.manifest, tables_of(self))

    def check(
        self,
        require: str | Sequence[str] = (),
        *,
        rules: StrPath | None = None,
        model: str | None = None,
        against: "Result | StrPath | None" = None,
    ) -> "Verdict":
        """Hold the result to requirements such as "roc_auc>=0.9"; true if all are met.

        In a test, write `assert result.check(...)`: a failure then lists what was missed.

        Args:
            require: one requirement, or a list of them.
            rules: a TOML file with any of the keys `require`, `model` and `against`.
            model: a name, a pattern or "best", for requirements that name none; by default all.
            against: the earlier result that `previous` in a requirement refers to.
        """
        from .gates.gate import Gate

        gate = Gate.read(require, rules, model, against)
        earlier = None if gate.against is None else as_result(gate.against)
        verdict = gate.judge(self, earlier)
        for doubt in gate.doubts(self, earlier):  # The run's own were issued when it ended.
            warnings.warn(doubt, stacklevel=2)
        return verdict

    def __repr__(self) -> str:
        return preview.as_text(self.metrics, self.manifest)

    def _repr_html_(self) -> str:
        return preview.as_html(self.metrics, self.manifest)


def tables_of(result: Result) -> dict[str, pa.Table]:
    return {name: getattr(result, name) for name in TABLES}


def _local(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "://" in str(path) or "\0" in str(path):
        raise InputError("Results are kept in a local folder: give its path.")
    return Path(path).expanduser()


def load(path: StrPath) -> Result:
    """Read the results that `Result.save` or `out` wrote to a folder."""
    from . import store

    manifest, tables = store.read(_local(path))
    return Result(**tables, manifest=manifest)


def as_result(result: Result | StrPath) -> Result:
    return result if isinstance(result, Result) else load(result)
