"""Holding a result to requirements."""
