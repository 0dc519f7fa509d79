"""Which paths a watcher's path stands for, and what each of them is."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import unquote

from headwater.model.errors import UsageError
from headwater.model.partitions import Partitions
from headwater.model.times import NEVER
from headwater.model.watch import PLACEHOLDER, Files
from headwater.watch.partitioning import key_named, keys_for

_WILDCARD = re.compile(rf"({re.escape(PLACEHOLDER)}|\*+)")
# Names that writers, editors and transfer tools use for what is not data, or not data yet.
_TEMPORARY = re.compile(
    r"(?is)[._~].*|thumbs\.db|desktop\.ini|.*(~|_\$folder\$|\.(tmp|temp|part|partial|filepart"
    r"|crdownload|download|inprogress|uploading|swp|crc|_copying_))"
)


class Entry(NamedTuple):
    """A file as it was seen."""

    size: int
    stamp: str  # changes whenever the file is written
    modified: float
    by_metadata: str = ""  # in Google's store: the stamp that cursors of 0.1.0 hold for it

    def matches(self, stamp: str | None) -> bool:
        """Whether a stamp was taken of this very writing of the file."""
        if stamp == self.stamp or not stamp or not self.by_metadata:
            return stamp == self.stamp
        # A stamp of 0.1.0 ends in the last change of the metadata, which was this writing or later.
        size, _, time = stamp.split(":", 2)
        return bool(time) and size == str(self.size) and float(time) >= self.modified


class Place(NamedTuple):
    folder: str  # what the watcher's path matched, which may be the file itself
    name: str  # within the folder, or ""
    values: tuple[str, ...]  # what stood for each {partition}

    def key(self, partitions: Partitions) -> str | None:
        """Return the partition that it is in, or raise `UsageError`."""
        # Spark and Hive escape such characters as ":" in the names of folders.
        values = [unquote(value) for value in self.values]
        if len(set(values)) <= 1:
            return key_named(partitions, values[0]) if values else None
        keys = keys_for(partitions, values, NEVER)
        if len(keys) != 1:
            raise UsageError(
                f"It spans {len(keys)} partitions. Add the rest of the key to the path."
            )
        return keys[0]


class Layout:
    def __init__(self, path: str, spec: Files) -> None:
        """`path` is the spec's as the store writes it: absolute, and with no scheme."""
        self._patterns = [pattern.casefold() for pattern in spec.patterns]
        self.prefix = _WILDCARD.split(path)[0]
        self.exact = self.prefix == path
        self.base = path if self.exact else self.prefix.rpartition("/")[0]
        self._segments = [re.compile(_expression(each), re.DOTALL) for each in path.split("/")]
        self._wild = [
            at
            for at, each in enumerate(path.split("/"))
            if _WILDCARD.search(each) and not _TEMPORARY.fullmatch(each)
        ]

    def reaches(self, path: str) -> bool:
        """Whether a path is matched, is inside a match, or is on the way to one."""
        pairs = zip(self._segments, path.split("/"), strict=False)
        return all(segment.fullmatch(part) for segment, part in pairs)

    def is_private(self, folder: str) -> bool:
        """Whether a folder is a tool's own, such as .snapshot, and the path does not name it."""
        depth = folder.count("/")
        name = folder.rpartition("/")[2]
        named = depth < len(self._segments) and depth not in self._wild
        return not named and (name.startswith(".") or name == "lost+found")

    def place(self, path: str) -> Place | None:
        parts = path.split("/")
        depth = len(self._segments)
        if len(parts) < depth:
            return None
        values: list[str] = []
        for segment, part in zip(self._segments, parts, strict=False):
            if not (match := segment.fullmatch(part)):
                return None
            values += match.groups()
        if any(_TEMPORARY.fullmatch(parts[at]) for at in self._wild):
            return None
        return Place("/".join(parts[:depth]), "/".join(parts[depth:]), tuple(values))

    def is_data(self, place: Place) -> bool:
        *folders, name = (place.name or place.folder.rpartition("/")[2]).casefold().split("/")
        if any(map(_TEMPORARY.fullmatch, folders)):
            return False
        matching = [
            pattern
            for pattern in self._patterns
            if fnmatchcase(name, pattern.removeprefix("**/"))
            or fnmatchcase(place.name.casefold(), pattern)
        ]
        if place.name and _TEMPORARY.fullmatch(name):  # only a pattern like it asks for it
            return any(map(_TEMPORARY.fullmatch, matching))
        return bool(matching) or not self._patterns


def _expression(segment: str) -> str:
    return "".join(
        "(.+)" if part == PLACEHOLDER else ".*" if part.startswith("*") else re.escape(part)
        for part in _WILDCARD.split(segment)
    )
