"""Deciding which files make a table, and in which order."""

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import AmbiguousInput, InputError, counted
from ...names import natural_key
from ..workspace import Workspace
from .browsing import Browser, Entry, GlobMatch, is_hidden, is_link_to_ancestor
from .file import File
from .locations import Location, is_path
from .table_logs import TableLog, TableLogs, refusal

TEXT_SUFFIX = re.compile(r"\.(csv|tsv|tab|txt)(\.(gz|bz2|zst))?$", re.IGNORECASE)
DATA_SUFFIX = re.compile(
    rf"(\.(snappy|zstd|gz|gzip|lz4|brotli))?\.(parquet|parq|pq|arrows?|feather|ipc)$"
    rf"|{TEXT_SUFFIX.pattern}",
    re.IGNORECASE,
)
JSON_SUFFIX = re.compile(r"\.(jsonl|ndjson)(\.(gz|bz2|zst))?$", re.IGNORECASE)
PICKLE_SUFFIX = re.compile(r"\.(pt|pth|pkl|pickle|joblib)$", re.IGNORECASE)
# Checkpoints' folders also hold weights and logs in these formats, so each is read only if there is
# none of an earlier one. Pickles are found only to be refused with the reason.
OTHER_SUFFIXES = (
    re.compile(r"\.np[yz]$", re.IGNORECASE),
    JSON_SUFFIX,
    re.compile(r"\.safetensors$", re.IGNORECASE),
    PICKLE_SUFFIX,
)
OTHER_SUFFIX = re.compile("|".join(each.pattern for each in OTHER_SUFFIXES[:-1]), re.IGNORECASE)
_MAY_BE_EMPTY = re.compile(f"{TEXT_SUFFIX.pattern}|{JSON_SUFFIX.pattern}", re.IGNORECASE)
Suffix = re.Pattern[str]
_BARE_PART = re.compile(r"[^.]+(\.c[0-9]+)?")  # Hive and Spark may write no extension.
_PROSE = re.compile(r"readme|licen[cs]e|notes?\.|(merges|vocab)\.txt", re.IGNORECASE)
_RESULTS = re.compile(r"tables-[0-9a-f]{16}|manifest\.json|report\.html|plots")
_WILDCARD_ON = re.compile(r"/?[^/]*[*?[].*", re.DOTALL)

PartitionKey = Callable[[Mapping[str, str | None]], object]


@dataclass(frozen=True)
class Source:
    """A table that has been found but not opened.

    It has either files, in order, or data in memory.
    """

    name: str
    files: Sequence[File] = ()
    data: Any = None
    roots: Sequence[Location] = ()  # The paths and globs that were given.
    # The files' relative paths, if other tools would take the files in another order.
    disputed_order: Sequence[str] = ()
    # A stream can be read only once, so its shard is kept here for when it is opened again.
    kept: list[Any] = field(default_factory=list, compare=False)
    lock: threading.Lock = field(default_factory=threading.Lock, compare=False)

    @property
    def are_files_named(self) -> bool:
        """Whether the user named every file, rather than a folder or a pattern."""
        named = {root.path for root in self.roots}
        return all(file.location.path in named for file in self.files)

    def identity(self, workspace: Workspace) -> object:
        """Return a value that changes with the content, or None if there is none, as in memory."""
        identities = workspace.threads.map(File.identity, self.files)
        return identities if identities and None not in identities else None

    def require_unchanged(self) -> None:
        for file in self.files:
            file.require_unchanged()


