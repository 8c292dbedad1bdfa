"""Table formats whose folders also hold files that are no longer, or not yet, in the table."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError
from .browsing import Browser, Entry
from .locations import Location

_HUDI_FILE = re.compile(r".*_\d+-\d+-\d+_\d{14,17}\.parquet")
_DELTA_COMMIT = re.compile(r"(\d{20})\.json")
_DELTA_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d+\.(\d+))?\.parquet")
# What a Delta table may ask of its readers that leaves each file's rows as they are.
_HARMLESS_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "vacuumProtocolCheck"}


@dataclass(frozen=True)
class TableLog:
    """What a table format says about the files below its root."""

    format: str
    root: Location
    current: frozenset[str] | None = None  # Paths below the root; None if we cannot tell.

    def path_of(self, file: Location) -> str:
        parts, place = [], file
        while place.parent and place.path != self.root.path:
            parts.append(place.name)
            place = place.parent
        return "/".join(reversed(parts))


class TableLogs:
    """The logs met so far, by folder. It finds the one, if any, that governs a file."""

    def __init__(self, browser: Browser) -> None:
        self._browser = browser
        self._by_folder: dict[str, TableLog | None] = {}

    def of(self, file: Location, top: Location) -> tuple[TableLog, str] | None:
        """The log and the file's path in it, where the file stands or where its links lead."""
        for place, above in ((file, top), (file.real, top.real)):
            if log := self._above(place, above):
                return log, log.path_of(place)
        return None

    def _above(self, file: Location, top: Location) -> TableLog | None:
        """`top` is the folder that was listed; partitions' folders are followed above it too."""
        if _HUDI_FILE.fullmatch(file.name):
            for folder in _folders_above(file):
                if self._browser.child(folder, ".hoodie"):
                    return TableLog("Hudi", folder)
        for folder in _folders_above(file):
            if folder.uri not in self._by_folder:
                self._by_folder[folder.uri] = self._read(folder)
            if log := self._by_folder[folder.uri]:
                # Predictions are often saved beside a data set, in a format of their own.
                is_beside = log.format == "Hugging Face" and not file.name.endswith(".arrow")
                return None if is_beside else log
            if "=" not in folder.name and not f"{folder}".startswith(f"{top}/"):
                break
        return None

    def _read(self, folder: Location) -> TableLog | None:
        def has(name: str) -> Entry | None:
            return self._browser.child(folder, name)

        if log := has("_delta_log"):
            return TableLog("Delta", folder, self._parsed(_delta_files, log))
        if log := has("_spark_metadata"):
            return TableLog("Spark streaming", folder, self._parsed(_spark_files, log))
        if has(".hoodie"):
            return TableLog("Hudi", folder)
        if (state := has("state.json")) and has("dataset_info.json"):
            return TableLog("Hugging Face", folder, self._parsed(_hugging_face_files, state))
        if state and (saved := self._parsed(_hugging_face_files, state)):
            return TableLog("Hugging Face", folder, saved)
        above = folder.parent if folder.name == "data" else folder
        if above and (metadata := self._browser.child(above, "metadata")) and metadata.is_folder:
            names = self._browser.children(metadata.location)
            if any(name.endswith((".metadata.json", ".metadata.json.gz")) for name in names):
                return TableLog("Iceberg", above)
        return None

    def _parsed(self, parse: Any, log: Entry) -> frozenset[str] | None:
        """None if the log is damaged, or asks for more than choosing files."""
        try:
            return frozenset(parse(self._browser, log.location))
        except (OSError, pa.ArrowException, ValueError, LookupError, TypeError, AttributeError):
            return None


def _folders_above(file: Location) -> Iterator[Location]:
    folder = file.parent
    while folder:
        yield folder
        folder = folder.parent


def _lines(location: Location) -> list[bytes]:
    with location.filesystem.open_input_stream(location.path, compression=None) as stream:
        return [line for line in stream.read().splitlines() if line.strip()]


def _hugging_face_files(browser: Browser, state: Location) -> list[str]:
    saved = json.loads(b"".join(_lines(state)))
    if saved.get("_indices_data_files"):
        raise ValueError("rows are chosen by an index")
    return [file["filename"] for file in saved["_data_files"]]


def _spark_files(browser: Browser, log: Location) -> list[str]:
    """Each batch lists its files by their first URI; a compacted one includes all before it."""
    names = [name for name in browser.children(log) if re.fullmatch(r"\d+(\.compact)?", name)]
    start = max((at for at, name in enumerate(names) if name.endswith("compact")), default=0)
    added: dict[str, bool] = {}
    for name in names[start:]:
        for action in map(json.loads, _lines(log.child(name))[1:]):
            *folders, file = unquote(action["path"]).split("/")
            while folders and "=" in folders[-1] and folders[-1] != getattr(log.parent, "name", ""):
                file = f"{folders.pop()}/{file}"
            added[file] = action.get("action", "add") == "add"
    if not names:
        raise ValueError("no batch was committed")
    return [path for path, is_current in added.items() if is_current]


def _delta_actions(browser: Browser, log: Location) -> Iterator[dict[str, Any]]:
    """The last whole checkpoint's actions, then those of every later commit."""
    names = browser.children(log)
    checkpoints: dict[int, list[re.Match[str]]] = {}
    for part in filter(None, map(_DELTA_CHECKPOINT.fullmatch, names)):
        checkpoints.setdefault(int(part[1]), []).append(part)
    whole = [at for at, parts in checkpoints.items() if len(parts) == int(parts[0][2] or 1)]
    start = max(whole, default=-1)
    for part in checkpoints.get(start, []):
        with pq.ParquetFile(log.child(part[0]).path, filesystem=log.filesystem) as file:
            wanted = ["add.path", "add.deletionVector", "protocol", "metaData.configuration"]
            for batch in file.iter_batches(columns=wanted):
                yield from batch.to_pylist()
    commits = [int(commit[1]) for commit in map(_DELTA_COMMIT.fullmatch, names) if commit]
    for version in range(start + 1, max(start, 0, *commits) + 1):
        actions = [*map(json.loads, _lines(log.child(f"{version:020}.json")))]
        yield from sorted(actions, key=lambda action: "remove" not in action)


def _delta_files(browser: Browser, log: Location) -> list[str]:
    """Replays the log. It gives up where rows are deleted within files, or columns renamed."""
    added: dict[str, dict[str, Any]] = {}
    features: list[str] = []
    settings: dict[str, str] = {}
    for action in _delta_actions(browser, log):
        if add := action.get("add"):
            added[unquote(add["path"])] = add
        elif remove := action.get("remove"):
            added.pop(unquote(remove["path"]), None)
        elif protocol := action.get("protocol"):
            features = protocol.get("readerFeatures") or []
        elif described := action.get("metaData"):
            settings = dict(described.get("configuration") or {})
    if (
        set(features) - _HARMLESS_FEATURES
        or settings.get("delta.columnMapping.mode", "none") != "none"
        or any(add.get("deletionVector") or ":/" in path for path, add in added.items())
    ):
        raise ValueError("the files alone are not the table")
    return list(added)


def refusal(log: TableLog) -> InputError:
    return InputError(
        f"{log.root} is a table in the {log.format} format, whose folder may also hold deleted "
        "rows, and gpu-eval cannot tell which. Read it with its own library and pass the Arrow "
        "table, or pass the list of its current files."
    )
