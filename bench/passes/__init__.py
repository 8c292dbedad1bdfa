"""What bounds a job: each bare pass that it takes over a column, on every thread, and their sum."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import rivals
from bench.measure import THREADS, print_header, print_row, race
from bench.passes.jobs import passes_of_jobs
from bench.passes.single import own_passes, shared_passes
from bench.shapes import Shape


def bare_passes(folder: Path, shape: Shape) -> None:
    """Each works on arrays that were made beforehand, with nothing around it."""
    path, shared = str(shape.write(folder)), shared_passes(shape, folder)
    own = [own_passes(shape) | shared for _ in range(THREADS)]

    def once_a_model(name: str) -> None:
        turns = range(-(-shape.models // THREADS))
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda passes: [passes[name]() is None for _ in turns], own))

    work = {
        "the floor": lambda: rivals.floor(path, shape.names),
        "decode": lambda: rivals.decode(path, shape.names),
    }
    times = race(work | {name: lambda name=name: once_a_model(name) for name in own[0]}, rounds=3)
    ratios = {name: time / times["the floor"] for name, time in times.items()}
    print_header(f"One pass for each of {shape}", "Time", "× floor")
    for name, time in times.items():
        print_row(name, time, f"{ratios[name]:.2f}")
    print_header("A job's bare passes together", "Time", "× floor")
    for job, counts in passes_of_jobs(shape.models).items():
        ratio = sum(ratios[name] * count for name, count in counts.items())
        print_row(job, f"{ratio * times['the floor'].seconds:.3g} s", f"{ratio:.1f}")