class Finder:
    """One run's search for files, which turns what the user passed into `Source`s."""

    def __init__(
        self, workspace: Workspace, partition_key: PartitionKey = lambda keys: None
    ) -> None:
        """Two paths to one file count as two if `partition_key` differs for their Hive keys."""
        self.workspace, self.partition_key, self.browser = workspace, partition_key, Browser()
        self._logs = TableLogs(self.browser)

    def source(self, data: Any, name: str = "the table") -> Source:
        """Find the files that paths or globs name. Anything else is taken as data in memory."""
        items = list(data) if isinstance(data, list | tuple) else [data]
        if not items or not all(is_path(item) or isinstance(item, Location) for item in items):
            return Source(name, data=data)
        roots, seen = [*map(self.browser.locate, items)], dict[object, Location]()
        by_root = [self._files_of(root, seen) for root in roots]
        files = [file for found in by_root for file in found]
        if len(named := [r for r, found in zip(roots, by_root, strict=True) if found == [r]]) > 1:
            self._require_current(named)
        name = str(roots[0]) + (f" (and {len(roots) - 1:,} more)" if len(roots) > 1 else "")
        # pyarrow, DuckDB and Spark sort paths by their letters: 1, 10, 2.
        paths = ([file.path for file in found] for found in by_root)
        disputed = below_common_folder(files) if any(p != sorted(p) for p in paths) else []
        return Source(name, [*map(File, files)], roots=roots, disputed_order=disputed)

    def suffix_for(self, matches: Sequence[GlobMatch], others: Sequence[Suffix]) -> Suffix:
        """Return the pattern of the file names to read.

        Table formats come first. If the matches hold none, it is the first of `others` that they
        hold.
        """
        names, waiting, seen = [], [match.entry for match in matches], set()
        while waiting:
            entry = waiting.pop()
            if not entry.is_folder and _has_suffix(entry.location.name, DATA_SUFFIX):
                return DATA_SUFFIX
            if not entry.is_folder:
                names.append(entry.location.name)
            elif entry.location.real_name not in seen and not is_link_to_ancestor(entry):
                seen.add(entry.location.real_name)
                waiting += self._contents(entry.location)
        return next((each for each in others if any(map(each.search, names))), DATA_SUFFIX)

    def is_data(self, entry: Entry, suffix: Suffix) -> bool:
        """Return whether an entry from a folder or glob is data.

        Add a notice for a skipped file.
        """
        location, name = entry.location, entry.location.name
        if entry.is_folder:
            return not self.browser.child(location, ".gpu-eval") or bool(self._contents(location))
        if _has_suffix(name, suffix):
            return True
        if entry.is_dangling and not re.search(
            r"\.[a-zA-Z]+$", name
        ):  # It may be a folder: lr=0.1.
            return True
        reason = "which is not a Parquet, Arrow or CSV file by its name"
        if OTHER_SUFFIX.search(name):
            reason = "since files of another format are beside it; to read it, give its path"
        self.workspace.notices.add(f"Skipped {location}, {reason}.", kind="other files")
        return False

    def _files_of(self, root: Location, seen: dict[object, Location]) -> list[Location]:
        """Return the files that `root` names, in natural order, except for those in `seen`."""
        matches, earlier = self.browser.matches(root), len(seen)
        is_named = not matches[0].wildcards and not matches[0].entry.is_folder
        suffix = DATA_SUFFIX if is_named else self.suffix_for(matches, OTHER_SUFFIXES)
        files = list(self._walk(matches, seen, suffix))
        files.sort(key=lambda file: [*map(natural_key, file.path.split("/"))])
        if is_named:
            return files
        if files := self._current(files, root, matches):
            return files
        if earlier and any(self._walk(matches, {}, suffix)):  # An earlier path gave them all.
            return []
        raise InputError(f"{root} holds no Parquet, Arrow or CSV file with any content.")

    def _walk(
        self, matches: Sequence[GlobMatch], seen: dict[object, Location], suffix: Suffix
    ) -> Iterator[Location]:
        """Yield each file once.

        Links come last, so that a file keeps its own path and Hive keys.
        """
        named = {match.entry.location.path for match in matches if not match.wildcards}
        found = (m.entry for m in matches if not m.wildcards or self.is_data(m.entry, suffix))
        waiting = deque(sorted(found, key=_passes_a_link))
        notices = self.workspace.notices
        while waiting:
            entry = waiting.popleft()
            location, is_named = entry.location, entry.location.path in named
            if entry.is_dangling:
                remedy = "Restore its target, or remove it."
                raise InputError(f"{location} is a link to nothing. {remedy}")
            keys = (location.child("") if entry.is_folder else location).hive_keys()
            identity = location.real_name, self.partition_key(keys)
            if is_link_to_ancestor(entry) and not is_named:
                notices.add(f"Skipped {location}, a link to a folder above it.")
            elif (first := seen.get(identity)) is not None:
                if first.path != location.path:
                    notices.add(f"Skipped {location}, which is {first} again.", kind="links")
            elif entry.is_folder:
                seen[identity] = location
                for child in (c for c in self._contents(location) if self.is_data(c, suffix)):
                    (waiting.append if child.is_link else waiting.appendleft)(child)
            elif entry.size == 0 and not is_named:
                if suffix.search(location.name) and not _MAY_BE_EMPTY.search(location.name):
                    raise InputError(
                        f"{location} has no bytes, so the job that wrote it did not finish, and "
                        "rows are missing. Write it again, or remove it."
                    )
                notices.add(f"Skipped {location}, which has no bytes.", kind="empty files")
            else:
                seen[identity] = location
                yield location

    def _contents(self, folder: Location) -> list[Entry]:
        """Return a folder's entries, without hidden ones or the results of a run saved there."""
        children = self.browser.children(folder)
        if "dataset_dict.json" in children and sum(c.is_folder for c in children.values()) > 1:
            raise AmbiguousInput(
                f"{folder} holds several splits of a Hugging Face data set, and pooling them would "
                "mix the test set with other rows. Give the folder of each split to evaluate."
            )
        ours = set(filter(_RESULTS.fullmatch, children)) if ".gpu-eval" in children else set()
        return [c for name, c in children.items() if not is_hidden(name) and name not in ours]

    def _current(
        self, files: list[Location], root: Location, matches: Sequence[GlobMatch]
    ) -> list[Location]:
        """Drop the files that a table's log does not list as current."""
        is_glob = bool(matches[0].wildcards)
        top = (root.at(_WILDCARD_ON.sub("", root.path)) if is_glob else root).absolute
        kept, found = [], dict[str, tuple[TableLog, set[str]]]()
        for file in files:
            if governed := self._logs.of(file, top):
                log, path = governed
                if log.current is None:
                    raise refusal(log)
                found.setdefault(log.root.uri, (log, set()))[1].add(path)
                if path not in log.current:
                    continue
            kept.append(file)
        for log, paths in found.values():
            assert log.current is not None
            if stale := len(paths - log.current):
                self.workspace.notices.add(
                    f"Skipped {counted(stale, 'file')} that the {log.format} table {log.root} "
                    "does not list as current.",
                    kind="logs",
                )
            for path in [] if is_glob else log.current - paths:
                if f"{log.root.real.child(path)}".startswith(f"{top.real}/"):
                    raise InputError(f"The {log.format} table {log.root} lacks its file {path}.")
        return kept

    def _require_current(self, files: Sequence[Location]) -> None:
        """Refuse named files that their table's log leaves out, as a shell's glob may give."""
        for file in (file for file in files if not file.store and file.parent):
            log, path = self._logs.of(file, file.parent or file) or (None, "")
            if log and log.current is None:
                raise refusal(log)
            if log and path not in (log.current or ()):
                raise InputError(
                    f"{file} is not a current file of the {log.format} table {log.root}, so its "
                    "rows may be deleted or repeated ones. Give the table's folder, or put the "
                    "glob in quotes."
                )


def _has_suffix(name: str, suffix: Suffix) -> bool:
    is_bare = suffix is DATA_SUFFIX and _BARE_PART.fullmatch(name)
    return bool(suffix.search(name) or is_bare) and not _PROSE.match(name)


def _passes_a_link(entry: Entry) -> bool:
    location = entry.location
    return location.real_name != str(location.absolute)


def below_common_folder(files: Sequence[Location]) -> list[str]:
    """Return each file's path relative to the deepest folder that holds them all."""
    parts = [
        (str(f) if f.store else Path(os.path.abspath(f.path)).as_posix()).split("/") for f in files
    ]
    levels = enumerate(zip(*parts, strict=False))
    shared = next((at for at, names in levels if len(set(names)) > 1), len(parts[0]) - 1)
    return ["/".join(path[shared:]) for path in parts]


def pattern_below(files: Sequence[File]) -> tuple[str, str]:
    """Return the deepest folder that holds the files, and a glob that finds them in it."""
    paths = below_common_folder([file.location for file in files])
    parts = zip(*(path.split("/") for path in paths), strict=False)
    glob = "/".join(own[0] if len(set(own)) == 1 else "*" for own in parts)
    return str(files[0]).removesuffix(paths[0]), glob
