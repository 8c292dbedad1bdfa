"""The CuPy backend. Only `availability` and `source` may be imported where CuPy is missing."""
