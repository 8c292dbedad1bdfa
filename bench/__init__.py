"""Benchmarks. Each checks the answers first, and reports ratios from one run."""
