"""The interface between the shared loop and a watcher, built in or from another package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from headwater.model.errors import HeadwaterError
from headwater.model.partitions import Partitions
from headwater.model.watch import WatchSpec

T = TypeVar("T")


class WatchError(HeadwaterError):
    """A look failed. The message names the cause and the fix, and is shown as it is."""


@dataclass(frozen=True, slots=True)
class Change:
    """One update to the watched asset."""

    partition: str | None = None
    uri: str | None = None  # of what changed
    extra: dict[str, Any] | None = None
    id: str | None = None  # a repeat counts once
    data_version: str | None = None  # the same as the partition's last one wakes nobody
    history: bool = False  # it was there before the watcher: complete, and no cause to rebuild
    partitions_unknown: bool = False
    cursor: Mapping[str, str | None] | None = None  # entries to store together with this change


@dataclass(slots=True)
class Look:
    """What one look found.

    Many changes are stored in several transactions, in order, and `cursor` goes with the last.
    """

    changes: Sequence[Change] = ()
    cursor: Mapping[str, str | None] = field(default_factory=dict)  # to set; None removes
    notes: Mapping[str, str] = field(default_factory=dict)  # by key: what is there, and not whole
    error: str | None = None  # a fault in one part, beside what the other parts gave
    acknowledge: Callable[[], None] | None = None  # called once all of this is stored
    again_seconds: float | None = None  # look again this soon, if that is sooner than `every`
    # Changes that did not become updates. Both raise an alert.
    missed: Sequence[tuple[str, str]] = ()  # lost for good: a word for the cause, and a sentence
    stranded: str | None = None  # what is still there; every look says it until it is resolved


class Shared(Protocol):
    def __call__(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the loop's one object for a key, such as a connection. It is made once."""


@dataclass(frozen=True, slots=True)
class Site:
    """What the loop gives to a watcher."""

    asset: str
    partitions: Partitions
    clock: Callable[[], float]
    wake: Callable[[], None]  # ask for a look now, from any thread
    shared: Shared


class Watcher(ABC):
    """Looks at one place for one asset. Its methods are called one at a time, and may block.

    After any failure it is closed and opened anew, so all that must last belongs in the cursor.
    """

    every_seconds = 30.0  # between looks, unless the spec has `every`
    patience_seconds = 300.0  # a look that takes longer is reported as failing until it ends

    @abstractmethod
    def look(self, cursor: Mapping[str, str]) -> Look:
        """Return what has changed since the stored cursor, which is empty at first."""

    def close(self) -> None:  # noqa: B027 - most watchers hold nothing
        """Release connections."""


class Extension(WatchSpec, ABC):
    """The spec of a watcher from another package. Users pass it to `Asset(watch=...)`."""

    @abstractmethod
    def open(self, site: Site) -> Watcher:
        """Connect. This is called in the watchers' process only, never at import."""
