"""CSV and TSV as people save them: text → dialect → blocks of cells → typed batches."""

from .reader import read_delimited, spelled_numbers

__all__ = ["read_delimited", "spelled_numbers"]
