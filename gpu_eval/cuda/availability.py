"""Whether CUDA can be used here, and if not, what to do about it."""

import functools
import importlib.util

import numpy as np

from cpu_fallback.backend import CpuBackend

from ..core.contract import Backend, HostScores
from ..core.query import Goal, Objective, Query, Sum
from ..core.rows import Rows
from ..core.summary import Summary

INSTALL = "Install the extra for your driver: gpu-eval[cuda12] or gpu-eval[cuda13]."
LEAST_CUPY = (14, 1)  # Earlier sorts can corrupt their result when memory runs out.


class Unavailable(Exception):
    """CUDA cannot be used. The message says why, and the remedy."""


def cupy_version() -> str:
    if importlib.util.find_spec("cupy") is None:
        raise Unavailable(f"CuPy is not installed. {INSTALL}")
    try:
        import cupy
    except ImportError as error:
        raise Unavailable(f"CuPy does not import ({str(error).strip()}). {INSTALL}") from None
    if tuple(int(part) for part in cupy.__version__.split(".")[:2]) < LEAST_CUPY:
        raise Unavailable(f"CuPy {cupy.__version__} is older than 14.1. {INSTALL}")
    return str(cupy.__version__)


def device_count() -> int:
    cupy_version()
    from cupy.cuda import runtime

    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        if "NoDevice" in str(error):
            remedy = "Check nvidia-smi and CUDA_VISIBLE_DEVICES; in a container, pass --gpus."
            raise Unavailable(f"No CUDA device is visible. {remedy}") from None
        remedy = "Install or update the NVIDIA driver, or use the extra that matches it."
        raise Unavailable(f"No usable NVIDIA driver ({error}). {remedy}") from None


def driver_version() -> str:
    device_count()
    from cupy.cuda import runtime

    version = runtime.driverGetVersion()
    return f"CUDA {version // 1000}.{version % 1000 // 10}"


def describe(device: int) -> str:
    from cupy.cuda import runtime

    facts = runtime.getDeviceProperties(device)
    memory = facts["totalGlobalMem"] / 2**30
    return f"{facts['name'].decode()}, {memory:.0f} GiB, sm_{facts['major']}{facts['minor']}"


def _summarise(backend: Backend) -> Summary:
    """Ties, both zeros, denormals and infinities, over more than one tile of positives."""
    random = np.random.default_rng(0)
    columns = np.round(random.normal(size=(2, 2500)), 2).astype(np.float32)
    columns[:, :6] = [0.0, -0.0, 1e-45, -1e-45, np.inf, -np.inf]
    objectives, levels = (Objective(Goal.F_SCORE, 1),), np.arange(1.0, 1000, 37)
    query = Query(sums=frozenset(Sum), max_fpr=0.3, objectives=objectives, tp_levels=levels)
    try:
        return backend.start(
            Rows(random.random(2500) < 0.5), HostScores(list(columns), "float32"), query
        )()
    finally:
        backend.close()


@functools.cache
def self_check(device: int) -> None:
    """Raise `Unavailable` unless the device gives the NumPy backend's answer on a small sample."""
    from cupy.cuda import compiler, driver, runtime

    from .backend import CudaBackend

    known = compiler.CompileException, driver.CUDADriverError, runtime.CUDARuntimeError
    try:
        found = _summarise(CudaBackend(device, readers=1))
    except (*known, RuntimeError, MemoryError) as error:
        remedy = "Free its memory." if isinstance(error, MemoryError) else INSTALL
        raise Unavailable(f"GPU {device} cannot run a kernel ({error}). {remedy}") from error
    expected = _summarise(CpuBackend())
    same_points = all(
        np.array_equal(getattr(found, name), getattr(expected, name))
        for name in ("ends", "best", "levels")
    )
    if not same_points or not np.allclose(found.sums, expected.sums, rtol=1e-12, atol=0):
        raise Unavailable(
            f"GPU {device} gave a wrong answer in the self-check. Use the cpu backend, and "
            "report this with the output of `gpu-eval doctor`."
        )
