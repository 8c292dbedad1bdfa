"""A run's result, its stored form, and gates on it."""
