"""Evaluating several labels or classes, one at a time, and averaging over them."""
