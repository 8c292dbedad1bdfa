"""Sorted stretches of a column on disk, and finding keys in them."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...sources.scratch import ScratchFile


@dataclass(frozen=True)
class SortedBlock:
    """Keys sorted part by part, as a backend returns them, with their weights if any."""

    file: ScratchFile
    keys_at: int
    weights_at: int | None
    offsets: Array  # Of the parts.
    samples: Array  # Every `spacing`th key, kept in memory.
    spacing: int

    @classmethod
    def write(
        cls, file: ScratchFile, keys: Array, weights: Array | None, offsets: Array, spacing: int
    ) -> "SortedBlock":
        keys_at, weights_at = file.write(keys), None if weights is None else file.write(weights)
        return cls(file, keys_at, weights_at, offsets, keys[::spacing].copy(), spacing)

    def read_keys(self, start: int, out: Array) -> Array:
        return self.file.read_into(out, self.keys_at + start * out.itemsize)

    def read_weights(self, start: int, out: Array) -> Array:
        assert self.weights_at is not None
        return self.file.read_into(out, self.weights_at + start * out.itemsize)

    def samples_of(self, start: int, stop: int) -> Array:
        return self.samples[-(-start // self.spacing) : -(-stop // self.spacing)]

    def end_of(self, key: int, start: int, stop: int) -> int:
        """The index after the last key in [start, stop) that is at most `key`. One short read."""
        needle = self.samples.dtype.type(key)
        passed = -(-start // self.spacing) + int(
            self.samples_of(start, stop).searchsorted(needle, "right")
        )
        low, high = max(start, (passed - 1) * self.spacing), min(stop, passed * self.spacing)
        if high <= low:
            return low
        window = self.read_keys(low, np.empty(high - low, needle.dtype))
        return low + int(window.searchsorted(needle, "right"))
