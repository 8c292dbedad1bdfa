"""Numba versions of the tightest loops. Importing this package loads Numba."""

from . import counting, finding, gaps, rowwise, sorting, sweeping

__all__ = ["counting", "finding", "gaps", "rowwise", "sorting", "sweeping"]
