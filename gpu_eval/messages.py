"""What a run has to tell the user besides its numbers."""

import threading
from collections.abc import Iterable
from typing import NamedTuple

SHOWN_OF_A_KIND = 3


class Message(NamedTuple):
    """A sentence or two. Those of one `kind` say the same of different files or models."""

    text: str
    kind: str = ""


class Messages:
    """Messages in the order first given, each once. Any thread may add to them."""

    def __init__(self) -> None:
        self._by_kind: dict[str, dict[str, None]] = {}
        self._lock = threading.Lock()

    def add(self, text: str, kind: str = "") -> None:
        with self._lock:
            self._by_kind.setdefault(kind or text, {})[text] = None

    def drop(self, kind: str) -> None:
        with self._lock:
            self._by_kind.pop(kind, None)

    def extend(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.add(*message)

    def all(self) -> list[Message]:
        with self._lock:
            return [Message(text, kind) for kind, texts in self._by_kind.items() for text in texts]

    def summary(self) -> list[str]:
        """A thousand faulty files must not bury the one other warning."""
        lines: list[str] = []
        for texts in self._by_kind.values():
            lines += list(texts)[:SHOWN_OF_A_KIND]
            if (more := len(texts) - SHOWN_OF_A_KIND) > 0:
                lines[-1] += f" There are {more:,} more like this."
        return lines
