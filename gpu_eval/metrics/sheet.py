"""A table under construction, which keeps the reason for every null."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrow import from_numpy, nullable, texts
from ..core.arrays import Array


class Sheet:
    """Float columns hold NaN where they are undefined."""

    def __init__(self, rows: int) -> None:
        self.columns: dict[str, Any] = {}
        self._notes: list[str | None] = [None] * rows

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def add(self, **columns: Any) -> None:
        self.columns.update(columns)

    def note(self, where: Array | bool, text: str | None) -> None:
        for row in np.flatnonzero(np.broadcast_to(where, len(self._notes))).tolist():
            self.note_row(row, text)

    def note_row(self, row: int, text: str | None) -> None:
        earlier = self._notes[row]
        self._notes[row] = f"{earlier}; {text}" if earlier and text else earlier or text

    def undefine(self, where: Array | bool, names: Sequence[str], reason: str | None) -> None:
        names = [name for name in names if name in self.columns]
        if names and np.any(where):
            for name in names:
                self.columns[name] = np.where(where, np.nan, self.columns[name])
            self.note(where, reason)

    def table(self, schema: pa.Schema) -> pa.Table:
        """The columns that `schema` names; those never added are null."""
        columns = {**self.columns, "notes": self._notes}
        arrays = [_column(columns.get(f.name), f.type, len(self._notes)) for f in schema]
        return pa.Table.from_arrays(arrays, schema=schema)


def _column(values: Any, type: pa.DataType, rows: int) -> pa.Array:
    if values is None:
        return pa.nulls(rows, type)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if pa.types.is_string(type):
        return texts(values) if any(v is not None for v in values) else pa.nulls(rows, type)
    if not isinstance(values, np.ndarray):
        return pa.array(values, type)
    if pa.types.is_integer(type) and values.dtype.kind == "f":
        valid = ~np.isnan(values)
        return from_numpy(np.where(valid, values, 0).astype(np.int64), valid)
    return nullable(values) if values.dtype.kind == "f" else from_numpy(values)
