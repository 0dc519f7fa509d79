"""Assets as users name them, and the ways to read one."""

import os
import sys
from collections.abc import Iterable
from typing import Literal, Never

from headwater.define import arguments
from headwater.define import partitions as schemes
from headwater.define.arguments import Zone, checked
from headwater.define.conditions import Cron, Operand, parse_cron
from headwater.define.location import here
from headwater.define.registry import Definition
from headwater.model.errors import UsageError
from headwater.model.names import canonical
from headwater.model.partitions import UNPARTITIONED
from headwater.model.watch import WatchSpec

MAX_WINDOW_PERIODS = 10_000


class Named(Definition, Operand):
    """An `Asset`, or a function decorated with `@asset`."""

    __slots__ = ()
    name: str
    _uri: str | None

    @property
    def uri(self) -> str | None:
        return self._uri


class Asset(Named):
    """Named data, whoever writes it. Objects with one name, or one URI, are one asset.

    With `present=True` an external asset is taken to exist before its first update.
    """

    # A translation sets these.
    _description = ""
    _details = ""
    _tags: tuple[str, ...] = ()
    _stream = False  # a runtime sets it; see `graph.Asset.stream`

    @checked
    def __init__(
        self,
        name: str | None = None,
        uri: str | os.PathLike[str] | None = None,
        *,
        partitions: schemes.Scheme | None = None,
        complete: Literal["update", "time"] | None = None,
        watch: WatchSpec | Iterable[WatchSpec] | None = None,
        due_by: str | Cron | None = None,
        tz: Zone | None = None,
        present: bool = False,
        renamed_from: str | None = None,
    ) -> None:
        if name is None and uri is None:
            raise UsageError("give it a name or a uri.")
        place = None if uri is None else parse_uri(uri)
        self.name, self._uri = identify(place if name is None else name, place)
        self._partitions = UNPARTITIONED if partitions is None else schemes.compiled(partitions)
        self._complete_by_time = (
            complete is not None
            and arguments.choice(complete, ("update", "time"), "a way to be complete") == "time"
        )
        self._watchers = tuple(map(_watcher, arguments.several(watch)))
        zone = arguments.zone_name(tz)
        self._due_by = None if due_by is None else parse_cron(due_by, zone)
        self._present = arguments.flag(present)
        self._renamed_from = "" if renamed_from is None else identify(renamed_from, None)[0]
        super().__init__(here())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Asset) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Asset({self.name!r})"


def parse_uri(value: object) -> str:
    return arguments.name(os.fspath(value) if isinstance(value, os.PathLike) else value)


def identify(given: object, uri: str | None) -> tuple[str, str | None]:
    """Return the canonical name, and the URI. A name that is a URI serves as both."""
    name = sys.intern(arguments.name(given))
    return (canonical(name), uri or name) if "://" in name else (name, uri)


def _watcher(value: object) -> WatchSpec:
    if not isinstance(value, WatchSpec):
        raise UsageError(
            f'watch takes a watcher such as hw.watch.Files("drop/"), not {arguments.shown(value)}.'
        )
    return value


Reference = str | Named


def reference(value: object) -> Reference:
    if isinstance(value, Named):
        return value
    if value is Previous or isinstance(value, Previous):
        raise UsageError('write it as reads={"before": hw.Previous()}, with nothing around it.')
    if not isinstance(value, str):
        raise UsageError(
            f"{arguments.shown(value)} is not an asset. "
            "Use a name, a URI, hw.Asset(...) or a function decorated with @hw.asset."
        )
    return sys.intern(arguments.name(value))  # a large graph mentions each name several times


_LATEST_OR_COMPLETE = "Latest never waits and Complete always does. Keep one of the two."


class Reading:
    """One asset that a step reads, and how."""

    __slots__ = ("asset", "complete", "latest", "window")

    def __init__(
        self, asset: Reference, window: tuple[int, int] | None = None, latest: bool = False
    ) -> None:
        self.asset = asset
        self.window = window
        self.latest = latest
        self.complete = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.asset!r})"


class Window(Reading):
    """Read the periods from `first` to `last`, inclusive, counted from the reader's own."""

    __slots__ = ()

    @checked
    def __init__(self, asset: Reference, first: int, last: int = 0) -> None:
        for offset in (first, last):
            arguments.whole(offset, -MAX_WINDOW_PERIODS, MAX_WINDOW_PERIODS)
        if first > last:
            raise UsageError(
                f"the offsets {first} and {last} are reversed. The earlier comes first, and the "
                "past is negative: the last seven periods are -6, 0."
            )
        super().__init__(reference(asset), (first, last))


class Latest(Reading):
    """Take what is there: never pull the asset, wait for it or be woken by it."""

    __slots__ = ()

    @checked
    def __init__(self, asset: Reference | Window) -> None:
        inner = reading(asset)
        if inner.complete:
            raise UsageError(_LATEST_OR_COMPLETE)
        super().__init__(inner.asset, inner.window, latest=True)


class Complete(Reading):
    """Wait for every partition that is due, where a plain read would go on without some."""

    __slots__ = ()

    @checked
    def __init__(self, asset: Reference | Window) -> None:
        inner = reading(asset)
        if inner.latest:
            raise UsageError(_LATEST_OR_COMPLETE)
        super().__init__(inner.asset, inner.window)
        self.complete = True


class Previous:
    """Read the job's own partition before, so that a correction cascades to the later ones."""

    __slots__ = ()

    @checked
    def __init__(self, *nothing: Never) -> None:
        if nothing:
            raise UsageError(
                "it takes no argument, as it reads the job's own partition before. "
                "For another asset's, use hw.Window(asset, -1, -1)."
            )

    def __repr__(self) -> str:
        return "Previous()"


def reading(value: object) -> Reading:
    return value if isinstance(value, Reading) else Reading(reference(value))
