"""How much work a job is, and what Numba would save the NumPy backend on it.

The figures are rough, for one core, and need only tell a gain from a loss.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..core.jit import warmth
from ..options import Options
from .backends import Demand
from .job import Job


class _Work(NamedTuple):
    """A kind of work that has compiled loops."""

    name: str
    saved: float  # Nanoseconds, for each score.
    compiling: float  # Seconds.


def _kinds(options: Options, positive_share: float) -> Iterator[_Work]:
    yield _sweeping(positive_share)
    passes = 1 + bool(options.by)
    if options.bootstrap:
        yield _Work("resampling", 5 * options.bootstrap, 1)
    elif options.by_influence(options.with_intervals):
        yield _Work("influence", 70 * passes, 4)
    if options.baseline is not None:
        yield _Work("pairing", 25, 2)
    if options.calibration:
        yield _Work("calibration", 30 * passes, 2)
    if options.group:
        yield _Work("groups", 40 * passes + 100 * options.per_group, 2)


def _sweeping(positive_share: float) -> _Work:
    return _Work("sweeping", 5 + 30 * positive_share, 5)


def _job_uses_numba(job: Job) -> bool:
    """By the whole job, so that a resumed run decides as the first did."""
    dataset, workspace = job.dataset, job.workspace
    kinds = list(_kinds(job.options, dataset.positive_share))
    # What Numba saves is mostly on steps that threads share badly within one model.
    scores = dataset.scores * max(len(dataset.models) / workspace.threads.size, 1)
    compiling = {f"{kind.name}-{max(dataset.score_width, 2)}": kind.compiling for kind in kinds}
    return workspace.uses_numba(compiling, scores * sum(kind.saved for kind in kinds) / 1e9)


def _effort(options: Options) -> float:
    """Over a plain run's, on the CPU, as docs/performance.md measures features."""
    each_pass = 1 + bool(options.weight) + 2 * bool(options.group) + options.calibration / 2
    passes = 1 + bool(options.by) + 1.5 * (options.baseline is not None)
    return each_pass * passes + 2 * bool(options.id) + options.bootstrap


def demand_of(job: Job) -> Demand:
    options, dataset = job.options, job.dataset
    return Demand(
        scores=dataset.scores * len(dataset.models),
        effort=_effort(options),
        width=dataset.score_width,
        models=len(dataset.models),
        threads=job.workspace.threads.size,
        uses_numba=lambda: _job_uses_numba(job),
        asked=options.backend,
        chosen=options.devices,
        holder=dataset.device,
    )


def demand_of_a_call(scores: int, width: int, threads: int, holder: int | None) -> Demand:
    """For a function of `gpu_eval.sklearn`."""

    def uses_numba() -> bool:
        kind = _sweeping(positive_share=0.05)
        compiling = {f"{kind.name}-{max(width, 2)}": kind.compiling}
        return warmth.decide(
            compiling, scores / threads * kind.saved / 1e9, warmth.LEAST_MEMORY
        ).use

    return Demand(scores=scores, width=width, threads=threads, uses_numba=uses_numba, holder=holder)
