"""`python -m bench.gpu`: the whole check of a GPU. Parity first, then the tables for the manual."""

import argparse
import io
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from bench.gpu import jobs, parity, stages
from bench.measure import print_machine
from bench.shapes import Shape
from gpu_eval.cuda import availability

parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
parser.add_argument("--out", type=Path, help="also write the tables to this Markdown file")
parser.add_argument("--sweep", action="store_true", help="also try other tile and batch sizes")
parser.add_argument("--tiny", action="store_true", help="only to see that the script works")
arguments, started = parser.parse_args(), time.perf_counter()

plain, others, nightly = Shape(), [Shape(1, 100_000_000), Shape(2000, 20_000)], Shape(8)
if arguments.tiny:
    plain, others, nightly = Shape(2, 2000), [], Shape(2, 2000)
else:  # The rival gets its compiled loops.
    subprocess.run([sys.executable, "-m", "gpu_eval", "doctor"], stdout=sys.stderr, check=True)
rounds = 1 if arguments.tiny else 3

parity.check(300 if arguments.tiny else 300_007)
print("Parity with the NumPy backend: passed. Timing...", file=sys.stderr)
tables = io.StringIO()
try:
    with tempfile.TemporaryDirectory() as name, redirect_stdout(tables):
        print_machine(["numpy", "pyarrow", "numba", "cupy-cuda12x", "cupy-cuda13x"])
        print(f"{availability.describe(0)}; driver for {availability.driver_version()}")
        jobs.against_the_cpu(Path(name), [plain, *others], nightly, rounds)
        stages.each_alone(plain, rounds)
        if arguments.sweep:
            stages.other_settings(plain, Path(name), rounds)
finally:  # What was measured is worth seeing, even if the rest failed.
    print(tables.getvalue())
if arguments.out:
    arguments.out.write_text(tables.getvalue())
print(f"All of it took {time.perf_counter() - started:.0f} s.", file=sys.stderr)
