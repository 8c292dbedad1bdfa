"""The `gpu-eval` command: parse, call the library, print."""

import gc
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments` this is the program itself, which may tune the interpreter."""
    from .dispatch import dispatch

    if arguments is None:  # Collecting among the imports' objects is a tenth of a small run.
        gc.disable()
    return dispatch(arguments)
