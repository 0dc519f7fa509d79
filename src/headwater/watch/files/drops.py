"""Whether a drop is whole, and if not, what has arrived of it."""

import hashlib
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from headwater.model.watch import Files
from headwater.watch.files.layout import Entry
from headwater.watch.files.manifest import Manifest


class Sent(NamedTuple):
    """A drop as the cursor keeps it. Cursors of 0.1.0 have only the first three."""

    digest: str
    marker_stamp: str | None
    marker_time: float | None
    files: int | None = None
    newest: float | None = None  # the time of its last file


@dataclass
class Drop:
    """The files of one folder, by their names in it."""

    marker: Entry | None = None
    manifest: tuple[str, Entry] | None = None
    data: dict[str, Entry] = field(default_factory=dict)
    everything: dict[str, Entry] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        """Changes with anything in the drop but its marker."""
        return self._digest(lambda entry: entry.stamp)

    @property
    def state(self) -> Sent:
        marker = self.marker
        stamp, time = (marker.stamp, marker.modified) if marker else (None, None)
        newest = max((entry.modified for entry in self.data.values()), default=0.0)
        return Sent(self.digest, stamp, time, len(self.data), newest)

    def has_digest(self, digest: str) -> bool:
        return digest == self.digest or digest == self._digest(
            lambda entry: entry.by_metadata or entry.stamp
        )

    def has_news(self, sent: Sent, spec: Files) -> bool:
        """Whether data was added or replaced since it was sent. Clearing it away is no news."""
        if self.has_digest(sent.digest):
            return False
        if sent.files is None or sent.newest is None:
            return self.grew_after_marker
        if any(entry.modified > sent.newest for entry in self.data.values()):
            return True
        # A copy may keep its old time, so any change that is not a removal counts.
        return len(self.data) >= sent.files and bool(self.manifest or not spec.manifest)

    def _digest(self, stamp_of: Callable[[Entry], str]) -> str:
        stamps = sorted((name, stamp_of(entry)) for name, entry in self.data.items())
        text = repr((stamps, self.manifest and stamp_of(self.manifest[1])))
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    @property
    def grew_after_marker(self) -> bool:
        marker = self.marker
        return marker is not None and any(
            entry.modified > marker.modified for entry in self.data.values()
        )

    def shortfall(self, spec: Files, manifest: Manifest | None) -> str | None:
        """Say what has arrived and what has not, or return None if the drop is whole."""
        unmarked = spec.marker is not None and self.marker is None
        if manifest is None:
            lacking = [f"the marker {spec.marker}"] if unmarked else []
            lacking += [f"the manifest {spec.manifest}"] if spec.manifest else []
            if not lacking:
                return None
            return f"{_files(len(self.data))} arrived, but not {' or '.join(lacking)}."
        if problem := self._against(manifest, spec.manifest):
            if spec.marker is None:
                return problem
            return f"{problem} The marker {spec.marker} is {'missing' if unmarked else 'there'}."
        if unmarked:
            return (
                f"All the files in {spec.manifest} have arrived ({manifest.count} of "
                f"{manifest.count}), but the marker {spec.marker} is missing."
            )
        return None

    def _against(self, manifest: Manifest, name: str | None) -> str | None:
        if manifest.files is None:
            if len(self.data) > manifest.count:
                return (
                    f"{_files(len(self.data))} arrived, and {name} counts only {manifest.count}. "
                    "Remove the others, or correct the count."
                )
            arrived, detail = len(self.data), ""
        else:
            faults = self._faults(manifest.files)
            arrived = manifest.count - len(faults)
            more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
            detail = f" ({'; '.join(faults[:3])}{more})"
        if arrived == manifest.count:
            return None
        return f"{arrived} of {manifest.count} files in {name} have arrived{detail}."

    def _faults(self, listed: Mapping[str, int | None]) -> list[str]:
        loosely = {_loose(name): entry for name, entry in self.everything.items()}
        # A name that differs only in case stands in, unless the manifest lists that one too.
        taken = {_loose(name) for name in listed if name in self.everything}
        faults = []
        for name, size in listed.items():
            entry = self.everything.get(name)
            if entry is None and _loose(name) not in taken:
                entry = loosely.get(_loose(name))
            if entry is None:
                faults.append(f"{name} is missing")
            elif size is not None and entry.size != size:
                faults.append(f"{name} has {entry.size} bytes and should have {size}")
        return faults


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _files(count: int) -> str:
    return "1 file has" if count == 1 else f"{count:,} files have"
