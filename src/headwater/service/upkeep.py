"""Look after the ledger and the store."""

import time
from pathlib import Path

from msgspec import Struct

from headwater.ledger import Ledger, transfer
from headwater.model.access import Action
from headwater.model.errors import UsageError
from headwater.model.names import is_uri, redact
from headwater.model.times import format_duration, parse_duration
from headwater.scheduler.settings import Settings
from headwater.scheduler.upkeep import Collected, configured_keep_seconds, gc
from headwater.service.service import Service


class Upgraded(Struct, frozen=True):
    """The schema's revision before, if there was a ledger, and after."""

    before: str | None
    after: str


class BackedUp(Struct, frozen=True):
    """A backup's file."""

    path: str
    size_bytes: int


class Copied(Struct, frozen=True):
    """Where a ledger was copied to, and the rows of each table."""

    target: str
    rows: dict[str, int]


def collect_garbage(service: Service, keep: str | None, *, dry_run: bool = False) -> Collected:
    """Remove what is neither current, in use, nor younger than the duration `keep`."""
    service.by.actor.require_all_projects("admin", "gc")
    try:
        keep_seconds = configured_keep_seconds() if keep is None else parse_duration(keep)
    except UsageError as error:
        raise UsageError(str(error), "keep") from None
    if keep_seconds is None:
        raise UsageError('HEADWATER_KEEP is "forever". Say how long to keep, such as 30d.', "keep")
    if not service.ledger.revision():
        # Against a ledger that names no value, every value in the store would count as garbage.
        raise UsageError(
            "The ledger holds nothing yet, so nothing was removed. "
            "Check HEADWATER_HOME and HEADWATER_DB."
        )
    if not dry_run:  # first, since it takes many transactions and may be cut short
        target = f"older than {format_duration(keep_seconds)}"
        service.ledger.access.record(Action.of(service.by, time.time(), "gc", target))
    return gc(service.ledger, service.store_url, keep_seconds=keep_seconds, dry_run=dry_run)


def upgrade_ledger(url: str) -> Upgraded:
    return Upgraded(*transfer.upgrade(url))


def back_up(settings: Settings, path: Path | None) -> BackedUp:
    """Write to a new file, or to one named by the time in a folder."""
    target = (path or settings.home / "backups").expanduser().absolute()
    if path is None and Ledger.exists(settings.db_url):
        target.mkdir(parents=True, exist_ok=True)
    if target.is_dir():
        target /= time.strftime("ledger-%Y%m%dT%H%M%SZ.db", time.gmtime())
    transfer.backup(settings.db_url, target)
    return BackedUp(str(target), target.stat().st_size)


def copy_ledger(source: str, target: str) -> Copied:
    """Each is a database's URL, or the path of a SQLite file."""
    return Copied(redact(_url(target)), transfer.copy(_url(source), _url(target)))


def _url(text: str) -> str:
    text = text.strip()
    return text if is_uri(text) else f"sqlite:///{Path(text).expanduser().absolute()}"
