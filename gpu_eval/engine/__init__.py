"""Drives a run: plans memory, hands models to workers, and gathers what they find."""
