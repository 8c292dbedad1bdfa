"""All models' findings as the tables of a result, best model first."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from ..arrow import floats
from ..names import natural_key
from ..options import Options
from .comparisons import Findings, compare
from .schema import schemas
from .sheet import Sheet
from .tabulation import goodness


def ranked(findings: Collection[Findings], metric: str) -> list[Findings]:
    """Best first, equals by name; then those without a value, then those that failed."""
    scored = [model for model in findings if not model.error]
    values = np.empty(0)
    if scored:
        columns = [chunk for model in scored for chunk in model.tables["metrics"][metric].chunks]
        values = goodness(floats(pa.chunked_array([pa.concat_arrays(columns)])), metric)
    keys = {
        model.name: (1, 0.0) if value != value else (0, -value)
        for model, value in zip(scored, values.tolist(), strict=True)
    }
    return sorted(findings, key=lambda m: (keys.get(m.name, (2, 0.0)), natural_key(m.name)))


def result_tables(
    models: Sequence[Findings], baseline: Findings | None, options: Options
) -> dict[str, pa.Table]:
    """`models` are ranked."""
    sliced = next((m.tables["slices"].schema for m in models if "slices" in m.tables), None)
    by = pa.schema([(name, pa.null()) for name in options.by] if sliced is None else sliced)
    schema = schemas(options, pa.schema(list(by)[: len(options.by)]))
    parts = {name: [m.tables[name] for m in models if name in m.tables] for name in schema}
    failed = [model for model in models if model.error]
    failures = Sheet(len(failed))
    failures.add(model=[model.name for model in failed], error=[model.error for model in failed])
    failures.note(True, "the model failed")
    parts["metrics"].append(failures.table(schema["metrics"]))
    if baseline:
        parts["comparisons"] = [compare(models, baseline, options, schema["comparisons"])]

    tables = {}
    for name, pieces in parts.items():
        table = pa.concat_tables(pieces) if pieces else Sheet(0).table(schema[name])
        tables[name] = table if name == "curves" else table.combine_chunks()  # Curves can be huge.
    if baseline and options.baseline == "best":
        tables["metrics"] = _with_ties(tables["metrics"], tables["comparisons"], options)
    return tables


def _with_ties(metrics: pa.Table, comparisons: pa.Table, options: Options) -> pa.Table:
    """Marks the models that the Holm-adjusted test cannot tell from the best."""
    tests = {
        row["model"]: row for row in comparisons.to_pylist() if row["metric"] == options.rank_by
    }
    tied, notes = [], Sheet(len(metrics))
    for index, row in enumerate(metrics.select(["model", "notes", "error"]).to_pylist()):
        p_value = tests[row["model"]]["p_adjusted"] if row["model"] in tests else 1.0
        tied.append(None if p_value is None else p_value >= 1 - options.confidence)
        notes.note_row(index, row["notes"])
        if p_value is None and not row["error"]:
            notes.note_row(index, f"not tested against the best: {tests[row['model']]['notes']}")
    if tests and tied.count(None) == len(tests):  # A mark on the best alone would claim a win.
        tied = [None] * len(tied)
    notes.add(**dict(zip(metrics.column_names, metrics.columns, strict=True)))
    notes.add(tied_with_best=tied)
    return notes.table(metrics.schema)
