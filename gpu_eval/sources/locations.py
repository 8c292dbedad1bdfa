"""From paths, folders, globs and URIs to files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from urllib.parse import parse_qs, unquote

import pyarrow as pa
from pyarrow import fs

from ..errors import InputError
from ..names import natural_key
from .workspace import Workspace

TEXT_SUFFIX = re.compile(r"\.(csv|tsv|tab|txt)(\.(gz|bz2|zst))?$", re.IGNORECASE)
DATA_SUFFIX = re.compile(
    rf"(\.(snappy|zstd|gz|gzip|lz4|brotli))?\.(parquet|parq|pq|arrows?|feather|ipc)$"
    rf"|{TEXT_SUFFIX.pattern}",
    re.IGNORECASE,
)
GCS_RETRY_SECONDS = 60  # pyarrow's default is a quarter of an hour; S3's is a few seconds.
_BARE_PART = re.compile(r"[^.]+(\.c[0-9]+)?")  # Hive and Spark may write no extension.
_PROSE = re.compile(r"readme|licen[cs]e|notes?\.", re.IGNORECASE)
_RESULTS = re.compile(r"tables-[0-9a-f]{16}|manifest\.json|report\.html|plots")
_WILDCARD = re.compile(r"[*?[]")
_URI = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]+)://(?P<login>[^/]*:[^@]*@|[^/@]*@)?(?P<path>.*?)"
    r"(?P<query>\?[a-z_]+=.*)?",
    re.IGNORECASE | re.DOTALL,
)


def redact(location: str) -> str:
    """Drop a URI's login and parameters, where credentials may be."""
    uri = _URI.fullmatch(location)
    return f"{uri['scheme']}://{uri['path']}" if uri else location


@dataclass(frozen=True)
class Location:
    filesystem: fs.FileSystem
    path: str
    scheme: str = ""  # Like "s3://"; empty for local files.
    login: str = field(default="", repr=False)
    query: str = field(default="", repr=False)

    @property
    def uri(self) -> str:
        """With any credentials, for another process to open. Never show or store it."""
        return f"{self.scheme}{self.login}{self.path}{self.query}"

    def __str__(self) -> str:
        return self.scheme + self.path

    @classmethod
    def parse(cls, location: str | os.PathLike[str]) -> "Location":
        text = os.fspath(location)
        if "\0" in text:
            raise InputError(f"{redact(text)!r} is not a path.")
        if not (uri := _URI.fullmatch(text)):
            return cls(fs.LocalFileSystem(), os.path.normpath(os.path.expanduser(text)))
        scheme, query = uri["scheme"].lower(), uri["query"] or ""
        if scheme == "file":
            return cls(fs.LocalFileSystem(), unquote(uri["path"]))
        if scheme in ("gs", "gcs") and "retry_limit_seconds" not in parse_qs(query[1:]):
            query += f"{'&' if query else '?'}retry_limit_seconds={GCS_RETRY_SECONDS}"
        # pyarrow sees only the root, since it would refuse or unescape wildcards in the path.
        root, _, rest = uri["path"].partition("/")
        try:
            filesystem, base = fs.FileSystem.from_uri(
                f"{scheme}://{uri['login'] or ''}{root}/{query}"
            )
        except (pa.ArrowException, OSError, ValueError, ImportError) as error:
            reason = str(error)
            for secret in filter(None, (uri["login"], query)):
                reason = reason.replace(secret, "")
            raise InputError(f"Cannot open {redact(text)}: {reason}") from None
        path = f"{base.rstrip('/')}/{rest}".rstrip("/")
        return cls(filesystem, path, f"{scheme}://", uri["login"] or "", query)

    def at(self, path: str) -> "Location":
        return replace(self, path=path)

    def info(self) -> fs.FileInfo:
        try:
            return self.filesystem.get_file_info(self.path)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {self}: {error}") from None

    def children(self) -> list[fs.FileInfo]:
        try:
            found = self.filesystem.get_file_info(fs.FileSelector(self.path or "."))
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot list {self}: {error}") from None
        return sorted(found, key=lambda info: natural_key(info.base_name))

    def child(self, name: str) -> "Location":
        return self.at(f"{self.path.rstrip('/')}/{name}" if self.path else name)

    def identity(self) -> list[object]:
        """Changes whenever the file's content may have, even if its size and date are kept."""
        try:
            if not self.scheme:
                stat = os.stat(self.path)
                return [
                    os.path.abspath(self.path),
                    stat.st_size,
                    stat.st_mtime_ns,
                    stat.st_ctime_ns,
                ]
            with self.filesystem.open_input_file(self.path) as file:
                return [str(self), file.size(), self.info().mtime_ns, repr(file.metadata())]
        except OSError as error:
            raise InputError(f"Cannot read {self}: {error}") from None

    def hive_keys(self) -> dict[str, str | None]:
        folders = (part.partition("=") for part in self.path.split("/")[:-1])
        return {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, equals, value in folders
            if key and equals
        }


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) and "=" not in name


