"""CSV and TSV as people save them: text → layout → blocks of cells → typed batches."""

from gpu_eval.sources.delimited.reader import read_delimited

__all__ = ["read_delimited"]
