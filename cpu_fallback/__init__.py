"""The NumPy backend of gpu-eval, and the contract that every backend keeps. Not a public API."""
