"""Finished models, kept in a results folder so that a later run need not repeat them."""

import io
import json
import secrets
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa

from ..metrics.comparisons import Findings, Pairing
from .store import PRIVATE, explained, write_atomically


class Journal:
    """Each entry is a zip file with a batch's tables and an index, written atomically.

    Work is filed under a fingerprint of all that it depends on, so nothing stale is ever found.
    Entries are only a cache: one that cannot be read is computed again.
    """

    def __init__(self, folder: Path, fresh: bool) -> None:
        self._folder = folder / PRIVATE
        self._tables: dict[str, tuple[Path, dict[str, tuple[int, int]]]] = {}
        self._pairings: dict[str, tuple[Path, Pairing]] = {}
        self._used: set[Path] = set()
        self._loaded: dict[Path, dict[str, pa.Table]] = {}
        for path in sorted(self._folder.glob("*.zip")):
            if fresh:
                path.unlink()
            else:
                self._read_index(path)

    def _read_index(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as entry:
                index = json.loads(entry.read("index.json"))
            self._tables |= {key: (path, spans) for key, spans in index["tables"].items()}
            self._pairings |= {key: (path, Pairing(**p)) for key, p in index["pairings"].items()}
        except (OSError, zipfile.BadZipFile, ValueError, KeyError, TypeError):
            pass

    def tables(self, fingerprint: str | None) -> dict[str, pa.Table] | None:
        if fingerprint not in self._tables:
            return None
        path, spans = self._tables[fingerprint]
        if path not in self._loaded:
            try:
                with zipfile.ZipFile(path) as entry:
                    names = [name for name in entry.namelist() if name != "index.json"]
                    self._loaded[path] = {
                        n: pa.ipc.open_stream(entry.read(n)).read_all() for n in names
                    }
            except (OSError, zipfile.BadZipFile, pa.ArrowException):
                return None
        self._used.add(path)
        return {name: self._loaded[path][name].slice(*span) for name, span in spans.items()}

    def pairing(self, fingerprint: str | None) -> Pairing | None:
        if fingerprint not in self._pairings:
            return None
        path, pairing = self._pairings[fingerprint]
        self._used.add(path)
        return pairing

    def add(self, models: Mapping[str, Findings], pairings: Mapping[str, Pairing]) -> None:
        """Both are keyed by fingerprint."""
        if not models and not pairings:
            return
        pieces: dict[str, list[pa.Table]] = {}
        rows: dict[str, int] = {}
        spans: dict[str, dict[str, tuple[int, int]]] = {key: {} for key in models}
        for key, model in models.items():
            for name, table in model.tables.items():
                spans[key][name] = rows.get(name, 0), len(table)
                rows[name] = rows.get(name, 0) + len(table)
                pieces.setdefault(name, []).append(table)
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as entry:
            index = {"tables": spans, "pairings": {key: asdict(p) for key, p in pairings.items()}}
            entry.writestr("index.json", json.dumps(index))
            for name, tables in pieces.items():
                entry.writestr(name, _serialised(tables))
        path = self._folder / f"{secrets.token_hex(8)}.zip"
        with explained(self._folder.parent):
            write_atomically(path, content.getbuffer(), self._folder)
        self._used.add(path)

    def drop_unused(self) -> None:
        for path in set(self._folder.glob("*.zip")) - self._used:
            path.unlink()


def _serialised(tables: Sequence[pa.Table]) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, tables[0].schema) as writer:
        writer.write_table(pa.concat_tables(tables).combine_chunks())
    return bytes(sink.getvalue())
