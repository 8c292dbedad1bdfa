"""The parts of `test_combinations.py`."""
