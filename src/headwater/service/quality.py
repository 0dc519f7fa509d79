"""The results of checks, the versions that they refused, and accepting those."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from headwater.model.commands import Accept
from headwater.model.errors import NotFoundError, UsageError
from headwater.model.facts import Review
from headwater.model.graph import Severity
from headwater.model.keys import parse_key
from headwater.model.names import redact
from headwater.model.partitions import Partitions
from headwater.model.reasons import label
from headwater.model.records import CheckRecord, Update
from headwater.model.topology import AssetNode
from headwater.service.assets import MAX_PREVIEW_ROWS
from headwater.service.heads import current_partitions
from headwater.service.paging import DEFAULT_LIMIT, by_offset, checked_limit
from headwater.service.present import Present
from headwater.service.sending import Send
from headwater.service.views.assets import TableView
from headwater.service.views.common import Page, moment

if TYPE_CHECKING:
    from headwater.execute.store import Store


class ResultView(Struct, frozen=True):
    """What one check made of one version."""

    asset: str
    partition: str | None
    check: str
    passed: bool
    severity: Severity
    message: str
    extra: dict[str, Any]
    time: datetime
    run: int | None
    accepted: str | None  # why a person let the version through
    id: int = 0  # later results have greater ones

    @property
    def blocks(self) -> bool:
        return not self.passed and self.severity == "error" and self.accepted is None


class RefusedView(Struct, frozen=True):
    """A version that a blocking check has failed."""

    asset: str
    partition: str | None
    time: datetime
    run: int | None
    failed: list[ResultView]
    location: str | None  # the stored value's file, or the address of the data
    format: str | None
    table: TableView | None


class Accepted(Struct, frozen=True):
    asset: str
    partition: str | None
    reason: str


class Quality:
    def __init__(self, present: Present, send: Send, store: "Callable[[], Store]") -> None:
        self._present = present
        self._ledger = present.ledger
        self._send = send
        self._store = store

    def results(
        self,
        name: str | None = None,
        partition: str | None = None,
        *,
        check: str | None = None,
        cursor: str | None = None,
        limit: int | None = DEFAULT_LIMIT,
        backwards: bool = False,
    ) -> Page[ResultView]:
        """List the newest result of each check on each partition.

        Those that block come first, then warnings. `backwards` begins at the last partition.
        """
        records: list[CheckRecord] = []
        for asset in self._assets(name, partition):
            key = parse_key(asset.partitions, partition) if partition else None
            places = {each.name: place for place, each in enumerate(asset.asset.checks)}
            current = self._current(asset)
            found = [
                record
                for record in self._ledger.checks(asset.name, asset.scheme, key)
                if check in (None, record.verdict.check)
                if record.verdict.check in places and (not record.key or current.has(record.key))
            ]
            order = asset.partitions.order
            found.sort(key=lambda r: places[r.verdict.check])
            records += sorted(found, key=lambda r: order(r.key), reverse=backwards)
        records.sort(key=_urgency)
        return by_offset(records, result_view, cursor, limit)

    def history(
        self,
        name: str | None,
        partition: str | None = None,
        limit: int = DEFAULT_LIMIT,
        *,
        check: str | None = None,
        before: int | None = None,
        current: bool = False,
    ) -> list[ResultView]:
        """List the results that `gc` has kept, newest first.

        `current` leaves out those from before a change of the scheme of partitions.
        """
        records: list[CheckRecord] = []
        for asset in self._assets(name, partition):
            key = parse_key(asset.partitions, partition) if partition else None
            found = self._ledger.past_checks(
                asset.name, key=key, name=check, before=before, limit=checked_limit(limit)
            )
            records += [each for each in found if not current or each.scheme == asset.scheme]
        return list(map(result_view, sorted(records, key=lambda record: -record.id)[:limit]))

    def reviews(self) -> list[Review]:
        """What is unsettled among the checks of the assets that are defined."""
        with self._present.read() as reading:
            assets, found = reading.topology.assets, reading.facts(Review)
            current = {asset.name: self._current(asset) for asset in reading.topology.checked}
        return [
            each
            for each in found
            if each.asset in current and assets[each.asset].scheme == each.scheme
            if not each.key or current[each.asset].has(each.key)
        ]

    def refused(
        self, name: str, partition: str | None = None, rows: int = 20, as_text: bool = False
    ) -> RefusedView:
        if not 0 <= rows <= MAX_PREVIEW_ROWS:
            raise UsageError(f"Ask for up to {MAX_PREVIEW_ROWS:,} rows.", "limit")
        asset = self._present.topology.asset(name)
        update = self.refused_version(asset, partition)
        value, key = update.value, update.key or None
        table = self._store().preview(value, rows, as_text) if value and rows else None
        stored = value and f"{self._store().url.rstrip('/')}/{value.path}"
        return RefusedView(
            asset.name,
            key,
            moment(update.time),
            update.run,
            [each for each in self.results(asset.name, key, limit=None).items if not each.passed],
            redact(stored) if stored else update.uri or asset.asset.uri,
            value.format if value else None,
            table and TableView(*table),
        )

    def refused_version(self, asset: AssetNode, partition: str | None) -> Update:
        held = {r.key: r for r in self.reviews() if r.asset == asset.name and r.blocks}
        if partition is None and len(held) > 1:
            example = next(iter(held))
            raise UsageError(
                f"Several partitions are held. Name one, such as {example!r}.", "partition"
            )
        key = parse_key(asset.partitions, partition) if partition else next(iter(held), "")
        review = held.get(key)
        head = review and self._ledger.archive.head(asset.name, asset.scheme, key)
        if not (version := review.refused[-1] if review and review.refused else head):
            raise NotFoundError(f"No check has refused {label(asset.name, key)}.", "name")
        return version

    def accept(
        self, name: str, partition: str | None, reason: str, made: datetime | None = None
    ) -> Accepted:
        """With `made`, accept only the version that was made then."""
        if made is not None:
            version = self.refused_version(self._present.topology.asset(name), partition)
            if moment(version.time) != made:
                raise UsageError(
                    "Another version has been refused since this one. Look at that first.", "made"
                )
        self._send(Accept(name, partition, reason))
        return Accepted(self._present.topology.asset(name).name, partition, reason)

    def _current(self, asset: AssetNode) -> Partitions:
        return current_partitions(self._present, asset.name, asset.partitions)

    def _assets(self, name: str | None, partition: str | None) -> list[AssetNode]:
        topology = self._present.topology
        if name is None:
            if partition:
                raise UsageError("A partition belongs to an asset. Name that too.", "partition")
            return topology.checked
        asset = topology.find_asset(name)
        return [asset] if asset else topology.job(name).outputs


def _urgency(record: CheckRecord) -> int:
    if record.verdict.passed or record.accepted is not None:
        return 2
    return 0 if record.verdict.severity == "error" else 1


def result_view(record: CheckRecord) -> ResultView:
    verdict = record.verdict
    return ResultView(
        record.asset,
        record.key or None,
        verdict.check,
        verdict.passed,
        verdict.severity,
        verdict.message,
        verdict.extra or {},
        moment(record.time),
        record.run,
        record.accepted,
        record.id,
    )
