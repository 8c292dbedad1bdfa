"""Compiling and launching kernels, and small transfers that never make the host wait."""

import functools
from typing import Any

import cupy
import cupyx
import numpy as np

from ..core.arrays import Array
from . import source

DeviceArray = Any
MAX_GRID_Y = 65535


@functools.cache
def _kernel(name: str, dtype: str, threads: int, items: int, device: int) -> Any:
    return _module(dtype, threads, items).get_function(name)


@functools.cache
def _module(dtype: str, threads: int, items: int) -> Any:
    return cupy.RawModule(code=source.kernel_source(dtype, threads, items), options=source.OPTIONS)


def launch(name: str, dtype: str, grid: tuple[int, ...], *arguments: object) -> None:
    """Run a kernel on the current stream. Python integers are passed as `u32`."""
    if all(grid):
        kernel = _kernel(name, dtype, source.THREADS, source.ITEMS, cupy.cuda.runtime.getDevice())
        typed = tuple(np.uint32(a) if isinstance(a, int) else a for a in arguments)
        kernel(grid, (source.THREADS,), typed)


def blocks_for(threads: int) -> int:
    return -(-threads // source.THREADS)


def address(array: DeviceArray | None) -> int:
    return 0 if array is None else int(array.data.ptr)


def upload(values: Array) -> DeviceArray:
    """Copy on the current stream. CuPy stages through pinned memory, and keeps that alive."""
    return cupy.asarray(np.ascontiguousarray(values))


def download(values: DeviceArray) -> Array:
    """Queue a copy to pinned memory, which is valid once the current stream has got this far."""
    if not values.size:
        return np.empty(values.shape, values.dtype)
    host = cupyx.empty_pinned(values.shape, values.dtype)
    return values.get(out=host, blocking=False)
