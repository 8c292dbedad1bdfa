"""Choosing a backend, and saying why."""

from collections.abc import Callable
from dataclasses import dataclass

from cpu_fallback.backend import CpuBackend

from ..core.contract import Backend, Footprint
from ..errors import InputError

# Starting CUDA takes about a second, in which a core evaluates roughly this many scores.
GPU_SCORES_PER_CORE = 100_000_000


@dataclass(frozen=True)
class BackendChoice:
    """The backend that a job will use, and why."""

    name: str
    reason: str
    devices: tuple[int, ...] = ()
    compiled: bool = False

    def create(self, worker: int, threads: int) -> Backend:
        if self.name == "cpu":
            return CpuBackend(threads, self.compiled)
        from ..cuda.backend import CudaBackend

        return CudaBackend(self.devices[worker], threads)

    def footprint(self, key_bytes: int, ordered: bool, term_bytes: float = 0) -> Footprint:
        """With one thread, on the device that has least room."""
        if self.name == "cpu":
            return CpuBackend(1, self.compiled).footprint(key_bytes, ordered, term_bytes)
        from ..cuda.backend import footprint

        found = [footprint(device, 1, key_bytes, ordered, term_bytes) for device in self.devices]
        return min(found, key=lambda each: each.most_scores)

    def describe(self) -> dict[str, object]:
        """For the manifest."""
        from ..cuda.availability import describe

        devices = [f"GPU {device}: {describe(device)}" for device in self.devices]
        return {
            "backend": self.name,
            "backend_reason": self.reason,
            "devices": devices,
            "numba": self.compiled,
        }


def choose_backend(
    asked: str,
    chosen: tuple[int, ...],
    work: int,
    holder: int | None,
    threads: int,
    uses_numba: Callable[[], bool],
    own_device: int | None = None,
) -> BackendChoice:
    """The backend for `work` scores, counted once more for each replicate.

    `holder` is the GPU they are on, and `own_device` one set aside for this worker. Unlike those
    `chosen`, either is only preferred.
    """

    def cpu(reason: str) -> BackendChoice:
        return BackendChoice("cpu", reason, compiled=uses_numba())

    if asked == "cpu":
        return cpu("as asked")
    preferred = tuple(device for device in (holder, own_device) if device is not None)[:1]
    insisted = asked == "cuda" or bool(chosen)
    if not insisted and not preferred and work < GPU_SCORES_PER_CORE * threads:
        return cpu("the job is too small to repay starting a GPU")
    from ..cuda.availability import Unavailable

    try:
        devices, unusable = _working_devices(chosen or preferred)
    except Unavailable as problem:
        if insisted:
            raise InputError(f"The cuda backend cannot run: {problem}") from None
        return cpu(str(problem).rstrip("."))
    reason = "the job is large enough for a GPU"
    if preferred:
        reason = "the worker has a GPU of its own" if holder is None else "the scores are on a GPU"
    reasons = ["as asked" if insisted else reason, *unusable]
    return BackendChoice("cuda", "; ".join(reasons), devices)


def _working_devices(chosen: tuple[int, ...]) -> tuple[tuple[int, ...], list[str]]:
    """Devices that were not chosen by number are left out, with the reason, if they fail."""
    from ..cuda.availability import Unavailable, device_count, self_check

    count, working, problems = device_count(), [], []
    for device in chosen or range(count):
        try:
            if device >= count:
                raise Unavailable(f"There is no GPU {device}; `devices` go from 0 to {count - 1}.")
            self_check(device)
            working.append(device)
        except Unavailable as problem:
            problems.append(str(problem))
    if problems and (chosen or not working):
        raise Unavailable(problems[0])
    return tuple(working), problems
