"""Loops that Numba compiles. Every module here but `warmth` imports it, so import them lazily."""
