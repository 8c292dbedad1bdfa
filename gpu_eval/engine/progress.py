"""How far a run has come, and the signal that stops it."""

import threading
from collections.abc import Callable


class Stopped(Exception):
    """Raised in a worker when the run has ended without it."""


Watcher = Callable[[str, int, int, float], None]  # Stage, models done, models, share done.


class Progress:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self.scores_read = 0  # Unlocked: a lost update only makes the estimate low.

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def read(self, scores: int) -> None:
        self.scores_read += scores
        self.check_stop()
