"""How far a run has come, and the signal that stops it."""

import threading
from collections.abc import Callable


class Stopped(Exception):
    """Raised in a worker when the run has ended without it."""


Watcher = Callable[[str, int, int, float], None]  # Stage, models done, models, share done.


class Progress:
    """Counts the models finished and the scores read, for a watcher."""

    def __init__(self, watcher: Watcher = lambda *facts: None) -> None:
        self.stop, self._watcher = threading.Event(), watcher
        self.begin("", 0, 0)

    def begin(self, stage: str, models: int, scores: int) -> None:
        self._stage, self._models, self._scores = stage, models, scores
        self._done = self._scores_read = 0  # Unlocked: a lost update only makes the estimate low.

    def finish(self, models: int) -> None:
        self._done += models
        # Reading is about half of the work on a model, and the only part that can be watched.
        done, read = self._done / self._models, min(self._scores_read / self._scores, 1)
        self._watcher(self._stage, self._done, self._models, max(done, (read + done) / 2))

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Stopped

    def read(self, scores: int) -> None:
        self._scores_read += scores
        self.check_stop()