def matches(pattern: Location) -> list[tuple[Location, list[str]]]:
    """What a path or glob names, each with the components that its wildcards matched."""
    if not _WILDCARD.search(pattern.path) or pattern.info().type != fs.FileType.NotFound:
        if pattern.info().type == fs.FileType.NotFound:
            raise InputError(f"There is no file or folder {pattern}. Check the path.")
        return [(pattern, [])]
    parts = pattern.path.split("/")
    fixed = next(i for i, part in enumerate(parts) if _WILDCARD.search(part))
    root = "/".join(parts[:fixed]) or ("/" if fixed else "")
    if found := list(_expand(pattern.at(root), parts[fixed:], [])):
        return found
    raise InputError(f"Nothing matches {pattern}. Check the pattern.")


def _expand(
    here: Location, parts: list[str], matched: list[str]
) -> Iterator[tuple[Location, list[str]]]:
    kind = here.info().type if here.path else fs.FileType.Directory
    if not parts and kind != fs.FileType.NotFound:
        yield here, matched
    if not parts or kind != fs.FileType.Directory:
        return
    part, rest = parts[0], parts[1:]
    if not _WILDCARD.search(part):
        yield from _expand(here.child(part), rest, matched)
        return
    if part == "**":
        yield from _expand(here, rest, matched)
        if not rest:
            return
    for name in (info.base_name for info in here.children()):
        if fnmatchcase(name, part) and (not _is_hidden(name) or _is_hidden(part)):
            yield from _expand(here.child(name), parts if part == "**" else rest, [*matched, name])


def _contents(folder: Location) -> list[fs.FileInfo]:
    """Without hidden entries, or the results of a run that was saved there."""
    children = folder.children()
    names = {child.base_name for child in children}
    if "_delta_log" in names:
        raise InputError(
            f"{folder} is a Delta table, whose folder also holds deleted rows. "
            "Pass the list of its current files instead."
        )
    ours = set(filter(_RESULTS.fullmatch, names)) if ".gpu-eval" in names else set()
    return [c for c in children if not _is_hidden(c.base_name) and c.base_name not in ours]


def is_data(location: Location, info: fs.FileInfo, workspace: Workspace) -> bool:
    """Whether something found in a folder or by a glob belongs to the data."""
    name = info.base_name
    if info.type == fs.FileType.Directory:
        has_results = location.child(".gpu-eval").info().type != fs.FileType.NotFound
        return not has_results or bool(_contents(location))
    if (DATA_SUFFIX.search(name) or _BARE_PART.fullmatch(name)) and not _PROSE.match(name):
        return True
    workspace.tell(f"Skipped {location}, which is not a Parquet, Arrow or CSV file by its name.")
    return False


def data_files(source: Location, workspace: Workspace) -> list[Location]:
    """The shards of a table, in natural order."""
    files = []
    for location, matched in matches(source):
        info = location.info()
        if not matched and info.type == fs.FileType.File:
            files.append(location)
        elif not matched or is_data(location, info, workspace):
            files += _files_under(location, info, workspace)
    if not files:
        raise InputError(f"{source} holds no Parquet, Arrow or CSV file with any content.")
    return files


def _files_under(location: Location, info: fs.FileInfo, workspace: Workspace) -> Iterator[Location]:
    if info.type != fs.FileType.Directory:
        if info.size == 0:
            workspace.tell(f"Skipped {location}, which has no bytes.", warning=True)
        else:
            yield location
        return
    for child in _contents(location):
        inner = location.child(child.base_name)
        if is_data(inner, child, workspace):
            yield from _files_under(inner, child, workspace)
