"""Generated data sets, written as pyarrow writes Parquet by default."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


@dataclass(frozen=True)
class Shape:
    models: int = 16
    rows: int = 10_000_000
    share: float = 0.05
    scores: str = "float32"  # Or float64, float16, logits, or the float32 kinds in `_stored`.

    def __str__(self) -> str:
        rows = f"{self.rows / 1e6:g}M" if self.rows >= 1e6 else f"{self.rows:,}"
        return f"{self.models:,} × {rows} {self.scores}, {self.share * 100:g}% positive"

    @property
    def names(self) -> list[str]:
        return [f"m{index}" for index in range(self.models)]

    def columns(self) -> dict[str, np.ndarray]:
        random = np.random.default_rng(0)
        y = random.random(self.rows) < self.share
        columns = {"y": y}
        for index, name in enumerate(self.names):
            logits = random.standard_normal(self.rows) + y * (1 + index / self.models) - 1
            columns[name] = _stored(logits, self.scores)
        return columns

    def write(self, folder: Path, columns: dict[str, np.ndarray] | None = None) -> Path:
        pq.write_table(pa.table(columns or self.columns()), path := folder / "scores.parquet")
        return path


def _stored(logits: np.ndarray, kind: str) -> np.ndarray:
    if kind == "logits":
        return logits.astype(np.float32)
    probabilities = 1 / (1 + np.exp(-logits))
    if kind == "bfloat16 values":
        return (probabilities.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)
    if kind == "100 values":
        return probabilities.round(2).astype(np.float32)
    return probabilities.astype(kind)
