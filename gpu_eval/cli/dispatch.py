"""Runs a command, and turns whatever happens into one message and an exit status."""

import io
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from ..errors import InputError, RunError
from .commands import COMMANDS, Exit, tell
from .parser import build_parser


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(signal_number: int, frame: object) -> NoReturn:
    raise _Terminated


def dispatch(arguments: Sequence[str] | None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A name must not crash an ASCII terminal.
            stream.reconfigure(errors="backslashreplace")
    parsed = vars(build_parser().parse_args(arguments))
    is_program = arguments is None and threading.current_thread() is threading.main_thread()
    if is_program:
        signal.signal(signal.SIGTERM, _terminate)
    try:
        status = COMMANDS[parsed.pop("command")](**parsed)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt as interrupt:
        if not is_program:
            raise
        kept = " Finished models are kept; repeat the command to go on." * bool(parsed.get("out"))
        tell(f"Stopped.{kept}")
        # At once: a normal exit would wait for threads that may be deep in a sort.
        os._exit(128 + (signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILURE
    except Exception as error:
        if os.environ.get("GPU_EVAL_DEBUG"):
            raise
        known = isinstance(error, InputError | RunError)
        advice = "Set GPU_EVAL_DEBUG=1 for a traceback."
        tell(f"error: {error}" if known else f"error: {type(error).__name__}: {error}. {advice}")
        return Exit.BAD_INPUT if isinstance(error, InputError) else Exit.FAILURE
