"""Numba versions of the tightest loops. Importing this package loads Numba."""

from . import counting, gaps, rowwise, sorting, sweeping

__all__ = ["counting", "gaps", "rowwise", "sorting", "sweeping"]
