"""Exact ROC and PR evaluation of many binary classifiers at once, on CUDA or NumPy.

The public surface is what this module exports, `gpu_eval.sklearn`, `gpu_eval.plot` and the
`gpu-eval` command. Every other module is private.
"""

from ._version import __version__
from .api import evaluate
from .errors import InputError
from .results.result import Result, load

__all__ = ["InputError", "Result", "__version__", "evaluate", "load"]
