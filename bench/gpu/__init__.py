"""The benchmarks of the CUDA backend."""
