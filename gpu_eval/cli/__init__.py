"""The `gpu-eval` command: parse, call the library, print."""

from .main import main

__all__ = ["main"]
