"""Exact ROC and PR evaluation of many classifiers at once, on CUDA or NumPy.

The public surface is what this module exports, `gpu_eval.sklearn`, `gpu_eval.plot` and the
`gpu-eval` command. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._version import __version__
from .errors import InputError

if TYPE_CHECKING:
    from .accumulator import Accumulator
    from .api import evaluate
    from .results.result import Result, load

__all__ = ["Accumulator", "InputError", "Result", "__version__", "evaluate", "load"]

# These bring in NumPy and pyarrow, so they load on first use.
_HOMES = {"evaluate": ".api", "Result": ".results.result", "load": ".results.result"}
_HOMES |= {"Accumulator": ".accumulator"}


def __getattr__(name: str) -> object:
    if name in ("plot", "sklearn"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
